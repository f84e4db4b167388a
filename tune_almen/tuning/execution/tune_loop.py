"""Running a dispatcher's jobs as Ray Tune trials."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tune_almen.tuning import ray_internals
from tune_almen.tuning.environment import environment
from tune_almen.tuning.execution.callbacks import UserCallbacks, latest_result
from tune_almen.tuning.execution.capacity import Capacity
from tune_almen.tuning.execution.trainable import Worker
from tune_almen.tuning.execution.transfer import open_depot
from tune_almen.tuning.jobs import Job, QuickJob, TrainJob, WorkerContext
from tune_almen.tuning.local_ray import short_temporary_folder
from tune_almen.tuning.scheduling.dispatcher import Dispatcher

_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # Only the older reporter can be kept silent.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # With Tune's handler, an interrupted search looks like a finished one.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # The run folder is the record. Tune's own is never read.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # `Capacity` sets the limit.
    "TUNE_RESULT_BUFFER_LENGTH": "1",
}


class _OutOfTime(BaseException):
    """Not an Exception, for Tune would catch that and wait for its workers."""


class _Abort(BaseException):
    """Carries an error of ours out through Tune, which would take it for the failure of one trial."""


def _aborting(call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except Exception as error:
        raise _Abort from error


class _Searcher(Searcher):
    def __init__(self, dispatcher: Dispatcher, first: Job, capacity: Capacity) -> None:
        super().__init__(metric="dev_score", mode="max" if dispatcher.queue.metric.higher_is_better else "min")
        self._dispatcher, self._waiting, self._capacity = dispatcher, [first], capacity
        self.jobs: dict[str, Job] = {}
        """By the id of Tune's trial."""
        self.running: set[str] = set()

    def _is_full(self) -> bool:
        """A job that needs more of a card than others holds them back until it has it, or it might wait for ever."""
        places = {job.name: self._dispatcher.shares.places(job) for job in self._dispatcher.live.values()}
        started = {self.jobs[trial_id].name for trial_id in self.running}
        is_making_room = any(count > 1 and name not in started for name, count in places.items())
        return is_making_room or sum(places.values()) >= self._capacity.at_once

    def suggest(self, trial_id: str) -> Any:
        if not self._waiting and self._is_full():
            return None
        job = self._waiting.pop() if self._waiting else _aborting(self._dispatcher.next_job)
        if job is None:
            return None if self._dispatcher.live else Searcher.FINISHED
        self.jobs[trial_id] = job
        return job.trial.config if isinstance(job, TrainJob) else {"job": job.name}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the dispatcher already."""

    def save(self, checkpoint_path: str) -> None:
        """A search resumes from its run folder."""


class _Scheduler(FIFOScheduler):
    """Routes each result to the dispatcher, which asks the ASHA scheduler of the trial's group."""

    def __init__(self, dispatcher: Dispatcher, jobs: dict[str, Job], capacity: Capacity, users: UserCallbacks) -> None:
        super().__init__()
        self._dispatcher, self._jobs, self._capacity, self._users = dispatcher, jobs, capacity, users
        self.controller: Any = None

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        job = self._jobs[trial.trial_id]
        self.controller, trial.custom_trial_name = tune_controller, job.name
        trial.update_resources(self._capacity.placement(self._dispatcher.shares.of(job)))
        if isinstance(job, TrainJob):
            self._users.trials.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials in order by itself. The base class would go through all trials at each step."""

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = _aborting(self._dispatcher.on_report, self._jobs[trial.trial_id], result["report"])
        return self.CONTINUE if goes_on else self.STOP


class _Rows:
    """What jobs read, put into Ray's object store when it is first needed. A search may add backbones as it runs."""

    def __init__(self, context: WorkerContext) -> None:
        self._context, self.record = context, context.run.record
        self._references: dict[str | None, Any] = {}

    def of(self, job: Job) -> Any:
        digest, context = None if isinstance(job, QuickJob) else job.tokenizer_digest, self._context
        if digest not in self._references:
            fields = {"data": context.data.for_tokenizer(digest)} if digest else {"task": context.task}
            self._references[digest] = ray.put(fields)
        return self._references[digest]


class _Monitor(tune.Callback):
    """Hands out the jobs, notices dead workers and the end of the budget, and tells the user's callbacks."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        searcher: _Searcher,
        rows: _Rows,
        capacity: Capacity,
        users: UserCallbacks,
        tick: Callable[[], None],
    ) -> None:
        self._dispatcher, self._capacity, self._users, self._tick = dispatcher, capacity, users, tick
        self._jobs, self._running, self._rows = searcher.jobs, searcher.running, rows

    def _tell(self, hook: str, trial: Any, **arguments: Any) -> None:
        if isinstance(self._jobs[trial.trial_id], TrainJob):
            self._users.call(hook, trial=trial, **arguments)

    def setup(self, **info: Any) -> None:
        self._users.call("setup", **info | {"num_samples": 1, "total_num_samples": self._dispatcher.queue.size})

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._users.call("on_step_begin", iteration=iteration)

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        job = self._jobs[trial.trial_id]
        ray_internals.actor_of(trial).assign.remote(job, self._rows.of(job), self._rows.record)
        self._running.add(trial.trial_id)
        self._tell("on_trial_start", trial, iteration=iteration)

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        """What is left in `result` becomes the trial's `last_result`."""
        report, job = result.pop("report"), self._jobs[trial.trial_id]
        if isinstance(job, TrainJob):
            record = self._dispatcher.record_of(job)
            result.update(latest_result(record), status=record.status)
        if report.evaluation:
            self._tell("on_trial_result", trial, iteration=iteration, result=dict(result))

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._running.discard(trial.trial_id)
        failed = trial.last_result.get("status") in ("failed", "diverged")
        self._tell("on_trial_error" if failed else "on_trial_complete", trial, iteration=iteration)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._running.discard(trial.trial_id)
        error = trial.get_error()
        lines = str(error or "").strip().splitlines() or ["Ray gave no cause, but search.log may hold one"]
        out_of_memory = isinstance(error, ray.exceptions.OutOfMemoryError) or "low on memory" in str(error)
        cause = "the node ran out of memory" if out_of_memory else lines[-1][:300]
        _aborting(self._dispatcher.on_death, self._jobs[trial.trial_id], cause, out_of_memory)
        self._tell("on_trial_error", trial, iteration=iteration)

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        dispatcher = self._dispatcher
        if dispatcher.is_out_of_time:
            raise _OutOfTime
        _aborting(self._tick)
        _aborting(self._capacity.update, dispatcher.wanted, bool(self._running))
        dispatcher.at_once = self._capacity.at_once
        self._users.call("on_step_end", iteration=iteration)


def run_jobs(
    dispatcher: Dispatcher,
    first: Job,
    context: WorkerContext,
    capacity: Capacity,
    *,
    tick: Callable[[], None],
    users: UserCallbacks,
) -> None:
    """Run `first`, and then the dispatcher's other jobs, on the Ray that is up."""
    searcher = _Searcher(dispatcher, first, capacity)
    scheduler = _Scheduler(dispatcher, searcher.jobs, capacity, users)
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # It misses the result files that are turned off.
    with environment(_ENVIRONMENT), closing(capacity), ExitStack() as stack:
        scratch = stack.enter_context(short_temporary_folder())
        depot = stack.enter_context(open_depot(context.run.folder)) if capacity.on_cluster else None
        if not capacity.on_cluster:  # Its processes have our variables already.
            stack.enter_context(ray_internals.trials_in_running_processes())
        stack.callback(users.end, context.run.callbacks_folder)
        try:
            # Not `Tuner`, which pickles its searcher and callbacks for a restore that would lose ASHA's rungs.
            tune.run(
                tune.with_parameters(Worker, context=context.without_rows(), depot=depot),
                resources_per_trial=capacity.placement(dispatcher.shares.of(first)),
                search_alg=searcher,
                scheduler=scheduler,
                callbacks=[_Monitor(dispatcher, searcher, _Rows(context), capacity, users, tick)],
                num_samples=-1,
                reuse_actors=True,
                raise_on_failed_trial=False,
                name=f"{context.run.folder.name[:40]}-{scratch.name[-8:]}",
                storage_path=str(scratch),
                trial_dirname_creator=lambda trial: trial.trial_id,
                verbose=0,
                progress_reporter=tune.CLIReporter(),  # That for notebooks would leave empty outputs in the cell.
            )
        except _OutOfTime:
            pass
        except _Abort as abort:
            assert abort.__cause__ is not None
            raise abort.__cause__ from None
        finally:
            # A Ray that the calling program started outlives the search, and so would the workers of one cut short.
            if capacity.on_cluster and dispatcher.live and scheduler.controller is not None:
                ray_internals.stop_actors(scheduler.controller)
