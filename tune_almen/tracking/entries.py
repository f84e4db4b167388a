"""What trackers are told, in a form that is the same for all of them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from tune_almen.kinds import metric_of
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.run import Run
from tune_almen.store.trials import Trial

State = Literal["running", "finished", "stopped", "failed"]
_STATES: dict[str, State] = {
    "running": "running",
    "pending": "stopped",
    "completed": "finished",
    "pruned": "finished",
    "diverged": "failed",
    "failed": "failed",
}


@dataclass(frozen=True)
class Entry:
    """The search, one of its trials, its ensemble or its report."""

    kind: Literal["search", "trial", "ensemble", "report"]
    name: str
    state: State = "finished"
    settings: dict[str, Any] = field(default_factory=dict)
    curve: dict[int, dict[str, float]] = field(default_factory=dict)
    """The scores at each step."""
    scores: dict[str, float] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()


class Tracker(Protocol):
    """Made from a run and its id. Sending an entry again changes it, and makes no second one."""

    def where(self) -> str:
        """Where the user finds the run."""

    def send(self, entry: Entry) -> None: ...


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def search_entry(run: Run, name: str, place: str, state: State) -> Entry:
    metric, space = metric_of(run.task), run.record["space"]
    settings = {"task": run.task.name, "kind": run.task.kind, "metric": metric.name, "rows": run.record["rows"]}
    settings |= {key: space[key] for key in ("seeds", "training", "search") if key in space}
    settings["backbones"] = [each["name"] for each in space["backbones"]]
    scores = {}
    if state != "running" and (members := run.all_members()):
        best = max((member.info.dev_score for member in members), key=lambda score: metric.sign * score)
        scores = {"best_dev_score": best, "members": len(members), "seconds": run.record["seconds"]}
    table = run.folder / "trials.csv"
    files = (table,) if state != "running" and table.is_file() else ()
    return Entry("search", name, state, _flat(settings), scores=scores, notes={"folder": place}, files=files)


def trial_entry(run: Run, trial: Trial, *, is_live: bool) -> Entry:
    """The record of a search that was killed still says that its trials run."""
    status = "pending" if trial.status == "running" and not is_live else trial.status
    best = trial.best(metric_of(run.task))
    scores = {"best_dev_score": best.score, "seconds": trial.seconds} if best and trial.ended else {}
    # A trial that is fitted to its time learns its `steps` as it goes.
    settings = {key: value for key, value in trial.config.items() if key != "steps" or trial.ended}
    curve = {each.step: each.scores for each in trial.evaluations}
    notes = {"status": status, "reason": trial.reason, "group": trial.group}
    return Entry("trial", trial.name, _STATES[status], settings, curve, scores, notes)


def ensemble_entry(folder: Path) -> Entry:
    files = EnsembleFolder(folder)
    record = files.record()
    chosen = record["methods"][record["chosen"]]
    scores = {f"ensemble_{split}_score": chosen[split] for split in ("dev", "cv", "test")}
    scores |= dict(zip(("ensemble_test_low", "ensemble_test_high"), chosen["test_interval"] or (), strict=False))
    scores |= {f"methods/{name}_cv": each["cv"] for name, each in record["methods"].items()}
    scores["ensemble_members"] = sum(weight > 0 for weight in chosen["weights"].values())
    known = {name: score for name, score in scores.items() if score is not None}
    notes = {"ensemble_method": record["chosen"], "ensemble_metric": record["metric"]}
    return Entry("ensemble", "ensemble", scores=known, notes=notes, files=(files.record_file,))


def report_entry(page: Path) -> Entry:
    return Entry("report", "report", files=(page,))
