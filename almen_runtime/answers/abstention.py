"""The rule by which an ensemble abstains. `fit --min-precision` fits it, and every way to predict applies it."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..rows.task_info import TaskInfo
from .calibrations import Answers
from .forms import AnswerForm, Claims

_LEAST_DOUBT = 1e-6
"""Beyond this, rounding decides which of two answers is surer."""
NEVER = 100.0
"""A threshold that no score reaches."""


def log_odds(chances: Array) -> Array:
    bounded = chances.astype(float).clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT)
    return np.log(bounded / (1 - bounded))


@dataclass(frozen=True)
class AbstentionRule:
    """A claim's score is its log-odds, less a penalty for its row's novelty. Each of a row's claims must pass."""

    threshold: float
    novelty_weight: float = 0.0
    novelty_limit: float | None = None
    """No row with a higher novelty is answered."""
    class_thresholds: dict[str, float] = field(default_factory=dict)
    """Of the classes that need a higher one."""

    def abstains(self, form: AnswerForm, task: TaskInfo, answers: Answers) -> Array:
        return self.row_scores(form, task, answers) < self.threshold

    def row_scores(self, form: AnswerForm, task: TaskInfo, answers: Answers) -> Array:
        """That of each row's least sure claim, or minus infinity where the limit or a class's threshold bars it.

        A row with no label or entity has that of its confidence that there is none.
        """
        claims, penalties = form.claims(answers), self._penalties(form, answers)
        own = self.claim_scores(form, answers, claims)
        if self.class_thresholds:
            least = np.array([self.class_thresholds.get(name, -np.inf) for name in form.class_names(task)])
            own[own < least[claims.classes]] = -np.inf
        scores = log_odds(form.confidence(answers)) - penalties
        scores[claims.rows] = np.inf
        np.minimum.at(scores, claims.rows, own)
        return scores

    def claim_scores(self, form: AnswerForm, answers: Answers, claims: Claims) -> Array:
        return log_odds(claims.chances) - self._penalties(form, answers)[claims.rows]

    def _penalties(self, form: AnswerForm, answers: Answers) -> Array:
        if self.novelty_limit is None:
            return np.zeros(len(form.first_lines(answers)))
        novelty = form.novelty(answers)
        return np.where(novelty > self.novelty_limit, np.inf, self.novelty_weight * novelty.clip(min=0))
