"""Runs, ensembles and files in an S3 store. Commands work on a local copy, and a store gets its changes whole.

The client is slow to import, so that waits until an address is met.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from almen_runtime.paths import Place, address_of, is_address, user_path


def fetched(place: Any, *, weights: bool = True) -> Any:
    """The path of an up-to-date local copy of the file or folder at an address. Anything else is returned as it is.

    Without `weights`, the models of members are left in the store.
    """
    if not is_address(place):
        return place
    from tune_almen.store.remote.places import fetch

    return fetch(place, weights=weights)


@contextmanager
def uploading(out: Place | None) -> Iterator[Any]:
    """The path at which to write a file or a folder. For an address it holds what the store has, and is uploaded."""
    if out is None or not is_address(out):
        yield None if out is None else user_path(out)
        return
    from tune_almen.store.remote.places import upload

    with upload(str(out)) as path:
        yield path


def adding_to(folder: Place, *names: str) -> AbstractContextManager[None]:
    """For writing these entries of a folder. If it is the local copy of an address, they are uploaded."""
    if address_of(Path(folder)) is None:
        return nullcontext()
    from tune_almen.store.remote.places import add

    return add(Path(folder), names)


@contextmanager
def report_places(place: Place, out: Place | None) -> Iterator[tuple[Place, Path]]:
    """What to read for a report, and the folder to write it into."""
    place = fetched(place, weights=False)
    if is_address(out):
        from tune_almen.store.remote.places import folder_for

        folder = folder_for(str(out), "report.html", "report")
    else:
        folder = user_path(place if out is None else out)
        folder = folder.parent if out is None and folder.is_file() else folder
    with adding_to(folder, "report.html", "report"):
        yield place, folder
