"""What one command has in hand before it plans: the task, the machines and the strategy."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from almen_runtime.command import Notify
from search_spaces.schema import Resources
from tune_almen.data.loading import load_task
from tune_almen.store.run import Run
from tune_almen.tuning.display.search_log import SearchLog
from tune_almen.tuning.execution.private_ray import PrivateRay
from tune_almen.tuning.local_ray import PACKAGES, cluster_ray
from tune_almen.tuning.planning.checks import check_space
from tune_almen.tuning.planning.hardware import Machine
from tune_almen.tuning.planning.plan import Planner
from tune_almen.tuning.planning.resume import check_same_task
from tune_almen.tuning.request import Request
from tune_almen.tuning.strategies.base import Setup, Strategy
from tune_almen.tuning.strategies.choice import strategy_for


@dataclass(frozen=True)
class Session:
    request: Request
    log: SearchLog
    planner: Planner
    strategy: Strategy
    private_ray: PrivateRay


@contextmanager
def open_session(
    request: Request, earlier: Run | None, log: SearchLog, *, is_dry: bool = False, is_timed: bool = False
) -> Iterator[Session]:
    """The cheapest checks come first. Inside, a cluster stays connected and the libraries print to the log."""
    strategy_class = strategy_for(request.space, earlier)
    space = strategy_class.with_defaults(request.space)
    folds = (lambda _: earlier.folds) if earlier else strategy_class.default_folds
    load = partial(
        load_task,
        space.task,
        space.data,
        space.metric,
        tables=request.tables,
        stored=earlier.task if earlier else None,
        checks_leaks=earlier is None or earlier.checks is not None,
        ancestry=request.ancestry,
    )
    task = load(default_folds=folds, notify=log.notify)
    if task.must_refit:
        space = space.model_copy(update={"search": space.search.model_copy(update={"refit": True})})
    if earlier is not None:
        check_same_task(earlier, space, task)
    check_space(space, task.info, backbones_too=not is_dry)  # A dry run shows its plan before it names a backbone.

    with log.capturing_libraries(), ExitStack() as stack:
        private_ray = stack.enter_context(closing(PrivateRay()))
        machines = _cluster_nodes(space.resources, stack, log.notify, may_wait=not is_dry)
        if not machines:
            if not is_dry and not (earlier and earlier.finished):
                private_ray.start_early(space, task.info, strategy_class.threads_a_trial)
            machines = [private_ray.machine()]
        if not earlier and (count := strategy_class.affordable_folds(task, space, machines)) > 1:
            task = load(default_folds=lambda _: count, notify=lambda _: None)

        download = not is_dry or (is_timed and strategy_class.estimate_needs_weights)
        planner = Planner(task, space, machines, earlier, download=download, notify=log.notify)
        strategy = strategy_class(
            Setup(space, planner, earlier, request.began, log.notify, request.draw, request.ancestry)
        )
        yield Session(request, log, planner, strategy, private_ray)


def _cluster_nodes(asked: Resources, stack: ExitStack, notify: Notify, *, may_wait: bool) -> list[Machine]:
    """Empty, unless there is an address or the calling program has started Ray itself."""
    if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
        if asked.address in (None, "local"):
            return []
        with chdir(PACKAGES):
            stack.enter_context(cluster_ray(str(asked.address)))
    from tune_almen.tuning.planning.cluster import machines_for

    return machines_for(asked, notify, may_wait=may_wait)
