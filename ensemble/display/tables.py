"""An ensemble's results as tables, for the terminal, the model card and the report."""

from almen_runtime.wording import counted
from ensemble.display.costs import cost_of, show_cost
from ensemble.display.shares import ShownShares
from ensemble.kinds import objective_of
from ensemble.record import Ensemble, Figures, Scores
from tune_almen.formatting import TextTable, show_setting, show_share_read
from tune_almen.kinds import metric_of
from tune_almen.metrics import METRICS

_points = METRICS["f1"].show


def _precision_recall_f1(figures: Figures) -> str:
    return "-" if figures.f1 is None else " / ".join(map(_points, (figures.precision, figures.recall, figures.f1)))


def _score_cells(ensemble: Ensemble, scores: Scores, details: bool = True) -> dict[str, str]:
    objective = objective_of(ensemble.task)
    show = objective.metric.show
    cells = {
        "dev": show(scores.dev),
        "cv": show(scores.cv),
        "test": show(scores.test),
        "95% interval": " to ".join(map(show, scores.test_interval)) if scores.test_interval else "-",
    }
    if not details:
        return cells
    cells["test P / R / F1"] = _precision_recall_f1(scores)
    if objective.fits_threshold or not objective.metric.higher_is_better or objective.calibration.moves_answers:
        cells["untuned dev"] = show(scores.untuned.dev)
        cells["untuned test"] = show(scores.untuned.test)
    return cells


def members_table(ensemble: Ensemble, details: bool = True) -> TextTable:
    """From the largest share."""
    shares, members = ShownShares.of(ensemble), {member.name: member for member in ensemble.members}
    shows_kinds = any(member.kind not in ("fine-tuned", "external") for member in ensemble.members)
    rows = [
        {
            "member": name,
            "kind": members[name].kind if shows_kinds else "-",
            shares.heading: shares.cell(name),
            **_score_cells(ensemble, members[name], details),
            "GFLOP a row": show_cost(members[name].flops_per_row),
            "text read": show_share_read(members[name].share_read, (each.share_read for each in ensemble.members)),
        }
        for name in shares.values
    ]
    sizes = " and ".join(f"{count:,} {split}" for split, count in ensemble.scored_rows.items())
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
