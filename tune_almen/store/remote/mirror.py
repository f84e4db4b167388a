"""The local copy of a folder in a store: bringing it up to date, and uploading what has changed in it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from almen_runtime.errors import WorkError
from almen_runtime.files.atomic import remove, write_text
from almen_runtime.files.safe_paths import RUN_RECORDS
from almen_runtime.paths import LOCAL_COPIES
from tune_almen.cache import cache_folder
from tune_almen.store.locks import LOCK_FILE
from tune_almen.store.remote.bucket import Bucket, Stored, in_parallel
from tune_almen.store.remote.client import StoreError
from tune_almen.store.remote.manifests import ATTEMPTS, Committer, Manifest, new_id, staging, view
from tune_almen.store.remote.snapshots import Local, Scope, scan, snapshot

SEARCH = "search"
"""The writer of a run's records."""
_NO_COMMIT = ""


class _Synced(NamedTuple):
    stamp: tuple[int, int]
    """The object's size and time."""
    etag: str
    local: Local

    @classmethod
    def of(cls, stored: Stored, local: Local) -> "_Synced":
        return cls((stored.size, stored.modified), stored.etag, local)


class _Index(BaseModel):
    files: dict[str, _Synced] = {}
    """Each file as it was, here and there, when the two were last the same."""
    ahead_of: list[str] = []
    """The commit on which a search has built here, until all its work is in the store, and any that it has begun."""

    def is_ahead(self, stored: dict[str, Stored], last: Manifest | None) -> bool:
        """Whether the store is as the search here left it. `last` is the latest commit of any search."""
        if last:
            return last.id in self.ahead_of
        here = {name: each.stamp for name, each in self.files.items() if is_of_search(name)}
        there = {name: (each.size, each.modified) for name, each in stored.items() if is_of_search(name)}
        return _NO_COMMIT in self.ahead_of and here == there

    def known(self, stored: dict[str, Stored]) -> dict[str, Local]:
        """For each object that has had a copy here, the state in which the file is that copy."""
        return {
            name: each.local for name, each in self.files.items() if name in stored and each.etag == stored[name].etag
        }


def is_of_search(name: str) -> bool:
    return name.partition("/")[0] in RUN_RECORDS and name != LOCK_FILE


def home_of(bucket: Bucket) -> Path:
    """The folder in the cache that holds the copy of an address, and what is known of it."""
    return cache_folder() / "stores" / hashlib.sha256(f"{bucket.endpoint} {bucket.address}".encode()).hexdigest()[:16]


class Mirror:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket, self._home = bucket, home_of(bucket)
        self.folder = self._home / "copy" / bucket.address.rpartition("/")[2]
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.search_lock = FileLock(self._home / "search.lock", thread_local=False)
        self.claim_file = self._home / "claim"
        self.lock = FileLock(self._home / "sync.lock", is_singleton=True)
        self._links = self._home / "uploading"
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
                remove(self._links)
                self._save(index)

    def _save(self, index: _Index) -> None:
        write_text(self._home / "index.json", index.model_dump_json())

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
            for _ in range(ATTEMPTS):
                stored, manifests = view(self.bucket)
                last = manifests.get(SEARCH)
                is_ahead = self._is_being_searched() or index.is_ahead(stored, last)
                if not is_ahead:
                    index.ahead_of = []
                missing = filter(wanted, self._drop_stale(index, stored, keeps_search=is_ahead))
                if all(in_parallel(partial(self._download, index, stored), missing)):
                    if builds_on_it:
                        index.ahead_of = [last.id if last else _NO_COMMIT]
                    return
        raise StoreError(f"{self.bucket.address} changes faster than it can be read. Try again.")

    def _drop_stale(self, index: _Index, stored: dict[str, Stored], *, keeps_search: bool) -> list[str]:
        """Returns the names that the copy then lacks."""

        def scope(name: str) -> bool:
            return name != LOCK_FILE and not (keeps_search and is_of_search(name))

        present, known = scan(self.folder, scope), index.known(stored)
        for name in filter(scope, {*present, *index.files}):
            if name in present and present[name] == known.get(name):
                index.files[name] = _Synced.of(stored[name], present[name])
                continue
            index.files.pop(name, None)
            if present.pop(name, None):
                remove(self.folder / name)
                with suppress(OSError):  # It stops at the first folder that holds something.
                    for folder in (self.folder / name).parents[: name.count("/") + 1]:
                        folder.rmdir()
        return [name for name in stored if scope(name) and name not in present]

    def _download(self, index: _Index, stored: dict[str, Stored], name: str) -> bool:
        if not self.bucket.download(stored[name], self.folder / name):
            return False
        index.files[name] = _Synced.of(stored[name], Local.of((self.folder / name).stat()))
        return True

    def push(self, writer: str, scope: Scope, *, settles: bool = True) -> None:
        """Commit the files of `scope` as they are at one moment. Only a writer that is done with them `settles`."""
        with self._index() as index:
            stored, manifests = view(self.bucket)
            committer, known = Committer(self.bucket, writer, manifests.get(writer)), index.known(stored)
            staged = committer.last.files
            present, changed = snapshot(self.folder, scope, known, self._links)
            # A commit whose answer was lost has changed the manifest, and not the index.
            deleted = {name for name in (*index.files, *staged) if scope(name) and name not in present}
            if writer == SEARCH and "run.json" in deleted:
                raise WorkError(f"The local copy of {self.bucket.address} was removed while the search ran.")
            if changed or deleted:
                commit = new_id()
                if writer == SEARCH:  # It may come to count, and this process never hear of it.
                    index.ahead_of = [committer.last.id if SEARCH in manifests else _NO_COMMIT, commit]
                    self._save(index)
                    # A candidate that has become a member keeps its object.
                    uploaded = {known[name]: key for name, key in staged.items() if name in known}
                    keys = {name: uploaded[present[name]] for name in changed if present[name] in uploaded}
                else:
                    keys = committer.upload_unseen({name: link for name, link in changed.items() if name not in stored})
                keys |= committer.stage({name: link for name, link in changed.items() if name not in keys})
                objects = committer.commit(commit, keys, deleted)
                index.files = {name: each for name, each in index.files.items() if name not in deleted}
                index.files |= {name: _Synced.of(each, present[name]) for name, each in objects.items()}
                self._save(index)
            if settles:
                if writer == SEARCH:
                    index.ahead_of = []
                self.abort_uploads(writer, scope)
                objects = committer.settle(self.folder)
                index.files |= {name: _Synced.of(each, present[name]) for name, each in objects.items()}

    def abort_uploads(self, writer: str, scope: Scope) -> None:
        self.bucket.abort_uploads(lambda name: name.startswith(f"{staging(writer)}/") or scope(name))
