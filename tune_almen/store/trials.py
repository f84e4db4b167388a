"""The record of a trial: all that a resumed search, and `trials.csv`, are rebuilt from."""

from dataclasses import dataclass, field
from typing import Any, Literal

from search_spaces.schema import with_older_values
from tune_almen.metrics import Metric
from tune_almen.store.spreadsheets import csv_text

Status = Literal["pending", "running", "completed", "pruned", "diverged", "failed"]


@dataclass(frozen=True)
class Evaluation:
    number: int
    """Which of the trial's evaluations this is, from 1. 0 marks an extra one, made when the time budget ran out."""
    step: int
    score: float
    loss: float
    at_chance: bool = False
    saved: bool = False
    """Whether its weights and logits were set aside, because it beat the group's member at the time."""


def fitness(score: float, loss: float, metric: Metric) -> float:
    """One number to rank by, larger being better: the score, with ties broken by the dev loss."""
    return metric.sign * score - 1e-10 * loss


@dataclass
class Trial:
    name: str
    group: str
    backbone: str
    seed: int
    setting: dict[str, Any]
    total_steps: int
    merged_max_lengths: list[int] = field(default_factory=list)
    """The max lengths that this one trial stands for, if there are several."""
    status: Status = "pending"
    reason: str = ""
    """Why it was pruned, diverged or failed."""
    order: int | None = None
    """Its place in the order in which trials started."""
    step: int = 0
    seconds: float = 0.0
    evaluations: list[Evaluation] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Trial":
        evaluations = [Evaluation(**each) for each in stored["evaluations"]]
        return cls(**{**stored, "setting": with_older_values("grid", stored["setting"]), "evaluations": evaluations})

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
        return max(self.evaluations, key=lambda each: fitness(each.score, each.loss, metric), default=None)


def trials_csv(trials: list[Trial], metric: Metric) -> str:
    settings = list(dict.fromkeys(key for trial in trials for key in trial.setting))
    first = ["trial", "backbone", "seed", "learning_rate", "max_length", "status", "best_score", "best_step", "seconds"]
    rest = ["best_loss", "steps", "total_steps", "group", "order", "merged_max_lengths", "reason"]
    rows = [_row(trial, trial.best(metric)) for trial in trials]
    return csv_text({name: [row.get(name) for row in rows] for name in first + rest + settings})


def _row(trial: Trial, best: Evaluation | None) -> dict[str, Any]:
    return {
        **trial.setting,
        **vars(trial),
        "trial": trial.name,
        "best_score": best and best.score,
        "best_step": best and best.step,
        "best_loss": best and best.loss,
        "seconds": round(trial.seconds, 2),
        "steps": trial.step,
        "merged_max_lengths": " ".join(map(str, trial.merged_max_lengths)),
    }
