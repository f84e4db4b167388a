"""The process that talks to one tracker. It follows a search until its input ends, or sends one result."""

import hashlib
import importlib
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from filelock import FileLock

from tune_almen.store.run import Run
from tune_almen.tracking.entries import Entry, State, Tracker, ensemble_entry, report_entry, search_entry, trial_entry

_POLL_SECONDS = 3.0
_RETRY_SECONDS = 15.0
SAID_WHY = 3
"""The exit status after a failure that has been explained."""


class Sender:
    def __init__(self, tracker: str, folder: Path, place: str, out: TextIO) -> None:
        self._name, self._folder, self._place, self._out = tracker, folder, place, out
        self.id = hashlib.sha256(Run.open(folder).tracking_id_file.read_bytes()).hexdigest()[:12]
        self._tracker: Tracker | None = None
        self._sent: dict[str, object] = {}
        self._is_down = False

    def _say(self, line: str = "") -> None:
        try:
            print(" ".join(line.split()), file=self._out, flush=True)
        except OSError:  # The search was killed, which the tracker is still to learn.
            self._out = sys.stderr

    def search(self, state: State | None) -> Iterator[Entry]:
        """What has changed since it was last sent. Without a state, the search is over, and its record says how."""
        run = Run.open(self._folder)
        own = search_entry(run, self._folder.name, self._place, state or ("finished" if run.finished else "stopped"))
        if not self._sent:
            yield own
            self._sent[""] = own.state
        for path in sorted(self._folder.glob("trials/[!.]*.json")):
            stamp = path.stat().st_mtime_ns
            if self._sent.get(path.stem) not in ((stamp, True), (stamp, state == "running", False)):
                trial = run.trial(path.stem)
                yield trial_entry(run, trial, is_live=state == "running")
                self._sent[path.stem] = (stamp, True) if trial.ended else (stamp, state == "running", False)
        if self._sent[""] != own.state:
            yield own
            self._sent[""] = own.state

    def send(self, entries: Iterator[Entry]) -> bool:
        try:
            if self._tracker is None:
                module = importlib.import_module(f"tune_almen.tracking.to_{self._name}")
                self._tracker = module.connect(self._folder, self.id)
                self._say(f"Tracked   in {self._tracker.where()}")
            for entry in entries:
                self._tracker.send(entry)
                self._say()
        except Exception as error:  # Each client, and each of its stores, has errors of its own.
            if not self._is_down:
                self._say(f"Warning: {self._name} cannot be told of the run: {str(error)[:300]}")
            self._is_down = True
            return False
        if self._is_down:
            self._say(f"{self._name} is up to date again.")
        self._is_down = False
        return True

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
        is_sent = sender.send(map({"ensemble": ensemble_entry, "report": report_entry}[what], map(Path, path)))
    sys.exit(0 if is_sent else SAID_WHY)
