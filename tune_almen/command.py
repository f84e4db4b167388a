"""What all commands share: exit statuses, and messages on standard error."""

import errno
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from search_spaces import InputError, WorkError
from search_spaces.paths import with_addresses

Notify = Callable[[str], None]
"""Receives one line for the user: a note, or a warning that starts with "Warning: "."""

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
APART: dict[str, Any] = {"start_new_session": True, "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)}
"""For `Popen`, to start a process that Ctrl-C spares. The first is for POSIX, and the second for Windows."""


def say(message: str) -> None:
    """The default `Notify`. Standard output is kept for results."""
    print(with_addresses(message), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def add_text_format_flags(add_argument: Callable[..., object]) -> None:
    """The flags that overrule how a text file is read. An ONNX export has them too, and so does without the schema."""
    add_argument("--encoding", metavar="NAME", help="The encoding of text files, such as cp1250. (default: detected)")
    add_argument("--separator", metavar="CHAR", help="The character between cells, or tab. (default: detected)")


def exit_status(command: Callable[[], None]) -> int:
    """Run a command, and turn the failures that we expect into one message and an exit status."""
    try:
        command()
    except (InputError, WorkError) as error:
        say(f"Error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        advice = " Free some space, then run the same command again." if error.errno in DISK_FULL else ""
        say(f"Error: {error}.{advice}")
        return 1
    except KeyboardInterrupt as interruption:
        say(str(interruption) or "Interrupted.")
        return 130
    return 0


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
