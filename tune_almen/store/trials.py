"""The record of a trial: all that a resumed search, and `trials.csv`, are rebuilt from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from almen_runtime.files.spreadsheets import csv_text
from search_spaces.schema import with_older_values
from tune_almen.metrics import Metric
from tune_almen.store.records import (
    Natural,
    PlainName,
    Scalars,
    Seconds,
    checked_setting,
    read_json,
    reading,
    validated,
)

Status = Literal["pending", "running", "completed", "pruned", "diverged", "failed"]
_ALWAYS_SET = (
    *("learning_rate", "max_length", "batch_size", "weight_decay", "dropout", "layer_decay"),
    *("sampling", "class_weights", "cleaning", "template"),
)


@dataclass(frozen=True)
class Evaluation:
    number: Natural
    """Which of the trial's evaluations this is, from 1. 0 marks an extra one, made when the time budget ran out."""
    step: Natural
    score: float
    loss: float
    at_chance: bool = False
    saved: bool = False
    """Whether its weights and logits were set aside, because it beat the group's member at the time."""
    train_loss: float | None = field(default=None, compare=False)
    """The mean over the steps since the evaluation before, or since the trial was resumed. Older runs lack it."""
    is_on_sample: bool = False
    """Whether only a sample of dev was scored, so that it serves to prune and cannot become a member."""
    sample_loss: float | None = field(default=None, compare=False)
    """As `DevSample.loss` gives it, in a search that samples dev."""

    @property
    def scores(self) -> dict[str, float]:
        """Under the names that Tune's callbacks and the trackers get."""
        train = {} if self.train_loss is None else {"train_loss": self.train_loss}
        return {"dev_score": self.score, "dev_loss": self.loss, **train}


def fitness(score: float, loss: float, metric: Metric) -> float:
    """One number to rank by, larger being better: the score, with ties broken by the dev loss."""
    return metric.sign * score - 1e-10 * loss


@dataclass
class Trial:
    name: PlainName
    group: PlainName
    backbone: str
    seed: int
    setting: Scalars
    total_steps: Annotated[Natural, Field(gt=0)]
    merged_max_lengths: list[int] = field(default_factory=list)
    """The max lengths that this one trial stands for, if there are several."""
    status: Status = "pending"
    reason: str = ""
    """Why it was pruned, diverged or failed."""
    order: int | None = None
    """Its place in the order in which trials started."""
    step: Natural = 0
    seconds: Seconds = 0.0
    evaluations: list[Evaluation] = field(default_factory=list)

    @classmethod
    def open(cls, path: Path) -> "Trial":
        mend = "Restore it from a copy, or delete it and repeat the search's command, which runs the trial again."
        stored = read_json(path, mend)
        with reading(path, mend):
            trial = validated(cls, stored)
            trial.setting = with_older_values("grid", checked_setting(trial.setting))
            if lacking := [key for key in _ALWAYS_SET if key not in trial.setting]:
                raise ValueError(f"its setting lacks {lacking[0]!r}")
            if trial.name != path.stem or not trial.name.startswith(trial.group):
                raise ValueError("its name or its group is not that of the file")
            if stored["status"] in ("completed", "pruned") and not (trial.evaluations and trial.step):
                raise ValueError(f"it is {trial.status}, but was never evaluated")
        return trial

    @property
    def config(self) -> dict[str, Any]:
        """All that sets it apart, flat, as Tune's callbacks and the trackers get it."""
        return {"backbone": self.backbone, "seed": self.seed, **self.setting}

    def start_over(self) -> None:
        self.status, self.reason, self.step, self.evaluations = "pending", "", 0, []

    @property
    def made_a_member(self) -> bool:
        """At the time. A better trial may have replaced it since."""
        return self.status in ("completed", "pruned") and any(each.saved for each in self.evaluations)

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "running")

    @property
    def can_win(self) -> bool:
        return self.status not in ("diverged", "failed")

    def end_at(self, total_steps: int) -> None:
        """Give it another length. Its setting then says so, and so repeats it."""
        self.total_steps, self.setting = total_steps, self.setting | {"steps": total_steps}

    def best(self, metric: Metric) -> Evaluation | None:
        """Of those on all of dev, if it has any."""
        whole = [each for each in self.evaluations if not each.is_on_sample]
        return max(whole or self.evaluations, key=lambda each: fitness(each.score, each.loss, metric), default=None)


def trials_csv(trials: list[Trial], metric: Metric) -> str:
    return csv_text(trial_columns(trials, metric))


def trial_columns(trials: list[Trial], metric: Metric) -> dict[str, Sequence[Any]]:
    settings = list(dict.fromkeys(key for trial in trials for key in trial.setting))
    first = ["trial", "backbone", "seed", "learning_rate", "max_length", "status", "best_score", "best_step", "seconds"]
    rest = ["best_loss", "steps", "total_steps", "group", "order", "merged_max_lengths", "reason"]
    rows = [_row(trial, trial.best(metric)) for trial in trials]
    return {name: [row.get(name) for row in rows] for name in first + rest + settings}


def _row(trial: Trial, best: Evaluation | None) -> dict[str, Any]:
    return {
        **vars(trial),
        "evaluations": None,  # The setting of that name, and not the trial's list.
        **trial.setting,
        "trial": trial.name,
        "best_score": best and best.score,
        "best_step": best and best.step,
        "best_loss": best and best.loss,
        "seconds": round(trial.seconds, 2),
        "steps": trial.step,
        "merged_max_lengths": " ".join(map(str, trial.merged_max_lengths)),
    }
