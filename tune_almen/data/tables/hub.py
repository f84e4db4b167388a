"""Data sets of the `datasets` library: saved folders, and names on the Hub."""

import re
from pathlib import Path
from typing import Any

from search_spaces import InputError, user_path
from tune_almen.data.tables.folders import splits_in

_SLICED = r"[\w.-]+(?:\[[-\d%: ]*\])?"
_SPLIT = rf"{_SLICED}(?:\s*\+\s*{_SLICED})*"
"""As `datasets` writes them: `train`, `train[:10%]` or `train+validation`."""
_HUB_NAME = re.compile(rf"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@([\w.-]+))?(?::([\w.-]*))?(?::({_SPLIT}))?")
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
    if exists:
        return _from_folder(path) if is_folder and _is_saved(path) else source
    if re.fullmatch(_SPLIT, path.name) and (path.parent / "dataset_dict.json").exists():
        return _sliced(str(source), _from_folder(path.parent), path.name)
    if path.parent.is_file() or (
        path.parent.is_dir() and path.parent != Path() and path.name in splits_in(path.parent)
    ):
        return source  # FILE/SPLIT or FOLDER/SPLIT
    # A mistyped path must fail here and now, not after a request to the Hub.
    named = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    if named is None or _FILE_SUFFIX.search(named[0]) or Path(path.parts[0]).is_dir():
        raise InputError(f"There is no file {source}. Check the path.")
    return _from_hub(named[1], named[2], named[3] or None, named[4])


def _is_saved(folder: Path) -> bool:
    return (folder / "dataset_dict.json").exists() or (folder / "state.json").exists()


def _sliced(name: str, saved: Any, split: str) -> Any:
    import datasets

    try:
        parts = datasets.ReadInstruction.from_spec(split).to_absolute({key: len(each) for key, each in saved.items()})
    except ValueError as error:
        raise InputError(f"{name} names no part of the data set ({error}). Write it as FOLDER/train[:10%].") from None
    return datasets.concatenate_datasets([saved[each.splitname].select(range(each.from_, each.to)) for each in parts])


def _from_folder(path: Path) -> Any:
    import datasets

    try:
        return datasets.load_from_disk(str(path))
    except (OSError, ValueError, KeyError, IndexError) as error:
        raise InputError(f"{path} is a damaged data set ({error}). Save it again with save_to_disk.") from None


def _from_hub(name: str, revision: str | None, config: str | None, split: str | None) -> Any:
    import datasets

    try:
        return datasets.load_dataset(name, config, split=split, **({"revision": revision} if revision else {}))
    except Exception as error:  # The Hub client, its HTTP library and `datasets` share no base class.
        from tune_almen.hub import data_set_failure

        cause = " ".join(str(error).split())[:400] or type(error).__name__
        if failure := data_set_failure(error, name):
            raise InputError(f"There is no file {name}, and it cannot be downloaded as a data set. {failure}") from None
        raise InputError(
            f"There is no file {name}, and no data set of that name could be loaded from the Hub ({cause}). "
            "Check the path, or write the data set as NAME, NAME:CONFIG or NAME:CONFIG:SPLIT."
        ) from None
