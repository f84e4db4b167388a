"""The objects under one address, through pyarrow. Keys, region and endpoint are AWS's usual settings."""

import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pyarrow import fs

from almen_runtime.errors import InputError, WorkError
from almen_runtime.files.safe_paths import is_plain_name

_CHUNK_BYTES = 8 * 2**20
_LARGEST_COPY = 5 * 10**9
"""S3 copies no larger object in one request."""
_REFUSALS = {
    "NO_SUCH_BUCKET": "there is no such bucket. Make it, or check the name",
    "' not found": "there is no such bucket. Make it, or check the name",
    "the configured region": "the bucket is in another region. Correct AWS_REGION, or unset it",
    "ACCESS_DENIED": "access is denied. Check the AWS credentials, and what they may do there",
    "INVALID_ACCESS_KEY_ID": "the access key is unknown. Check the AWS credentials",
    "SIGNATURE_DOES_NOT_MATCH": "the secret key is wrong. Check the AWS credentials",
}


class StoreError(WorkError):
    """A request failed, and may work later."""


class Stamp(NamedTuple):
    size: int
    modified: int
    """In seconds, by the store's clock."""


def endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def checked_address(address: str) -> str:
    """Without a slash at its end."""
    parts = address.removeprefix("s3://").rstrip("/").split("/")
    if "@" in parts[0] or "?" in address:
        raise InputError(
            "An s3:// address takes no keys or options, since it is stored and shown. Write s3://BUCKET/NAME, and set "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION or AWS_ENDPOINT_URL in the environment."
        )
    if len(parts) < 2 or not re.fullmatch(r"[\w.-]+", parts[0]) or not all(map(is_plain_name, parts)):
        raise InputError(f"{address} names no place in a bucket. Write it as s3://BUCKET/NAME.")
    return "s3://" + "/".join(parts)


@functools.lru_cache(maxsize=8)
def _client(bucket: str, settings: tuple[tuple[str, str], ...]) -> fs.S3FileSystem:
    """It is made anew when the `settings` in the environment change."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint(),
        region=region or ("us-east-1" if endpoint() else fs.resolve_s3_region(bucket)),
        connect_timeout=5,
        request_timeout=20,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=2),
    )


class Bucket:
    """Names are relative to the address. The empty name is the address itself."""

    def __init__(self, address: str) -> None:
        self.address = checked_address(address)
        self._root = self.address.removeprefix("s3://")
        self._settings = tuple(sorted(each for each in os.environ.items() if each[0].startswith("AWS_")))

    def _key(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    @contextmanager
    def _asking(self) -> Iterator[fs.S3FileSystem]:
        """A missing object raises FileNotFoundError. Errors of the local disk pass as they are."""
        try:
            yield _client(self._root.partition("/")[0], self._settings)
        except OSError as error:
            text = " ".join(str(error).split())
            if refusal := next((why for code, why in _REFUSALS.items() if code in text), None):
                raise InputError(f"{self.address} cannot be used, since {refusal}.") from None
            if "RESOURCE_NOT_FOUND" in text or "NO_SUCH_KEY" in text or "NoSuchKey" in text:
                raise FileNotFoundError(text) from None
            if error.errno is not None:
                raise
            store = f"The store at {endpoint()}" if endpoint() else "The store"
            raise StoreError(
                f"{store} does not answer for {self.address}: {text.rpartition('operation: ')[2]}"
            ) from None

    def listing(self, folder: str = "") -> dict[str, Stamp]:
        """Every object below a folder. A key that could lead outside a folder on disk is passed over."""
        with self._asking() as client:
            found = client.get_file_info(fs.FileSelector(self._key(folder), allow_not_found=True, recursive=True))
        named = {each.path[len(self._root) + 1 :]: each for each in found if each.is_file}
        return {name: _stamp(each) for name, each in named.items() if all(map(is_plain_name, name.split("/")))}

    def stamp(self, name: str = "") -> Stamp | None:
        with self._asking() as client:
            found = client.get_file_info(self._key(name))
        return _stamp(found) if found.is_file else None

    def exists(self) -> bool:
        """Whether the bucket itself does."""
        with self._asking() as client:
            return client.get_file_info(self._root.partition("/")[0]).type != fs.FileType.NotFound

    def read(self, name: str) -> bytes:
        with self._asking() as client, client.open_input_stream(self._key(name), compression=None) as stream:
            return stream.read()

    def write(self, name: str, content: bytes) -> None:
        with self._asking() as client, client.open_output_stream(self._key(name), compression=None) as stream:
            stream.write(content)

    def download(self, name: str, path: Path) -> None:
        with (
            self._asking() as client,
            client.open_input_stream(self._key(name), compression=None) as stream,
            path.open("wb") as file,
        ):
            while chunk := stream.read(_CHUNK_BYTES):
                file.write(chunk)

    def upload(self, path: Path, name: str, size: int) -> None:
        """The file's first `size` bytes, since a log goes on growing. A failure may leave a shorter object."""
        with (
            self._asking() as client,
            path.open("rb") as file,
            client.open_output_stream(self._key(name), compression=None) as stream,
        ):
            while chunk := file.read(min(_CHUNK_BYTES, size - file.tell())):
                stream.write(chunk)

    def copy(self, source: str, name: str, size: int) -> None:
        with self._asking() as client:
            if size <= _LARGEST_COPY:
                client.copy_file(self._key(source), self._key(name))
                return
            with (
                client.open_input_stream(self._key(source), compression=None) as stream,
                client.open_output_stream(self._key(name), compression=None) as copy,
            ):
                while chunk := stream.read(_CHUNK_BYTES):
                    copy.write(chunk)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._asking() as client:
            client.delete_file(self._key(name))

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError), self._asking() as client:
            client.delete_dir(self._key(name))

    def above(self) -> "Bucket | None":
        """The folder that holds this address, unless that is the whole bucket."""
        return Bucket(self.address.rpartition("/")[0]) if self._root.count("/") > 1 else None

    def beside(self) -> "tuple[Bucket, str]":
        """For a single object: its folder, which may be the whole bucket, and its name."""
        folder, (parent, _, name) = Bucket(self.address), self._root.rpartition("/")
        folder._root = parent
        return folder, name


def _stamp(found: fs.FileInfo) -> Stamp:
    return Stamp(found.size, found.mtime_ns // 10**9)
