"""Where the outputs of frozen layers are kept: in one process's memory, or on disk for all workers of a machine."""

import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

MEMORY_BYTES = 10**9
DISK_BYTES = 10 * 10**9
_LOCKS = 64
"""Texts share so many lock files, which bounds their number and seldom makes a worker wait in vain."""
_PAGE_BYTES = 65536
"""SQLite's largest, since one text's states fill many pages."""
_IDLE_SECONDS = 120
"""On a full disk store, the outputs of a backbone that nobody has asked for in this time make room."""


class MemoryStore:
    """A `source` names a set of frozen layers, and a key a text. What does not fit is not kept."""

    workers = 1

    def __init__(self, limit: int = MEMORY_BYTES) -> None:
        self._limit, self._size = limit, 0
        self._kept: dict[tuple[str, bytes], bytes] = {}

    def get(self, source: str, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {key: self._kept[source, key] for key in keys if (source, key) in self._kept}

    def put(self, source: str, outputs: dict[bytes, bytes]) -> None:
        if self._size + (size := sum(map(len, outputs.values()))) <= self._limit:
            self._kept |= {(source, key): value for key, value in outputs.items()}
            self._size += size

    def claim(self, key: bytes, wait: bool) -> AbstractContextManager[bool]:
        """Whether this worker is to compute the part of a batch that begins with `key`."""
        return nullcontext(True)


class DiskStore:
    """An SQLite file in `folder`, which so many `workers` share. A fault of the disk only costs time."""

    def __init__(self, folder: Path, workers: int, limit: int = DISK_BYTES) -> None:
        self.workers, self._folder, self._limit = workers, folder, limit
        self._connection: sqlite3.Connection | None = None
        self._is_full = False
        self._in_use = FileLock(folder / f"{uuid.uuid4().hex}.user", thread_local=False)

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._in_use.acquire()
            for other in list(self._folder.parent.glob("*/outputs.sqlite")):  # Left by searches that were killed.
                _remove_if_unused(other.parent)
            connection = sqlite3.connect(self._folder / "outputs.sqlite", timeout=60)
            connection.executescript(f"""
                PRAGMA page_size = {_PAGE_BYTES}; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;
                CREATE TABLE IF NOT EXISTS outputs (source TEXT, key BLOB, states BLOB, UNIQUE (source, key));
                CREATE TABLE IF NOT EXISTS sources (source TEXT PRIMARY KEY, asked REAL);""")
            limit = min(self._limit, shutil.disk_usage(self._folder).free // 4)
            connection.execute(f"PRAGMA max_page_count = {max(1, limit // _PAGE_BYTES)}")
            self._connection = connection
        return self._connection

    def get(self, source: str, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        query = "SELECT key, states FROM outputs WHERE source = ? AND key = ?"
        with suppress(sqlite3.Error, OSError), self._open() as database:
            database.execute("INSERT OR REPLACE INTO sources VALUES (?, ?)", (source, time.time()))
            return dict(row for key in keys for row in database.execute(query, (source, key)))
        return {}

    def put(self, source: str, outputs: dict[bytes, bytes]) -> None:
        self._is_full = True
        with suppress(sqlite3.Error, OSError), self._open() as database:
            rows = [(source, *each) for each in outputs.items()]
            database.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?, ?)", rows)
            self._is_full = False
        if self._is_full:
            with suppress(sqlite3.Error, OSError), self._open() as database:
                idle = "SELECT source FROM sources WHERE asked < ?"
                database.execute(f"DELETE FROM outputs WHERE source IN ({idle})", (time.time() - _IDLE_SECONDS,))

    @contextmanager
    def claim(self, key: bytes, wait: bool) -> Iterator[bool]:
        lock, is_ours = FileLock(self._folder / f"{key[0] % _LOCKS}.lock"), True
        try:
            if not self._is_full:  # Another worker's results would never arrive.
                lock.acquire(timeout=-1 if wait else 0, poll_interval=0.01)
        except Timeout:
            is_ours = False
        except OSError:
            pass
        try:
            yield is_ours
        finally:
            lock.release()

    def close(self) -> None:
        """The last worker to do so removes the folder."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None
            self._in_use.release(force=True)
            _remove_if_unused(self._folder)


def _remove_if_unused(folder: Path) -> None:
    """The lock of a worker that has died is free."""
    with suppress(Timeout, OSError):
        for file in list(folder.glob("*.user")):
            with FileLock(file, timeout=0):
                pass
        shutil.rmtree(folder, ignore_errors=True)


Store = MemoryStore | DiskStore
current_store: ContextVar[Store | None] = ContextVar("frozen_store", default=None)


@contextmanager
def keeping_frozen_outputs(store: Store | None) -> Iterator[None]:
    """Models that run inside this use `store`."""
    token = current_store.set(store)
    try:
        yield
    finally:
        current_store.reset(token)
