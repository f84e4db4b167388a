"""Keeping a second search out of a run in a store, which has no locks.

A search writes a numbered claim, and renews it every few seconds. A newcomer watches the highest claim: if it is
renewed, the newcomer is refused, and if it lapses, the newcomer writes the next number. A search that finds a higher
number than its own has been taken for dead, and writes no more. Only the store's own clock is read.
"""

import os
import socket
import time
import uuid
from contextlib import suppress
from pathlib import Path

from almen_runtime.command import Notify
from almen_runtime.errors import InputError, WorkError
from almen_runtime.files.atomic import write_text
from almen_runtime.wording import duration
from tune_almen.store.remote.bucket import Bucket, Stamp
from tune_almen.store.remote.commits import BOOKKEEPING

RENEWAL_SECONDS = 3.0
LAPSE_SECONDS = 30.0
_CLAIMS = f"{BOOKKEEPING}/claims"


class LeaseLost(WorkError):
    """Another search has taken the run over."""


def _number(claim: str) -> int:
    digits = claim.rpartition("/")[2].partition("-")[0]
    return int(digits) if digits.isdecimal() else 0


class Lease:
    def __init__(self, bucket: Bucket, claim_file: Path, notify: Notify) -> None:
        """Take it. The claim in `claim_file` is that of an earlier search from here, which is known to be over."""
        self._bucket = bucket
        dead = claim_file.read_text() if claim_file.exists() else None
        claims = bucket.listing(_CLAIMS)
        if claims and (highest := max(claims, key=_number)) != dead:
            self._await_lapse(highest, claims[highest], notify)
        self._claim = f"{_CLAIMS}/{max(map(_number, claims), default=0) + 1}-{uuid.uuid4().hex[:12]}"
        write_text(claim_file, self._claim)
        self._write()
        # Each writes before it looks, so of two that start together at least one sees the other.
        now = bucket.listing(_CLAIMS)
        if rivals := [claim for claim in now if claim != self._claim and claim not in claims]:
            self.release()
            raise self._refusal(rivals[0])
        for claim in claims:
            bucket.delete(claim)

    def _write(self) -> None:
        self._bucket.write(self._claim, f"process {os.getpid()} on {socket.gethostname()}".encode())

    def _refusal(self, claim: str) -> InputError:
        holder = ""
        with suppress(FileNotFoundError):
            holder = f" ({self._bucket.read(claim)[:100].decode(errors='replace')})"
        return InputError(
            f"Another search is running in {self._bucket.address}{holder}. Wait for it, stop it, or give another --out."
        )

    def _await_lapse(self, claim: str, stamp: Stamp, notify: Notify) -> None:
        clock = f"{BOOKKEEPING}/clock"
        self._bucket.write(clock, b"Its time is that of the store.")
        left = LAPSE_SECONDS - max(0, (self._bucket.stamp(clock) or stamp).modified - stamp.modified - 1)
        if left > 0:
            notify(
                f"A search has claimed {self._bucket.address}. Waiting up to {duration(left)} to see if it is alive."
            )
        deadline = time.monotonic() + left
        while time.monotonic() < deadline:
            time.sleep(0.25)
            if (now := self._bucket.stamp(claim)) is None:
                return
            if now != stamp:
                raise self._refusal(claim)

    def check(self) -> None:
        claims = self._bucket.listing(_CLAIMS)
        if self._claim not in claims or max(map(_number, claims)) > _number(self._claim):
            raise LeaseLost(
                f"Another search has taken over {self._bucket.address}, or it was deleted, so this one has stopped. "
                f"A search is taken for dead when it cannot reach the store for {duration(LAPSE_SECONDS)}."
            )

    def renew(self) -> None:
        self.check()
        self._write()

    def release(self) -> None:
        self._bucket.delete(self._claim)
