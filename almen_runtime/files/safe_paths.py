"""The one rule for paths. Runs and exports get shared, so nothing that they hold is trusted as a path.

A stored name never leads outside its folder, and a run's inputs and records are never an output. What is deleted
is found by a listing or by such a name, in a folder that holds no link.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError
from ..paths import address_of

MEMBER_FOLDERS = (
    "members",
    "windowed-members",
    "fold-members",
    "refitted-members",
    "quick-members",
    "onnx-members",
    "other-members",
)
RUN_RECORDS = (
    *("run.json", "space.toml", "trials.csv", "search.log", ".search.lock"),
    *("trials", "data", "work", "tensorboard", "tune", "tracking", "set-aside", *MEMBER_FOLDERS),
)
ENSEMBLE_RECORDS = (
    *("ensemble.json", "landmarks.npy"),
    *("dev_answers.parquet", "test_answers.parquet", "test_predictions.csv"),
)
RECORDS = {"run.json": RUN_RECORDS, "ensemble.json": (*ENSEMBLE_RECORDS, "seen.json", *MEMBER_FOLDERS)}
"""By the file that marks such a folder."""


def is_plain_name(name: str) -> bool:
    """Whether it names an entry of a folder, and nothing further."""
    is_short = len(name.encode(errors="replace")) <= 255
    return is_short and name not in ("", ".", "..") and "\0" not in name and Path(name).name == name


def inside(folder: Path, name: str) -> Path:
    """Every stored name becomes a path here."""
    if not is_plain_name(name):
        raise InputError(f"The stored name {name[:80]!r} could lead outside {folder}. Restore the folder from a copy.")
    return folder / name


def check_no_links(*paths: Path, below: bool = True) -> None:
    """Before these are copied, written into or deleted. Reading through a link is left to the user."""
    for path in paths:
        if path.is_symlink():
            raise InputError(
                f"{path} is a link to {path.readlink()}, and tune-almen neither copies nor writes through links. "
                "Remove it, or put the real files in its place."
            )
        if below and path.is_dir():
            check_no_links(*path.iterdir())


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a file or folder to write that is one of the `inputs`, or a record of any run, ensemble or export."""
    real = Path(os.path.realpath(path))
    for place in (real, *real.parents):
        for marker, records in RECORDS.items():
            if place.name.casefold() in records and _is_ours(place.parent / marker):
                owner = marker.removesuffix(".json")
                raise InputError(f"{path} belongs to the {owner} in {place.parent}. Give --out another name.")
    for given in inputs if path.is_file() else ():
        if os.path.exists(given) and given.samefile(real):  # noqa: PTH110
            raise InputError(f"--out {path} would overwrite the input {given}. Give it another name.")


def _is_ours(record: Path) -> bool:
    if not record.is_file() or not os.access(record, os.R_OK):
        return False
    with record.open("rb") as file:
        return b'"format_version"' in file.read(1 << 22)


def relative_path(target: Path, folder: Path) -> str:
    """How a folder refers to something outside it, so that the two can be moved together."""
    there, here = address_of(target), address_of(folder)
    if (there or here) and not folder.is_relative_to(target):  # Local copies lie apart, each in a folder of its own.
        return there or target.resolve().as_posix()
    try:
        return Path(os.path.relpath(target.resolve(), folder.resolve())).as_posix()
    except ValueError:  # Windows has no relative path to another drive.
        return target.resolve().as_posix()
