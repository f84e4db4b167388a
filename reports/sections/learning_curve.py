"""The quick members' scores against their train rows: whether more labels would help, or more minutes."""

from collections.abc import Iterator

from matplotlib.ticker import NullLocator, StrMethodFormatter

from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of
from tune_almen.store.members import QUICK, MemberInfo
from tune_almen.store.run import Run


def learning_curve_blocks(run: Run) -> Iterator[Block]:
    metric, members = metric_of(run.task), [member.info for member in run.all_members()]
    members.sort(key=lambda each: -metric.sign * each.dev_score)
    curves = [each for each in members if len(each.learning_curve) > 1][: len(COLOURS)]
    if not curves:
        return
    tuned = next((each for each in members if each.kind not in QUICK), None)
    figure = new_figure(6, 3.2)
    axes = figure.add_subplot(xscale="log", xlabel="train rows", ylabel=f"dev {metric.title}")
    for colour, each in zip(COLOURS, curves, strict=False):
        sizes, scores = zip(*each.learning_curve, strict=True)
        axes.plot(sizes, list(map(metric.points, scores)), marker="o", markersize=4, color=colour, label=each.name)
    if tuned is not None:
        axes.axhline(metric.points(tuned.dev_score), color="black", linestyle="--", label="the best fine-tuned member")
    axes.set_xticks([size for size, _ in max(curves, key=lambda each: each.learning_curve[-1][0]).learning_curve])
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_locator(NullLocator())
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    yield Picture("learning-curve", "Score against train rows", figure, " ".join(_advice(run, curves[0], tuned)))
    rows = [
        {"member": each.name, "train rows": f"{size:,}", f"dev {metric.title}": metric.show(score)}
        for each in curves
        for size, score in each.learning_curve
    ]
    yield Table("learning-curve", TextTable("The quick members with fewer rows", rows), "No threshold is tuned here.")


def _advice(run: Run, best: MemberInfo, tuned: MemberInfo | None) -> Iterator[str]:
    metric, ((fewer, before), (rows, score)) = metric_of(run.task), best.learning_curve[-2:]
    yield f"From {fewer:,} to {rows:,} rows, {best.name} moved by {metric.show_difference(score - before)}."
    if metric.sign * (score - before) <= 0:
        yield "More rows like these are unlikely to help it."
    elif best.setting.get("rows", rows) != run.record["rows"]["train"]:
        yield "It learnt from only a part of train, so more minutes should help before more labels do."
    else:
        yield "Twice the labels usually gain a little less again, and tune-almen suggest picks rows that gain more."
    if tuned is None:
        yield "No encoder was fine-tuned, so what more minutes would gain is not known."
    else:
        yield f"The minutes of fine-tuning moved the score by {metric.show_difference(tuned.dev_score - score)}."
    yield f"These scores are of {run.record['rows']['dev']:,} dev rows, so a small step may be chance."
