"""Writing files so that each appears whole or not at all."""

import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from .safe_paths import check_output

PARTIAL_PREFIX = ".partial-"
_READ_AND_WRITE = 0o666


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`. The file or folder made there takes the place of `path` on success.

    A folder can replace only a missing or empty one. All of it gets the permissions that the umask allows, since
    safetensors and ONNX write for their owner alone, and a copy has those of its original.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        mode = _mode_of_new_folder(partial)
        yield partial
        for written in [partial, *partial.rglob("*")]:
            if written.exists() and not written.is_symlink():
                _permit(written, mode)
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
    finally:
        remove(partial)


def _mode_of_new_folder(place: Path) -> int:
    """The umask can be read only by setting it, which another thread would feel. This also follows a default ACL."""
    place.mkdir()
    mode = stat.S_IMODE(place.stat().st_mode)
    place.rmdir()
    return mode


def _permit(path: Path, folder_mode: int) -> None:
    """What is right already is left alone, since some shared drives refuse every change."""
    if (path.stat().st_mode ^ folder_mode) & _READ_AND_WRITE:
        path.chmod(folder_mode if path.is_dir() else folder_mode & _READ_AND_WRITE)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def nearest_existing(path: Path) -> Path:
    """The path itself, or else the nearest folder above it."""
    return next(place for place in (path, *path.absolute().parents) if place.exists())


def check_folder_can_be_made(folder: Path) -> None:
    check_output(folder)
    nearest = nearest_existing(folder)
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{folder} cannot be written, since {nearest} is no writable folder. Give another --out.")
