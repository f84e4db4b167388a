"""What the user's `tune.Callback`s see: the trials that train, each with a result for each of its evaluations."""

import itertools
import shutil
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ray import tune

from almen_runtime.command import Notify
from almen_runtime.files.safe_paths import inside
from tune_almen.store.trials import Trial


def latest_result(trial: Trial) -> dict[str, Any]:
    """Empty until the trial has been evaluated."""
    if not trial.evaluations:
        return {}
    return trial.evaluations[-1].scores | {
        "step": trial.evaluations[-1].step,
        "training_iteration": len(trial.evaluations),
    }


class UserCallbacks:
    """One that raises is named and carried on with, since a search should not be lost to its logger."""

    def __init__(
        self, callbacks: Sequence[tune.Callback], notify: Notify, uncaptured: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        """What is printed inside `uncaptured` goes to the user, and not to the log."""
        self._callbacks, self._notify, self._uncaptured = callbacks, notify, uncaptured
        self._failed: set[tuple[int, str]] = set()
        self.trials: list[Any] = []
        """Tune's, without the jobs that score or refit a member."""
        self._under_way: dict[Any, None] = {}
        self._iteration = 0

    def call(self, hook: str, **arguments: Any) -> None:
        arguments |= {} if hook == "setup" else {"trials": self.trials}
        self._iteration = arguments.get("iteration", self._iteration)
        if hook == "on_trial_start":
            self._under_way[arguments["trial"]] = None
        elif hook in ("on_trial_complete", "on_trial_error"):
            self._under_way.pop(arguments["trial"], None)
        for index, callback in enumerate(self._callbacks):
            try:
                with self._uncaptured():
                    getattr(callback, hook)(**arguments)
            except Exception as error:
                if (index, hook) not in self._failed:
                    self._failed.add((index, hook))
                    traceback.print_exc()
                    self._notify(
                        f"Warning: {type(callback).__name__}.{hook} raised {type(error).__name__}: {error}. "
                        "The search goes on, and search.log has the traceback."
                    )

    def end(self, folder: Path) -> None:
        """Loggers write into Ray's temporary folder, so their files are copied to `folder`.

        They know nothing of a trial's earlier attempts, whose files have the same names.
        """
        for trial in list(self._under_way):  # Ray's logger for W&B would wait half an hour for these to end.
            self.call("on_trial_complete", iteration=self._iteration, trial=trial)
        self.call("on_experiment_end")
        for trial in self.trials if self._callbacks else ():
            if trial.local_path and any(Path(trial.local_path).glob("*")):
                first = inside(folder, str(trial))
                places = itertools.chain([first], (first / f"attempt-{number}" for number in itertools.count(2)))
                place = next(place for place in places if not place.exists())
                shutil.copytree(trial.local_path, place, ignore_dangling_symlinks=True)
