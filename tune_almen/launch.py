"""Starting a command as a program. It imports nothing slow, so that Ctrl-C is handled from the first moment."""

import atexit
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


def launch(module: str, *arguments: Any) -> NoReturn:
    """Import a command's module, and exit with the status of its `main`."""
    # Importing torch and Ray makes many lasting objects. Looking through them for garbage takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        with _leaving_at_once_on_interrupt():
            main = importlib.import_module(module).main
        status = main(*arguments)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        status = 130
    sys.exit(status)


@contextmanager
def _leaving_at_once_on_interrupt() -> Iterator[None]:
    """A library that is being imported may swallow KeyboardInterrupt, or turn it into an ImportError."""

    def leave(*_: Any) -> None:
        os.write(2, b"Interrupted.\n")
        os._exit(130)

    is_main_thread = threading.current_thread() is threading.main_thread()
    is_ours = is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_ours:
        signal.signal(signal.SIGINT, leave)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
