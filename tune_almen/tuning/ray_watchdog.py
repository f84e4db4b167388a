"""A small process that outlives the driver, to end the Ray processes of a temporary folder and to remove it.

After `kill -9` the driver can clean nothing up, and Ray's agents would wait a minute for their dead cluster.
It runs as a script, with the driver's process id and the folder, and acts when the driver writes to it or dies.
"""

import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil

_DYING_SECONDS = 5


class RayProcesses:
    """The driver's children that name the folder, and their descendants.

    Agents and workers rename themselves, so they are known only by their parent, and only while it lives.
    """

    def __init__(self, driver: int, folder: str) -> None:
        self.found: set[psutil.Process] = set()
        self._driver, self._folder = driver, folder
        # In a virtual environment on Windows, a launcher stands between the driver and this process.
        self._settled = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}

    def look(self) -> None:
        """Only new processes are read, since reading all would take time from training."""
        living = set(psutil.pids())
        self._settled &= living
        for pid in living - self._settled:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.ppid() == self._driver:
                    # One that was just forked still has the driver's command line, so it is read again.
                    if not any(self._folder in word for word in process.cmdline()):
                        continue
                elif process.parent() not in self.found:
                    self._settled.add(pid)
                    continue
                self.found.update([process, *process.children(recursive=True)])
                self._settled.add(pid)


def _is_alive(process: psutil.Process | None) -> bool:
    """Not by `os.getppid`, which on Windows is the launcher's id, and stays the same when the parent dies."""
    with suppress(psutil.Error):
        return process is not None and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def watch(driver: int, folder: str) -> None:
    closed, processes, watched = threading.Event(), RayProcesses(driver, folder), None
    with suppress(psutil.Error):
        watched = psutil.Process(driver)

    def await_closing() -> None:
        os.read(0, 1)
        closed.set()

    threading.Thread(target=await_closing, daemon=True).start()
    last_look = False
    while not last_look:
        last_look = closed.wait(0.25) or not _is_alive(watched)
        processes.look()
    for process in processes.found:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + _DYING_SECONDS  # Windows removes no file that a process has open.
    while any(map(_is_alive, processes.found)) and time.monotonic() < deadline:
        time.sleep(0.02)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # SLURM and Kubernetes send it to every process of a job.
    watch(int(sys.argv[1]), sys.argv[2])
