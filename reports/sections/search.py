"""What happened in the search: learning curves, the grid, the spread over seeds, and failures."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ensemble.kinds import objective_of
from reports.blocks import COLOURS, Block, Picture, Table, new_figure
from reports.report_data import ReportData
from reports.sections.settings import settings_table, varied_keys
from reports.short_names import short_names, two_line_names
from tune_almen.formatting import TextTable, show_rate, show_value
from tune_almen.kinds import metric_of
from tune_almen.metrics import Metric
from tune_almen.store.trials import Trial

_END_STYLES: dict[str, dict[str, Any]] = {
    "completed": {"color": COLOURS[0], "marker": "o"},
    "pruned": {"color": "#8a8f98", "marker": "x"},
    "diverged": {"color": COLOURS[1], "marker": "v"},
    "failed": {"color": COLOURS[3], "marker": "s"},
    "unfinished": {"color": COLOURS[4], "marker": ">"},
}
_MOST_CELLS_A_SIDE = 12
"""With more, a score no longer fits its cell."""


def search_blocks(data: ReportData) -> Iterator[Block]:
    metric = metric_of(data.runs[0].task)  # The ensemble may have been fitted to another.
    if reasons := [reason for run in data.runs if run.is_automatic for reason in run.record["automatic"]["reasons"]]:
        rows = [{"step": str(number), "decision": reason} for number, reason in enumerate(reasons, start=1)]
        note = "The run's space.toml repeats these choices, with no time budget."
        yield Table("decisions", TextTable("What the automatic search decided, and why", rows), note)
    by_backbone: dict[str, list[Trial]] = defaultdict(list)
    for trial in data.trials:
        by_backbone[trial.backbone].append(trial)
    names = {name: stored["slug"] for run in data.runs for name, stored in run.record["backbones"].items()}
    titles = short_names((names.get(backbone, backbone) for backbone in by_backbone), 50)
    panels = dict(zip(titles, by_backbone.values(), strict=True))
    if any(trial.evaluations for trial in data.trials):
        rungs = {group: each for run in data.runs for group, each in run.record["rungs"].items()}
        yield _curves(panels, rungs, metric)
        yield _grid(panels, metric)
    if members := [member.info for run in data.runs for member in run.members(run.trained_kind)]:
        scores: dict[str, list[float]] = defaultdict(list)
        for info in members:
            label = " ".join([names.get(info.backbone, info.backbone), *map(show_value, info.separate.values())])
            scores[label].append(info.dev_score)
        if any(len(each) > 1 for each in scores.values()):
            yield _seeds(scores, metric)
        note = ""
        if objective_of(data.runs[0].task).fits_threshold:
            note = "These scores use no fitted threshold. The ensemble's tables call such scores untuned."
        yield settings_table(members, data.trials, metric, note)
    if lost := [trial for trial in data.trials if not trial.can_win]:
        rows = [{"trial": trial.name, "status": trial.status, "cause": trial.reason} for trial in lost]
        yield Table("failures", TextTable("Failures", rows))


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = math.ceil(count / columns)
    figure = new_figure(4.7 * columns, height * rows + 0.3)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _end(trial: Trial) -> str:
    return trial.status if trial.ended else "unfinished"


def _curves(panels: dict[str, list[Trial]], rungs: dict[str, list[int]], metric: Metric) -> Picture:
    figure, all_axes = _panels(len(panels), 2.9)
    keys: dict[str, Line2D] = {}
    for axes, (name, trials) in zip(all_axes, panels.items(), strict=True):
        for rung in {rung for trial in trials for rung in rungs.get(trial.group, [])}:
            axes.axvline(rung, color="#c9ccd1", linestyle="--", linewidth=0.8, zorder=0)
        for trial in trials:
            if points := [(each.number, metric.points(each.score)) for each in trial.evaluations if each.number]:
                end = _end(trial)
                keys[end] = Line2D([], [], label=end, **_END_STYLES[end])
                style = {**_END_STYLES[end], "zorder": 2 if end == "pruned" else 3}
                axes.plot(*zip(*points, strict=True), markevery=[-1], markersize=4, linewidth=1, **style)
        axes.set(title=name, xlabel="evaluation", ylabel=f"dev {metric.title}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if handles := [keys[end] for end in _END_STYLES if end in keys]:
        figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    note = "Each line is one trial, and its marker shows where and how it ended."
    if any(rungs.values()):
        note += " Dashed lines are the rungs, where ASHA compares trials and stops weak ones."
    return Picture("curves", "Learning curves", figure, note)


def _grid(panels: dict[str, list[Trial]], metric: Metric) -> Picture:
    most_rates = max(len({trial.setting["learning_rate"] for trial in trials}) for trials in panels.values())
    figure, all_axes = _panels(len(panels), 1.0 + 0.38 * min(max(most_rates, 2), _MOST_CELLS_A_SIDE))
    for axes, (name, trials) in zip(all_axes, panels.items(), strict=True):
        cells: dict[tuple[float, int], list[Trial]] = defaultdict(list)
        for trial in trials:
            for length in trial.merged_max_lengths or [trial.setting["max_length"]]:
                cells[trial.setting["learning_rate"], length].append(trial)
        rates, lengths = sorted({rate for rate, _ in cells}), sorted({length for _, length in cells})
        if max(len(rates), len(lengths)) > _MOST_CELLS_A_SIDE:
            _scatter(axes, trials, metric)
        else:
            _heat_map(axes, cells, rates, lengths, metric)
        axes.set_title(name)
    note = (
        f"Each cell is the best dev {metric.title} of a setting, averaged over the seeds. A p means that its trials "
        "were all pruned, so that the score is from early in training. A d, f or u means that a trial diverged, failed "
        "or is unfinished. A hatched length cuts no text, so it was trained only once, as the largest length. Where "
        "there are too many values for cells, each trial is a point."
    )
    varied = dict.fromkeys(key for trials in panels.values() for key in varied_keys(t.setting for t in trials))
    if others := [key.replace("_", " ") for key in varied if key not in ("learning_rate", "max_length")]:
        note += f" The search also varied {', '.join(others)}: a cell shows the best of their values."
    return Picture("grid", "Learning rate by max length", figure, note)


def _cell_score(trials: list[Trial], metric: Metric) -> float:
    best: dict[str, list[float]] = defaultdict(list)
    for trial in trials:
        if trial.can_win and (evaluation := trial.best(metric)):
            best[trial.group].append(metric.sign * evaluation.score)
    return metric.sign * float(np.mean([max(scores) for scores in best.values()])) if best else math.nan


def _heat_map(
    axes: Axes, cells: dict[tuple[float, int], list[Trial]], rates: list[float], lengths: list[int], metric: Metric
) -> None:
    scores = np.array([[_cell_score(cells.get((rate, n), []), metric) for n in lengths] for rate in rates])
    fitnesses, known = metric.sign * scores, np.isfinite(scores)
    # Only the light part of the map is used, so that black text can be read on every cell.
    scale = Normalize(fitnesses[known].min(), fitnesses[known].max() + 1e-9) if known.any() else Normalize(0, 1)
    font_size = min(8.5, 60 / len(lengths))
    for (row, rate), (column, length) in product(enumerate(rates), enumerate(lengths)):
        trials = cells.get((rate, length), [])
        merged = bool(trials) and all(trial.setting["max_length"] != length for trial in trials)
        colour = colormaps["Blues"](0.08 + 0.45 * scale(fitnesses[row, column])) if known[row, column] else "#f4f4f4"
        axes.bar(column, 1, 1, row - 0.5, color=colour, edgecolor="white", hatch="//" if merged else None)
        text = metric.show(scores[row, column]) if known[row, column] else ""
        if not merged:
            axes.text(column, row, f"{text} {_marks(trials)}".strip(), ha="center", va="center", fontsize=font_size)
    axes.set_xticks(range(len(lengths)), list(map(str, lengths)))
    axes.set_yticks(range(len(rates)), list(map(show_rate, rates)))
    axes.set(xlabel="max length", xlim=(-0.5, len(lengths) - 0.5))
    axes.set(ylabel="learning rate", ylim=(-0.5, len(rates) - 0.5))


def _marks(trials: list[Trial]) -> str:
    statuses = {trial.status for trial in trials}
    applies = {
        "p": statuses == {"pruned"},
        "d": "diverged" in statuses,
        "f": "failed" in statuses,
        "u": not all(trial.ended for trial in trials),
    }
    return "".join(mark for mark in applies if applies[mark])


def _scatter(axes: Axes, trials: list[Trial], metric: Metric) -> None:
    for trial in trials:
        if best := trial.best(metric):
            rate = math.log10(trial.setting["learning_rate"])
            axes.plot(rate, metric.points(best.score), linestyle="none", **_END_STYLES[_end(trial)])
    axes.set(xlabel="learning rate (log 10)", ylabel=f"best dev {metric.title}")


def _seeds(scores: dict[str, list[float]], metric: Metric) -> Picture:
    figure = new_figure(7, 0.8 + 0.42 * len(scores))
    axes = figure.add_subplot()
    for row, each in enumerate(scores.values()):
        points = [metric.points(score) for score in each]
        axes.plot(points, [row] * len(points), "o-", color=COLOURS[0], alpha=0.7, linewidth=0.8)
    axes.set_yticks(range(len(scores)), two_line_names(scores, 34))
    axes.set(xlabel=f"dev {metric.title}", ylim=(len(scores) - 0.5, -0.5))
    return Picture("seeds", "The spread over seeds", figure, "Each point is the best model of one seed.")
