"""An ensemble's results as tables and sentences, for the terminal and the model card."""

from almen_runtime.wording import counted
from ensemble.display.costs import cost_of, show_cost
from ensemble.kinds import calibration_of, ensemble_kind, objective_of
from ensemble.methods.combiners import COMBINERS
from ensemble.record import Ensemble, Figures, Scores
from tune_almen.formatting import TextTable, show_setting
from tune_almen.kinds import metric_of
from tune_almen.metrics import METRICS

_points = METRICS["f1"].show


def _precision_recall_f1(figures: Figures) -> str:
    return "-" if figures.f1 is None else " / ".join(map(_points, (figures.precision, figures.recall, figures.f1)))


def _score_cells(ensemble: Ensemble, scores: Scores) -> dict[str, str]:
    objective = objective_of(ensemble.task)
    show = objective.metric.show
    tuning_counts = (
        objective.fits_threshold or not objective.metric.higher_is_better or objective.calibration.moves_answers
    )
    return {
        "dev": show(scores.dev),
        "cv": show(scores.cv),
        "test": show(scores.test),
        "95% interval": " to ".join(map(show, scores.test_interval)) if scores.test_interval else "-",
        "test P / R / F1": _precision_recall_f1(scores),
        "untuned dev": show(scores.untuned.dev) if tuning_counts else "-",
        "untuned test": show(scores.untuned.test) if tuning_counts else "-",
    }


def members_table(ensemble: Ensemble) -> TextTable:
    rows = [
        {
            "member": each.name,
            "kind": "-" if {other.kind for other in ensemble.members} <= {"fine-tuned", "external"} else each.kind,
            "weight": f"{ensemble.result.weights[each.name]:.3f}",
            **_score_cells(ensemble, each),
            "GFLOP a row": show_cost(each.flops_per_row),
        }
        for each in ensemble.members
    ]
    sizes = " and ".join(f"{count:,} {split}" for split, count in ensemble.rows.items())
    return TextTable(f"Members: {metric_of(ensemble.task).title} on {sizes} rows", rows)


def methods_table(ensemble: Ensemble) -> TextTable:
    rows = [
        {
            "method": f"{name} (chosen)" if name == ensemble.chosen else name,
            "models": str(sum(weight > 0 for weight in each.weights.values())),
            **_score_cells(ensemble, each),
        }
        for name, each in ensemble.methods.items()
    ]
    selection = ensemble.selection
    scheme = f"{selection.folds}-fold cross-validation on dev, repeated {counted(selection.repeats, 'time')}"
    return TextTable(f"Methods: cv is the score in {scheme}", rows)


def sizes_table(ensemble: Ensemble) -> TextTable:
    show = metric_of(ensemble.task).show
    rows = [
        {
            "adding": each.added,
            "models": str(each.size),
            "cv": show(each.cv),
            "test": show(each.test),
            "GFLOP a row": show_cost(cost_of(ensemble, (one.added for one in ensemble.sizes[: each.size]))),
        }
        for each in ensemble.sizes
    ]
    return TextTable("The score of stack as members are added (--max-members and --max-cost set limits)", rows)


def separate_table(ensemble: Ensemble) -> TextTable:
    objective = objective_of(ensemble.task)
    first = ensemble.result
    split = "dev" if first.test is None else "test"

    def show(figures: Figures) -> str:
        return objective.metric.show(getattr(figures, split)) if first.f1 is None else _precision_recall_f1(figures)

    rows = [
        {
            "setting": show_setting(each.setting),
            "models": str(len(each.members)),
            "one model (mean)": show(each.one_model),
            "max ensemble": show(each.max.untuned),
            "max with a threshold": show(each.max) if objective.fits_threshold else "-",
        }
        for each in ensemble.separate
    ]
    measure = objective.metric.title if first.f1 is None else "P / R / F1"
    return TextTable(f"One model against the max ensemble: {split} {measure}", rows)


def verdict(ensemble: Ensemble) -> list[str]:
    """What was chosen and why, how good it is, and how far to trust each figure."""
    objective, result, selection = objective_of(ensemble.task), ensemble.result, ensemble.selection
    metric, count = objective.metric, len(ensemble.needed)
    if selection.forced:
        why = "It was asked for with --method."
    elif len(ensemble.members) == 1 or selection.max_members == 1:
        why = "There is nothing to combine it with."
    elif ensemble.chosen not in selection.near_ties:
        why = "The other members add nothing to it."
    elif selection.leader == ensemble.chosen:
        why = "No method has a better cross-validated score."
    else:
        why = (
            f"Its cross-validated score is a near tie with that of {selection.leader}, and it is simpler, steadier or "
            "lower in log loss."
        )
    models = counted(count, "model")
    lines = [f"Chosen: {ensemble.chosen}, {COMBINERS[ensemble.chosen].summary} ({models}). {why}"]
    if selection.max_cost is not None:
        cost = show_cost(cost_of(ensemble, (member.name for member in ensemble.needed)))
        lines.append(f"It costs {cost} GFLOP a row, of the {selection.max_cost:g} that --max-cost allows.")
    if result.threshold is not None and objective.positive is not None:
        lines.append(
            f"It answers {ensemble.task.labels[objective.positive]!r} where that class's calibrated probability is "
            f"above {result.threshold:.3f}. Untuned scores are without that threshold."
        )
    if ensemble.expected_interval is not None:
        low, high = map(metric.show, ensemble.expected_interval)
        rows = counted(ensemble.rows["test"], "test row") if "test" in ensemble.rows else "new rows"
        lines.append(
            f"Expected {metric.title}: {metric.show(result.cv)}. If the {rows} are like those of dev, their score "
            f"should lie from {low} to {high} (95%)."
        )
    if result.test_interval is not None:
        low, high = map(metric.show, result.test_interval)
        lines.append(f"Test {metric.title}: {metric.show(result.test)}, 95% interval {low} to {high}.")
    where = "in cross-validation" if result.test is None else "on test"
    lines += ensemble_kind(ensemble.task).remarks(ensemble.task, calibration_of(ensemble), ensemble.other_scores, where)
    if ensemble.gain is not None and [member.name for member in ensemble.needed] != [ensemble.gain.over]:
        gain = ensemble.gain
        difference, low, high = map(metric.show_difference, (gain.difference, *gain.interval))
        unit = "points" if metric.higher_is_better else f"in {metric.title} (lower is better)"
        doubt = " That could be chance." if gain.interval[0] <= 0 <= gain.interval[1] else ""
        lines.append(
            f"Against the best member on dev, {gain.over}: {difference} {unit}, 95% interval {low} to {high}.{doubt}"
        )
    if floor := ensemble.floor:
        on_test = "" if floor.test is None else f" and {metric.show(floor.test)} on test"
        lines.append(
            f"The floor to beat is the best quick member, {floor.name}: {metric.show(floor.cv)} in "
            f"cross-validation{on_test}."
        )
    if refitted := [member.name for member in ensemble.needed if member.learnt_from_dev]:
        lines.append(
            f"Refitted on train and dev together: {', '.join(refitted)}. Test scores and predictions are from the "
            "refitted models. Dev and cross-validated scores are from earlier ones, which had not seen those rows."
        )
    lines.append(
        "Dev scores are optimistic, since the fit saw those rows. "
        "Cross-validated scores are slightly optimistic, since the search picked the members on dev."
    )
    return lines


def summary(ensemble: Ensemble) -> str:
    tables = [members_table(ensemble), methods_table(ensemble)]
    if len(ensemble.sizes) > 1:
        tables.append(sizes_table(ensemble))
    if ensemble.separate:
        tables.append(separate_table(ensemble))
    return "\n\n".join([*(table.text() for table in tables), "\n".join(verdict(ensemble))])
