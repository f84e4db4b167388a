"""Running a strategy's trials on Ray, while showing and recording their progress."""

import time
from contextlib import closing, suppress

from almen_runtime.command import Notify, say
from tune_almen.store.writer import RunWriter
from tune_almen.training.models import forget_pretrained
from tune_almen.tuning.display.live import LiveView
from tune_almen.tuning.execution import tune_loop
from tune_almen.tuning.execution.callbacks import UserCallbacks
from tune_almen.tuning.execution.capacity import Capacity, ClusterCapacity
from tune_almen.tuning.jobs import WorkerContext
from tune_almen.tuning.planning.plan import Plan
from tune_almen.tuning.scheduling.dispatcher import Dispatcher
from tune_almen.tuning.scheduling.trial_queue import TrialQueue
from tune_almen.tuning.session import Session

_CLOCK_SECONDS = 30
"""How often the time spent is stored, for a search that gets killed."""


def run_trials(session: Session, plan: Plan, queue: TrialQueue, writer: RunWriter) -> tuple[TrialQueue, dict[str, str]]:
    """Run what is left of `queue`, and the rounds that the strategy adds. Returns all that, and `unscorable`."""
    request, log, strategy = session.request, session.log, session.strategy
    forget_pretrained()
    view = LiveView(log.notify, log.record, log.stderr if request.notify is say else None)
    dispatcher = Dispatcher(
        queue, writer, strategy.budget(plan), view.say, plan.allocation.at_once, next_round=strategy.next_round
    )
    capacity, context = _capacity(session, plan, view.say), _worker_context(plan, writer)
    seconds_before = writer.run.record["seconds"]

    def show_progress(*, now: bool = False) -> None:
        dispatcher.write_table()
        view.update(dispatcher, now=now)
        seconds = round(seconds_before + time.time() - request.began, 1)
        if seconds > writer.run.record["seconds"] + _CLOCK_SECONDS:
            writer.update(seconds=seconds)

    def tick() -> None:
        for message in log.news():
            view.say(message)
        show_progress()

    first = dispatcher.next_job()
    with closing(view), closing(session.private_ray):
        try:
            if first:
                tick()
                if not plan.on_cluster:
                    capacity.resources["CPU"] = session.private_ray.start(plan.allocation, context.size())
                users = UserCallbacks(request.callbacks, view.say, log.uncaptured)
                tune_loop.run_jobs(dispatcher, first, context, capacity, tick=tick, users=users)
        finally:
            with suppress(OSError):  # On a full disk the records are as a kill would leave them, which is enough.
                dispatcher.close()
                if first:
                    show_progress(now=True)
    return dispatcher.queue, dispatcher.members.unscorable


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
        threads=allocation.cpus,
        use_gpu=allocation.gpus > 0,
        checkpoint_seconds=search.checkpoint_every,
        needs_weights=search.keep_weights or plan.task.test is not None,
        refits=search.refit,
        workers=allocation.at_once,
    )
