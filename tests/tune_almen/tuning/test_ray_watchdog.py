import os
import subprocess
import sys
from contextlib import contextmanager

import psutil

from tune_almen.tuning.ray_watchdog import RayProcesses

# For each line of its input it starts a child that does not name the folder, and prints the child's id.
PARENT = """
import subprocess, sys
children = []
print(flush=True)
for _ in sys.stdin:
    children.append(subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE))
    print(children[-1].pid, flush=True)
"""


@contextmanager
def parent(word):
    with subprocess.Popen([sys.executable, "-c", PARENT, word], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as each:
        each.stdout.readline()
        yield each


def start_child(process):
    process.stdin.write(b"\n")
    process.stdin.flush()
    return int(process.stdout.readline())


def test_early_and_late_descendants_are_found_and_no_other_process(tmp_path):
    processes = RayProcesses(os.getpid(), str(tmp_path))
    with parent(str(tmp_path)) as ours, parent("another folder") as other:
        early = start_child(ours)
        processes.look()
        late = start_child(ours)
        start_child(other)
        processes.look()
        assert {each.pid for each in processes.found} == {ours.pid, early, late}


def test_a_process_is_read_only_once(tmp_path, monkeypatch):
    processes, read, ppid = RayProcesses(os.getpid(), str(tmp_path)), [], psutil.Process.ppid
    monkeypatch.setattr(psutil.Process, "ppid", lambda process: read.append(process.pid) or ppid(process))
    with parent("another folder") as other:
        stranger = start_child(other)
        processes.look()
        assert stranger in read
        read.clear()
        processes.look()
        assert stranger not in read
