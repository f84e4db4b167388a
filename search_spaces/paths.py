"""Paths as users give them."""

import os
import re
from pathlib import Path

from search_spaces.errors import InputError

Place = str | os.PathLike[str]
"""A path, or a value that stands for its folder, as a `Run` and an `Ensemble` do."""


def user_path(place: Place) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, leave a name such as `~draft.csv` as it is."""
    # A `Path` has made one slash of the two.
    if re.match(r"[a-zA-Z][\w+.-]+:/", os.fspath(place)):
        raise InputError(
            f"{os.fspath(place)} is an address, and only local paths can be used. Give one, and copy the files to or "
            "from there."
        )
    return Path(os.path.expanduser(place))  # noqa: PTH111
