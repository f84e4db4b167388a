"""The ensemble's members and methods, the members' shares, and its score against its size."""

from collections.abc import Iterator

from matplotlib.ticker import MaxNLocator

from ensemble.display.shares import ShownShares
from ensemble.display.tables import members_table, methods_table, separate_table, sizes_table
from ensemble.record import Ensemble
from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from reports.sections.costs import cost_blocks
from reports.short_names import short_names
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of


def ensemble_blocks(ensemble: Ensemble) -> Iterator[Block]:
    shares = ShownShares.of(ensemble)
    yield Table("members", members_table(ensemble), shares.note)
    if len(ensemble.members) > 1:
        yield _shares(ensemble, shares)
    yield Table("methods", methods_table(ensemble))
    if ensemble.left_out:
        rows = [{"member": each.name, "reason": each.reason} for each in ensemble.left_out]
        yield Table("left-out", TextTable("Members left out", rows))
    if ensemble.separate:
        yield Table("separate", separate_table(ensemble))
    if len(ensemble.members) > 1:
        yield _sizes(ensemble)
        yield Table("sizes", sizes_table(ensemble))
        yield from cost_blocks(ensemble)


def _shares(ensemble: Ensemble, shares: ShownShares) -> Picture:
    needed = {member.name for member in ensemble.needed}
    names = [name for name in shares.values if name in needed]
    values = [shares.values[name] for name in names]
    figure = new_figure(7, 0.4 + 0.24 * len(names))
    axes = figure.add_subplot()
    bars = axes.barh(range(len(names)), values, color=COLOURS[0])
    axes.bar_label(bars, [shares.cell(name) for name in names], padding=3)
    axes.set_yticks(range(len(names)), short_names(names, 44))
    axes.set(xticks=[], xlim=(0, 1.15 * max(values)), ylim=(len(names) - 0.4, -0.6))
    axes.spines["bottom"].set_visible(False)
    unused = len(ensemble.members) - len(names)
    note = f"It leaves out {unused} of the {len(ensemble.members)} members." if unused else ""
    return Picture("weights", f"Each member's {shares.heading} in {ensemble.chosen}", figure, note)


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
