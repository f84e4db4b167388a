"""An automatic search's decisions and its clock, and keeping both in the run."""

import math
import time
from dataclasses import asdict
from typing import Any

from almen_runtime.command import Notify
from almen_runtime.files.atomic import write_text
from almen_runtime.wording import duration
from search_spaces.schema import Space
from tune_almen.store.run import Run
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.planning.plan import Planner
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.strategies.automatic.costs import default_budget
from tune_almen.tuning.strategies.automatic.decisions import Decisions, space_toml, with_defaults

_LEAST_RESUMED_SECONDS = 60.0
_THREADS_A_TRIAL = 8
"""One good model needs the threads that it can use more than it needs rivals."""


class Journal:
    def __init__(self, asked: Space, planner: Planner, earlier: Run | None, began: float, notify: Notify) -> None:
        self.planner, self.notify, self._began, task = planner, notify, began, planner.task
        self.writer: RunWriter | None = None
        """None until there is a run. The plan shows what was decided before that."""
        self.decisions = decisions = Decisions.of(earlier) if earlier else Decisions(0.0)
        self._spent_before = decisions.seconds
        budget = asked.search.time_budget or decisions.budget or default_budget(len(task.train))
        self.is_over = earlier is not None and earlier.finished and budget <= decisions.budget
        if self.is_over and decisions.skipped and decisions.seconds < budget / 2:  # They may be downloadable now.
            self.is_over, decisions.lineup = False, None
        decisions.skipped, self._is_resumed = [], earlier is not None and not earlier.finished
        if budget > decisions.budget:
            decisions.budget, decisions.lineup = budget, None
            by_size = f"which suits {len(task.train):,} train rows. --time-budget sets another"
            self.decide(f"The budget is {duration(budget)}, {'as given' if asked.search.time_budget else by_size}.")
        if not earlier and task.folds is not None and asked.data.folds is None:
            self.decide(f"Use {task.fold_count} folds, since a dev split of so few rows is too noisy to choose by.")
        self.seconds = max(budget - self._spent_before, min(budget, _LEAST_RESUMED_SECONDS))
        """Of this command."""
        at_once = sum(each.cpus for each in planner.machines) // (asked.resources.cpus_per_trial or _THREADS_A_TRIAL)
        resources = {"max_concurrent": planner.widest(asked).at_once if planner.gpu else max(1, at_once)}
        self.base = with_defaults(asked, data={"folds": task.fold_count}, resources=resources)

    def budget(self, at_once: int = 1) -> Budget:
        """Downloads put off its end. A resumed search has no hard stop, or it might never finish scoring or a refit."""
        budget = Budget(self._began + self.planner.download_seconds, self.seconds, at_once, fits_trials=True)
        budget.end = math.inf if self._is_resumed else budget.end
        return budget

    @property
    def space(self) -> Space:
        return self.decisions.space(self.base)

    def decide(self, reason: str) -> None:
        self.decisions.reasons.append(reason)
        if self.writer is not None:
            self.notify(f"Decided   {reason}")
            self.store()

    def store(self, **changes: Any) -> None:
        """`changes` are further keys of the run's record."""
        assert self.writer is not None
        spent = time.time() - self._began - self.planner.download_seconds
        self.decisions.seconds = round(self._spent_before + spent, 1)
        self.writer.update(**changes | {"automatic": asdict(self.decisions), "revisions": dict(self.planner.revisions)})
        write_text(self.writer.run.space_file, space_toml(self.space, self.writer.run.folder))
