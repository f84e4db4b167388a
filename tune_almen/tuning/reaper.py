"""A small process that outlives the driver, to end the Ray processes of a temporary folder and to remove it.

After `kill -9` the driver can clean nothing up, and Ray's agents would wait a minute for their dead cluster.
It runs as a script, with the driver's process id and the folder, and acts when the driver writes to it or dies.
"""

import os
import shutil
import sys
import threading
from contextlib import suppress

import psutil


def watch(driver: int, folder: str) -> None:
    closed, found = threading.Event(), set[psutil.Process]()

    def await_closing() -> None:
        os.read(0, 1)
        closed.set()

    threading.Thread(target=await_closing, daemon=True).start()
    last_look = False
    while not last_look:
        last_look = closed.wait(0.25) or os.getppid() != driver
        # Agents and workers rename themselves, so they are known only by their parent, and only while it lives.
        with suppress(psutil.Error):
            for child in psutil.Process(driver).children():
                with suppress(psutil.Error):
                    if child.pid != os.getpid() and any(folder in word for word in child.cmdline()):
                        found.update([child, *child.children(recursive=True)])
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    watch(int(sys.argv[1]), sys.argv[2])
