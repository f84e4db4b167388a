"""What a server takes on."""

from dataclasses import dataclass

from almen_runtime.errors import InputError

BODY_SECONDS = 20
"""A client that stops halfway through its request or its reply must not keep the server from ending."""


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 1_000_000
    """Of a request's body."""
    max_rows: int = 256
    """In a request."""
    max_queue: int = 1024
    """The rows that may wait for an answer."""
    max_batch: int = 64
    """The rows in a batch. Small requests are answered together, and a large one in parts."""
    max_batch_bytes: int = 8_000
    """The text in a batch, which decides how long a small request may have to wait. A longer row goes alone."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                raise InputError(f"--{name.replace('_', '-')} is {value}. Give 1 or more.")

    @property
    def rows_a_request(self) -> int:
        return min(self.max_rows, self.max_queue)
