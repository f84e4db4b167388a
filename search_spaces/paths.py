"""Paths as users give them."""

import os
from pathlib import Path

Place = str | os.PathLike[str]
"""A path, or a value that stands for its folder, as a `Run` and an `Ensemble` do."""


def user_path(place: Place) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, leave a name such as `~draft.csv` as it is."""
    return Path(os.path.expanduser(place))  # noqa: PTH111
