"""Which processes a signal reaches, and what it does there."""

import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

APART: dict[str, Any] = {"start_new_session": True, "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)}
"""For `Popen`, to start a process that Ctrl-C spares. The first is for POSIX, and the second for Windows."""


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """A preempted machine sends SIGTERM. It is handled as Ctrl-C is."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
