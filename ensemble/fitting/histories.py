"""What the searches did to an ensemble's members, so far as it bears on the score to expect."""

from collections import defaultdict

from ensemble.evaluation.claim import History
from ensemble.record import Origin
from tune_almen.kinds import metric_of
from tune_almen.store.run import Run


def histories_of(runs: list[Run], origins: list[Origin]) -> dict[int, History]:
    """By the member's place. Nothing is known of those from other tools."""
    rivals, histories = list(map(_scores_by_group, runs)), {}
    for place, origin in enumerate(origins):
        if origin.run is not None:
            own = rivals[origin.run][str(origin.name_in_run)]
            histories[place] = History(metric_of(runs[origin.run].task), tuple(own), origin.refit_gain)
    return histories


def _scores_by_group(run: Run) -> dict[str, list[float]]:
    scores: dict[str, list[float]] = defaultdict(list)
    for trial in run.trials():
        if trial.can_win:
            scores[trial.group] += [each.score for each in trial.evaluations if not each.is_on_sample]
    return scores
