"""A real S3 server on loopback: MinIO, which can be stopped and started again."""

import os
import shutil
import socket
import subprocess
import urllib.request
from contextlib import suppress

import boto3
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from tests.searches import wait_for

KEY, SECRET = "made-up-key", "made-up-secret"
"""As tests/conftest.py puts them into the environment."""


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _key(address):
    return address.removeprefix("s3://bucket/")


class LocalStore:
    """It has the bucket `bucket`."""

    def __init__(self, folder):
        if shutil.which("minio") is None:
            pytest.skip("it needs the minio server, which conda-forge has as minio-server")
        self._folder, self._port, self._process = folder, _free_port(), None
        self.url = f"http://127.0.0.1:{self._port}"
        self.environment = {"AWS_ENDPOINT_URL": self.url, "no_proxy": "127.0.0.1"}
        self.start()
        self.client = boto3.Session(KEY, SECRET, region_name="us-east-1").client(
            "s3", endpoint_url=self.url, config=Config(proxies={})
        )
        self.client.create_bucket(Bucket="bucket")

    def start(self):
        settings = {
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self._port}", self._folder / "objects"]
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._folder), "MINIO_CI_CD": "on", **settings}
        self._process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(self._is_ready, pause=0.1)

    def _is_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(f"{self.url}/minio/health/cluster", timeout=2) as answer:
            return answer.status == 200

    def stop(self):
        self._process.kill()
        self._process.wait()

    def put(self, address, content):
        self.client.put_object(Bucket="bucket", Key=_key(address), Body=content)
        return address

    def _keys(self, address):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="bucket", Prefix=f"{_key(address)}/")
        return list(filter(None, pages.search("Contents[].Key")))

    def contents(self, address):
        """As any other tool would copy them, less tune-almen's bookkeeping."""
        return {
            key.removeprefix(f"{_key(address)}/"): self.client.get_object(Bucket="bucket", Key=key)["Body"].read()
            for key in self._keys(address)
            if "/.store/" not in key
        }

    def delete(self, address):
        for key in self._keys(address):
            self.client.delete_object(Bucket="bucket", Key=key)

    def unfinished_uploads(self, address):
        keys = [each["Key"] for each in self.client.list_multipart_uploads(Bucket="bucket").get("Uploads", ())]
        return [key.removeprefix(f"{_key(address)}/") for key in keys if key.startswith(f"{_key(address)}/")]

    def signed(self, method, path):
        """The path and the headers of a request."""
        request = AWSRequest(method, self.url + path)
        S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1").add_auth(request)
        return path, request.headers

    def copy(self, address, folder):
        for name, content in self.contents(address).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder
