"""Sending a run to MLflow or Weights & Biases.

A tracker's client runs in a process of its own, which reads the run's records. So it cannot slow a search down, hang
it or end it, and whatever it has missed is sent the next time.
"""

import importlib.util
import subprocess
import sys
import tempfile
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from almen_runtime.command import Notify, say
from almen_runtime.errors import InputError
from almen_runtime.files.atomic import write_json, write_text
from almen_runtime.paths import Place, user_path
from almen_runtime.wording import duration
from search_spaces.schema import Search
from tune_almen.processes import APART
from tune_almen.store.run import Run
from tune_almen.tracking.sender import SAID_WHY

PATIENCE_SECONDS = 45.0
"""How long a command that is done waits for a tracker that makes no progress."""
_PATIENCE_AFTER_INTERRUPT = 5.0
_PACKAGES = Path(__file__).absolute().parents[2]


def check_installed(trackers: Iterable[str]) -> None:
    for name in trackers:
        # A folder of W&B's logs in the current one can be imported too.
        if (found := importlib.util.find_spec(name)) is None or found.origin is None:
            raise InputError(f'--track {name} needs its client. In the folder of tune-almen: pip install ".[{name}]"')


class _Sender:
    """The process of one tracker. It prints a line for the user, or an empty one as a sign of progress."""

    def __init__(self, tracker: str, run: Run, *arguments: object) -> None:
        self._tracker, self._run, self._progress = tracker, run, threading.Event()
        self.lines: deque[str] = deque()
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        start = f"import sys; sys.path.append({str(_PACKAGES)!r}); from tune_almen.tracking.sender import main; main()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", start, tracker, str(run.folder), run.place, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            encoding="utf-8",
            errors="replace",
            **APART,  # So that it can report an interruption.
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self.lines.extend(filter(None, [line.strip()]))
            self._progress.set()
        self._process.wait()
        self._progress.set()

    def finish(self, patience: float, *, is_interrupted: bool = False) -> None:
        with self._process, self._errors:
            try:
                with suppress(OSError):
                    assert self._process.stdin is not None
                    self._process.stdin.write(".")
                    self._process.stdin.close()
                if is_interrupted:
                    self._reader.join(patience)
                while not is_interrupted and self._process.poll() is None and self._progress.wait(patience):
                    self._progress.clear()
            finally:
                status = self._process.poll()
                self._process.kill()
                self._reader.join(1)
            self._errors.seek(0)
            last = ["", *self._errors.read().strip().splitlines()][-1]
        if status != 0 and not is_interrupted:
            cause = "" if status == SAID_WHY else last
            if status is None:
                cause = f"It did not answer for {duration(patience)}."
            self.lines.append(
                f"Warning: {self._tracker} lacks some of {self._run.place}. {cause} The same command sends it later."
            )


def _trackers(run: Run) -> tuple[str, ...]:
    return Search.model_validate(run.record["space"]["search"]).track


@contextmanager
def following(run: Run, notify: Notify) -> Iterator[Callable[[], Iterator[str]]]:
    """Inside this, the run's trackers are kept up to date. What it yields gives the lines that they have to say."""
    if _trackers(run) and not run.tracking_id_file.exists():
        write_text(run.tracking_id_file, uuid.uuid4().hex[:16])
    senders: list[_Sender] = []

    def news() -> Iterator[str]:
        for sender in senders:
            while sender.lines:
                yield sender.lines.popleft()

    def finish(kind: type[BaseException] | None, *_: object) -> None:
        is_interrupted = kind is not None and issubclass(kind, KeyboardInterrupt)
        for sender in senders:
            sender.finish(
                _PATIENCE_AFTER_INTERRUPT if is_interrupted else PATIENCE_SECONDS, is_interrupted=is_interrupted
            )
        for line in news():
            notify(line)

    with ExitStack() as stack:
        stack.push(finish)
        senders += [_Sender(name, run, "search") for name in _trackers(run)]
        yield news


def track_finished(run: Run, trackers: tuple[str, ...], notify: Notify) -> None:
    """For a command that finds its search finished, and so writes no new record."""
    if trackers:
        run.record["space"]["search"]["track"] = list(trackers)
        write_json(run.folder / "run.json", run.record)
        with following(run, notify):
            pass


def _send(runs: Iterable[Run], what: str, path: Path, notify: Notify) -> None:
    for run in (run for run in runs if run.tracking_id_file.is_file()):
        for sender in [_Sender(name, run, what, path) for name in _trackers(run)]:
            sender.finish(PATIENCE_SECONDS)
            for line in sender.lines:
                notify(line)


def track_ensemble(runs: Iterable[Run], folder: Path, notify: Notify = say) -> None:
    _send(runs, "ensemble", folder, notify)


def track_report(place: Place, page: Path, notify: Notify = say) -> None:
    """`place` is what the report is about. Only that of a run is sent."""
    if (user_path(place) / "run.json").is_file():
        _send([Run.open(place)], "report", page, notify)
