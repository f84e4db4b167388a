"""Weights & Biases: a group for the search, with a run for each trial, and one each for its ensemble and report.

A run's id follows from the search's id and its name, so sending it again continues it. W&B cannot be asked offline,
so what each destination has of each trial is noted in the run's folder.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from almen_runtime.files.atomic import write_json
from tune_almen.store.records import DamageError, read_json, reading, validated
from tune_almen.tracking.entries import Entry

_DEFAULTS = {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true", "WANDB_PROJECT": "tune-almen"}
_SPARE_IDS = 2
_EXIT_CODES = {"finished": 0, "failed": 1, "stopped": 255}


def _key(entry: Entry) -> str:
    """The search's name is that of its folder, which may change."""
    return f"trial {entry.name}" if entry.kind == "trial" else entry.kind


@dataclass(frozen=True)
class _Sent:
    """What W&B has of an entry."""

    points: int = 0
    state: str = ""
    members: float | None = None
    deletions: int = 0
    """How many of its ids are used up: W&B never again takes that of a deleted run."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class WandbTracker:
    def __init__(self, folder: Path, search_id: str) -> None:
        import wandb

        self._wandb, self._id, self._group = wandb, search_id, f"search-{search_id[:8]}"
        settings = wandb.setup().settings
        self._is_offline, self._is_disabled = settings.mode in ("offline", "dryrun"), settings.mode == "disabled"
        self._project = os.environ["WANDB_PROJECT"]
        server = Path(settings.root_dir).resolve() if self._is_offline else settings.base_url
        self._file = folder / "tracking" / f"wandb-{_digest(f'{server} {settings.entity} {self._project}')}.json"
        self._sent: dict[str, _Sent] = {}
        with suppress(DamageError), reading(self._file):
            self._sent = validated(dict[str, _Sent], read_json(self._file))
        self._open: dict[str, Any] = {}

    def where(self) -> str:
        if self._is_disabled:
            return "W&B, which is disabled: nothing is sent"
        offline = ", offline. `wandb sync` uploads it" if self._is_offline else ""
        return f"W&B, project {self._project}, group {self._group}{offline}"

    def _start(self, entry: Entry, deletions: int) -> Any:
        # The sender's own machine, output and code say nothing about a trial.
        quiet = {"console": "off", "x_disable_stats": True, "x_disable_meta": True, "disable_git": True}
        name = f"{self._id} {_key(entry)}"
        run = self._wandb.init(
            id=_digest(f"{name} {deletions}" if deletions else name),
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

    def _continue(self, entry: Entry, sent: _Sent) -> tuple[Any, _Sent]:
        """The entry's run and what it has. W&B tells of a deleted run only by failing, so the next ids are tried."""
        for _ in range(_SPARE_IDS):
            with suppress(self._wandb.errors.Error):
                return self._start(entry, sent.deletions), sent
            sent = _Sent(deletions=sent.deletions + 1)
        return self._start(entry, sent.deletions), sent

    def send(self, entry: Entry) -> None:
        key = _key(entry)
        sent = self._sent.get(key, _Sent())
        now = _Sent(len(entry.curve), entry.state, entry.scores.get("members"), sent.deletions)
        # Offline, a run cannot be continued, so it is written once, when it has ended.
        is_early = entry.state in ("running", "stopped") and (self._is_offline or entry.kind == "search")
        is_known = sent == now and entry.state != "running"
        is_of_search = entry.kind in ("search", "trial")
        if self._is_disabled or (is_of_search and (is_early or is_known)):
            return
        run, sent = (self._open.pop(key), sent) if key in self._open else self._continue(entry, sent)
        run.config.update(entry.settings, allow_val_change=True)
        has_started_over = sent.points > len(entry.curve)
        for step, scores in list(entry.curve.items())[0 if has_started_over else sent.points :]:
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
        if is_of_search or sent.deletions != now.deletions:
            self._sent[key] = replace(now, deletions=sent.deletions)
            write_json(self._file, {name: asdict(each) for name, each in self._sent.items()})


def connect(folder: Path, search_id: str) -> WandbTracker:
    os.environ.update(_DEFAULTS | os.environ)
    return WandbTracker(folder, search_id)
