"""Data sets of the `datasets` library: saved folders, and names on the Hub."""

import re
from pathlib import Path
from typing import Any

from almen_runtime.errors import InputError
from almen_runtime.paths import user_path
from almen_runtime.tables.reader import is_local

_SLICED = r"[\w.-]+(?:\[[-\d%: ]*\])?"
_SPLIT = rf"{_SLICED}(?:\s*\+\s*{_SLICED})*"
"""As `datasets` writes them: `train`, `train[:10%]` or `train+validation`."""
_HUB_NAME = re.compile(rf"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@([\w.-]+))?(?::([\w.-]*))?(?::({_SPLIT}))?")
_FILE_SUFFIX = re.compile(r"\.(csv|tsv|tab|txt|json|jsonl|ndjson|parquet|xlsx?|gz|zip|npy)$", re.IGNORECASE)


def open_dataset(source: Any) -> Any:
    """The Dataset or DatasetDict that a folder or a Hub name stands for. Any other source is returned as it is."""
    if not isinstance(source, str | Path):
        return source
    path, is_here = user_path(source), is_local(source)
    if path.is_dir() and _is_saved(path):
        return _from_folder(path)
    if re.fullmatch(_SPLIT, path.name) and (path.parent / "dataset_dict.json").exists():
        return _sliced(str(source), _from_folder(path.parent), path.name)
    named = _HUB_NAME.fullmatch(source) if isinstance(source, str) and not is_here else None
    # A mistyped path must fail at once, not after a request to the Hub.
    if named is None or _FILE_SUFFIX.search(named[0]) or Path(path.parts[0]).is_dir():
        return source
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
