import os
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tune_almen.tuning import ray_watchdog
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


def test_a_launcher_between_it_and_the_driver_is_not_taken_for_the_drivers_death_or_for_ray(tmp_path):
    """A virtual environment on Windows starts Python so."""
    folder, launcher = tmp_path / "ray", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    folder.mkdir()
    words = [sys.executable, "-c", launcher, sys.executable, "-P", ray_watchdog.__file__, str(os.getpid()), str(folder)]
    with parent(str(folder)) as ray, subprocess.Popen(words, stdin=subprocess.PIPE) as watchdog:
        with pytest.raises(subprocess.TimeoutExpired):
            watchdog.wait(1)
        assert ray.poll() is None
        watchdog.communicate(b".")
        assert (watchdog.returncode, ray.wait(10), folder.exists()) == (0, -9, False)
