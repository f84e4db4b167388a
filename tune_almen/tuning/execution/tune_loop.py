"""Running a dispatcher's jobs as Ray Tune trials."""

import functools
import gc
import logging
import os
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from search_spaces.errors import WorkError
from tune_almen.command import Notify
from tune_almen.formatting import counted
from tune_almen.tuning.execution.jobs import Job, Report, WorkerContext
from tune_almen.tuning.local_ray import short_temporary_folder
from tune_almen.tuning.planning.cluster import cluster_machines
from tune_almen.tuning.planning.hardware import Allocation
from tune_almen.tuning.scheduling.dispatcher import Dispatcher

NODE_WAIT_SECONDS = 60.0
"""How long a search waits for a cluster that has lost every node on which a trial fits."""

_ENVIRONMENT = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # With Tune's handler, an interrupted search looks like a finished one.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # The run folder is the record. Tune's own is never read.
    "TUNE_RESULT_BUFFER_LENGTH": "1",
}


class _OutOfTime(BaseException):
    """Not an Exception, for Tune would catch that and wait for its workers."""


class _Abort(BaseException):
    """Carries an error of ours out through Tune, which would take it for the failure of one trial."""


@functools.cache
def _import_reports() -> Callable[[Job, WorkerContext], Iterator[Report]]:
    """The imports make lasting objects only. Looking through them for garbage would delay the start and each trial."""
    gc.disable()
    from tune_almen.tuning.execution.worker import reports

    gc.freeze()
    gc.enable()
    return reports


class _Worker(tune.Trainable):
    """With the class API a worker stands still between reports, so no step is taken that the driver has not allowed."""

    def setup(self, config: dict[str, Any], context: WorkerContext) -> None:
        self._context = context
        self._reports: Iterator[Report] | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = None
        gc.collect()  # The last trial's model must be gone before the next one is loaded.
        return True

    def step(self) -> dict[str, Any]:
        if self._reports is None:
            self._reports = _import_reports()(self.config["job"], self._context)
        return {"report": next(self._reports)}


def _aborting(call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except Exception as error:
        raise _Abort from error


class _Searcher(Searcher):
    def __init__(self, dispatcher: Dispatcher, first: Job) -> None:
        super().__init__(metric="fitness", mode="max")
        self._dispatcher, self._waiting = dispatcher, [first]

    def suggest(self, trial_id: str) -> Any:
        job = self._waiting.pop() if self._waiting else _aborting(self._dispatcher.next_job)
        if job is None:
            return None if self._dispatcher.live else Searcher.FINISHED
        return {"job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the dispatcher already."""

    def save(self, checkpoint_path: str) -> None:
        """A search resumes from its run folder."""


class _Scheduler(FIFOScheduler):
    """Routes each result to the dispatcher, which asks the ASHA scheduler of the trial's group."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self.controller: Any = None

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.controller = tune_controller

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = _aborting(self._dispatcher.on_report, trial.config["job"], result["report"])
        return self.CONTINUE if goes_on else self.STOP


class _Monitor(tune.Callback):
    """Notices dead workers, the end of the budget, and trials that can never start."""

    def __init__(
        self, dispatcher: Dispatcher, allocation: Allocation, tick: Callable[[], None], notify: Notify
    ) -> None:
        self._dispatcher, self._allocation, self._tick, self._notify = dispatcher, allocation, tick, notify
        self._last_running = time.monotonic()

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        error = trial.get_error()
        lines = str(error or "").strip().splitlines() or ["Ray gave no cause, but search.log may hold one"]
        out_of_memory = isinstance(error, ray.exceptions.OutOfMemoryError) or "low on memory" in str(error)
        cause = "the node ran out of memory" if out_of_memory else lines[-1][:300]
        _aborting(self._dispatcher.on_death, trial.config["job"], cause, out_of_memory)

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        budget = self._dispatcher.budget
        if budget is not None and time.time() > budget.end:
            raise _OutOfTime
        _aborting(self._tick)
        if any(trial.status == "RUNNING" for trial in reversed(trials)):
            self._last_running = time.monotonic()
        elif time.monotonic() - self._last_running > NODE_WAIT_SECONDS:
            _aborting(self._explain_wait)
            self._last_running = time.monotonic()

    def _explain_wait(self) -> None:
        needs = f"{counted(self._allocation.cpus, 'CPU')} and {counted(self._allocation.gpus, 'GPU')}"
        if not any(self._allocation.fit_on(machine) for machine in cluster_machines()):
            raise WorkError(
                f"No node is left that has the {needs} of a trial. Add one, then run the same command to continue."
            )
        self._notify(f"Waiting for {needs}, which other work on the cluster holds.")


def run_jobs(
    dispatcher: Dispatcher,
    first: Job,
    context: WorkerContext,
    allocation: Allocation,
    *,
    on_cluster: bool,
    tick: Callable[[], None],
    notify: Notify,
) -> None:
    """Run `first`, and then the dispatcher's other jobs, on the Ray that is up."""
    resources = {"CPU": allocation.cpus, "GPU": allocation.gpus}
    if on_cluster:  # A private Ray has only the CPUs for as many trials as fit in memory.
        resources["memory"] = allocation.memory
    scheduler = _Scheduler(dispatcher)
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # It misses the result files that are turned off.
    with mock.patch.dict(os.environ, _ENVIRONMENT), short_temporary_folder() as scratch:
        try:
            # Not `Tuner`, which pickles its searcher and callbacks for a restore that would lose ASHA's rungs.
            tune.run(
                tune.with_parameters(_Worker, context=context),
                resources_per_trial=tune.PlacementGroupFactory([resources]),
                search_alg=_Searcher(dispatcher, first),
                scheduler=scheduler,
                callbacks=[_Monitor(dispatcher, allocation, tick, notify)],
                num_samples=-1,
                max_concurrent_trials=allocation.at_once,
                reuse_actors=True,
                raise_on_failed_trial=False,
                name="search",
                storage_path=str(scratch),
                trial_name_creator=lambda trial: trial.config["job"].name,
                trial_dirname_creator=lambda trial: trial.trial_id,
                verbose=0,
            )
        except _OutOfTime:
            pass
        except _Abort as abort:
            assert abort.__cause__ is not None
            raise abort.__cause__ from None
        finally:
            # A Ray that the calling program started outlives the search, and so would the workers of one cut short.
            if on_cluster and dispatcher.live and scheduler.controller is not None:
                scheduler.controller.cleanup()
