"""A search from top to bottom: resolve, load, plan, run, store. Each step is handed only what it needs."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError
from search_spaces.loading import SpaceSource, load_space
from search_spaces.paths import Place, user_path
from search_spaces.schema import Space
from tune_almen.command import Notify, say, sigterm_interrupts
from tune_almen.data.loading import load_task
from tune_almen.kinds import metric_of
from tune_almen.store.run import Run
from tune_almen.store.writer import RunWriter, existing_run, run_lock
from tune_almen.tuning.display.plan_summary import plan_json, plan_text, plan_warnings
from tune_almen.tuning.display.search_log import SearchLog
from tune_almen.tuning.execution.jobs import WorkerContext
from tune_almen.tuning.local_ray import cluster_ray, local_ray
from tune_almen.tuning.planning.hardware import Machine, this_machine
from tune_almen.tuning.planning.plan import Plan, check_disk, make_plan
from tune_almen.tuning.planning.resume import check_same_backbones, check_same_task, run_record
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.estimate import estimate
from tune_almen.tuning.scheduling.outcome import conclude
from tune_almen.tuning.scheduling.trial_queue import TrialQueue

_PACKAGES = Path(__file__).absolute().parents[2]
"""Ray is started from here, since its workers import from that folder first. The user's might shadow our modules."""


@dataclass(frozen=True)
class Request:
    space: Space
    folder: Path
    tables: Mapping[str, Any]
    """DataFrames or Datasets that stand in for the files of "train", "dev" and "test"."""
    notify: Notify
    began: float
    """When the time budget began, as `time.time` gives it."""


def resolve(source: SpaceSource, out: Place | None, notify: Notify, options: dict[str, Any]) -> Request:
    """Lay the options over the space, and name the run's folder."""
    began = time.time()
    splits = {name: options[name] for name in ("train", "dev", "test") if options.get(name) is not None}
    tables = {name: rows for name, rows in splits.items() if not isinstance(rows, str | os.PathLike)}
    if source is None and not splits and options.get("task") is None:
        source = "demo"
    space = load_space(source, **options | {name: f"<{type(rows).__name__}>" for name, rows in tables.items()})
    if space.task is None and space.data.train is None:
        raise InputError("There is no data to search on. Give --train FILE, or --task NAME.")
    if out is None:
        named = source if isinstance(source, str | Path) else space.task or ("run" if tables else space.data.train)
        out = Path("runs") / (Path(str(named)).name.split(".")[0] or "run")
    return Request(space, user_path(out), tables, notify, began)


def run_search(request: Request) -> Run:
    folder, log = request.folder, SearchLog(request.notify)
    with sigterm_interrupts(), ExitStack() as stack:
        if (earlier := existing_run(folder)) is not None:
            stack.enter_context(run_lock(folder))
        plan = stack.enter_context(_load_and_plan(request, earlier, log, download_weights=True))
        if plan.problems:
            raise InputError("\n".join(plan.problems.values()))
        if earlier is None:  # Only now, so that a refused search leaves no folder behind.
            stack.enter_context(run_lock(folder))
            if existing_run(folder) is not None:
                raise InputError(f"Another search has just made a run in {folder}. Give another --out.")
        splits = {name: split for name, split in plan.task.splits.items() if name != "train"}
        writer = RunWriter(folder.absolute(), run_record(plan, earlier), splits)
        log.attach(writer.run)
        queue = TrialQueue(plan.groups, metric_of(plan.task.info), writer.recover())
        facts = plan_json(plan, queue, earlier)
        for message in (plan_text(plan, facts), *plan_warnings(plan, facts)):
            log.notify(message)
        try:
            unscorable = _run_trials(request, plan, queue, writer, log)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Interrupted. The same command continues the search in {folder}.") from None
        conclude(queue, writer, unscorable, log.notify)
    return Run.open(folder)


def dry_run(request: Request, *, timed: bool) -> tuple[dict[str, Any], str]:
    """Check everything, and return the plan as JSON and in words. Backbones that cannot be used are its `problems`."""
    earlier, log = existing_run(request.folder), SearchLog(request.notify)
    with _load_and_plan(request, earlier, log, download_weights=timed) as plan:
        queue = TrialQueue(plan.groups, metric_of(plan.task.info), earlier.trials() if earlier else [])
        facts = plan_json(plan, queue, earlier)
        if timed and not plan.problems:
            log.notify("Timing a few training steps")
            seconds = min(estimate(queue, plan.allocation), plan.space.search.time_budget or float("inf"))
            facts["estimated_seconds"] = round(seconds, 1)
    for warning in plan_warnings(plan, facts):
        log.notify(warning)
    return facts, plan_text(plan, facts)


@contextmanager
def _load_and_plan(request: Request, earlier: Run | None, log: SearchLog, *, download_weights: bool) -> Iterator[Plan]:
    """The cheapest checks come first. Inside, a cluster stays connected and the libraries print to the log."""
    space, folder = request.space, request.folder.absolute()
    task = load_task(space.task, space.data, space.metric, tables=request.tables, notify=log.notify)
    if earlier is not None:
        check_same_task(earlier, space, task)
    with log.capturing_libraries(), ExitStack() as stack:
        nodes = _cluster_nodes(space.resources.address, stack)
        machines = nodes or [this_machine()]
        plan = make_plan(space, task, machines, earlier, download_weights=download_weights, notify=log.notify)
        if earlier is not None:
            check_same_backbones(earlier, plan)
        check_disk(plan, folder, earlier)
        if nodes:
            from tune_almen.tuning.planning.cluster import check_nodes

            check_nodes([node for node in nodes if plan.allocation.fit_on(node)], folder)
        yield plan


def _cluster_nodes(address: str | None, stack: ExitStack) -> list[Machine]:
    """Empty, unless there is an address or the calling program has started Ray itself."""
    if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
        if address in (None, "local"):
            return []
        with chdir(_PACKAGES):
            stack.enter_context(cluster_ray(str(address)))
    from tune_almen.tuning.planning.cluster import cluster_machines

    return cluster_machines()


def _run_trials(request: Request, plan: Plan, queue: TrialQueue, writer: RunWriter, log: SearchLog) -> dict[str, str]:
    """Run what is left to run. Returns the groups whose members could not be scored on test, with the causes."""
    # These import Ray, which a dry run does without.
    from tune_almen.tuning.display.live import LiveView
    from tune_almen.tuning.execution.tune_loop import run_jobs
    from tune_almen.tuning.scheduling.dispatcher import Dispatcher

    run, search, allocation = writer.run, plan.space.search, plan.allocation
    folders = {grid.backbone.name: grid.backbone.folder for grid in plan.grids}
    if plan.on_cluster:
        folders = {name: writer.share_backbone(source, plan.slugs[name]) for name, source in folders.items()}
    budget = Budget(request.began, search.time_budget, allocation.at_once) if search.time_budget else None
    needs_weights = search.keep_weights or plan.task.test is not None
    context = WorkerContext(
        run, plan.data, allocation.cpus, allocation.gpus > 0, search.checkpoint_every, needs_weights
    )
    view = LiveView(log.notify, log.stderr if request.notify is say else None, allocation.at_once)
    dispatcher, seconds_before = Dispatcher(queue, writer, folders, budget, view.say), run.record["seconds"]

    def tick() -> None:
        dispatcher.write_table()
        view.update(dispatcher)
        seconds = round(seconds_before + time.time() - request.began, 1)
        if seconds > run.record["seconds"] + 30 or not dispatcher.live:
            writer.update(seconds=seconds)

    first = dispatcher.next_job()
    with closing(view), ExitStack() as stack:
        try:
            if first:
                tick()
                if not plan.on_cluster:
                    gpus = this_machine().gpus if allocation.gpus else 0
                    with chdir(_PACKAGES):
                        stack.enter_context(local_ray(allocation.at_once * allocation.cpus, gpus, context.size()))
                run_jobs(dispatcher, first, context, allocation, on_cluster=plan.on_cluster, tick=tick, notify=view.say)
        finally:
            with suppress(OSError):  # On a full disk the records are as a kill would leave them, which is enough.
                dispatcher.close()
                if first:
                    tick()
    return dispatcher.unscorable
