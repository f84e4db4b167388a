"""uvicorn, with bounds on its connections and its log.

By itself it waits for ever for a first request, for the rest of its headers, and for a reply to be read. And it accepts
connections until the process has no file left to open.
"""

import asyncio
import logging
import os
import socket
import sys
import time
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from ensemble.serving.limits import BODY_SECONDS, Limits

HEADER_SECONDS = 10
GRACE_SECONDS = 0.5
"""A client has so long to send its request, even while others wait for its place."""
_SPARE_CONNECTIONS = 1024
"""Beside one for each row that may wait."""
_OTHER_FILES = 128
_POLL_SECONDS = 0.05
_QUIET_SECONDS = 60
_LOG = logging.getLogger("uvicorn.error")
_LOGGERS = (_LOG, logging.getLogger("asyncio"))


class _Connection(H11Protocol):
    since = 0.0
    """When it was opened, or its last reply was written."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.since = time.monotonic()
        super().connection_made(transport)

    def on_response_complete(self) -> None:
        self.since = time.monotonic()
        super().on_response_complete()

    @property
    def is_in_a_route(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete and not self.flow.write_paused

    @property
    def awaits_answer(self) -> bool:
        """Otherwise it is the client's turn."""
        return self.is_in_a_route and not self.cycle.more_body

    def is_overdue(self, now: float) -> bool:
        """A route times the body itself, since it can answer 408."""
        allowed = BODY_SECONDS if self.transport.get_write_buffer_size() else HEADER_SECONDS
        return not self.is_in_a_route and now - self.since > allowed


class _NoRepeats(logging.Filter):
    """A client could fill the log with a line for each request that is not HTTP."""

    def __init__(self) -> None:
        super().__init__()
        self._said: dict[Any, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind, now = (record.pathname, record.lineno, record.exc_info and record.exc_info[0]), time.monotonic()
        if kind in self._said and now - self._said[kind] < _QUIET_SECONDS:
            return False
        self._said[kind] = now
        return True


class Server(uvicorn.Server):
    def __init__(self, application: Any, listener: socket.socket, limits: Limits) -> None:
        super().__init__(uvicorn.Config(application, ws="none", log_level="warning", access_log=False))
        self._listener = listener
        self._open = cast("set[_Connection]", self.server_state.connections)
        files = os.sysconf("SC_OPEN_MAX") if os.name == "posix" else sys.maxsize
        self.most_connections = min(limits.max_queue + _SPARE_CONNECTIONS, max(files - _OTHER_FILES, files // 2))
        listener.setblocking(False)
        listener.listen(self.config.backlog)

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn gets no socket, since it would accept every connection."""
        no_repeats, closing = _NoRepeats(), asyncio.create_task(self._close_overdue())
        for logger in _LOGGERS:
            logger.addFilter(no_repeats)
        try:
            await super().serve([])
        finally:
            closing.cancel()
            for logger in _LOGGERS:
                logger.removeFilter(no_repeats)

    async def main_loop(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            accepting = tasks.create_task(self._accept())
            await super().main_loop()
            accepting.cancel()
        self._listener.close()

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                accepted, _ = await loop.sock_accept(self._listener)
                await self._make_room()
                await loop.connect_accepted_socket(self._new_connection, accepted)
            except OSError as error:
                _LOG.warning("Cannot accept a connection: %s", error)
                await asyncio.sleep(_POLL_SECONDS)

    def _new_connection(self) -> _Connection:
        return _Connection(self.config, self.server_state, self.lifespan.state)

    async def _make_room(self) -> None:
        """The client that has kept the server waiting the longest goes first. No answer is lost."""
        while len(self._open) >= self.most_connections:
            slow = [each for each in self._open if not each.awaits_answer]
            slowest = min(slow, key=lambda each: each.since, default=None)
            if slowest is not None and time.monotonic() - slowest.since > GRACE_SECONDS:
                slowest.transport.abort()
                await asyncio.sleep(0)
                continue
            for busy in self._open.difference(slow):
                busy.shutdown()  # It closes after its answer, so that busy clients can't keep all others out.
            await asyncio.sleep(_POLL_SECONDS)

    async def _close_overdue(self) -> None:
        while True:
            await asyncio.sleep(HEADER_SECONDS / 10)
            now = time.monotonic()
            for connection in [each for each in self._open if each.is_overdue(now)]:
                connection.transport.abort()  # `close` would wait for the client to read.
