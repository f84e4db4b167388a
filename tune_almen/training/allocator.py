"""How a process that trains on a CPU gets its memory."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""The numbers of glibc's options."""
_LARGEST_MMAP_THRESHOLD = 2**25
"""The most that glibc takes, and the most that it reaches by itself. It then trims at twice that."""


def keep_freed_memory(most: int = 2**31 - 1) -> None:
    """glibc gives a step's large tensors back to the system, and the next step then faults each page in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, most)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_MMAP_THRESHOLD)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """For a process that is not ours alone. It is left with the limits that glibc reaches by itself."""
    keep_freed_memory()
    try:
        yield
    finally:
        keep_freed_memory(2 * _LARGEST_MMAP_THRESHOLD)
        give_back_freed_memory()


def give_back_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
