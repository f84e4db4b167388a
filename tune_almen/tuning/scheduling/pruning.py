"""Deciding whether a trial goes on after an evaluation."""

from types import SimpleNamespace

from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from tune_almen.metrics import Metric
from tune_almen.store.trials import Evaluation, Trial, fitness
from tune_almen.tuning.planning.groups import BackboneGrid


class Pruner:
    """Ray's ASHA for one group, and a stop for trials that stay at chance.

    ASHA knows trials by their names, not by Tune's ids, so that a retried or resumed trial keeps its place.
    """

    def __init__(self, grid: BackboneGrid, metric: Metric, earlier: list[Trial]) -> None:
        self._metric = metric
        self._rungs = grid.rungs
        self._evaluations = grid.evaluation_count
        self._known: set[str] = set()
        self._asha = ASHAScheduler(
            time_attr="evaluation",
            metric="fitness",
            mode="max",
            max_t=self._evaluations,
            grace_period=self._rungs[0] if self._rungs else self._evaluations,
            reduction_factor=grid.search.reduction_factor,
            stop_last_trials=False,  # Otherwise later scores fill earlier rungs.
        )
        for trial in earlier:
            # A trial that cannot win sets no bar for the others.
            for evaluation in trial.evaluations if trial.can_win else []:
                self._asha_stops(trial, evaluation)

    def reason_to_stop(self, trial: Trial) -> str | None:
        """Judge a trial by its latest evaluation."""
        latest = trial.evaluations[-1]
        if not self._rungs or not latest.number:
            return None
        if self._asha_stops(trial, latest):
            return f"ASHA stopped it at evaluation {latest.number} of {self._evaluations}"
        recent = [each for each in trial.evaluations if each.number >= self._rungs[0]][-3:]
        # Fine-tuning often starts on a plateau, so a trial gets a quarter of its steps to leave it.
        if len(recent) == 3 and all(each.at_chance for each in recent) and 4 * latest.number >= self._evaluations:
            return f"it stayed at chance up to evaluation {latest.number} of {self._evaluations}"
        return None

    def _asha_stops(self, trial: Trial, evaluation: Evaluation) -> bool:
        handle = SimpleNamespace(trial_id=trial.name)
        if trial.name not in self._known:
            self._known.add(trial.name)
            self._asha.on_trial_add(None, handle)
        result = {"evaluation": evaluation.number, "fitness": fitness(evaluation.score, evaluation.loss, self._metric)}
        return self._asha.on_trial_result(None, handle, result) == TrialScheduler.STOP
