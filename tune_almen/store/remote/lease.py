"""Keeping a second search out of a run in a store, which has no locks.

A search writes a numbered claim, and renews it every few seconds. A newcomer watches the highest claim: if it is
renewed, the newcomer is refused, and if it lapses, the newcomer writes the next number. Each writes before it looks,
so of two that act together at least one sees the other. No two machines' clocks are compared.
"""

import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from almen_runtime.command import Notify
from almen_runtime.errors import InputError, WorkError
from almen_runtime.files.atomic import write_text
from almen_runtime.wording import duration
from tune_almen.store.remote.bucket import Bucket, Stored
from tune_almen.store.remote.manifests import BOOKKEEPING

RENEWAL_SECONDS = 3.0
LAPSE_SECONDS = 30.0
_TIMEOUT_SECONDS = 5.0
"""A request that hangs must leave time for another renewal."""
_CLAIMS = f"{BOOKKEEPING}/claims"


class LeaseLost(WorkError):
    """Another search has taken the run over."""


def _number(claim: str) -> int:
    digits = claim.rpartition("/")[2].partition("-")[0]
    return int(digits) if digits.isdecimal() else 0


class Lease:
    def __init__(self, address: str, claim_file: Path, notify: Notify) -> None:
        """Take it. The claim in `claim_file` is that of an earlier search from here, which is known to be over."""
        self._bucket = bucket = Bucket(address, timeout=_TIMEOUT_SECONDS)  # No upload shares its connections.
        self._renewing = threading.RLock()
        dead = claim_file.read_text() if claim_file.exists() else None
        claims = bucket.listing(_CLAIMS)
        if claims and (highest := max(claims, key=_number)) != dead:
            self._await_lapse(claims[highest], notify)
        self._claim = f"{_CLAIMS}/{max(map(_number, claims), default=0) + 1}-{uuid.uuid4().hex[:12]}"
        write_text(claim_file, self._claim)
        self._renewed = time.time()
        self._write()
        now = bucket.listing(_CLAIMS)
        if rivals := [claim for claim in now if claim != self._claim and now[claim] != claims.get(claim)]:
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

    def _await_lapse(self, claim: Stored, notify: Notify) -> None:
        clock = f"{BOOKKEEPING}/clock"
        self._bucket.write(clock, b"Its time is that of the store.")
        left = LAPSE_SECONDS - max(0, (self._bucket.find(clock) or claim).modified - claim.modified - 1)
        if left > 0:
            notify(
                f"A search has claimed {self._bucket.address}. Waiting up to {duration(left)} to see if it is alive."
            )
        deadline = time.monotonic() + left
        while time.monotonic() < deadline:
            time.sleep(0.25)
            if (now := self._bucket.listing(_CLAIMS).get(claim.name)) is None:
                return
            if now != claim:
                raise self._refusal(claim.name)

    def _check(self) -> None:
        claims = self._bucket.listing(_CLAIMS)
        if self._claim not in claims or max(map(_number, claims)) > _number(self._claim):
            self._renewed = 0.0
            raise LeaseLost(
                f"Another search has taken over {self._bucket.address}, or it was deleted, so this one has stopped. "
                f"A search is taken for dead when it cannot reach the store for {duration(LAPSE_SECONDS)}."
            )

    def renew(self) -> None:
        with self._renewing:
            self._check()  # A claim that a newcomer has deleted must not come back.
            started = time.time()
            self._write()
            self._check()
            self._renewed = started

    def guard(self) -> None:
        """Before each change to the run. It returns only while the claim has half of its time left."""
        with self._renewing:
            # Unlike the monotonic clock, this one goes on while the machine sleeps.
            if abs(time.time() - self._renewed) > LAPSE_SECONDS / 2:
                self.renew()

    def release(self) -> None:
        self._bucket.delete(self._claim)
