"""Score against cost, for a user who has to pick a point."""

from collections.abc import Iterator

from matplotlib.ticker import FormatStrFormatter, NullFormatter

from ensemble.display.costs import cost_of, cost_points, show_cost, worth_their_cost
from ensemble.record import Ensemble
from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from tune_almen.formatting import TextTable
from tune_almen.kinds import metric_of


def cost_blocks(ensemble: Ensemble) -> Iterator[Block]:
    points, best, metric = cost_points(ensemble), worth_their_cost(ensemble), metric_of(ensemble.task)
    if len(points) < 2:
        return
    figure = new_figure(6, 3.2)
    axes = figure.add_subplot(xscale="log", xlabel="GFLOP a row", ylabel=f"cross-validated {metric.title}")
    costs, scores = [point.flops / 1e9 for point in best], [metric.points(point.cv) for point in best]
    axes.step([*costs, points[-1].flops / 1e9], [*scores, scores[-1]], where="post", color="#c9ccd1", zorder=0)
    for colour, marker, label, is_alone in ((COLOURS[0], "o", "one member", True), (COLOURS[1], "s", "several", False)):
        own = [point for point in points if (len(point.members) == 1) == is_alone]
        places = [point.flops / 1e9 for point in own], [metric.points(point.cv) for point in own]
        axes.scatter(*places, s=22, color=colour, marker=marker, label=label, zorder=2 if is_alone else 1)
    if chosen := cost_of(ensemble, (member.name for member in ensemble.needed)):
        place = chosen / 1e9, metric.points(ensemble.result.cv)
        axes.scatter(*place, s=130, facecolors="none", edgecolors="black", label="chosen")
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    if points[-1].flops > 10 * points[0].flops:
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xscale("linear")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    yield Picture("cost", "Score against cost", figure, "The grey line is the best score that each cost buys.")
    rows = [
        {
            "models": " + ".join(each.members),
            "GFLOP a row": show_cost(each.flops),
            "cv": metric.show(each.cv),
            "test": metric.show(each.test),
        }
        for each in best
    ]
    note = "To pick one, fit again with its cost as --max-cost. Choose by cv alone."
    yield Table("costs", TextTable("The points that beat every cheaper one", rows), note)
