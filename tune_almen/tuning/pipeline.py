"""A search from top to bottom: resolve, load, plan, run, store. Each step is handed only what it needs."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from almen_runtime.command import Notify, say
from almen_runtime.errors import InputError
from almen_runtime.paths import address_of
from search_spaces.schema import Resources
from tune_almen.data.loading import load_task
from tune_almen.kinds import metric_of
from tune_almen.processes import sigterm_interrupts
from tune_almen.store.damage import damaged_members
from tune_almen.store.run import Run
from tune_almen.store.writer import RunWriter, existing_run, run_lock
from tune_almen.tracking import following, track_finished
from tune_almen.tuning.display.plan_summary import plan_json, plan_text, plan_warnings
from tune_almen.tuning.display.search_log import SearchLog
from tune_almen.tuning.execution.private_ray import PACKAGES, PrivateRay
from tune_almen.tuning.jobs import WorkerContext
from tune_almen.tuning.local_ray import cluster_ray
from tune_almen.tuning.planning.checks import check_space
from tune_almen.tuning.planning.hardware import Machine, driver_threads
from tune_almen.tuning.planning.plan import Plan, Planner, check_disk
from tune_almen.tuning.planning.resume import check_same_backbones, check_same_task, run_record
from tune_almen.tuning.request import Request
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.estimate import estimate
from tune_almen.tuning.scheduling.outcome import conclude
from tune_almen.tuning.scheduling.repair import repaired
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.strategies.automatic.costs import default_folds
from tune_almen.tuning.strategies.automatic.decisions import with_shared_settings
from tune_almen.tuning.strategies.automatic.state import Journal

if TYPE_CHECKING:
    from tune_almen.tuning.strategies.automatic.strategy import AutomaticSearch


def run_search(request: Request) -> Run:
    folder, log, private = request.folder, SearchLog(request.notify), PrivateRay()
    news: list[Callable[[], Iterable[str]]] = []
    """What the threads that upload the run and tell the trackers have to say."""
    with sigterm_interrupts(), ExitStack() as stack:
        if address := address_of(folder):
            from tune_almen.store.remote.publisher import publishing

            news.append(stack.enter_context(publishing(address, log.notify)).news)
        if (earlier := existing_run(folder)) is not None:
            stack.enter_context(run_lock(folder))
        planner, journal = stack.enter_context(_load(request, earlier, log, private, download=True, is_real=True))
        if journal and journal.is_over:
            log.notify("The search is finished. Give a longer --time-budget to add to it.")
            track_finished(Run.open(folder), request.space.search.track, log.notify)
            return Run.open(folder)
        plan = _checked(planner.plan(journal.space if journal else request.space), planner, folder, earlier)
        if plan.problems:
            raise InputError("\n".join(plan.problems.values()))
        if earlier is None:  # Only now, so that a refused search leaves no folder behind.
            stack.enter_context(run_lock(folder))
            if existing_run(folder) is not None:
                raise InputError(f"Another search has just made a run in {folder}. Give another --out.")
        damage = damaged_members(earlier) if earlier else []
        splits = {name: split for name, split in plan.task.splits.items() if name != "train"}
        decided = {"automatic": asdict(journal.decisions)} if journal else {}
        writer = RunWriter(folder.absolute(), run_record(plan, folder, earlier) | decided, splits)
        log.attach(writer.run)
        news.append(stack.enter_context(following(writer.run, log.notify)))
        recorded = repaired(writer, plan.groups, damage, log.notify)
        queue = TrialQueue(plan.groups, metric_of(plan.task.info), recorded, draw=request.draw)
        facts = plan_json(plan, queue, earlier) | decided
        for message in (plan_text(plan, facts), *plan_warnings(plan, facts)):
            log.notify(message)
        seconds_before = writer.run.record["seconds"] - request.began
        try:
            automatic = (
                _fit_quick_members(plan, planner, journal, writer, log) if plan.space.search.quick_members else None
            )
            if automatic:
                plan = _checked(automatic.plan, planner, folder, writer.run)
            queue, unscorable = (
                _run_trials(request, plan, queue, writer, log, private, automatic, news) if plan.groups else (queue, {})
            )
            if automatic:
                automatic.finish(queue)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                f"Interrupted. The same command continues the search in {writer.run.place}."
            ) from None
        finally:
            with suppress(OSError):
                store = journal.store if journal and journal.writer else writer.update
                store(seconds=round(seconds_before + time.time(), 1))
        conclude(queue, writer, unscorable, log.notify, must_train=automatic is None)
    return Run.open(folder)


def dry_run(request: Request, *, timed: bool) -> tuple[dict[str, Any], str]:
    """Check everything, and return the plan as JSON and in words. Backbones that cannot be used are its `problems`."""
    earlier, log = existing_run(request.folder), SearchLog(request.notify)
    download = timed and not request.is_automatic(earlier)
    with _load(request, earlier, log, PrivateRay(), download=download) as (planner, journal):
        if journal:
            from tune_almen.tuning.strategies.automatic.strategy import forecast  # It imports transformers.
        plan = _checked(forecast(journal) if journal else planner.plan(request.space), planner, request.folder, earlier)
        queue = TrialQueue(plan.groups, metric_of(plan.task.info), earlier.trials() if earlier else [])
        facts = plan_json(plan, queue, earlier) | ({"automatic": asdict(journal.decisions)} if journal else {})
        if timed and journal:
            facts["estimated_seconds"] = 0.0 if journal.is_over else journal.seconds
        elif timed and not plan.problems:
            log.notify("Timing a few training steps")
            seconds = min(estimate(queue, plan.allocation), plan.space.search.time_budget or float("inf"))
            facts["estimated_seconds"] = round(seconds, 1)
    for warning in plan_warnings(plan, facts):
        log.notify(warning)
    return facts, plan_text(plan, facts)


@contextmanager
def _load(
    request: Request, earlier: Run | None, log: SearchLog, private: PrivateRay, *, download: bool, is_real: bool = False
) -> Iterator[tuple[Planner, Journal | None]]:
    """The cheapest checks come first. Inside, a cluster stays connected and the libraries print to the log.

    Only an automatic search has a journal. A dry run is not `is_real`.
    """
    space, is_automatic = request.space, request.is_automatic(earlier)
    folds = (lambda _: earlier.folds) if earlier else default_folds if is_automatic else (lambda _: 1)
    task = load_task(
        space.task,
        space.data,
        space.metric,
        tables=request.tables,
        default_folds=folds,
        stored=earlier.task if earlier else None,
        notify=log.notify,
    )
    shared = with_shared_settings(space) if is_automatic else space
    if earlier is not None:
        check_same_task(earlier, shared, task)
    check_space(shared, task.info, backbones_too=is_real)  # A dry run shows its plan before it names a backbone.
    with log.capturing_libraries(), ExitStack() as stack:
        stack.callback(private.close)
        if not (machines := _cluster_nodes(space.resources, stack, log.notify, is_real)):
            if is_real and not (earlier and earlier.finished):
                private.start_early(shared, task.info)
            machines = [private.machine()]
        planner = Planner(task, shared, machines, earlier, download=download, notify=log.notify)
        journal = Journal(shared, planner, earlier, request.began, log.notify) if is_automatic else None
        if shared.search.quick_members:
            # An automatic search plans its trials by the driver's speed, so the two must have the same threads.
            widest = planner.widest(journal.base if journal else shared)
            stack.enter_context(driver_threads(widest.cpus * (1 if journal and not planner.gpu else widest.at_once)))
        yield planner, journal


def _fit_quick_members(
    plan: Plan, planner: Planner, journal: Journal | None, writer: RunWriter, log: SearchLog
) -> "AutomaticSearch | None":
    # These import transformers, which a refusal of the data need not wait for.
    from tune_almen.tuning.strategies.automatic.strategy import AutomaticSearch
    from tune_almen.tuning.strategies.quick_stage import QuickStage

    quick = QuickStage(writer.run, plan.space, planner, log.notify)
    if journal:
        return AutomaticSearch(journal, writer, quick)
    quick.fit_all(plan.space)
    quick.free()
    writer.update(revisions=dict(planner.revisions))
    return None


def _checked(plan: Plan, planner: Planner, folder: Path, earlier: Run | None) -> Plan:
    if earlier is not None:
        check_same_backbones(earlier, plan)
    check_disk(plan, folder.absolute(), earlier)
    if plan.on_cluster:
        from tune_almen.tuning.planning.cluster import check_nodes

        check_nodes([node for node in planner.machines if plan.allocation.fit_on(node)])
    return plan


def _cluster_nodes(asked: Resources, stack: ExitStack, notify: Notify, may_wait: bool) -> list[Machine]:
    """Empty, unless there is an address or the calling program has started Ray itself."""
    if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
        if asked.address in (None, "local"):
            return []
        with chdir(PACKAGES):
            stack.enter_context(cluster_ray(str(asked.address)))
    from tune_almen.tuning.planning.cluster import machines_for

    return machines_for(asked, notify, may_wait=may_wait)


def _run_trials(
    request: Request,
    plan: Plan,
    queue: TrialQueue,
    writer: RunWriter,
    log: SearchLog,
    private: PrivateRay,
    automatic: "AutomaticSearch | None",
    news: list[Callable[[], Iterable[str]]],
) -> tuple[TrialQueue, dict[str, str]]:
    """Run what is left to run, and what an automatic search adds. Returns all that, and `Dispatcher.unscorable`."""
    # These import Ray, which a dry run does without.
    from tune_almen.training.models import forget_pretrained
    from tune_almen.tuning.display.live import LiveView
    from tune_almen.tuning.execution.callbacks import UserCallbacks
    from tune_almen.tuning.execution.capacity import Capacity, ClusterCapacity
    from tune_almen.tuning.execution.tune_loop import run_jobs
    from tune_almen.tuning.scheduling.dispatcher import Dispatcher

    forget_pretrained()
    run, search, allocation = writer.run, plan.space.search, plan.allocation
    folders = {grid.backbone.name: grid.backbone.folder for grid in plan.grids}
    budget = Budget(request.began, search.time_budget, allocation.at_once) if search.time_budget else None
    budget, more = (automatic.budget, automatic.more) if automatic else (budget, None)
    needs_weights = search.keep_weights or plan.task.test is not None
    context = WorkerContext(
        run,
        plan.data,
        allocation.cpus,
        allocation.gpus > 0,
        search.checkpoint_every,
        needs_weights,
        search.refit,
        workers=allocation.at_once,
    )
    view = LiveView(log.notify, log.record, log.stderr if request.notify is say else None)
    dispatcher = Dispatcher(queue, writer, folders, budget, view.say, allocation.at_once, more)
    seconds_before, asked = run.record["seconds"], request.space.resources
    capacity = Capacity(allocation)
    if plan.on_cluster:
        # The rounds of an automatic search are as wide as the cluster is at the time.
        most = (asked.max_concurrent or sys.maxsize) if automatic else allocation.most
        capacity = ClusterCapacity(allocation, most, asked.wait_for_nodes, view.say, grows=plan.on_demand)

    def tick(*, now: bool = False) -> None:
        for message in (message for source in news if not now for message in source()):
            view.say(message)
        dispatcher.write_table()
        view.update(dispatcher, now=now)
        seconds = round(seconds_before + time.time() - request.began, 1)
        if seconds > run.record["seconds"] + 30:
            writer.update(seconds=seconds)

    first = dispatcher.next_job()
    with closing(view), closing(private):
        try:
            if first:
                tick()
                if not plan.on_cluster:
                    capacity.resources["CPU"] = private.start(allocation, context.size())
                users = UserCallbacks(request.callbacks, view.say, log.uncaptured)
                run_jobs(dispatcher, first, context, capacity, on_cluster=plan.on_cluster, tick=tick, users=users)
        finally:
            with suppress(OSError):  # On a full disk the records are as a kill would leave them, which is enough.
                dispatcher.close()
                if first:
                    tick(now=True)
    return dispatcher.queue, dispatcher.unscorable
