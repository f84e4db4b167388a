"""How much of the time the GPUs are busy."""

import statistics
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

_SAMPLE_SECONDS = 0.25


@contextmanager
def busy_samples(cards: Sequence[str]) -> Iterator[list[float]]:
    """The list grows by the mean share of the time in which these cards ran a kernel, as nvidia-smi tells it."""
    samples: list[float] = []
    done = threading.Event()
    command = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", f"--id={','.join(cards)}"]

    def sample() -> None:
        while cards and not done.wait(_SAMPLE_SECONDS):
            with suppress(OSError, ValueError, subprocess.SubprocessError):  # Some cards and drivers do not tell.
                percents = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout
                samples.append(statistics.fmean(map(float, percents.split())) / 100)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def busy_share(samples: Sequence[float]) -> str:
    return f"{statistics.fmean(samples):.0%}" if samples else "n/a"
