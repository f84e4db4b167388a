"""Paths as users give them."""

import os
from pathlib import Path


def user_path(place: str | os.PathLike[str]) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, leave a name such as `~draft.csv` as it is."""
    return Path(os.path.expanduser(place))  # noqa: PTH111
