"""What all commands share: exit statuses, and messages on standard error."""

import errno
import sys
from collections.abc import Callable

from .errors import InputError, WorkError
from .paths import with_addresses

Notify = Callable[[str], None]
"""Receives one line for the user: a note, or a warning that starts with "Warning: "."""

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def say(message: str) -> None:
    """The default `Notify`. Standard output is kept for results."""
    print(with_addresses(message), file=sys.stderr, flush=True)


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
