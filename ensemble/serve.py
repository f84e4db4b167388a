"""Answer HTTP requests with an ensemble: POST /predict, GET /health, and the OpenAPI schema at /openapi.json."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.serve")

import argparse
import importlib.util
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

from almen_runtime.command import Notify, exit_status, say
from almen_runtime.errors import InputError
from almen_runtime.keywords import checked_keywords
from almen_runtime.paths import Place
from ensemble.predict import add_ensemble_flags
from ensemble.prediction.predictor import Predictor
from ensemble.serving.limits import Limits

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["app", "main", "serve"]

HOST, PORT = "127.0.0.1", 8000


class LimitOptions(TypedDict, total=False):
    """What a server takes on."""

    max_bytes: int
    """The size of the largest request."""
    max_rows: int
    """The most rows in a request."""
    max_queue: int
    """The most rows that may wait for an answer."""
    max_batch: int
    """The most rows that are answered together."""
    max_batch_bytes: int
    """The most text that is answered together. A small request waits for one such batch at most."""


@checked_keywords
def app(
    ensemble: Place,
    *,
    device: str | None = None,
    precision: str | None = None,
    notify: Notify = say,
    **limits: Unpack[LimitOptions],
) -> "FastAPI":
    """Make the FastAPI application, with its models loaded, to mount in a server of your own.

    Args:
        ensemble: A run with a fitted ensemble, an export, or the folder of a fit.
        device: Where the models run, such as `cpu` or `cuda:1`. By default, on a GPU if there is one.
        precision: `auto`, `fast`, `bf16`, `fp16` or `fp32`. By default, that of the search.
        notify: Receives every message. The default prints them to standard error.
        **limits: What the server takes on.
    """
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
        raise InputError('The server needs the extra `serve`. In the folder of tune-almen: pip install ".[serve]"')
    from ensemble.serving.app import make_app

    checked = Limits(**limits)
    return make_app(Predictor.load(ensemble, device=device, precision=precision, notify=notify), checked)


@checked_keywords
def serve(
    ensemble: Place,
    *,
    host: str = HOST,
    port: int = PORT,
    device: str | None = None,
    precision: str | None = None,
    notify: Notify = say,
    **limits: Unpack[LimitOptions],
) -> None:
    """Answer HTTP requests until SIGTERM or Ctrl-C, and then those already accepted. It takes the arguments of `app`.

    Args:
        host: The address to listen on. `0.0.0.0` opens the server to other machines.
        port: The port to listen on. 0 takes any that is free.
    """
    with _bound(host, port) as listener:
        application = app(ensemble, device=device, precision=precision, notify=notify, **limits)
        from ensemble.serving.connections import Server

        server = Server(application, listener, Limits(**limits))
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            notify(f"Warning: anyone who can reach {host} can use this server. It has no passwords and no TLS.")
        # uvicorn hands the signal on when it has finished, and by default that would kill the process.
        is_main = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGTERM, server.handle_exit) if is_main else None
        try:
            notify(f"Serving at http://{f'[{address}]' if ':' in address else address}:{port}")
            server.run()
        finally:
            if before is not None:
                signal.signal(signal.SIGTERM, before)


def _bound(host: str, port: int) -> socket.socket:
    """Before the models load, so that a port in use shows at once. It takes no connection until they have."""
    if not 0 <= port < 2**16:
        raise InputError(f"--port is {port}. Give one from 1 to 65535, or 0 for any that is free.")
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, proto=socket.IPPROTO_TCP)[0]
        listener = socket.socket(family, kind, protocol)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"--host {host!r} is no address of this machine ({error}). Use {HOST}, or 0.0.0.0 for all."
        ) from None
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Give another --port or --host."
        ) from None
    return listener


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.serve") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    add, usual = parser.add_argument, " (default: %(default)s)"
    add_ensemble_flags(add)
    add("--host", default=HOST, help=f"The address to listen on. 0.0.0.0 opens it to other machines.{usual}")
    add("--port", type=int, default=PORT, help=f"0 takes any that is free.{usual}")
    add("--max-bytes", type=int, default=Limits.max_bytes, metavar="N", help=f"The largest request.{usual}")
    add("--max-rows", type=int, default=Limits.max_rows, metavar="N", help=f"The most rows in a request.{usual}")
    add("--max-queue", type=int, default=Limits.max_queue, metavar="N", help=f"The most rows that may wait.{usual}")
    add("--max-batch", type=int, default=Limits.max_batch, metavar="N", help=f"The most rows answered together.{usual}")
    batch_help = f"The most text answered together. Raise it on a GPU.{usual}"
    add("--max-batch-bytes", type=int, default=Limits.max_batch_bytes, metavar="N", help=batch_help)
    flags = vars(parser.parse_args(argv))
    return exit_status(lambda: serve(**flags))
