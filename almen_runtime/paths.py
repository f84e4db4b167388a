"""Paths as users give them."""

import os
import re
from pathlib import Path

from .errors import InputError

Place = str | os.PathLike[str]
"""A path, or a value that stands for its folder, as a `Run` and an `Ensemble` do."""

LOCAL_COPIES: dict[Path, str] = {}
"""The address of each file or folder in a store that this process has a local copy of."""


def is_address(place: object) -> bool:
    return isinstance(place, str) and place.startswith("s3://")


def address_of(path: Path) -> str | None:
    """Where a path within a local copy is in its store."""
    root = next((each for each in (path, *path.parents) if each in LOCAL_COPIES), None)
    return None if root is None else "/".join([LOCAL_COPIES[root], *path.relative_to(root).parts])


def with_addresses(text: str) -> str:
    """A message that names local copies, as the user knows them."""
    for path, address in list(LOCAL_COPIES.items()):
        text = text.replace(str(path), address)
    return text


def user_path(place: Place) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, leave a name such as `~draft.csv` as it is."""
    # A `Path` has made one slash of the two.
    if re.match(r"[a-zA-Z][\w+.-]+:/", name := os.fspath(place)):
        if is_address(name):
            mend = "this must be a local path. Copy the files from there"
        elif name.startswith("s3:/"):
            mend = "must be given as a text that starts with s3://, and not as a Path"
        else:
            mend = "only local paths and s3:// can be used. Give one, and copy the files to or from there"
        raise InputError(f"{name} is an address, and {mend}.")
    return Path(os.path.expanduser(place))  # noqa: PTH111
