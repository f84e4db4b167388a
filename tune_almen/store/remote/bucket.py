"""The objects under one address."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import atomic_write
from almen_runtime.files.safe_paths import is_plain_name
from tune_almen.store.remote.client import StoreError, connect, endpoint_of, explained, upload_files

T = TypeVar("T")


class Stored(NamedTuple):
    """An object, as the store describes it."""

    name: str
    etag: str
    """It changes with the content."""
    size: int
    modified: int
    """In seconds, by the store's clock."""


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


def in_parallel(work: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
    pool = ThreadPoolExecutor(8)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Bucket:
    """Names are relative to the address. The empty name is the address itself."""

    def __init__(self, address: str, *, timeout: float = 60, guard: Callable[[], None] | None = None) -> None:
        """`timeout` is the longest silence of the store. `guard` raises if no object may be changed any more."""
        self.address = checked_address(address)
        self._bucket, _, self._root = self.address.removeprefix("s3://").partition("/")
        self._timeout, self._guard = timeout, guard
        self._client: Any = None
        with self._asking() as client:
            self.endpoint = endpoint_of(client)

    def _key(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    def _name(self, key: str) -> str:
        return key.removeprefix(f"{self._root}/")

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        try:
            with explained(self.address):
                self._client = client = self._client or connect(self._timeout, self._guard)
                yield client
        except InputError:
            self._client = None  # Keys may be renewed while a search runs.
            raise

    def listing(self, folder: str = "") -> dict[str, Stored]:
        """Every object below a folder. A key that could lead outside a folder on disk is passed over."""
        found = {}
        with self._asking() as client:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=f"{self._key(folder)}/"
            )
            for each in filter(None, pages.search("Contents")):
                name = self._name(each["Key"])
                if all(map(is_plain_name, name.split("/"))):
                    found[name] = _stored(name, each, each["Size"])
        return found

    def find(self, name: str = "") -> Stored | None:
        with suppress(FileNotFoundError), self._asking() as client:
            answer = client.head_object(Bucket=self._bucket, Key=self._key(name))
            return _stored(name, answer, answer["ContentLength"])
        return None

    def read(self, name: str) -> bytes:
        with self._asking() as client:
            return client.get_object(Bucket=self._bucket, Key=self._key(name))["Body"].read()

    def write(self, name: str, content: bytes) -> None:
        with self._asking() as client:
            client.put_object(Bucket=self._bucket, Key=self._key(name), Body=content)

    def download(self, stored: Stored, path: Path) -> bool:
        """Returns False, and writes nothing, if the object has been replaced or deleted since it was seen."""
        try:
            with self._asking() as client:
                answer = client.get_object(Bucket=self._bucket, Key=self._key(stored.name))
        except FileNotFoundError:
            return False
        with closing(answer["Body"]) as body:
            if _stored(stored.name, answer, answer["ContentLength"]).etag != stored.etag:
                return False
            with atomic_write(path) as partial, partial.open("wb") as file, explained(self.address):
                shutil.copyfileobj(body, file, 2**20)
        return True

    def upload(self, files: dict[str, Path]) -> None:
        """Each object appears whole or not at all."""
        with self._asking() as client:
            upload_files(client, self._bucket, {self._key(name): path for name, path in files.items()})

    def abort_uploads(self, is_abandoned: Callable[[str], bool]) -> None:
        """Drop the parts that a killed writer has left, which are billed though no listing shows them."""
        # The keys may lack the right to this, and nothing else depends on it.
        with suppress(InputError, StoreError, FileNotFoundError), self._asking() as client:
            uploads = client.list_multipart_uploads(Bucket=self._bucket, Prefix=f"{self._root}/")
            for each in uploads.get("Uploads", ()):
                if is_abandoned(self._name(each["Key"])):
                    client.abort_multipart_upload(Bucket=self._bucket, Key=each["Key"], UploadId=each["UploadId"])

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._asking() as client:
            client.delete_object(Bucket=self._bucket, Key=self._key(name))

    def above(self) -> "Bucket | None":
        """The folder that holds this address, unless that is the whole bucket."""
        return Bucket(self.address.rpartition("/")[0]) if "/" in self._root else None


def _stored(name: str, answer: dict[str, Any], size: int) -> Stored:
    return Stored(name, answer["ETag"].strip('"'), size, int(answer["LastModified"].timestamp()))
