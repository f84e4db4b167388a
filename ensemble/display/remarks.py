"""The sentences that follow the headline: what the ensemble is better than, how it came about, and what to trust."""

from collections.abc import Iterator

from ensemble.display.costs import cost_of, show_cost
from ensemble.display.headline import expected_line
from ensemble.kinds import calibration_of, ensemble_kind, objective_of
from ensemble.record import Ensemble
from tune_almen.kinds import metric_of


def comparisons(ensemble: Ensemble) -> Iterator[str]:
    """With the best member, and with the best quick one."""
    metric, gain = metric_of(ensemble.task), ensemble.gain
    if gain is not None and not ensemble.is_best_member_alone:
        difference, low, high = map(metric.show_difference, (gain.difference, *gain.interval))
        unit = "points" if metric.higher_is_better else f"in {metric.title} (lower is better)"
        line = f"Against the best member on dev, {gain.over}: {difference} {unit}, 95% interval {low} to {high}."
        yield f"{line} That could be chance." if gain.could_be_chance else line
    if floor := ensemble.floor:
        on_test = "" if floor.test is None else f" and {metric.show(floor.test)} on test"
        yield (
            f"The floor to beat is the best quick member, {floor.name}: {metric.show(floor.cv)} in "
            f"cross-validation{on_test}."
        )


def fit_remarks(ensemble: Ensemble) -> Iterator[str]:
    """Why the method was chosen, and what else was fitted or measured."""
    task, result, selection = ensemble.task, ensemble.result, ensemble.selection
    yield _reason(ensemble)
    if selection.max_cost is not None:
        cost = show_cost(cost_of(ensemble, (member.name for member in ensemble.needed)))
        yield f"It costs {cost} GFLOP a row, of the {selection.max_cost:g} that --max-cost allows."
    positive = objective_of(task).positive
    if result.threshold is not None and positive is not None:
        yield (
            f"It answers {task.labels[positive]!r} where that class's calibrated probability is "
            f"above {result.threshold:.3f}. Untuned scores are without that threshold."
        )
    if result.test is not None:  # Otherwise it is the headline.
        yield expected_line(ensemble)
    where = "in cross-validation" if result.test is None else "on test"
    yield from ensemble_kind(task).remarks(task, calibration_of(ensemble), ensemble.other_scores, where)


def _reason(ensemble: Ensemble) -> str:
    chosen, selection = ensemble.chosen, ensemble.selection
    if selection.forced:
        return f"The method {chosen} was asked for with --method."
    if len(ensemble.members) == 1 or selection.max_members == 1:
        return "There is nothing to combine the one member with."
    if chosen not in selection.near_ties:
        return "The other members add nothing to the best one."
    if selection.leader == chosen:
        return f"No method has a better cross-validated score than {chosen}."
    return (
        f"The cross-validated score of {chosen} is a near tie with that of {selection.leader}, and it is simpler, "
        "steadier or lower in log loss."
    )


def caveats(ensemble: Ensemble) -> Iterator[str]:
    """How far to trust each figure."""
    if refitted := [member.name for member in ensemble.needed if member.learnt_from_dev]:
        yield (
            f"Refitted on train and dev together: {', '.join(refitted)}. Test scores and predictions are from the "
            "refitted models. Dev and cross-validated scores are from earlier ones, which had not seen those rows."
        )
    yield (
        "Dev scores are optimistic, since the fit saw those rows. "
        "Cross-validated scores are optimistic too where a search picked the members on dev."
    )
    metric, corrections = metric_of(ensemble.task), ensemble.corrections
    if corrections.luck:
        luck = metric.show_difference(-metric.sign * corrections.luck)
        yield f"The expected score counts {luck} for that picking."
    if corrections.refit_gain:
        gain = metric.show_difference(metric.sign * corrections.refit_gain)
        yield f"The expected score counts {gain} for the refit, from the quick members' learning curves."
