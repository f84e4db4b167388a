"""Changing many objects at once, in a store that can neither rename nor lock.

New files are first uploaded to a staging folder. Then one small object, the commit, is replaced: it names them, and
what is to be deleted. From that moment the change counts, since readers lay the commit over the listing. Then the
store copies the files to their places, and the commit is marked as settled. So a settled folder is laid out as it
would be on a disk, and any tool can copy it.

Writers of different entries of one folder, such as a search and a fit, each have a commit of their own.
"""

import json
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, ValidationError

from almen_runtime.errors import InputError
from almen_runtime.files.safe_paths import is_plain_name
from tune_almen.store.remote.bucket import Bucket, Stamp, StoreError

BOOKKEEPING = ".store"
_ATTEMPTS = 20
T = TypeVar("T")


def _relative(name: str) -> str:
    if not all(map(is_plain_name, name.split("/"))):
        raise ValueError(f"{name[:80]!r} could lead outside the folder")
    return name


Name = Annotated[str, AfterValidator(_relative)]


class Commit(BaseModel):
    id: Name
    versions: dict[Name, str] = {}
    """For each of the writer's files, the commit that wrote it. Size and time alone may not tell two apart."""
    staged: list[Name] = []
    deleted: list[Name] = []
    """These two are empty once it is settled."""


class Entry(NamedTuple):
    """A file as readers are to see it."""

    key: str
    """Where it is now: in its place, or still staged."""
    stamp: Stamp
    version: str


def in_parallel(work: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
    pool = ThreadPoolExecutor(8)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def _staging(writer: str) -> str:
    return f"{BOOKKEEPING}/staged/{writer}"


def _read(bucket: Bucket, writer: str) -> Commit | None:
    name = f"{BOOKKEEPING}/commits/{writer}.json"
    try:
        return Commit.model_validate(json.loads(bucket.read(name)))
    except FileNotFoundError:
        return None
    except (ValueError, ValidationError) as error:
        raise _Unreadable(
            f"{bucket.address}/{name} is damaged ({str(error).splitlines()[0]}). Delete it, and repeat the command "
            "that wrote the folder."
        ) from None


class _Unreadable(InputError):
    """Also raised for a commit that was replaced between the request for its size and that for its content."""


def read_commit(bucket: Bucket, writer: str) -> Commit | None:
    for _ in range(3):
        with suppress(_Unreadable):
            return _read(bucket, writer)
    return _read(bucket, writer)


def _all_commits(bucket: Bucket) -> dict[str, Commit]:
    writers = [PurePosixPath(name).stem for name in bucket.listing(f"{BOOKKEEPING}/commits")]
    return {writer: commit for writer in writers if (commit := read_commit(bucket, writer))}


def view(bucket: Bucket) -> tuple[dict[str, Entry], dict[str, Commit]]:
    """The folder as it was at one moment, and each writer's commit then."""
    for _ in range(_ATTEMPTS):
        commits, listing = _all_commits(bucket), bucket.listing()
        if commits != _all_commits(bucket):
            continue
        keys = {name: name for name in listing if not name.startswith(f"{BOOKKEEPING}/")}
        for writer, commit in commits.items():
            for name in commit.deleted:
                keys.pop(name, None)
            keys |= {name: _staged_key(writer, commit, index) for index, name in enumerate(commit.staged)}
        if lost := [key for key in keys.values() if key not in listing]:
            raise InputError(f"{bucket.address}/{lost[0]} is missing. Restore it, or delete {BOOKKEEPING}/ there.")
        versions = {name: version for commit in commits.values() for name, version in commit.versions.items()}
        return {name: Entry(key, listing[key], versions.get(name, "")) for name, key in keys.items()}, commits
    raise StoreError(f"{bucket.address} changes faster than it can be listed. Try again.")


def _staged_key(writer: str, commit: Commit, index: int) -> str:
    return f"{_staging(writer)}/{commit.id}/{index}"


class Committer:
    def __init__(self, bucket: Bucket, writer: str, check: Callable[[], None] = lambda: None) -> None:
        """`check` raises if the writer has lost its right to write. An earlier commit that was cut short is settled."""
        self._bucket, self._writer, self._check = bucket, writer, check
        self.last = read_commit(bucket, writer)
        if self.last and (self.last.staged or self.last.deleted):
            self._settle(self.last)

    def commit(self, commit_id: str, changed: dict[str, Callable[[str], None]], deleted: set[str]) -> dict[str, Stamp]:
        """`changed` has, for each name, what puts the file at a given key. Returns the stamps of those files."""
        commit = Commit(id=commit_id, staged=list(changed), deleted=sorted(deleted))
        kept = {name: each for name, each in (self.last.versions if self.last else {}).items() if name not in deleted}
        commit.versions = kept | dict.fromkeys(changed, commit.id)
        keys = {name: _staged_key(self._writer, commit, index) for index, name in enumerate(changed)}
        in_parallel(lambda name: changed[name](keys[name]), changed)
        self._write(commit)
        return self._settle(commit)

    def _write(self, commit: Commit) -> None:
        self._check()
        self._bucket.write(f"{BOOKKEEPING}/commits/{self._writer}.json", commit.model_dump_json().encode())
        self.last = commit

    def _settle(self, commit: Commit) -> dict[str, Stamp]:
        """It can be repeated, if it is cut short."""
        bucket, staged = self._bucket, self._bucket.listing(f"{_staging(self._writer)}/{commit.id}")

        def put_in_place(index: int) -> Stamp | None:
            key = _staged_key(self._writer, commit, index)
            self._check_is_there(key, key in staged)
            bucket.copy(key, commit.staged[index], staged[key].size)
            return bucket.stamp(commit.staged[index])

        self._check()
        stamps = dict(zip(commit.staged, in_parallel(put_in_place, range(len(commit.staged))), strict=True))
        in_parallel(bucket.delete, commit.deleted)
        self._write(Commit(id=commit.id, versions=commit.versions))
        bucket.delete_folder(_staging(self._writer))
        # For each object that it deletes, pyarrow leaves a marker of its folder.
        left = {folder for name in commit.versions for folder in PurePosixPath(name).parents}
        emptied = {folder for name in commit.deleted for folder in PurePosixPath(name).parents} - left
        for folder in (str(each) for each in emptied if each.name and each.parent not in emptied):
            if not bucket.listing(folder):
                bucket.delete_folder(folder)
        return stamps

    def _check_is_there(self, key: str, is_there: bool) -> None:
        if not is_there:
            raise StoreError(f"{self._bucket.address}/{key} is gone. Is another command writing to the same place?")
