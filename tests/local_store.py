"""A real S3 server on loopback: MinIO, which can be stopped and started again."""

import os
import shutil
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from pyarrow import fs

from tests.searches import wait_for

KEY, SECRET = "made-up-key", "made-up-secret"
"""As tests/conftest.py puts them into the environment."""


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class LocalStore:
    """It has the bucket `bucket`."""

    def __init__(self, folder):
        if shutil.which("minio") is None:
            pytest.skip("it needs the minio server, which conda-forge has as minio-server")
        self._folder, self._port, self._process = folder, _free_port(), None
        self.url = f"http://127.0.0.1:{self._port}"
        self.environment = {"AWS_ENDPOINT_URL": self.url}
        self.start()
        keys = {"access_key": KEY, "secret_key": SECRET, "region": "us-east-1"}
        self.files = fs.S3FileSystem(endpoint_override=self.url, allow_bucket_creation=True, **keys)
        self.files.create_dir("bucket")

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
        with self.files.open_output_stream(address.removeprefix("s3://"), compression=None) as stream:
            stream.write(content)
        return address

    def contents(self, address):
        """As any other tool would copy them, less tune-almen's bookkeeping."""
        root = address.removeprefix("s3://")
        found = self.files.get_file_info(fs.FileSelector(root, allow_not_found=True, recursive=True))
        paths = [each.path for each in found if each.is_file and "/.store/" not in each.path]
        return {path[len(root) + 1 :]: self.files.open_input_stream(path, compression=None).read() for path in paths}

    def copy(self, address, folder):
        for name, content in self.contents(address).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder
