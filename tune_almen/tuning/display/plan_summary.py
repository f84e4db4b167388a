"""The plan that is shown before a search, in words and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from operator import itemgetter
from typing import Any

from almen_runtime.wording import counted, duration
from search_spaces.values import Range
from tune_almen.formatting import NEARLY_ALL, show_value
from tune_almen.kinds import kind_of
from tune_almen.store.run import Run
from tune_almen.tuning.planning.allocation import gigabytes
from tune_almen.tuning.planning.groups import BackboneGrid
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.scheduling.trial_queue import TrialQueue


def _value(value: Any) -> str:
    is_phrase = isinstance(value, str) and not value.replace("+", "").replace("-", "").isalpha()
    return repr(value) if is_phrase else show_value(value)


def _values(values: tuple[Any, ...] | Range) -> str:
    if isinstance(values, Range):
        return f"{values.low:g} to {values.high:g}{' (log)' if values.log else ''}"
    return ", ".join(map(_value, values))


def _goes_without_saying(key: str, values: Any) -> bool:
    usual = {"cooldown": (1.0,), "head": ("fresh",), "windows": (1,), "pooling": ("peak",)}
    return values in (("none",), ("",), usual.get(key))


def _lengths(grid: BackboneGrid) -> Iterator[dict[str, Any]]:
    """For each cleaning, template and number of windows: what each max length truncates, and which are one trial."""
    for texts in grid.combinations("cleaning", "template", "windows"):
        splits = grid.data.splits(grid.backbone.tokenizer_digest, texts)
        lengths = sorted(map(int, grid.extremes("max_length")))
        yield {
            "backbone": grid.backbone.name,
            **texts,
            "merged": grid.merged_max_lengths({**texts, "max_length": lengths[-1]}),
            "truncation": {
                str(length): {
                    name: asdict(split.truncation(length, texts["windows"])) for name, split in splits.items()
                }
                for length in lengths
            },
            "share_read": {
                str(length): grid.data.share_read(grid.backbone.tokenizer_digest, texts | {"max_length": length})
                for length in lengths
            },
        }


def plan_json(plan: Plan, queue: TrialQueue, run: Run | None) -> dict[str, Any]:
    identity = itemgetter("backbone", "cleaning", "template", "windows")
    lengths = {identity(each): each for grid in plan.grids for each in _lengths(grid)}
    return {
        "task": plan.task.info.name,
        "kind": kind_of(plan.task.info).title,
        "metric": plan.task.info.metric,
        "folds": plan.task.fold_count,
        "automatic": None,
        "data_checks": None if plan.task.checks is None else asdict(plan.task.checks),
        "rows": {"test": 0} | {name: len(split) for name, split in plan.task.splits.items()},
        "labels": list(kind_of(plan.task.info).shown_labels(plan.task.info)),
        "grid_points": plan.grid_points,
        "trials": plan.trials,
        "trials_done": sum(trial.ended for group in plan.groups for trial in queue.planned(group)),
        "groups": [{"name": g.name, "trials": g.trial_count, "rungs": g.grid.rungs} for g in plan.groups],
        "max_lengths": list(lengths.values()),
        "trials_at_once": plan.allocation.at_once,
        "cpus_per_trial": plan.allocation.cpus,
        "gpus_per_trial": plan.allocation.gpus,
        "disk_bytes": plan.disk_needed(run),
        "space": plan.space.model_dump(mode="json", exclude_none=True),
        "problems": list(plan.problems.values()),
    }


def plan_text(plan: Plan, facts: dict[str, Any]) -> str:
    """`facts` is the plan's JSON."""
    return "\n".join(_plan_lines(plan, facts))


def _plan_lines(plan: Plan, facts: dict[str, Any]) -> Iterator[str]:
    space, rows = plan.space, facts["rows"]
    if space.description:
        yield f"Space     {space.description}"
    dev = f"{rows['dev']} dev" if facts["folds"] == 1 else f"in {facts['folds']} folds,"
    yield f"Task      {facts['task']}: {rows['train']} train, {dev} and {rows['test']} test rows"
    if facts["automatic"]:
        yield from _automatic_lines(facts)
        return
    if space.search.quick_members:
        yield "Quick     an n-gram model, and probes on frozen encoders"
    if space.search.refit:
        yield "Refit     each member, on train and dev together"
    if space.backbones:
        if not plan.data.starts:  # Each has a length and seeds of its own.
            yield from _training_lines(plan)
        yield from _grid_lines(plan, facts)
        yield from _cost_lines(plan, facts)


def _training_lines(plan: Plan) -> Iterator[str]:
    training = plan.space.training
    length = counted(training.steps, "step") if training.steps else counted(training.epochs, "epoch")
    yield (
        f"Training  {length}, {counted(training.evaluation_count, 'evaluation')}; AdamW "
        f"(epsilon {_value(training.adam_epsilon)}), linear schedule, clipping at {training.max_grad_norm:g}"
    )
    if training.selective_backprop:
        yield f"{'':10}selective backpropagation below a loss of {training.selective_backprop:g}"
    if training.int8:
        yield f"{'':10}int8 products, on a CPU that gains from them"
    yield f"Seeds     {_values(plan.space.seeds)}"


def _grid_lines(plan: Plan, facts: dict[str, Any]) -> Iterator[str]:
    """What all backbones have in common, and then what is each one's own."""
    grids = {backbone.name: backbone.dimensions() for backbone in plan.space.backbones}
    first = next(iter(grids.values()))
    common = {key: values for key, values in first.items() if all(grid.get(key) == values for grid in grids.values())}
    shown = [f"{key}: {_values(values)}" for key, values in common.items() if not _goes_without_saying(key, values)]
    yield from (f"{'' if index else 'Grid':10}{text}" for index, text in enumerate(shown))
    for name, grid in grids.items():
        yield f"Backbone  {name}{' (cannot be used)' if name in plan.problems else ''}"
        yield from (f"{'':12}{key}: {_values(values)}" for key, values in grid.items() if key not in common)
        for lengths in facts["max_lengths"]:
            if lengths["backbone"] == name:
                yield from (f"{'':12}{line}" for line in _length_lines(lengths))


def _cost_lines(plan: Plan, facts: dict[str, Any]) -> Iterator[str]:
    allocation, factor = plan.allocation, plan.space.search.reduction_factor
    done = f"; {facts['trials_done']} are done already" if facts["trials_done"] else ""
    yield f"Trials    {facts['trials']}, from {counted(facts['grid_points'], 'grid point')}{done}"
    if rungs := " or ".join(dict.fromkeys(_values(tuple(grid.rungs)) for grid in plan.grids if grid.rungs)):
        yield f"Pruning   at evaluations {rungs}, only the best 1 in {factor} trials goes on"
    gpus = f" and {allocation.gpus:g} GPU{'s' * (allocation.gpus > 1)}" if allocation.gpus else ""
    at_once = f"At once   {allocation.at_once}, with {counted(allocation.cpus, 'CPU')}{gpus} each"
    if allocation.limited_by_memory:
        at_once += f" (more would not fit in memory, at {gigabytes(allocation.memory)} each)"
    yield at_once
    yield f"Disk      up to {gigabytes(facts['disk_bytes'])}"
    if facts.get("estimated_seconds") is not None:
        yield f"Estimate  about {duration(facts['estimated_seconds'])}"


def _automatic_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield "Search    automatic, since no backbones, grid or epochs are named"
    yield from (f"Decided   {reason}" for reason in facts["automatic"]["reasons"])
    if facts.get("estimated_seconds") is not None:
        yield f"Estimate  about {duration(facts['estimated_seconds'])}, and the downloads"


def _length_lines(lengths: dict[str, Any]) -> Iterator[str]:
    merged = lengths["merged"]
    for length, splits in lengths["truncation"].items():
        shares = [
            f"{s['truncated'] / s['rows']:.2%} of {name} ({s['truncated']})"
            for name, s in splits.items()
            if s["truncated"]
        ]
        reading = f"max length {length}"
        if lengths["windows"] > 1:
            reading += f" in up to {lengths['windows']} windows"
        if shares and int(length) not in merged[:-1]:
            yield f"{reading} truncates {', '.join(shares)}"
            if (share := lengths["share_read"][length]) < NEARLY_ALL:
                yield f"  and so reads {share:.0%} of the text (--windows reads more)"
        elif not shares and int(length) not in merged:
            yield f"{reading} truncates no row"
    if merged:
        listed = _values(tuple(merged))
        yield f"max lengths {listed} truncate nothing in train and dev: merged into one trial, at {merged[-1]}"


def plan_warnings(plan: Plan, facts: dict[str, Any]) -> Iterator[str]:
    for lengths in facts["max_lengths"]:
        for length, splits in lengths["truncation"].items():
            if count := sum(split["indistinct"] for split in splits.values()):
                yield (
                    f"Warning: at max length {length}, {count} rows lose all that tells their options apart under "
                    f"{lengths['backbone']}. Raise --max-lengths."
                )
    if plan.space.search.scheduler == "asha" and plan.groups and not (facts["automatic"] or plan.space.from_run):
        if all(group.trial_count == 1 for group in plan.groups):
            yield "Warning: ASHA cannot prune anything, since each backbone and seed has only one trial to run."
        elif not any(grid.rungs for grid in plan.grids):
            yield (
                "Warning: ASHA cannot prune anything, since no evaluation lies between the warm-up and the last one. "
                "Raise --evals-per-epoch or --epochs."
            )
