"""The one place where Ray is started.

With its defaults Ray listens on the machine's network address, and its dashboard process asks cloud metadata addresses
what it runs on, even when the dashboard and usage statistics are off. `guarded_ray` prevents both.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from almen_runtime.errors import InputError, WorkError
from tune_almen.processes import APART
from tune_almen.tuning import ray_internals
from tune_almen.tuning.environment import environment

PACKAGES = Path(__file__).absolute().parents[2]
"""Start Ray from here, since its workers import from that folder first. The user's might shadow our modules."""
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the current folder.
    "TUNE_DISABLE_AUTO_INIT": "1",  # Tune would start Ray with its defaults.
}
# Ray would lower its workers' priority, and on a busy machine a trial would then get almost none of its budget.
_PRIVATE = {"RAY_worker_niceness": "0"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Ray adds some 65 bytes to its folder's name for a socket, whose path may have 103.
_LONGEST_TEMPORARY_ROOT = 20


@contextmanager
def guarded_ray(loopback: bool = True) -> Iterator[None]:
    """Inside this, Ray starts no dashboard process and, with `loopback`, uses no other address."""
    with ExitStack() as stack:
        stack.enter_context(environment(_ENVIRONMENT | (_LOOPBACK if loopback else {})))
        try:
            stack.enter_context(ray_internals.no_dashboard_process())
            enabled = not loopback and os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0"
            stack.enter_context(ray_internals.network_address_allowed(enabled))
        except (AttributeError, ImportError) as error:
            raise WorkError(
                f"This version of Ray cannot be kept off the network ({error}), so it was not started. "
                "Install the version that tune-almen's requirements name."
            ) from None
        yield


@contextmanager
def short_temporary_folder() -> Iterator[Path]:
    """A folder for Ray. It goes, with any Ray processes that were started in it, even if this process is killed."""
    root = tempfile.gettempdir()
    usable = len(os.fsencode(root)) <= _LONGEST_TEMPORARY_ROOT and root.isascii() and " " not in root
    folder = Path(tempfile.mkdtemp(prefix="ray-", dir=root if usable or os.name == "nt" else "/tmp"))
    command = [sys.executable, "-P", str(Path(__file__).with_name("ray_watchdog.py")), str(os.getpid()), str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **APART) as watchdog:
        try:
            yield folder
        finally:
            watchdog.communicate(b".")


@contextmanager
def local_ray(cpus: int, gpus: int = 0, object_bytes: int = 0, preload: str = "") -> Iterator[None]:
    """Run a private Ray on loopback, and leave none of its processes or files behind.

    It starts a process for each CPU, which imports the module `preload` while it waits to become a worker.
    """
    with guarded_ray(), environment(_PRIVATE | os.environ), short_temporary_folder() as folder:
        import ray

        try:
            _init(
                address="local",  # Without it, Ray joins whichever cluster was started last.
                include_dashboard=False,
                num_cpus=cpus,
                num_gpus=gpus,
                object_store_memory=100 * 2**20 + 2 * object_bytes,
                **ray_internals.init_arguments(folder, preload),
            )
            yield
        finally:
            ray.shutdown()


@contextmanager
def cluster_ray(address: str) -> Iterator[None]:
    """Join an existing cluster. One that is named by a loopback address is reached through loopback alone."""
    host = address.rpartition(":")[0].strip("[]")
    with guarded_ray(loopback=host in ("localhost", "::1") or host.startswith("127.")):
        import ray

        _check_reachable(address, host)
        try:
            _init(address=address)
        except ray.exceptions.AuthenticationError as error:
            raise InputError(
                f"The Ray cluster at {address} refuses this machine's token ({str(error).splitlines()[0]}). Give the "
                "cluster's own in RAY_AUTH_TOKEN, or in the file that RAY_AUTH_TOKEN_PATH names."
            ) from None
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"The Ray cluster at {address} cannot be joined: {error} Check --address.") from None
        try:
            yield
        finally:
            ray.shutdown()


def _check_reachable(address: str, host: str) -> None:
    """Ray retries a dead address for many minutes."""
    if address == "auto":
        return
    port = address.rpartition(":")[2]
    if "://" in address or not host or not port.isdigit():
        raise InputError(f"--address {address}: give `auto` or the head's HOST:PORT, and run on a node of the cluster.")
    try:
        socket.create_connection((host, int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). Start it, or leave out --address.") from None


def _init(**arguments: Any) -> None:
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    try:
        with _native_output_through_python():
            ray.init(logging_level=logging.WARNING, **arguments)
    finally:
        # Ray puts in a handler of its own, which would exit with status 15.
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _native_output_through_python() -> Iterator[None]:
    """Ray's C++ code writes past `sys.stderr`, for instance when it makes its access token, and so past the log."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in originals:
                os.dup2(output.fileno(), descriptor)
            yield
        finally:
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)
            output.seek(0)
            sys.stderr.write(output.read())
