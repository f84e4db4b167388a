"""Answering on a Ray cluster, with Ray Data. The driver reads and writes, so the nodes need no shared disk."""

import logging
import pickle
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.command import Notify
from almen_runtime.errors import InputError, WorkError
from almen_runtime.prediction.base import Advance, Answering
from almen_runtime.prediction.inputs import Inputs
from almen_runtime.wording import counted
from ensemble.prediction.predictor import Predictor
from ensemble.record import Ensemble
from ensemble.shipping.folder import write_export
from tune_almen.tuning.environment import environment
from tune_almen.tuning.local_ray import PACKAGES, cluster_ray

TASK_ROWS = 1000
"""A worker answers so many at a time."""
_RETRIES = 3
"""For a worker that dies, and for its rows. Ray Data would try for ever, though the cause may be memory or the rows."""
_PIECE_BYTES = 2**25
"""A model's file travels in pieces, so that neither end holds all of it in memory."""
_MEMORY_FACTOR, _MEMORY_OF_A_PROCESS = 2, 2**30
"""A worker needs its models twice over while it loads them, and room for torch itself."""


class _Worker:
    def __init__(self, files: dict[str, list[Any]], device: str | None, precision: str | None) -> None:
        import ray

        self._folder, self._said = tempfile.TemporaryDirectory(prefix="tune-almen-"), list[str]()
        for name, pieces in files.items():
            (path := Path(self._folder.name, name)).parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(map(ray.get, pieces))
        self._predictor: Predictor | InputError
        try:
            self._predictor = Predictor.load(
                self._folder.name, device=device, precision=precision, notify=self._said.append
            )
        except InputError as error:
            self._predictor = error  # Ray would start the worker again, and never say why.
        self._folder.cleanup()

    def __call__(self, task: dict[str, Any]) -> dict[str, Any]:
        """Ray Data may cut a table anywhere, so each task travels as one cell."""
        result: Answers | Exception
        try:
            result = (
                self._predictor.answers(pickle.loads(task["rows"]), with_novelty=True)
                if isinstance(self._predictor, Predictor)
                else self._predictor
            )
        except (InputError, WorkError) as error:
            result = error
        except Exception as error:  # Ray's own message would end with its advice, and not with the cause.
            result = WorkError(f"A worker of the cluster failed with {error!r}.")
        said, self._said[:] = self._said.copy(), []
        return {"result": pickle.dumps((result, said))}


@contextmanager
def on_cluster(
    ensemble: Ensemble, address: str, device: str | None, precision: str | None, notify: Notify
) -> Iterator[Answering]:
    """The cluster is joined only when answers are first asked for, and so after every check of the input."""

    def answering(inputs: Inputs, advance: Advance) -> Iterator[Answers]:
        import ray
        import ray.data

        stack.enter_context(environment({"RAY_DATA_USAGE_DISABLED": "1"}))  # Also on the caller's own Ray.
        if not ray.is_initialized():
            with chdir(PACKAGES):
                stack.enter_context(cluster_ray(address))
        files, size = _shared_files(ensemble)
        tables, counts = _shared_rows(inputs)
        resources, workers = _workers(size, wants_gpu=device != "cpu" and ensemble.onnx is None)
        workers = min(workers, len(tables))
        notify(f"Answering on {counted(workers, 'worker')} of the cluster")
        rows = ray.data.from_arrow_refs(tables)
        rows.context.execution_options.preserve_order = True
        rows.context.enable_progress_bars = rows.context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Retries have no newer keyword.
            answered = rows.map(
                _Worker,
                fn_constructor_args=(files, device, precision),
                compute=ray.data.ActorPoolStrategy(
                    min_size=1, initial_size=workers, max_size=workers, max_tasks_in_flight_per_actor=2
                ),
                max_restarts=_RETRIES,
                max_task_retries=_RETRIES,
                **resources,
            )
        results = (pickle.loads(each["result"]) for each in answered.iter_rows())
        try:
            for block in counts:
                parts = []
                for count, (result, said) in zip(block, results, strict=False):
                    if isinstance(result, Exception):
                        raise result
                    for message in said:
                        notify(message)
                    parts.append(result)
                    advance(count)
                yield Answers.joined(parts)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1][:300]
            raise WorkError(
                f"The cluster could not answer, since a worker fails or keeps dying ({cause}). "
                "Check that each node has tune-almen, and memory for all the models."
            ) from None

    with ExitStack() as stack:
        yield answering


def _shared_files(ensemble: Ensemble) -> tuple[dict[str, list[Any]], int]:
    """An export in Ray's object store, and its bytes."""
    import ray

    with tempfile.TemporaryDirectory(prefix="tune-almen-") as scratch:
        folder = ensemble.folder if ensemble.onnx else write_export(ensemble, Path(scratch, "export")).folder
        files, paths = {}, [path for path in folder.rglob("*") if path.is_file()]
        for path in paths:
            with path.open("rb") as file:
                pieces = iter(lambda: file.read(_PIECE_BYTES), b"")
                files[path.relative_to(folder).as_posix()] = list(map(ray.put, pieces))
        return files, sum(path.stat().st_size for path in paths)


def _shared_rows(inputs: Inputs) -> tuple[list[Any], list[list[int]]]:
    """The tasks in Ray's object store, which spills to disk. For each block of the inputs, the rows of its tasks."""
    import pyarrow as pa
    import ray

    tables, counts = [], []
    for _, rows in inputs:
        parts = [rows.take(each) for each in np.array_split(np.arange(len(rows)), -(-len(rows) // TASK_ROWS))]
        tables += [ray.put(pa.table({"rows": [pickle.dumps(part)]})) for part in parts]
        counts.append(list(map(len, parts)))
    return tables, counts


def _workers(model_bytes: int, wants_gpu: bool) -> tuple[dict[str, int], int]:
    """One for each GPU, or else for each CPU so far as the memory allows."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if wants_gpu and (gpus := int(sum(node.get("GPU", 0) for node in nodes))):
        return {"num_gpus": 1, "num_cpus": 0}, gpus
    needed = _MEMORY_OF_A_PROCESS + _MEMORY_FACTOR * model_bytes
    able = [(int(node["CPU"]), int(node.get("memory", 0) // needed)) for node in nodes if node.get("CPU", 0) >= 1]
    if not able:
        raise InputError("No node of the cluster has a CPU for work. Add one, or leave out --address.")
    threads = min(-(-cpus // max(1, fitting)) for cpus, fitting in able)
    return {"num_cpus": threads}, sum(cpus // threads for cpus, _ in able)
