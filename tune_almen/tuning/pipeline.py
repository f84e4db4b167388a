"""A search from beginning to end: check, plan, run, and judge the outcome."""

import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError, WorkError
from search_spaces.schema import Space
from tune_almen.command import Notify
from tune_almen.data.loading import load_task
from tune_almen.formatting import counted
from tune_almen.store.run import Run
from tune_almen.store.writer import RunWriter, existing_run, run_lock
from tune_almen.tuning.display.plan_summary import plan_json, plan_text, plan_warnings
from tune_almen.tuning.execution.jobs import WorkerContext
from tune_almen.tuning.local_ray import cluster_ray, local_ray
from tune_almen.tuning.planning.hardware import Machine, this_machine
from tune_almen.tuning.planning.plan import Plan, check_disk, make_plan
from tune_almen.tuning.planning.resume import check_same_backbones, check_same_task, run_record
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.estimate import estimate
from tune_almen.tuning.scheduling.trial_queue import TrialQueue


@dataclass(frozen=True)
class Request:
    space: Space
    folder: Path
    tables: Mapping[str, Any]
    """DataFrames or Datasets that stand in for the files of "train", "dev" and "test"."""
    notify: Notify
    began: float
    """When the time budget began, as `time.time` gives it."""


def dry_run(request: Request, *, timed: bool) -> tuple[dict[str, Any], str]:
    """Check everything, and return the plan as JSON and in words. Backbones that cannot be used are its `problems`."""
    run = existing_run(request.folder)
    with ExitStack() as stack:
        plan, _ = _checked_plan(request, run, stack, download_weights=timed)
    queue = TrialQueue(plan, run.trials() if run else [])
    facts = plan_json(queue, run)
    if timed and not plan.problems:
        request.notify("Timing a few steps")
        facts["estimated_seconds"] = round(min(estimate(queue), plan.space.search.time_budget or float("inf")), 1)
    for warning in plan_warnings(plan, facts):
        request.notify(warning)
    return facts, plan_text(plan, facts)


def run_search(request: Request) -> Run:
    folder = request.folder
    with ExitStack() as stack:
        stack.enter_context(_sigterm_interrupts())
        run = existing_run(folder)
        if run is not None:
            stack.enter_context(run_lock(folder))
        plan, on_cluster = _checked_plan(request, run, stack, download_weights=True)
        if plan.problems:
            raise InputError("\n".join(plan.problems.values()))
        if run is None:  # A refused search leaves no folder behind.
            stack.enter_context(run_lock(folder))
            if existing_run(folder) is not None:
                raise InputError(f"Another search has just made a run in {folder}. Give another --out.")
        splits = {name: split for name, split in plan.task.splits.items() if name != "train"}
        writer = RunWriter(folder.absolute(), run_record(plan, run), splits)
        queue = TrialQueue(plan, writer.recover())
        facts = plan_json(queue, run)
        for message in (plan_text(plan, facts), *plan_warnings(plan, facts)):
            request.notify(message)
        try:
            unscorable = _work(request, queue, writer, on_cluster)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Interrupted. The same command continues the search in {folder}.") from None
        _conclude(queue, writer, unscorable, request.notify)
    return Run.open(folder)


def _checked_plan(request: Request, run: Run | None, stack: ExitStack, *, download_weights: bool) -> tuple[Plan, bool]:
    """The cheapest checks come first. A connection to a cluster lasts as long as `stack`."""
    space = request.space
    task = load_task(space.task, space.data, space.metric, tables=request.tables, notify=request.notify)
    if run is not None:
        check_same_task(run, space, task)
    nodes = _cluster_nodes(space.resources.address, stack)
    plan = make_plan(
        space, task, nodes or [this_machine()], run, download_weights=download_weights, status=request.notify
    )
    if run is not None:
        check_same_backbones(run, plan)
    check_disk(plan, request.folder.absolute(), run)
    if nodes:
        from tune_almen.tuning.planning.cluster import check_nodes

        check_nodes([node for node in nodes if plan.allocation.fit_on(node)], request.folder.absolute())
    return plan, bool(nodes)


def _cluster_nodes(address: str | None, stack: ExitStack) -> list[Machine]:
    """Empty, unless there is an address or the calling program has started Ray itself."""
    if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
        if address in (None, "local"):
            return []
        stack.enter_context(cluster_ray(str(address)))
    from tune_almen.tuning.planning.cluster import cluster_machines

    return cluster_machines()


def _work(request: Request, queue: TrialQueue, writer: RunWriter, on_cluster: bool) -> dict[str, str]:
    """Run what is left to run. Returns the groups whose members could not be scored on test, with the causes."""
    # These import Ray, which a dry run does without.
    from rich.console import Console

    from tune_almen.tuning.display.live import LiveView
    from tune_almen.tuning.display.log_capture import capture_library_output
    from tune_almen.tuning.execution.tune_loop import run_jobs
    from tune_almen.tuning.scheduling.dispatcher import Dispatcher

    plan, run = queue.plan, writer.run
    search, allocation = plan.space.search, plan.allocation
    folders = {grid.backbone.name: grid.backbone.folder for grid in plan.grids}
    if on_cluster:
        folders = {name: writer.share_backbone(source, plan.slugs[name]) for name, source in folders.items()}
    budget = Budget(request.began, search.time_budget, allocation.at_once) if search.time_budget else None
    needs_weights = search.keep_weights or plan.task.test is not None
    context = WorkerContext(
        run, plan.data, allocation.cpus, allocation.gpus > 0, search.checkpoint_every, needs_weights
    )
    console, seconds_before = Console(file=sys.stderr), run.record["seconds"]
    with ExitStack() as stack:
        view = LiveView(console, stack.enter_context(capture_library_output(run, request.notify)))
        dispatcher = Dispatcher(queue, writer, folders, budget, view.say)

        def tick() -> None:
            dispatcher.write_table()
            view.update(dispatcher)
            seconds = round(seconds_before + time.time() - request.began, 1)
            if seconds > run.record["seconds"] + 30 or not dispatcher.live:
                writer.update(seconds=seconds)

        first = dispatcher.next_job()
        try:
            if first:
                stack.enter_context(view.showing())
                tick()
                if not on_cluster:
                    gpus = this_machine().gpus if allocation.gpus else 0
                    stack.enter_context(local_ray(allocation.at_once * allocation.cpus, gpus, context.size()))
                run_jobs(dispatcher, first, context, allocation, on_cluster=on_cluster, tick=tick, notify=view.say)
        finally:
            with suppress(OSError):  # On a full disk the records are as a kill would leave them, which is enough.
                dispatcher.close()
                if first:
                    tick()
    return dispatcher.unscorable


def _conclude(queue: TrialQueue, writer: RunWriter, unscorable: dict[str, str], notify: Notify) -> None:
    """Record whether the search is finished, and raise WorkError if a group has no usable result."""
    plan, run = queue.plan, writer.run
    problems, finished = [], all(queue.is_over(group) for group in plan.groups)
    for group in plan.groups:
        member = run.member(group.name)
        lost = sorted((trial for trial in queue.of(group) if not trial.can_win), key=lambda trial: trial.order or 0)
        failed = [trial for trial in lost if trial.status == "failed"]
        if member is None and lost:
            first = (failed or lost)[0]
            problems.append(f"{group.name} has no usable result: {first.name} {first.status}: {first.reason}")
        elif member is None:
            cause = (
                "its first seed has none"
                if queue.is_over(group)
                else "the time budget ended first; run again, with more"
            )
            problems.append(f"{group.name} has no usable result: {cause}.")
        elif group.name in unscorable:
            problems.append(f"{group.name} could not be scored on test: {unscorable[group.name]}.")
        elif plan.task.test is not None and not member.has_logits("test"):
            finished = False
            notify(f"Warning: the time budget ended before {group.name} was scored on test.")
        if member is not None and failed:
            count = counted(len(failed), "trial")
            notify(f"Warning: {count} of {group.name} failed, the first because of {failed[0].reason}.")
        if member is not None and all(e.at_chance for trial in queue.of(group) for e in trial.evaluations):
            notify(f"Warning: no trial of {group.name} rose above chance. Try other learning rates, or more training.")
    writer.tidy()
    writer.update(finished=finished and not problems)
    if problems:
        kept = f"The members found so far ({len(run.members())}) are kept. " if run.members() else ""
        raise WorkError("\n".join([*problems, f"{kept}{run.log_file} has the details."]))


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    """A preempted machine sends SIGTERM. It is handled as Ctrl-C is."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
