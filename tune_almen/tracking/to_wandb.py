"""Weights & Biases: a group for the search, with a run for each trial, and one each for its ensemble and report.

A run's id follows from the search's id and its name, so sending it again continues it. W&B cannot be asked offline,
so what it has of each trial is noted in the run's folder.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from almen_runtime.files.atomic import write_json
from tune_almen.store.records import DamageError, read_json
from tune_almen.tracking.entries import Entry

_DEFAULTS = {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true", "WANDB_PROJECT": "tune-almen"}
_EXIT_CODES = {"finished": 0, "failed": 1, "stopped": 255}


def _key(entry: Entry) -> str:
    """The search's name is that of its folder, which may change."""
    return f"trial {entry.name}" if entry.kind == "trial" else entry.kind


class WandbTracker:
    def __init__(self, folder: Path, search_id: str) -> None:
        import wandb

        self._wandb, self._id, self._group = wandb, search_id, f"search-{search_id[:8]}"
        self._is_offline = wandb.setup().settings.mode == "offline"
        self._file = folder / "tracking" / "wandb.json"
        self._sent: dict[str, Any] = {}
        """For each trial, how many points of its curve W&B has, and its last state."""
        with suppress(DamageError):
            self._sent = read_json(self._file)
        self._open: dict[str, Any] = {}

    def where(self) -> str:
        offline = ", offline. `wandb sync` uploads it" if self._is_offline else ""
        return f"W&B, project {os.environ['WANDB_PROJECT']}, group {self._group}{offline}"

    def _start(self, entry: Entry) -> Any:
        # The sender's own machine, output and code say nothing about a trial.
        quiet = {"console": "off", "x_disable_stats": True, "x_disable_meta": True, "disable_git": True}
        run = self._wandb.init(
            id=hashlib.sha256(f"{self._id} {_key(entry)}".encode()).hexdigest()[:16],
            name=entry.name,
            group=self._group,
            job_type=entry.kind,
            resume=None if self._is_offline else "allow",
            reinit="create_new",
            settings=self._wandb.Settings(init_timeout=30, save_code=False, x_save_requirements=False, **quiet),
        )
        if entry.kind == "trial":
            run.define_metric("*", step_metric="step")
        return run

    def send(self, entry: Entry) -> None:
        key, state = _key(entry), [entry.state, entry.scores.get("members")]
        points, *earlier = self._sent.get(key, (0,))
        # Offline, a run cannot be continued, so it is written once, when it has ended.
        is_early = entry.state in ("running", "stopped") and (self._is_offline or entry.kind == "search")
        is_known = earlier == state and points == len(entry.curve) and entry.state != "running"
        if entry.kind in ("search", "trial") and (is_early or is_known):
            return
        run = self._open.pop(key, None) or self._start(entry)
        run.config.update(entry.settings, allow_val_change=True)
        for step, scores in list(entry.curve.items())[points if points <= len(entry.curve) else 0 :]:
            run.log({"step": step, **scores})
        run.summary.update(entry.scores | entry.notes)
        for path in entry.files:
            if path.suffix == ".html":
                run.log({path.stem: self._wandb.Html(path.read_text(encoding="utf-8"), inject=False)})
            else:
                Path(run.dir, path.name).write_bytes(path.read_bytes())
                run.save(str(Path(run.dir, path.name)), base_path=run.dir, policy="end")
        if entry.state == "running":
            self._open[key] = run
        else:
            run.finish(exit_code=_EXIT_CODES[entry.state])
        if entry.kind in ("search", "trial"):
            self._sent[key] = [len(entry.curve), *state]
            write_json(self._file, self._sent)


def connect(folder: Path, search_id: str) -> WandbTracker:
    os.environ.update(_DEFAULTS | os.environ)
    return WandbTracker(folder, search_id)
