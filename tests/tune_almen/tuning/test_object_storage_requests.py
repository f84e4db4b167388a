"""What is sent to a store, and how, as seen by a gateway in front of it."""

import base64
import hashlib
import os
import sys
import threading
from contextlib import suppress

import pytest

from almen_runtime.errors import InputError, WorkError
from tests.gateway import gateway_to
from tests.local_store import KEY, SECRET
from tests.searches import wait_for
from tune_almen.store.remote import fetched, lease, publisher, uploading
from tune_almen.store.remote.bucket import Bucket
from tune_almen.store.remote.mirror import Mirror

LARGE = bytes(9 * 2**20)
"""It is uploaded in parts."""


@pytest.fixture
def gateway(store, address, monkeypatch):
    with gateway_to(store) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


def write(address, content):
    with uploading(address) as folder:
        folder.mkdir(exist_ok=True)
        (folder / "weights").write_bytes(content)


def is_part(request):
    return "partNumber=" in request.path


def test_slow_uploads_do_not_let_a_second_search_take_the_run(store, address, gateway, machine, brisk):
    held, through = [], threading.Event()

    def hold_uploads(request):
        if len(request.body) > 2**19:
            held.append(request)
            through.wait()

    gateway.hook = hold_uploads
    files = {f"work/{number}": bytes(2**20) for number in range(30)}
    with publisher.publishing(address, print):
        folder = Mirror(Bucket(address)).folder
        (partial := folder / ".partial-work").mkdir(parents=True)
        for name, content in files.items():
            (partial / name.removeprefix("work/")).write_bytes(content)
        partial.rename(folder / "work")
        try:
            wait_for(lambda: len(held) >= 8)
            machine()
            with pytest.raises(InputError, match="Another search is running"), publisher.publishing(address, print):
                pass
        finally:
            through.set()
    assert store.contents(address) == files


def test_nothing_is_copied_in_the_store_and_no_file_travels_more_often_than_it_must(
    store, address, gateway, brisk, monkeypatch
):
    def times_sent(content):
        return sum(request.body == content for request in gateway.requests)

    def is_committed(name):
        return any(name.encode() in request.body for request in gateway.requests if "/commits/" in request.path)

    with publisher.publishing(address, print):
        (folder := Mirror(Bucket(address)).folder).mkdir()
        (folder / "work").write_bytes(b"a candidate")
        wait_for(lambda: is_committed("work"))
        (folder / "work").rename(folder / "members")
        wait_for(lambda: is_committed("members"))
        assert times_sent(b"a candidate") == 1
    assert store.contents(address) == {"members": b"a candidate"}
    write(f"{address}-export", b"an export")
    assert times_sent(b"an export") == 1
    assert not any("x-amz-copy-source" in request.headers for request in gateway.requests)
    assert not Bucket(address).listing(".store/staged")


def test_a_failed_upload_is_aborted_and_replaces_nothing(store, address, gateway):
    write(address, b"old")
    gateway.hook = lambda request: 500 if "partNumber=2" in request.path else None
    with pytest.raises(WorkError, match=f"The store fails for {address}"):
        write(address, LARGE)
    assert any(map(is_part, gateway.requests))
    assert store.unfinished_uploads(address) == []
    assert (fetched(address) / "weights").read_bytes() == b"old"


def test_the_parts_that_a_killed_search_left_are_dropped_by_the_next(store, address, gateway):
    for name in ("members/a", ".store/staged/search/1/0", "ensemble/of-a-running-fit"):
        store.client.create_multipart_upload(Bucket="bucket", Key=f"{address.split('/')[-1]}/{name}")

    def list_them_all(request):
        """Unlike AWS, MinIO lists none for a folder."""
        if "?uploads&prefix=" in request.path:
            request.path, request.headers = store.signed("GET", "/bucket?uploads")

    gateway.hook = list_them_all
    with publisher.publishing(address, print):
        assert store.unfinished_uploads(address) == ["ensemble/of-a-running-fit"]


def test_a_search_that_is_taken_over_in_the_middle_of_its_last_uploads_replaces_nothing(
    store, address, gateway, brisk, monkeypatch, tmp_path
):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 1000)
    taken = threading.Event()

    def take_over(request):
        while "/work?" in request.path and "partNumber=1" in request.path and not taken.is_set():
            with suppress(InputError):
                lease.Lease(address, tmp_path / "claim", print)
                store.put(f"{address}/work", b"of the second search")
                taken.set()

    gateway.hook = take_over
    with pytest.raises(WorkError, match="Another search has taken over"), publisher.publishing(address, print):
        (folder := Mirror(Bucket(address)).folder).mkdir()
        (folder / "work").write_bytes(LARGE)
    assert store.contents(address) == {"work": b"of the second search"}
    assert store.unfinished_uploads(address) == []


def test_over_tls_with_the_users_certificate_each_body_has_an_md5_and_no_trailer(store, address, tmp_path, monkeypatch):
    with gateway_to(store, tmp_path / "store.pem") as gateway:
        monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.url)
        with pytest.raises(WorkError, match="AWS_CA_BUNDLE"):
            write(address, b"refused")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "store.pem"))
        for content in (b"", LARGE):
            write(address, content)
    assert store.contents(address) == {"weights": LARGE}
    assert any(map(is_part, gateway.requests))
    for request in gateway.requests:
        assert not any(mark in str(request.headers).lower() for mark in ("aws-chunked", "trailer", "checksum"))
        if request.command == "PUT":
            assert base64.b64decode(request.headers["Content-MD5"]) == hashlib.md5(request.body).digest()


def test_the_endpoint_region_and_keys_of_a_profile_are_used(address, gateway, tmp_path, monkeypatch):
    (config := tmp_path / "config").write_text(
        f"[profile lab]\nendpoint_url = {gateway.url}\nregion = eu-north-1\n"
        f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    )
    for name in ("ENDPOINT_URL", "REGION", "DEFAULT_REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert Bucket(address).endpoint == gateway.url  # Known before any request, which would otherwise go to AWS.
    write(address, b"text")
    assert all("/eu-north-1/" in request.headers["Authorization"] for request in gateway.requests)
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(InputError, match=r"profile \(absent\).*Check ~/.aws"):
        Bucket(address)


def test_a_proxy_is_used(store, address, gateway, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", gateway.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")  # Nothing listens there.
    write(address, b"text")
    assert store.contents(address) == {"weights": b"text"}


def test_a_public_bucket_needs_no_keys(store, address, monkeypatch):
    rule = '"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::bucket/public/*"'
    store.client.put_bucket_policy(Bucket="bucket", Policy=f'{{"Version": "2012-10-17", "Statement": [{{{rule}}}]}}')
    store.put("s3://bucket/public/rows.csv", b"rows")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert fetched("s3://bucket/public/rows.csv").read_bytes() == b"rows"


def test_without_the_extra_an_address_is_refused_with_its_name(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("tune_almen.store.remote.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(InputError, match=r'pip install "\.\[s3\]"'):
        fetched("s3://bucket/rows.csv")
