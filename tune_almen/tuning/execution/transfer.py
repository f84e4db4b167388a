"""Moving files between the run and the workers on other nodes, through Ray.

Only the driver's machine touches the run. So a cluster needs no shared disk, and nothing waits for a network file
system to admit that another node has written a file.
"""

import os
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from almen_runtime.files.atomic import PARTIAL_PREFIX, atomic_write, remove
from tune_almen.store.writer import checkpoint_files
from tune_almen.tuning.jobs import RunFiles

_CHUNK_BYTES = 4 * 2**20
_CHUNKS_IN_FLIGHT = 3
_THREADS = 8

Sizes = dict[str, int]
"""Of files, by their names within a folder. A single file has the name "."."""


def _sizes(path: Path, files: list[Path] | None = None) -> Sizes:
    files = [each for each in (path, *path.rglob("*")) if each.is_file()] if files is None else files
    return {each.relative_to(path).as_posix(): each.stat().st_size for each in files}


def _chunks(sizes: Sizes) -> Iterator[tuple[str, int]]:
    return ((name, start) for name, size in sizes.items() for start in range(0, max(size, 1), _CHUNK_BYTES))


def _read(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(_CHUNK_BYTES)


def _write(path: Path, start: int, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


class _Depot:
    """An actor on the driver's node. Paths reach it as text, since they are of that machine."""

    def sizes(self, path: str, is_backbone: bool) -> Sizes:
        return _sizes(Path(path), checkpoint_files(Path(path)) if is_backbone else None)

    def read(self, path: str, name: str, start: int) -> bytes:
        return _read(Path(path, name), start)

    def write(self, path: str, name: str, start: int, content: bytes) -> None:
        _write(Path(path, name), start, content)

    def put_in_place(self, received: str, place: str) -> None:
        with atomic_write(Path(place)) as partial:
            Path(received).rename(partial)
            if partial.is_dir():  # A folder cannot replace another.
                remove(Path(place))


@dataclass(frozen=True)
class Depot:
    """How workers reach the driver's disk."""

    actor: Any
    node_id: str
    run_folder: Path


@contextmanager
def open_depot(run_folder: Path) -> Iterator[Depot]:
    node_id = ray.get_runtime_context().get_node_id()
    here = NodeAffinitySchedulingStrategy(node_id, soft=False)
    options = {"num_cpus": 0, "max_concurrency": _THREADS, "max_restarts": -1, "max_task_retries": 1}
    actor = ray.remote(_Depot).options(scheduling_strategy=here, **options).remote()
    try:
        yield Depot(actor, node_id, run_folder)
    finally:
        ray.kill(actor)


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None  # A full disk is known by its errno.


class RelayedFiles(RunFiles):
    """For a worker on another node, whose run is a folder of its own that holds only what its job needs."""

    def __init__(self, depot: Depot, scratch: Path, stack: ExitStack) -> None:
        """`scratch` is shared by the search's workers on this node. The last one's `stack` removes it."""
        self._depot, self._actor, self._backbones = depot, depot.actor, scratch / "backbones"
        self.folder = scratch / "runs" / str(os.getpid())
        self.folder.mkdir(parents=True, exist_ok=True)
        stack.callback(self._leave, scratch)

    def _leave(self, scratch: Path) -> None:
        remove(self.folder)
        if not any(self.folder.parent.glob("*")):
            remove(scratch)

    def clear(self) -> None:
        for path in self.folder.iterdir():
            remove(path)

    def _at_driver(self, path: Path) -> Path:
        return self._depot.run_folder / path.relative_to(self.folder)

    def fetch(self, path: Path) -> None:
        remove(path)
        self._download(self._at_driver(path), path, is_backbone=False)

    def fetch_quickly(self, file: Path) -> None:
        remove(file)
        try:
            _write(file, 0, _result(self._actor.read.remote(str(self._at_driver(file)), ".", 0)))
        except FileNotFoundError:
            remove(file.parent)

    def backbone(self, folder: Path) -> Path:
        place = self._backbones / uuid.uuid5(uuid.NAMESPACE_URL, str(folder)).hex
        with FileLock(place.with_suffix(".lock")):  # One copy serves the node.
            if not place.exists():
                self._download(folder, place, is_backbone=True)
        return place

    def _download(self, source: Path, place: Path, *, is_backbone: bool) -> None:
        if not (sizes := _result(self._actor.sizes.remote(str(source), is_backbone))):
            return
        asked: deque[tuple[str, int, Any]] = deque()
        with atomic_write(place) as partial:

            def receive(keep: int) -> None:
                while len(asked) > keep:
                    name, start, reference = asked.popleft()
                    _write(partial / name, start, _result(reference))

            for name, start in _chunks(sizes):
                asked.append((name, start, self._actor.read.remote(str(source), name, start)))
                receive(_CHUNKS_IN_FLIGHT)
            receive(0)

    def send(self, path: Path) -> None:
        place = self._at_driver(path)
        received = str(place.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}"))
        sent: deque[Any] = deque()
        for name, start in _chunks(_sizes(path)):
            sent.append(self._actor.write.remote(received, name, start, _read(path / name, start)))
            if len(sent) > _CHUNKS_IN_FLIGHT:
                _result(sent.popleft())
        _result(list(sent))
        _result(self._actor.put_in_place.remote(received, str(place)))
        remove(path)
