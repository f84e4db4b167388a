"""The actor that Ray Tune runs. It is reused from job to job."""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune

from tune_almen.training.allocator import give_back_freed_memory, keep_freed_memory
from tune_almen.training.frozen_store import DiskStore
from tune_almen.tuning.execution.followers import start_team
from tune_almen.tuning.execution.transfer import Depot, RelayedFiles
from tune_almen.tuning.jobs import Job, Report, WorkerContext
from tune_almen.tuning.planning.allocation import is_shared


@functools.cache
def import_reports() -> Callable[[Job, WorkerContext], Iterator[Report]]:
    """The imports make lasting objects only. Looking through them for garbage would delay the start and each trial."""
    gc.disable()
    from tune_almen.tuning.execution.worker import reports

    gc.freeze()
    gc.enable()
    return reports


class Worker(tune.Trainable):
    """With the class API a worker stands still between reports, so no step is taken that the driver has not allowed."""

    def setup(self, config: dict[str, Any], context: WorkerContext, depot: Depot | None) -> None:
        self._stack, runtime = ExitStack(), ray.get_runtime_context()
        self._reports: Iterator[Report] = iter(())
        name = f"tune-almen-{context.token}-{runtime.get_node_id()[:8]}"
        scratch = Path(runtime.get_temp_dir(), runtime.get_session_name(), name)
        store = DiskStore(scratch.with_name(f"{name}-frozen"), context.workers)
        if depot is not None:  # The folder of a private Ray goes with the search, but a cluster's stays.
            self._stack.callback(store.close)
        own, *others = self.trial_resources.bundles
        team = start_team(len(others), context.threads, scratch.parent) if others else None
        context = replace(context, frozen_store=store, shares_gpu=is_shared(own.get("GPU", 0)), team=team)
        self._context = context
        if depot is not None and depot.node_id != runtime.get_node_id():
            files = RelayedFiles(depot, scratch, self._stack)
            self._context = replace(context, run=replace(context.run, folder=files.folder), files=files)

    def assign(self, job: Job, rows: dict[str, Any], record: dict[str, Any]) -> None:
        """The job comes apart from the trial's `config`, which is kept plain for the user's callbacks.

        `rows` are the fields of the context that hold what this job reads. `record` is the run's, as it is now.
        """
        run = replace(self._context.run, record=record)
        self._reports = self.reports(job, replace(self._context, run=run, **rows))

    def reports(self, job: Job, context: WorkerContext) -> Iterator[Report]:
        if not context.use_gpu:
            keep_freed_memory()
        yield from import_reports()(job, context)

    def step(self) -> dict[str, Any]:
        return {"report": next(self._reports)}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = iter(())
        self._context.files.clear()
        if self._context.team:
            self._context.team.clear()
        gc.collect()  # The last trial's model must be gone before the next one is loaded.
        give_back_freed_memory()
        return True

    def cleanup(self) -> None:
        self._stack.close()
