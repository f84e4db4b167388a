"""Running a strategy's jobs on Ray, while showing and recording their progress."""

import time
from contextlib import closing, suppress
from dataclasses import replace

from almen_runtime.command import Notify, say
from tune_almen.quick.ngram_costs import ngram_rows_within
from tune_almen.store.writer import RunWriter
from tune_almen.training.models import forget_pretrained
from tune_almen.tuning.display.live import LiveView
from tune_almen.tuning.execution import tune_loop
from tune_almen.tuning.execution.callbacks import UserCallbacks
from tune_almen.tuning.execution.capacity import Capacity, ClusterCapacity
from tune_almen.tuning.jobs import Job, WorkerContext
from tune_almen.tuning.planning.hardware import driver_threads
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.scheduling.dispatcher import Dispatcher
from tune_almen.tuning.scheduling.proposer import Proposer
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.session import Session
from tune_almen.tuning.strategies.quick_jobs import ngram_jobs

_CLOCK_SECONDS = 30
"""How often the time spent is stored, for a search that gets killed."""
_LAST_RESORT_SECONDS = 5


def run_jobs(session: Session, plan: Plan, queue: TrialQueue, writer: RunWriter) -> tuple[TrialQueue, dict[str, str]]:
    """Run what is left of `queue`, and the work that the strategy adds. Returns all that, and `unscorable`."""
    request, log, strategy = session.request, session.log, session.strategy
    quick_jobs = strategy.begin(plan, writer)
    forget_pretrained()
    view = LiveView(log.notify, log.record, log.stderr if request.notify is say else None)
    log.make_way, budget = view.close, strategy.budget(plan)
    dispatcher = Dispatcher(queue, writer, budget, log.notify, plan.allocation, strategy, quick_jobs)
    capacity, context = _capacity(session, plan, log.notify), _worker_context(plan, writer)
    seconds_before = writer.run.record["seconds"]

    def show_progress(*, now: bool = False) -> None:
        dispatcher.write_table()
        view.update(dispatcher, now=now)
        seconds = round(seconds_before + time.time() - request.began, 1)
        if seconds > writer.run.record["seconds"] + _CLOCK_SECONDS:
            writer.update(seconds=seconds)

    def tick() -> None:
        for message in log.news():
            log.notify(message)
        show_progress()

    first = dispatcher.next_job()
    with closing(view), closing(session.private_ray):
        try:
            if first and not strategy.needs_workers(plan):
                _run_here(dispatcher, first, context, plan)
            elif first:
                tick()
                if not plan.on_cluster:
                    capacity.resources["CPU"] = session.private_ray.start(plan.allocation, context.size())
                users = UserCallbacks(request.callbacks, log.notify, log.uncaptured)
                tune_loop.run_jobs(dispatcher, first, context, capacity, tick=tick, users=users)
        finally:
            with suppress(OSError):  # On a full disk the records are as a kill would leave them, which is enough.
                dispatcher.close()
                if first:
                    show_progress(now=True)
    if budget and not writer.run.all_members() and time.time() > budget.planned_end:
        log.notify("The time is up and no trial has a result, so an n-gram model is fitted.")
        jobs = ngram_jobs(plan.task, ngram_rows_within(plan.task, _LAST_RESORT_SECONDS))
        no_trials = TrialQueue([], queue.metric, [])
        last = Dispatcher(no_trials, writer, None, log.notify, plan.allocation, Proposer(), jobs)
        _run_here(last, last.next_job(), context, plan)
    return dispatcher.queue, dispatcher.members.unscorable


def _run_here(dispatcher: Dispatcher, job: Job | None, context: WorkerContext, plan: Plan) -> None:
    """Quick jobs, in this process."""
    from tune_almen.tuning.execution.worker import reports

    with driver_threads(plan.space.resources.cpus_per_trial) as threads:
        while job is not None:
            dispatcher.on_report(job, next(reports(job, replace(context, threads=threads, task=plan.task))))
            job = dispatcher.next_job()


def _capacity(session: Session, plan: Plan, notify: Notify) -> Capacity:
    if not plan.on_cluster:
        return Capacity(plan.allocation)
    most, wait_seconds = session.strategy.most_at_once(plan), session.request.space.resources.wait_for_nodes
    return ClusterCapacity(plan.allocation, most, wait_seconds, notify, grows=plan.on_demand)


def _worker_context(plan: Plan, writer: RunWriter) -> WorkerContext:
    search, allocation = plan.space.search, plan.allocation
    return WorkerContext(
        run=writer.run,
        data=plan.data,
        threads=max(1, allocation.cpus // allocation.workers),
        use_gpu=allocation.gpus > 0,
        checkpoint_seconds=search.checkpoint_every,
        keeps_weights=search.keep_weights,
        task=plan.task if search.quick_members else None,
        refits=search.refit,
        workers=allocation.at_once,
    )
