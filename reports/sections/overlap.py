"""Which models are right on which rows: the ALMEn paper's Venn diagram, or an UpSet plot beyond three."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from reports.report_data import AnswersShown
from reports.short_names import short_names, two_line_names
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of
from tune_almen.store.ensembles import AnsweredRows

Point = tuple[float, float]
Region = tuple[bool, ...]
"""For each model, whether it is right."""

_MOST_SETS = 10
"""Beyond so many models, nearly every row has a region of its own."""
_MOST_REGIONS = 15
"""So many bars fit the page's width with their labels."""
# Each circle's centre and the place of its name, and the place of each region's text.
_CIRCLES: dict[int, list[tuple[Point, Point]]] = {
    2: [((-0.55, 0), (-0.9, 1.2)), ((0.55, 0), (0.9, 1.2))],
    3: [((-0.55, 0.32), (-1.0, 1.55)), ((0.55, 0.32), (1.0, 1.55)), ((0, -0.63), (0, -1.87))],
}
_PLACES: dict[int, dict[str, Point]] = {
    2: {"10": (-1, 0), "01": (1, 0), "11": (0, 0), "00": (1.6, -1)},
    3: {
        "100": (-1, 0.6),
        "010": (1, 0.6),
        "001": (0, -1.15),
        "110": (0, 0.72),
        "101": (-0.62, -0.36),
        "011": (0.62, -0.36),
        "111": (0, 0),
        "000": (1.5, -1.3),
    },
}


def overlap_blocks(data: AnswersShown) -> Iterator[Block]:
    ensemble, answered, split, _ = data
    sign, best = metric_of(ensemble.task).sign, dict[str, str]()
    for member in sorted(ensemble.members, key=lambda member: -sign * member.dev):
        best.setdefault(member.backbone or member.name, member.name)
    names = list(best.values())[:_MOST_SETS]
    if len(names) < 2:
        return
    regions = count_regions(answered, names, ensemble.chosen)
    note = (
        f"Each backbone is shown by its best member on dev. In a label such as 12|9, exactly these models are right on "
        f"12 {split} rows, and the ensemble is right on 9 of those."
    )
    if len(best) > len(names):
        note += f" Only the best {len(names)} of {len(best)} are shown."
    if len(names) > 3 and len(regions) > _MOST_REGIONS:
        note += f" These are the {_MOST_REGIONS} largest of {len(regions)} regions."
    draw = _venn if len(names) <= 3 else _upset
    yield Picture("overlap", "Which models are right", draw(names, regions), note)
    if len(regions) <= _MOST_REGIONS:
        rows = [
            {
                "right": ", ".join(name for name, right in zip(names, region, strict=True) if right) or "none",
                "rows": str(count),
                "ensemble right": str(kept),
            }
            for region, (count, kept) in regions.items()
        ]
        yield Table("overlap", TextTable("The same, as a table", rows))


def count_regions(answered: AnsweredRows, names: list[str], method: str) -> dict[Region, tuple[int, int]]:
    """For each region, the largest first: its rows, and those of them that the method gets right."""
    right = np.column_stack([answered.members[name] == answered.labels for name in names])
    kept = Counter(map(tuple, right[answered.methods[method] == answered.labels].tolist()))
    return {region: (count, kept[region]) for region, count in Counter(map(tuple, right.tolist())).most_common()}


def _venn(names: list[str], regions: dict[Region, tuple[int, int]]) -> Figure:
    low, high = (-2.15, 1.85) if len(names) == 3 else (-1.25, 1.5)
    figure = new_figure(5.5, 1.25 * (high - low))
    axes = figure.add_subplot(xlim=(-2.2, 2.2), ylim=(low, high), aspect="equal")
    axes.set_axis_off()
    for name, colour, (centre, place) in zip(two_line_names(names, 24), COLOURS, _CIRCLES[len(names)], strict=False):
        axes.add_patch(Circle(centre, 1, facecolor=(colour, 0.18), edgecolor=colour))
        axes.text(*place, name, color=colour, ha="center", va="center", weight="bold")
    for key, place in _PLACES[len(names)].items():
        count, kept = regions.get(tuple(digit == "1" for digit in key), (0, 0))
        axes.text(*place, f"{'' if '1' in key else 'none: '}{count}|{kept}", ha="center", va="center")
    return figure


def _upset(names: list[str], regions: dict[Region, tuple[int, int]]) -> Figure:
    shown = list(regions)[:_MOST_REGIONS]
    figure = new_figure(9.4, 2.8 + 0.24 * len(names))
    bars, dots = figure.subplots(2, sharex=True, height_ratios=[2.6, 0.24 * len(names)])
    counts, kept = zip(*(regions[region] for region in shown), strict=True)
    drawn = bars.bar(range(len(shown)), counts, color="#c9ccd1", label="rows")
    bars.bar(range(len(shown)), kept, color=COLOURS[0], label="the ensemble is right")
    bars.bar_label(drawn, [f"{a}|{b}" for a, b in zip(counts, kept, strict=True)], rotation=90, padding=3, fontsize=8)
    bars.set(ylim=(0, 1.4 * counts[0]), xticks=[])
    bars.legend(frameon=False)
    for column, region in enumerate(shown):
        colours = ["#222222" if right else "#e3e5e8" for right in region]
        dots.scatter([column] * len(names), range(len(names)), c=colours)
    dots.set_yticks(range(len(names)), short_names(names, 36))
    dots.set_ylim(len(names) - 0.5, -0.5)
    dots.spines[:].set_visible(False)
    return figure
