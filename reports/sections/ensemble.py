"""The ensemble's members and methods, its weights, and its score against its size."""

from collections.abc import Iterator

from matplotlib.ticker import MaxNLocator

from ensemble.display.summary import members_table, methods_table, separate_table, sizes_table
from ensemble.record import Ensemble
from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from reports.sections.costs import cost_blocks
from reports.short_names import short_names
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of


def ensemble_blocks(ensemble: Ensemble) -> Iterator[Block]:
    yield Table("methods", methods_table(ensemble))
    yield Table("members", members_table(ensemble))
    if ensemble.left_out:
        rows = [{"member": each.name, "reason": each.reason} for each in ensemble.left_out]
        yield Table("left-out", TextTable("Members left out", rows))
    if ensemble.separate:
        yield Table("separate", separate_table(ensemble))
    if len(ensemble.members) > 1:
        yield _weights(ensemble)
        yield _sizes(ensemble)
        yield Table("sizes", sizes_table(ensemble))
        yield from cost_blocks(ensemble)


def _weights(ensemble: Ensemble) -> Picture:
    weights = sorted(((ensemble.result.weights[each.name], each.name) for each in ensemble.needed), reverse=True)
    figure = new_figure(7, 0.7 + 0.24 * len(weights))
    axes = figure.add_subplot()
    bars = axes.barh(range(len(weights)), [weight for weight, _ in weights], color=COLOURS[0])
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set_yticks(range(len(weights)), short_names((name for _, name in weights), 44))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set(xlabel="weight", xlim=(0, 1.15 * weights[0][0]), ylim=(len(weights) - 0.4, -0.6))
    unused = len(ensemble.members) - len(weights)
    note = f"It leaves out {unused} of the {len(ensemble.members)} members." if unused else ""
    if len(weights) > 1:
        note += " A larger weight need not mean a better member: one whose logits are small needs more weight."
    return Picture("weights", f"The weights of {ensemble.chosen}", figure, note.strip())


def _sizes(ensemble: Ensemble) -> Picture:
    metric, sizes = metric_of(ensemble.task), ensemble.sizes
    figure = new_figure(6, 2.8)
    axes = figure.add_subplot()
    series: dict[str, list[float | None]] = {
        "cross-validated on dev": [each.cv for each in sizes],
        "test": [each.test for each in sizes],
    }
    for colour, (label, scores) in zip(COLOURS, series.items(), strict=False):
        if points := [metric.points(score) for score in scores if score is not None]:
            axes.plot([each.size for each in sizes], points, "o-", color=colour, markersize=4, label=label)
    axes.set(xlabel="models", ylabel=metric.title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    note = "Members are added one by one, and combined by the method stack. Choose a size by the dev line alone."
    return Picture("size", "Score against ensemble size", figure, note)
