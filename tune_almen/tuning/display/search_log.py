"""The one channel of a search's messages. Ours go to the user and to `search.log`, and the libraries' to the log."""

import io
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO

from almen_runtime.command import Notify
from almen_runtime.paths import with_addresses
from tune_almen.store.run import Run


class SearchLog(io.TextIOBase):
    """Text is held back until there is a run, so that a refused search or a dry run writes nothing."""

    def __init__(self, notify: Notify) -> None:
        self.stdout, self.stderr = sys.stdout, sys.stderr
        self._notify, self._held, self._is_capturing = notify, "", False
        self._run: Run | None = None
        self.make_way: Callable[[], None] = lambda: None
        """Clears the live table before a message."""
        self._sources: list[Callable[[], Iterable[str]]] = []

    def record(self, message: str) -> None:
        self._append(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")

    def notify(self, message: str) -> None:
        self.record(message)
        self.make_way()
        with self.uncaptured():
            self._notify(with_addresses(message))

    @contextmanager
    def uncaptured(self) -> Iterator[None]:
        with redirect_stdout(self.stdout), redirect_stderr(self.stderr):
            yield

    def attach(self, run: Run) -> None:
        self._run = run
        self._append(self._held)

    def listen_to(self, source: Callable[[], Iterable[str]]) -> None:
        """A thread, such as one that uploads the run, must not write into the live table. So it is asked for news."""
        self._sources.append(source)

    def news(self) -> Iterator[str]:
        for source in self._sources:
            yield from source()

    def write(self, text: str) -> int:
        # A library that was imported during the capture goes on writing here after it.
        (self._append if self._is_capturing else sys.stderr.write)(text)
        return len(text)

    def _append(self, text: str) -> None:
        if self._run is None:
            self._held += text
            return
        # A full disk is reported by the write that matters. The run's own path is left out, so that it can be moved.
        with suppress(OSError), self._run.log_file.open("a", encoding="utf-8", errors="replace") as file:
            file.write(text.replace(str(self._run.folder), "RUN"))

    @contextmanager
    def capturing_libraries(self) -> Iterator[None]:
        # These loggers' handlers took hold of the terminal when their libraries were imported.
        streams: dict[logging.StreamHandler, TextIO] = {
            handler: handler.stream
            for name in ("ray", "ray.tune", "transformers", "huggingface_hub")
            for handler in logging.getLogger(name).handlers
            if isinstance(handler, logging.StreamHandler) and vars(handler).get("stream") in (self.stdout, self.stderr)
        }
        self._is_capturing = True
        try:
            for handler in streams:
                handler.setStream(self)
            with redirect_stdout(self), redirect_stderr(self):
                yield
        finally:
            self._is_capturing = False
            for handler, stream in streams.items():
                handler.setStream(stream)
