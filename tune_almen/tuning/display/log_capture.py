"""Sending what Ray, its workers and transformers print to the run's log."""

import io
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress

from tune_almen.command import Notify
from tune_almen.store.run import Run


class _Log(io.TextIOBase):
    def __init__(self, run: Run) -> None:
        self._run = run

    def write(self, text: str) -> int:
        # A full disk is reported by the write that matters. The run's own path is left out, so that it can be moved.
        with suppress(OSError), self._run.log_file.open("a", encoding="utf-8", errors="replace") as file:
            file.write(text.replace(str(self._run.folder), "RUN"))
        return len(text)


@contextmanager
def capture_library_output(run: Run, notify: Notify) -> Iterator[Notify]:
    """Yields a `Notify` that still reaches the user, and also writes to the log."""
    log, stdout, stderr = _Log(run), sys.stdout, sys.stderr
    # These loggers' handlers took hold of the terminal when their libraries were imported.
    handlers = [
        handler
        for name in ("ray", "ray.tune", "transformers")
        for handler in logging.getLogger(name).handlers
        if isinstance(handler, logging.StreamHandler) and vars(handler).get("stream") in (stdout, stderr)
    ]
    streams = [handler.setStream(log) for handler in handlers]

    def to_user(message: str) -> None:
        log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")
        with redirect_stdout(stdout), redirect_stderr(stderr):
            notify(message)

    try:
        with redirect_stdout(log), redirect_stderr(log):
            yield to_user
    finally:
        for handler, stream in zip(handlers, streams, strict=True):
            handler.setStream(stream)
