"""What all commands share: exit statuses, and messages on standard error."""

import errno
import sys
from collections.abc import Callable

from search_spaces.errors import InputError, WorkError

Notify = Callable[[str], None]
"""Receives one line for the user: a note, or a warning that starts with "Warning: "."""

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def say(message: str) -> None:
    """The default `Notify`. Standard output is kept for results."""
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def exit_status(command: Callable[[], None]) -> int:
    """Run a command, and turn the failures that we expect into one message and an exit status."""
    try:
        command()
    except InputError as error:
        say(f"Error: {error}")
        return 2
    except WorkError as error:
        say(f"Error: {error}")
        return 1
    except OSError as error:
        advice = " Free some space, then run the same command again." if error.errno in DISK_FULL else ""
        say(f"Error: {error}.{advice}")
        return 1
    except KeyboardInterrupt as interruption:
        say(str(interruption) or "Interrupted.")
        return 130
    return 0
