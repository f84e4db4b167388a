"""The files of a folder as they were at one moment, while a search goes on changing them."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from almen_runtime.files.atomic import PARTIAL_PREFIX, remove
from tune_almen.store.locks import CHANGING
from tune_almen.store.remote.client import StoreError
from tune_almen.store.remote.manifests import ATTEMPTS

Scope = Callable[[str], bool]
"""Whether a name is among those that are read or written."""


class Local(NamedTuple):
    """What tells one state of a file from another, and stays when it is renamed."""

    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, found: os.stat_result) -> "Local":
        return cls(found.st_ino, found.st_size, found.st_mtime_ns)


def scan(root: Path, scope: Scope) -> dict[str, Local]:
    found = {}
    folders = [(str(root), "")] if root.is_dir() else []
    while folders:
        folder, prefix = folders.pop()
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in (each for each in entries if not each.name.startswith(PARTIAL_PREFIX)):
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, f"{prefix}{entry.name}/"))
                elif entry.is_file(follow_symlinks=False) and scope(prefix + entry.name):
                    found[prefix + entry.name] = Local.of(os.stat(entry.path))  # noqa: PTH116
    return found


def snapshot(
    root: Path, scope: Scope, known: dict[str, Local], links: Path
) -> tuple[dict[str, Local], dict[str, Path]]:
    """All files, and in `links` a hard link to each changed one, which keeps its content when the file is replaced.

    Two scans that agree show a state that really was, and a search recovers from any such state.
    """
    with CHANGING:
        present = scan(root, scope)
        for _ in range(ATTEMPTS):
            remove(links)
            links.mkdir()
            names = [name for name, local in present.items() if known.get(name) != local]
            changed, is_whole = {name: links / str(number) for number, name in enumerate(names)}, False
            with suppress(FileNotFoundError):
                for name, link in changed.items():
                    link.hardlink_to(root / name)
                is_whole = all(link.stat().st_ino == present[name].inode for name, link in changed.items())
            before, present = present, scan(root, scope)
            if is_whole and _inodes(before) == _inodes(present):  # Logs may have grown.
                return before, changed
    raise StoreError(f"The files in {root} change faster than they can be listed.")


def _inodes(files: dict[str, Local]) -> dict[str, int]:
    return {name: local.inode for name, local in files.items()}
