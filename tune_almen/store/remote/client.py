"""All that touches boto3: how its client is set up, and what its errors mean to a user.

Keys, region, endpoint, certificates and proxies are found as AWS's own tools find them. So a metadata address is
asked only for the machine's role, when there are no keys anywhere else.
"""

import base64
import functools
import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from almen_runtime.errors import InputError, WorkError

try:
    import boto3
    from boto3.s3.transfer import TransferConfig, create_transfer_manager
    from botocore import UNSIGNED, exceptions
    from botocore.config import Config
    from botocore.parsers import ResponseParserError
    from urllib3.exceptions import HTTPError
except ImportError:
    raise InputError('An s3:// address needs boto3. In the folder of tune-almen: pip install ".[s3]"') from None

_DENIED = "access is denied. Check the AWS credentials, and what they may do there"
_REFUSALS = {
    "NoSuchBucket": "there is no such bucket. Make it, or check the name",
    "AccessDenied": _DENIED,
    "403": _DENIED,  # The answer to a HEAD request has only its status.
    "InvalidAccessKeyId": "the access key is unknown. Check the AWS credentials",
    "SignatureDoesNotMatch": "the secret key is wrong. Check the AWS credentials",
    "ExpiredToken": "the AWS credentials have expired. Renew them",
    "AuthorizationHeaderMalformed": "the bucket is in another region. Correct AWS_REGION, or unset it",
}
_NO_ANSWER = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    HTTPError,
    ResponseParserError,  # Such as a proxy's own page.
)
_CONNECTING = threading.Lock()
"""Threads may share a client, but not a session."""


class StoreError(WorkError):
    """A request failed, and may work later."""


@functools.lru_cache(maxsize=8)
def _session(settings: tuple[tuple[str, str], ...]) -> tuple[Any, bool]:
    """And whether it has keys. It is made anew when the `settings` in the environment change."""
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    return session, session.get_credentials() is not None


def connect(timeout: float, guard: Callable[[], None] | None) -> Any:
    """A client with connections of its own. It calls `guard` before each request that changes an object."""
    with _CONNECTING:
        session, has_keys = _session(tuple(sorted(each for each in os.environ.items() if each[0].startswith("AWS_"))))
        config = Config(
            connect_timeout=5,
            read_timeout=timeout,
            retries={"mode": "standard", "total_max_attempts": 2},
            # By default a checksum follows the body in a trailer, which GCS and Ceph reject. All take Content-MD5.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            signature_version=None if has_keys else UNSIGNED,  # A public bucket needs no keys.
        )
        client = session.client("s3", config=config)
    for operation in ("PutObject", "UploadPart"):
        client.meta.events.register(f"before-call.s3.{operation}", _add_md5)
    if guard:
        for operation in ("PutObject", "UploadPart", "CompleteMultipartUpload", "DeleteObject"):
            client.meta.events.register(f"before-send.s3.{operation}", lambda **_: guard())
    return client


def _add_md5(params: dict[str, Any], **_: Any) -> None:
    digest = hashlib.md5(params["body"].read(), usedforsecurity=False).digest()
    params["body"].seek(0)
    params["headers"]["Content-MD5"] = base64.b64encode(digest).decode()


def endpoint_of(client: Any) -> str | None:
    """None stands for AWS, in whichever region."""
    url = client.meta.endpoint_url
    return None if re.fullmatch(r"https://s3(\.[\w-]+)?\.amazonaws\.com", url) else url


def upload_files(client: Any, bucket: str, files: dict[str, Path]) -> None:
    """By their keys, over ten connections in all. After a failure or Ctrl-C, unfinished uploads are aborted."""
    with create_transfer_manager(client, TransferConfig(preferred_transfer_client="classic")) as manager:
        for upload in [manager.upload(str(path), bucket, key) for key, path in files.items()]:
            upload.result()


@contextmanager
def explained(address: str) -> Iterator[None]:
    """A missing object raises FileNotFoundError. Errors of the local disk pass as they are."""
    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        if code in ("NoSuchKey", "404"):
            raise FileNotFoundError(str(error)) from None
        if code in _REFUSALS:
            _session.cache_clear()  # So that keys which the user then mends in ~/.aws are read.
            raise InputError(f"{address} cannot be used, since {_REFUSALS[code]}.") from None
        raise StoreError(f"The store fails for {address}: {error}.") from None
    except exceptions.SSLError as error:
        mend = "If the store has a certificate of its own, name that in AWS_CA_BUNDLE."
        raise StoreError(f"There is no secure connection to {address}: {error}. {mend}") from None
    except _NO_ANSWER as error:
        raise StoreError(f"The store does not answer for {address}: {str(error).rstrip('.')}.") from None
    except exceptions.BotoCoreError as error:
        _session.cache_clear()
        raise InputError(f"{address} cannot be used: {error}. Check ~/.aws and the AWS_ variables.") from None
