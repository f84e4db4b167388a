"""Reading and writing what a user's address names: one file, or a folder."""

import functools
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import PARTIAL_PREFIX, atomic_write, remove, write_text
from almen_runtime.files.safe_paths import ENSEMBLE_RECORDS, MEMBER_FOLDERS, RECORDS
from almen_runtime.paths import LOCAL_COPIES
from tune_almen.store.remote.bucket import Bucket, Stamp
from tune_almen.store.remote.mirror import Mirror, Scope, home_of

_SLACK_SECONDS = 2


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
        if outer != bucket.address and outer.count("/") > 2 and Bucket(outer).stamp("run.json"):
            return Bucket(outer), inner
    is_record = bucket.address.endswith("/ensemble.json")
    return (above, "ensemble.json") if is_record and (above := bucket.above()) else (bucket, "")


def _is_seen(question: Callable[[], object], if_denied: bool) -> bool:
    """Credentials may reach only the user's own folder, and not what lies above it."""
    try:
        return bool(question())
    except InputError:
        return if_denied


def check_bucket(bucket: Bucket) -> None:
    if not _is_seen(bucket.exists, if_denied=True):
        raise InputError(f"{bucket.address} cannot be used, since there is no such bucket. Make it, or check the name.")


def fetch(address: str, *, weights: bool) -> Path:
    bucket, inner = _whole_run(Bucket(address))
    if stamp := bucket.stamp():
        return _fetch_file(bucket, stamp)
    mirror = Mirror(bucket)
    mirror.pull(lambda name: _is_read(name, weights))
    if not mirror.folder.exists():
        check_bucket(bucket)
        raise InputError(f"{bucket.address} does not exist. Check the address.")
    return mirror.folder / inner


def _file_for(bucket: Bucket) -> Path:
    path = home_of(bucket) / "file" / bucket.address.rpartition("/")[2]
    LOCAL_COPIES[path] = bucket.address
    return path


def _fetch_file(bucket: Bucket, stamp: Stamp) -> Path:
    """A copy is used again only if it was made well after the object, whose time has no fractions of a second."""
    path, stamp_file = _file_for(bucket), home_of(bucket) / "stamp"
    made = path.stat().st_mtime_ns if path.is_file() and stamp_file.is_file() else 0
    if made / 1e9 < stamp.modified + _SLACK_SECONDS or stamp_file.read_text() != f"{stamp} {made}":
        with atomic_write(path) as partial:
            bucket.download("", partial)
        write_text(stamp_file, f"{stamp} {path.stat().st_mtime_ns}")
    return path


def check_output(bucket: Bucket) -> None:
    """As `paths.check_output` does on a disk."""
    check_bucket(bucket)
    inner = bucket
    while outer := inner.above():
        name = inner.address.rpartition("/")[2].casefold()
        for marker, records in RECORDS.items():
            if name in records and _is_seen(functools.partial(outer.stamp, marker), if_denied=False):
                owner = marker.removesuffix(".json")
                raise InputError(
                    f"{bucket.address} belongs to the {owner} in {outer.address}. Give --out another name."
                )
        inner = outer


def folder_for(address: str, *names: str) -> Path:
    """The copy of a folder into which these entries are to be written. It has those, and any run's record."""
    check_output(bucket := Bucket(address))
    if bucket.stamp():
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
    if stamp := bucket.stamp():
        path = _fetch_file(bucket, stamp)
        yield path
        _upload_file(path, bucket)
        return
    if bucket.stamp("run.json"):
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
            _upload_file(mirror.folder, mirror.bucket)
            remove(mirror.folder)
        else:
            mirror.push("files", lambda name: True)


def _upload_file(path: Path, bucket: Bucket) -> None:
    """An upload that fails may leave a shorter object, so only a copy within the store replaces the file."""
    (folder, name), size, partial = bucket.beside(), path.stat().st_size, f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        folder.upload(path, partial, size)
        folder.copy(partial, name, size)
    finally:
        folder.delete(partial)
