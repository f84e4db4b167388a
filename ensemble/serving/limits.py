"""What a server takes on."""

from dataclasses import dataclass

from almen_runtime.errors import InputError


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 1_000_000
    """Of a request's body."""
    max_rows: int = 256
    """In a request."""
    max_queue: int = 1024
    """The rows that may wait for an answer."""
    max_batch: int = 64
    """Requests are answered together up to so many rows."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                raise InputError(f"--{name.replace('_', '-')} is {value}. Give 1 or more.")

    @property
    def rows_a_request(self) -> int:
        return min(self.max_rows, self.max_queue)
