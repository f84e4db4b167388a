"""The publishers' files of the built-in tasks: finding them in a folder, or downloading them once."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from almen_runtime.command import DISK_FULL, Notify
from almen_runtime.errors import InputError, WorkError
from tune_almen.cache import cache_folder

HOST = "https://raw.githubusercontent.com"
CACHE_VARIABLE = "TUNE_ALMEN_CACHE"


@dataclass(frozen=True)
class Release:
    """Files of a GitHub repository at one commit."""

    repository: str
    commit: str
    files: Mapping[str, str]
    """The SHA-256 of each path."""

    @property
    def page(self) -> str:
        return f"https://github.com/{self.repository}/tree/{self.commit}"


def download(release: Release, notify: Notify) -> Path:
    """The folder in the user's cache that holds the release's files. Missing and damaged ones are fetched."""
    import pooch

    cache = cache_folder()
    folder = cache / f"{PurePosixPath(release.repository).name}-{release.commit[:12]}"
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        for path, digest in release.files.items():
            target, url = folder / path, f"{HOST}/{release.repository}/{release.commit}/{quote(path)}"
            if target.is_file() and pooch.file_hash(str(target)) == digest:
                continue
            notify(f"Downloading {target.name} from {release.repository} into {target.parent}")
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                pooch.retrieve(
                    url, f"sha256:{digest}", target.name, target.parent, downloader=pooch.HTTPDownloader(timeout=30)
                )
            except (OSError, ValueError) as error:
                if getattr(error, "errno", None) in DISK_FULL:
                    raise
                raise WorkError(
                    f"Could not download {url}: {_cause(error)}. Try again, or get the files by hand from "
                    f"{release.page} (Code, Download ZIP), unpack them, and add --data FOLDER."
                ) from None
    finally:
        logger.setLevel(level)
    return folder


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if hasattr(error, "request"):
        return f"the server could not be reached ({type(error).__name__})"
    if isinstance(error, OSError):
        return f"the cache can't be written ({error.strerror}; {CACHE_VARIABLE} names another folder)"
    return "its SHA-256 is not that of the published file"


def find_file(folder: Path, path: str, release: Release) -> Path:
    """A release's file in the user's folder, which may be any level of the publishers' layout, or flat."""
    if not folder.is_dir():
        raise InputError(f"--data names {folder}, which is no folder. Name the folder that holds the task's files.")
    parts = PurePosixPath(path).parts
    for start in range(len(parts)):
        if (found := folder.joinpath(*parts[start:])).is_file():
            return found
    for depth in range(1, len(parts) + 1):
        if matches := sorted(folder.glob("*/" * depth + parts[-1])):
            return matches[0]
    raise InputError(
        f"{folder} has no {parts[-1]}. Get {path!r} from {release.page}, or leave out --data to download it."
    )
