"""The local copy of a folder in a store: bringing it up to date, and uploading what has changed in it."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from almen_runtime.errors import WorkError
from almen_runtime.files.atomic import PARTIAL_PREFIX, atomic_write, remove, write_text
from almen_runtime.files.safe_paths import RUN_RECORDS
from almen_runtime.paths import LOCAL_COPIES
from tune_almen.cache import cache_folder
from tune_almen.store.remote.bucket import Bucket, Stamp, StoreError, endpoint
from tune_almen.store.remote.commits import Commit, Committer, Entry, in_parallel, new_id, view

SEARCH = "search"
"""The writer of a run's records."""
_ATTEMPTS = 20
_NO_COMMIT = ""

Scope = Callable[[str], bool]
"""Whether a name is among those that are read or written."""


class Local(NamedTuple):
    """What tells one state of a file from another, and stays when it is renamed."""

    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, found: os.stat_result) -> "Local":
        return cls(found.st_ino, found.st_size, found.st_mtime_ns)


class _Synced(NamedTuple):
    stamp: Stamp
    version: str
    local: Local


class _Index(BaseModel):
    files: dict[str, _Synced] = {}
    """Each file as it was, here and there, when the two were last the same."""
    ahead_of: list[str] = []
    """The commit on which a search has built here, until all its work is in the store, and any that it has begun."""

    def is_ahead(self, entries: dict[str, Entry], last: Commit | None) -> bool:
        """Whether the store is as the search here left it. `last` is the latest commit of any search."""
        if last:
            return last.id in self.ahead_of
        here, there = (
            {name: each.stamp for name, each in files.items() if is_of_search(name)} for files in (self.files, entries)
        )
        return _NO_COMMIT in self.ahead_of and here == there


def is_of_search(name: str) -> bool:
    return name.partition("/")[0] in RUN_RECORDS and name != ".search.lock"


def home_of(bucket: Bucket) -> Path:
    """The folder in the cache that holds the copy of an address, and what is known of it."""
    return cache_folder() / "stores" / hashlib.sha256(f"{endpoint()} {bucket.address}".encode()).hexdigest()[:16]


class Mirror:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket, self._home = bucket, home_of(bucket)
        self.folder = self._home / "copy" / bucket.address.rpartition("/")[2]
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.search_lock = FileLock(self._home / "search.lock", thread_local=False)
        self.claim_file = self._home / "claim"
        self.lock = FileLock(self._home / "sync.lock", is_singleton=True)
        LOCAL_COPIES[self.folder] = bucket.address

    @contextmanager
    def _index(self) -> Iterator[_Index]:
        with self.lock:
            index = _Index()
            with suppress(FileNotFoundError, ValidationError):  # Then everything is downloaded again.
                index = _Index.model_validate_json((self._home / "index.json").read_bytes())
            try:
                yield index
            finally:
                self._save(index)

    def _save(self, index: _Index) -> None:
        write_text(self._home / "index.json", index.model_dump_json())

    def _scan(self, scope: Scope) -> dict[str, Local]:
        found = {}
        folders = [(str(self.folder), "")] if self.folder.is_dir() else []
        while folders:
            folder, prefix = folders.pop()
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in (each for each in entries if not each.name.startswith(PARTIAL_PREFIX)):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append((entry.path, f"{prefix}{entry.name}/"))
                    elif entry.is_file(follow_symlinks=False) and scope(prefix + entry.name):
                        found[prefix + entry.name] = Local.of(os.stat(entry.path))  # noqa: PTH116
        return found

    def _is_being_searched(self) -> bool:
        """By another process of this machine, or another thread of this one."""
        try:
            with nullcontext() if self.search_lock.is_locked else self.search_lock.acquire(timeout=0):
                return False
        except Timeout:
            return True

    def pull(self, wanted: Scope, *, builds_on_it: bool = False) -> None:
        """Make the copy what the store holds. The work of a search here that the store still lacks is kept.

        A search says that it `builds_on_it`, since the store may be gone before its first commit.
        """
        with self._index() as index:
            entries, commits = view(self.bucket)
            last = commits.get(SEARCH)
            is_ahead = self._is_being_searched() or index.is_ahead(entries, last)
            index.ahead_of = index.ahead_of if is_ahead else []
            scope: Scope = lambda name: name != ".search.lock" and not (is_ahead and is_of_search(name))  # noqa: E731
            for _ in range(_ATTEMPTS):
                missing = [name for name in self._drop_stale(index, entries, scope) if wanted(name)]
                in_parallel(partial(self._download, index, entries), missing)
                # What was downloaded belongs to that view only if none of it has been replaced since.
                later = view(self.bucket)[0] if missing else entries
                if all(name in index.files and later.get(name) == entries[name] for name in missing):
                    if builds_on_it:
                        index.ahead_of = [last.id if last else _NO_COMMIT]
                    return
                entries = later
        raise StoreError(f"{self.bucket.address} changes faster than it can be read. Try again.")

    def _drop_stale(self, index: _Index, entries: dict[str, Entry], scope: Scope) -> list[str]:
        """Returns the names that the copy then lacks."""
        present = self._scan(scope)
        for name in filter(scope, {*present, *index.files}):
            entry = entries.get(name)
            if entry is None or index.files.get(name) != (entry.stamp, entry.version, present.get(name)):
                index.files.pop(name, None)
                if present.pop(name, None):
                    remove(self.folder / name)
                    with suppress(OSError):  # It stops at the first folder that holds something.
                        for folder in (self.folder / name).parents[: name.count("/") + 1]:
                            folder.rmdir()
        return [name for name in entries if scope(name) and name not in present]

    def _download(self, index: _Index, entries: dict[str, Entry], name: str) -> None:
        entry, path = entries[name], self.folder / name
        with suppress(FileNotFoundError):
            with atomic_write(path) as partial:
                self.bucket.download(entry.key, partial)
            index.files[name] = _Synced(entry.stamp, entry.version, Local.of(path.stat()))

    def push(
        self,
        writer: str,
        scope: Scope,
        *,
        check: Callable[[], None] = lambda: None,
        steady: AbstractContextManager[Any] | None = None,
        goes_on: bool = False,
    ) -> None:
        """Commit the files of `scope` as they are at one moment, which is while `steady` is held."""
        with self._index() as index:
            committer = Committer(self.bucket, writer, check)
            versions = committer.last.versions if committer.last else {}
            # A commit whose answer was lost has changed the store, and not the index.
            known = {n: each for n, each in index.files.items() if scope(n) and each.version == versions.get(n, "")}
            links = self._home / "uploading"
            try:
                with steady or nullcontext():
                    present, changed = self._snapshot(scope, known, links)
                deleted = {name for name in (*index.files, *versions) if scope(name) and name not in present}
                if writer == SEARCH and "run.json" in deleted:
                    raise WorkError(f"The local copy of {self.bucket.address} was removed while the search ran.")
                stored = {each.local: name for name, each in known.items()}

                def sender(name: str, link: Path) -> Callable[[str], None]:
                    local = present[name]
                    if local in stored:  # A candidate that has become a member need not travel twice.
                        return partial(self.bucket.copy, stored[local], size=local.size)
                    return partial(self.bucket.upload, link, size=local.size)

                if changed or deleted:
                    commit, senders = new_id(), {name: sender(name, link) for name, link in changed.items()}
                    if writer == SEARCH:  # It may come to count, and this process never hear of it.
                        base = committer.last.id if committer.last else _NO_COMMIT
                        index.ahead_of = [each for each in index.ahead_of if each == base] + [commit]
                        self._save(index)
                    stamps = committer.commit(commit, senders, deleted)
                    index.files = {name: each for name, each in index.files.items() if name not in deleted}
                    index.files |= {n: _Synced(stamps[n], commit, present[n]) for n in changed if stamps[n]}
                    index.ahead_of = [commit] if writer == SEARCH else index.ahead_of
                if writer == SEARCH and not goes_on:
                    index.ahead_of = []
            finally:
                remove(links)

    def _snapshot(
        self, scope: Scope, known: dict[str, _Synced], links: Path
    ) -> tuple[dict[str, Local], dict[str, Path]]:
        """All files, and a hard link to each changed one, which keeps its content when the file is replaced.

        Two scans that agree show a state that really was, and a search recovers from any such state.
        """
        present = self._scan(scope)
        for _ in range(_ATTEMPTS):
            remove(links)
            links.mkdir()
            names = [name for name, local in present.items() if name not in known or known[name].local != local]
            changed, is_whole = {name: links / str(number) for number, name in enumerate(names)}, False
            with suppress(FileNotFoundError):
                for name, link in changed.items():
                    link.hardlink_to(self.folder / name)
                is_whole = all(link.stat().st_ino == present[name].inode for name, link in changed.items())
            before, present = present, self._scan(scope)
            if is_whole and _inodes(before) == _inodes(present):  # Logs may have grown.
                return before, changed
        raise StoreError(f"The files for {self.bucket.address} change faster than they can be listed.")


def _inodes(files: dict[str, Local]) -> dict[str, int]:
    return {name: local.inode for name, local in files.items()}
