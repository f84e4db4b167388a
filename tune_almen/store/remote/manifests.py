"""Changing many objects at once, in a store that can neither rename nor lock.

New files are uploaded under keys that are written once. Then one small object, the manifest, is replaced: it gives
the key of each such file, and the names that are deleted. That is the commit, since readers lay the manifest over the
listing. A command that ends settles: it uploads those files under their own names too, and empties the manifest. So a
settled folder is laid out as it would be on a disk, and any tool can copy it.

Writers of different entries of one folder, such as a search and a fit, each have a manifest of their own.
"""

import uuid
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from almen_runtime.errors import InputError
from almen_runtime.files.safe_paths import is_plain_name
from tune_almen.store.remote.bucket import Bucket, Stored, in_parallel
from tune_almen.store.remote.client import StoreError

BOOKKEEPING = ".store"
_MANIFESTS = f"{BOOKKEEPING}/commits"
_MEND = (
    f"Restore it from a copy. Or delete {BOOKKEEPING}/ there, which drops the work of any command that was cut short."
)
ATTEMPTS = 20
"""How often to start over with a folder that changes while it is read."""


def _relative(name: str) -> str:
    if not all(map(is_plain_name, name.split("/"))):
        raise ValueError(f"{name[:80]!r} could lead outside the folder")
    return name


Name = Annotated[str, AfterValidator(_relative)]


class Manifest(BaseModel):
    id: Name
    files: dict[Name, Name] = {}
    """The key of each file that is not yet in its place."""
    deleted: list[Name] = []
    """The objects that readers are to pass over."""
    staged: list[Name] = Field(default=[], exclude=True)
    """What earlier releases stored in place of `files`."""


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def staging(writer: str) -> str:
    return f"{BOOKKEEPING}/staged/{writer}"


def _keys(writer: str, commit: str, names: list[str]) -> dict[str, str]:
    return {name: f"{staging(writer)}/{commit}/{index}" for index, name in enumerate(names)}


def _manifests(bucket: Bucket) -> dict[str, Manifest]:
    """By their writers."""
    manifests = {}
    for name in bucket.listing(_MANIFESTS):
        try:
            manifest = Manifest.model_validate_json(bucket.read(name))
        except ValidationError as error:
            raise InputError(f"{bucket.address}/{name} is damaged ({error.errors()[0]['msg']}). {_MEND}") from None
        writer = PurePosixPath(name).stem
        manifest.files |= _keys(writer, manifest.id, manifest.staged)
        manifests[writer] = manifest
    return manifests


def has_file(bucket: Bucket, name: str) -> bool:
    return bool(bucket.find(name)) or any(name in manifest.files for manifest in _manifests(bucket).values())


def view(bucket: Bucket) -> tuple[dict[str, Stored], dict[str, Manifest]]:
    """The object that held each file of the folder at one moment, and each writer's manifest then."""
    for _ in range(ATTEMPTS):
        manifests, listing = _manifests(bucket), bucket.listing()
        if manifests != _manifests(bucket):
            continue
        keys = {name: name for name in listing if not name.startswith(f"{BOOKKEEPING}/")}
        for manifest in manifests.values():
            for name in manifest.deleted:
                keys.pop(name, None)
            keys |= manifest.files
        if lost := [key for key in keys.values() if key not in listing]:
            raise InputError(f"{bucket.address}/{lost[0]} is missing. {_MEND}")
        return {name: listing[key] for name, key in keys.items()}, manifests
    raise StoreError(f"{bucket.address} changes faster than it can be listed. Try again.")


class Committer:
    """Each step can be cut short at any request, and is then made up for by the writer's next commit."""

    def __init__(self, bucket: Bucket, writer: str, last: Manifest | None) -> None:
        self._bucket, self._writer = bucket, writer
        self.last = last or Manifest(id=new_id())

    def upload_unseen(self, files: dict[str, Path]) -> dict[str, str]:
        """Files that replace none can go straight to their places, hidden until the commit. Returns their keys."""
        if files:
            self._write(Manifest(id=new_id(), files=self.last.files, deleted=sorted({*self.last.deleted, *files})))
            self._bucket.upload(files)
        return {name: name for name in files}

    def stage(self, files: dict[str, Path]) -> dict[str, str]:
        """Returns their keys."""
        keys = _keys(self._writer, new_id(), list(files))
        self._bucket.upload({keys[name]: path for name, path in files.items()})
        return keys

    def commit(self, commit_id: str, keys: dict[str, str], deleted: set[str]) -> dict[str, Stored]:
        """`keys` says where each changed file is. Returns their objects."""
        listing = self._bucket.listing()
        files = {name: key for name, key in (self.last.files | keys).items() if name not in deleted}
        if lost := [key for key in files.values() if key not in listing]:
            raise StoreError(f"{self._bucket.address}/{lost[0]} is gone. Is another command writing to the same place?")
        hidden = [name for name in {*self.last.deleted, *deleted} if name in listing and name not in files]
        elsewhere = {name: key for name, key in files.items() if key != name}
        self._write(Manifest(id=commit_id, files=elsewhere, deleted=sorted(hidden)))
        self._sweep(listing)
        return {name: listing[key] for name, key in keys.items()}

    def settle(self, folder: Path) -> dict[str, Stored]:
        """`folder` holds the files as they were committed. Returns the objects that have been put in place."""
        unsettled = self.last
        in_parallel(self._bucket.delete, unsettled.deleted)
        self._bucket.upload({name: folder / name for name in unsettled.files})
        listing = self._bucket.listing()
        if unsettled.files or unsettled.deleted:
            self._write(Manifest(id=unsettled.id))
        self._sweep(listing)
        return {name: listing[name] for name in unsettled.files if name in listing}

    def _write(self, manifest: Manifest) -> None:
        self._bucket.write(f"{_MANIFESTS}/{self._writer}.json", manifest.model_dump_json().encode())
        self.last = manifest

    def _sweep(self, listing: dict[str, Stored]) -> None:
        staged = {key for key in listing if key.startswith(f"{staging(self._writer)}/")}
        in_parallel(self._bucket.delete, staged - set(self.last.files.values()))
