"""The Hugging Face Hub: downloading one revision of a backbone, and saying why a request failed."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from tqdm import tqdm

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
"""The first that a repository has is the only one that is downloaded."""
_SECONDS_BETWEEN_LINES = 5


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str | None

    @classmethod
    def named(cls, name: str, revision: str | None = None) -> "Repository":
        """`NAME` or `NAME@REVISION`. A `revision` that a run has recorded wins."""
        repository, _, asked = name.partition("@")
        return cls(repository, revision or asked or None)

    def cached(self, file: str) -> bool:
        return isinstance(huggingface_hub.try_to_load_from_cache(self.name, file, revision=self.revision), str)

    def pinned(self, notify: Callable[[str], None]) -> "tuple[Repository, Path]":
        """At the commit that its revision stands for now, and the folder of that commit's files."""
        if not self.cached("config.json"):
            self._check_reachable(notify)
        folder = Path(huggingface_hub.hf_hub_download(self.name, "config.json", revision=self.revision)).parent
        return replace(self, revision=folder.name), folder

    def _check_reachable(self, notify: Callable[[str], None]) -> None:
        """A download would try again in silence, for half a minute or much longer."""
        try:
            huggingface_hub.get_hf_file_metadata(
                huggingface_hub.hf_hub_url(self.name, "config.json", revision=self.revision)
            )
        except errors.HfHubHTTPError as error:
            if _status(error) == 429 or _status(error) >= 500:
                notify(f"The Hub answers with the status {_status(error)}, so the download waits and tries again.")

    def check_has_weights(self) -> None:
        for file in WEIGHT_FILES:
            with suppress(errors.RemoteEntryNotFoundError):
                huggingface_hub.get_hf_file_metadata(
                    huggingface_hub.hf_hub_url(self.name, file, revision=self.revision)
                )
                return
        raise FileNotFoundError("the Hub has no PyTorch weights for it")

    def download_weights(self, folder: Path, notify: Callable[[str], None]) -> None:
        """Into the `folder` of `pinned`. Given the name, transformers would fetch `.bin` files and a conversion."""

        def download(file: str) -> None:
            if not (folder / file).exists():
                bar = _progress_lines(f"{self.name}, {file}", notify)
                huggingface_hub.hf_hub_download(self.name, file, revision=self.revision, tqdm_class=bar)

        for file in sorted(WEIGHT_FILES, key=lambda file: not (folder / file).exists()):
            try:
                download(file)
            except errors.RemoteEntryNotFoundError:
                continue
            for shard in _shards(folder / file):
                download(shard)
            return
        raise FileNotFoundError("the Hub has no PyTorch weights for it")


def has_weights(folder: Path) -> bool:
    found = (folder / file for file in WEIGHT_FILES if (folder / file).exists())
    return any(all((folder / shard).exists() for shard in _shards(path)) for path in found)


def _shards(file: Path) -> list[str]:
    return sorted(set(json.loads(file.read_bytes())["weight_map"].values())) if file.suffix == ".json" else []


def _progress_lines(title: str, notify: Callable[[str], None]) -> Any:
    """A bar that is never drawn, since what libraries print goes to the log alone.

    A Xet download makes two: of the bytes written, which lags, and of those received, whose total is a guess.
    The lines give the count that is further on, out of the first bar's total.
    """
    bars: list[tqdm] = []
    said_bytes, said_at = 0.0, time.monotonic()

    class Lines(tqdm):
        def __init__(self, *_: Any, total: float | None = None, initial: float = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)
            bars.append(self)

        def update(self, n: float | None = 1) -> None:
            nonlocal said_bytes, said_at
            self.n += n or 0
            total = bars[0].total or 0
            done = min(self.n, total)
            is_due = done == total or time.monotonic() - said_at > _SECONDS_BETWEEN_LINES
            if is_due and done > said_bytes:
                said_bytes, said_at = done, time.monotonic()
                notify(f"  {title}: {done / 1e6:,.1f} of {total / 1e6:,.1f} MB ({done / total:.0%})")

    return Lines


def _status(error: BaseException) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def first_cause(error: BaseException) -> str:
    """Libraries wrap an HTTP status or a refused connection in general advice."""
    while error.__cause__ is not None and str(error.__cause__).strip():
        error = error.__cause__
    line = (str(error).strip() or type(error).__name__).splitlines()[0]
    return re.sub(r"\s*\(Request ID[^)]*\)", "", line).rstrip(". ") + "."


def hub_failure(error: BaseException, name: str) -> str | None:
    """The cause and the mend, as sentences, if it was the Hub or the way to it that failed."""
    causes = list(_causes(error))
    statuses = set(map(_status, causes))
    elsewhere = "or download it elsewhere and give its folder"

    def has(kind: type[BaseException]) -> bool:
        return any(isinstance(cause, kind) for cause in causes)

    if has(errors.GatedRepoError) or any("is a gated dataset" in str(cause) for cause in causes):
        return (
            f"It is gated. Accept its terms on the Hub's page for {name}, and set HF_TOKEN to a token of that account "
            "that may read gated repositories."
        )
    if 429 in statuses:
        return (
            "The Hub's rate limit was reached (status 429). Wait a few minutes and run the same command again. "
            "With HF_TOKEN set, the limit is higher."
        )
    if has(errors.RevisionNotFoundError):
        return "The Hub has no such revision of it. After @, give a branch, a tag or a whole commit hash."
    if has(errors.RepositoryNotFoundError):
        return "The Hub has nothing of that name. Check its spelling. If it is private, set HF_TOKEN."
    if statuses & {401, 403}:
        return "The Hub refused access. Set HF_TOKEN to a valid token that may read it."
    if max(statuses) >= 500:
        return f"The Hub has a fault (status {max(statuses)}). Try again later, {elsewhere}."
    is_unreachable = has(ConnectionError) or has(TimeoutError) or has(errors.LocalEntryNotFoundError)
    if has(errors.OfflineModeIsEnabled) or (is_unreachable and huggingface_hub.is_offline_mode()):
        return f"It is not in the cache, and HF_HUB_OFFLINE turns downloads off. Unset that, {elsewhere}."
    if is_unreachable or any(kind.__name__ == "TransportError" for cause in causes for kind in type(cause).__mro__):
        return (
            f"It is not in the cache, and the Hub cannot be reached, so this machine may be offline: "
            f"{first_cause(error)} Check the network and any proxy, {elsewhere}."
        )
    return None


def data_set_failure(error: Exception, name: str) -> str | None:
    """`datasets` keeps only the name of some errors, so the Hub is then asked once more."""
    if errors.LocalEntryNotFoundError.__name__ in str(error):
        try:
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, "README.md", repo_type="dataset"))
        except Exception as again:  # The client and its HTTP library share no base class.
            return hub_failure(again, name)
    return hub_failure(error, name)
