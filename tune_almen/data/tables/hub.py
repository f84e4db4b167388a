"""Data sets of the `datasets` library: saved folders, and names on the Hub."""

import re
from pathlib import Path
from typing import Any

from search_spaces import InputError, user_path

_HUB_NAME = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?::([\w.-]*))?(?::([\w.-]+))?")
_FILE_SUFFIX = re.compile(r"\.(csv|tsv|tab|txt|json|jsonl|ndjson|parquet|xlsx?|gz|zip|npy)$", re.IGNORECASE)


def open_dataset(source: Any) -> Any:
    """The Dataset or DatasetDict that a folder or a Hub name stands for. Any other source is returned as it is."""
    if not isinstance(source, str | Path):
        return source
    path = user_path(source)
    try:
        is_folder, exists = path.is_dir(), path.exists()
    except OSError as error:
        raise InputError(f"{source} can't be read: {error.strerror}.") from None
    if is_folder:
        return _from_folder(path)
    if exists:
        return source
    # A mistyped path must fail here and now, not after a request to the Hub.
    named = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    if named is None or _FILE_SUFFIX.search(named[0]) or Path(path.parts[0]).is_dir():
        raise InputError(f"There is no file {source}. Check the path.")
    return _from_hub(named[1], named[2] or None, named[3])


def _from_folder(path: Path) -> Any:
    if not (path / "dataset_dict.json").exists() and not (path / "state.json").exists():
        raise InputError(f"{path} is a folder, and not one saved by `datasets`. Name a file in it.")
    import datasets

    try:
        return datasets.load_from_disk(str(path))
    except (OSError, ValueError, KeyError, IndexError) as error:
        raise InputError(f"{path} is a damaged data set ({error}). Save it again with save_to_disk.") from None


def _from_hub(name: str, config: str | None, split: str | None) -> Any:
    import datasets

    try:
        return datasets.load_dataset(name, config, split=split)
    except Exception as error:  # The Hub client, its HTTP library and `datasets` share no base class.
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(
            f"There is no file {name}, and no data set of that name could be loaded from the Hub ({cause}). "
            "Check the path, or write the data set as NAME, NAME:CONFIG or NAME:CONFIG:SPLIT."
        ) from None
