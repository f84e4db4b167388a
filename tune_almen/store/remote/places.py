"""Reading and writing what a user's address names: one file, or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import remove, write_text
from almen_runtime.files.safe_paths import ENSEMBLE_RECORDS, MEMBER_FOLDERS, RECORDS
from almen_runtime.paths import LOCAL_COPIES
from tune_almen.store.remote.bucket import Bucket, Stored
from tune_almen.store.remote.client import StoreError
from tune_almen.store.remote.manifests import has_file
from tune_almen.store.remote.mirror import Mirror, home_of
from tune_almen.store.remote.snapshots import Local, Scope


def _is_read(name: str, weights: bool) -> bool:
    """Checkpoints and curves are for the search alone."""
    parts = name.split("/")
    if parts[0] in MEMBER_FOLDERS and parts[2:3] == ["model"]:
        return weights
    return parts[0] not in ("work", "tensorboard", "tune", "set-aside") or parts[1:2] == ["replaced"]


def _within(names: tuple[str, ...]) -> Scope:
    return lambda name: name.partition("/")[0] in names


def _whole_run(bucket: Bucket) -> tuple[Bucket, str]:
    """A run's ensemble refers to the run, so the two are copied together. Returns the folder, and the rest."""
    for inner in ("ensemble", "ensemble/ensemble.json"):
        outer = bucket.address.removesuffix(f"/{inner}")
        if outer != bucket.address and outer.count("/") > 2 and has_file(Bucket(outer), "run.json"):
            return Bucket(outer), inner
    is_record = bucket.address.endswith("/ensemble.json")
    return (above, "ensemble.json") if is_record and (above := bucket.above()) else (bucket, "")


def fetch(address: str, *, weights: bool) -> Path:
    bucket, inner = _whole_run(Bucket(address))
    if stored := bucket.find():
        return _fetch_file(bucket, stored)
    mirror = Mirror(bucket)
    mirror.pull(lambda name: _is_read(name, weights))
    if not mirror.folder.exists():
        raise InputError(f"{bucket.address} does not exist. Check the address.")
    return mirror.folder / inner


def _fetch_file(bucket: Bucket, stored: Stored) -> Path:
    path, stamp_file = home_of(bucket) / "file" / bucket.address.rpartition("/")[2], home_of(bucket) / "stamp"
    LOCAL_COPIES[path] = bucket.address
    with suppress(FileNotFoundError):
        if stamp_file.read_text() == f"{stored.etag} {Local.of(path.stat())}":
            return path
    if not bucket.download(stored, path):
        raise StoreError(f"{bucket.address} changed while it was read. Try again.")
    write_text(stamp_file, f"{stored.etag} {Local.of(path.stat())}")
    return path


def _is_marked(folder: Bucket, marker: str) -> bool:
    try:
        return has_file(folder, marker)
    except InputError:  # Credentials may reach only the user's own folder, and not what lies above it.
        return False


def check_output(bucket: Bucket) -> None:
    """As `paths.check_output` does on a disk."""
    inner = bucket
    while outer := inner.above():
        name = inner.address.rpartition("/")[2].casefold()
        for marker, records in RECORDS.items():
            if name in records and _is_marked(outer, marker):
                owner = marker.removesuffix(".json")
                raise InputError(
                    f"{bucket.address} belongs to the {owner} in {outer.address}. Give --out another name."
                )
        inner = outer


def folder_for(address: str, *names: str) -> Path:
    """The copy of a folder into which these entries are to be written. It has those, and any run's record."""
    check_output(bucket := Bucket(address))
    if bucket.find():
        raise InputError(f"{bucket.address} is a file. Give --out a folder.")
    mirror = Mirror(bucket)
    mirror.pull(_within((*names, "run.json", *ENSEMBLE_RECORDS)))
    return mirror.folder


@contextmanager
def add(folder: Path, names: tuple[str, ...]) -> Iterator[None]:
    root = next(each for each in (folder, *folder.parents) if each in LOCAL_COPIES)
    names = names if folder == root else folder.relative_to(root).parts[:1]
    mirror = Mirror(Bucket(LOCAL_COPIES[root]))
    with mirror.lock:  # Another command's download would remove the new files.
        yield
        mirror.push(names[0].partition(".")[0], _within(names))


@contextmanager
def upload(address: str) -> Iterator[Path]:
    check_output(Bucket(address))
    bucket, inner = _whole_run(Bucket(address))
    if stored := bucket.find():
        path = _fetch_file(bucket, stored)
        yield path
        bucket.upload({"": path})
        return
    if has_file(bucket, "run.json"):
        if not inner:  # Said before all of it is downloaded.
            raise InputError(f"{bucket.address} is a run. Give --out another name.")
        with add(folder := fetch(bucket.address, weights=False), (inner.partition("/")[0],)):
            yield folder / inner
        return
    mirror = Mirror(Bucket(address))
    with mirror.lock:
        if mirror.folder.is_file():
            remove(mirror.folder)
        mirror.pull(lambda name: True)
        yield mirror.folder
        if mirror.folder.is_file():
            mirror.bucket.upload({"": mirror.folder})
            remove(mirror.folder)
        else:
            mirror.push("files", lambda name: True)
