"""The process that talks to one tracker. It follows a search until its input ends, or sends one result."""

import hashlib
import importlib
import os
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from filelock import FileLock

from tune_almen.store.run import Run
from tune_almen.tracking.entries import Entry, State, Tracker, ensemble_entry, report_entry, search_entry, trial_entry

_POLL_SECONDS = 3.0
_RETRY_SECONDS = 15.0
_FAILURES_OF_AN_OUTAGE = 3
"""After so many in a row, the other entries wait for the next attempt."""
SAID_WHY = 3
"""The exit status after a failure that has been explained."""


class Sender:
    def __init__(self, tracker: str, folder: Path, place: str, out: TextIO) -> None:
        self._name, self._folder, self._place, self._out = tracker, folder, place, out
        self.id = hashlib.sha256(Run.open(folder).tracking_id_file.read_bytes()).hexdigest()[:12]
        self._tracker: Tracker | None = None
        self._where = ""
        self._sent: dict[tuple[str, str], object] = {}
        """The version that the tracker has of each entry, by its kind and name."""
        self._is_down = False

    def _say(self, line: str = "") -> None:
        try:
            print(" ".join(line.split()), file=self._out, flush=True)
        except OSError:  # The search was killed, which the tracker is still to learn.
            self._out = sys.stderr

    def search(self, state: State | None) -> Iterator[tuple[Entry, object]]:
        """Each entry that has changed since it was sent, with its version.

        Without a state, the search is over, and its record says how.
        """
        run, is_live = Run.open(self._folder), state == "running"
        state = state or ("finished" if run.finished else "stopped")
        for path in sorted(self._folder.glob("trials/[!.]*.json")):
            written = path.stat().st_mtime_ns
            if self._sent.get(("trial", path.stem)) not in (written, (written, is_live)):
                trial = run.trial(path.stem)
                # The entry of a trial that has not ended also changes when the search stops.
                yield trial_entry(run, trial, is_live=is_live), written if trial.ended else (written, is_live)
        if self._sent.get(("search", self._folder.name)) != state:
            yield search_entry(run, self._folder.name, self._place, state), state

    def send(self, entries: Iterable[tuple[Entry, object]]) -> bool:
        """An entry that the tracker refuses does not keep the others back. Returns whether it has them all."""
        errors = []
        try:
            tracker, failures_in_a_row = self._connected(), 0
            for entry, version in entries:
                try:
                    tracker.send(entry)
                except Exception as error:  # Each client, and each of its stores, has errors of its own.
                    errors.append(f"the {entry.kind}: {error}")
                    failures_in_a_row += 1
                    if failures_in_a_row == _FAILURES_OF_AN_OUTAGE:
                        break
                else:
                    self._sent[entry.kind, entry.name], failures_in_a_row = version, 0
                    self._say()
        except Exception as error:
            errors.append(f"the run: {error}")
        if errors and not self._is_down:
            self._say(f"Warning: {self._name} cannot be told of {errors[0][:300]}")
        elif self._is_down and not errors:
            self._say(f"{self._name} is up to date again.")
        self._is_down = bool(errors)
        return not errors

    def _connected(self) -> Tracker:
        if self._tracker is None:
            module = importlib.import_module(f"tune_almen.tracking.to_{self._name}")
            self._tracker = module.connect(self._folder, self.id)
        if (where := self._tracker.where()) != self._where:  # It also changes when an experiment is deleted.
            self._where = where
            self._sent.clear()
            self._say(f"Tracked   in {where}")
        return self._tracker

    def follow(self) -> bool:
        """A search that ends writes to this process's input. That of a killed one just closes."""
        is_over, was_killed = threading.Event(), threading.Event()

        def await_the_end() -> None:
            if not os.read(0, 1):
                was_killed.set()
            is_over.set()

        threading.Thread(target=await_the_end, daemon=True).start()
        while not is_over.is_set():
            is_over.wait(_POLL_SECONDS if self.send(self.search("running")) else _RETRY_SECONDS)
        return self.send(self.search("stopped" if was_killed.is_set() else None))


def main() -> None:
    tracker, folder, place, what, *path = sys.argv[1:]
    out = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # The clients print, too.
    sender = Sender(tracker, Path(folder), place, out)
    if what == "search":
        # That of a search that was killed a moment ago may not have finished.
        with FileLock(Path(tempfile.gettempdir(), f"tune-almen-{tracker}-{sender.id}.lock")):
            is_sent = sender.follow()
    else:
        make_entry = {"ensemble": ensemble_entry, "report": report_entry}[what]
        is_sent = sender.send((make_entry(Path(each)), None) for each in path)
    sys.exit(0 if is_sent else SAID_WHY)
