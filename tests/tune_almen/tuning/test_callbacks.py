"""What needs no Ray. `test_notebook.py` runs callbacks on a real one."""

from contextlib import nullcontext

from ray import tune

from tune_almen.tuning.execution.callbacks import UserCallbacks


class Attempt:
    def __init__(self, folder):
        self.local_path = folder
        folder.mkdir()
        (folder / "progress.csv").write_text(folder.name)
        (folder / "debug.log").symlink_to(folder / "gone")

    def __str__(self):
        return "trial"


def test_a_trial_that_is_tried_again_or_resumed_keeps_what_loggers_wrote_before(tmp_path):
    for command in (["died", "interrupted"], ["finished"]):
        users = UserCallbacks([tune.Callback()], print, nullcontext)
        users.trials += [Attempt(tmp_path / name) for name in command]
        users.end(tmp_path / "tune")
    logs = [tmp_path / "tune" / "trial" / folder / "progress.csv" for folder in ("", "attempt-2", "attempt-3")]
    assert [log.read_text() for log in logs] == ["died", "interrupted", "finished"]
