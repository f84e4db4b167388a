import os
from types import SimpleNamespace

import pytest

from almen_runtime.errors import InputError
from search_spaces.schema import Resources
from tune_almen.tuning.planning.allocation import Footprint, allocate
from tune_almen.tuning.planning.hardware import Machine, usable_cpus, usable_memory

GB = 10**9
SMALL, LARGE = Footprint(GB // 8, 0), Footprint(6 * GB // 4, GB)


def shares(machines, footprint=SMALL, useful=100, **asked):
    allocation = allocate(machines, Resources(**asked), {"small": SMALL, "model": footprint}, useful)
    return allocation.at_once, allocation.cpus, allocation.gpus


def test_cpus_are_shared_out():
    machine = [Machine(8, 0, 64 * GB)]
    assert shares(machine) == (8, 1, 0)
    assert shares(machine, useful=2) == (2, 4, 0)
    assert shares(machine, max_concurrent=1) == (1, 8, 0)
    assert shares(machine, cpus_per_trial=3) == (2, 3, 0)


def test_two_large_models_are_not_started_where_one_fits():
    assert shares([Machine(8, 0, 14 * GB)], LARGE) == (1, 8, 0)
    assert shares([Machine(8, 0, 14 * GB)], LARGE, max_concurrent=4) == (1, 8, 0)
    assert shares([Machine(8, 0, 14 * GB)] * 2, LARGE) == (2, 8, 0)
    with pytest.raises(InputError, match=r"model needs at least 6\.0 GB of memory, and 4\.0 GB is free"):
        shares([Machine(8, 0, 4 * GB)], LARGE)


def test_gpus_are_used_whole_in_fractions_or_not_at_all():
    machine = [Machine(16, 2, 64 * GB, 16 * GB)]
    assert shares(machine, gpus_per_trial=1) == (2, 2, 1)
    assert shares(machine, gpus_per_trial=0.5) == (4, 2, 0.5)
    assert shares(machine, gpus_per_trial=0.4) == (4, 2, 0.4)
    assert shares(machine, gpus_per_trial=0) == (16, 1, 0)
    with pytest.raises(InputError, match="Raise --gpus-per-trial"):
        shares(machine, LARGE, gpus_per_trial=0.25)


def test_a_gpu_that_is_not_there():
    with pytest.raises(InputError, match="--gpus-per-trial 1 was asked for, but this machine has 4 CPUs and 0 GPUs"):
        shares([Machine(4, 0, 8 * GB)], gpus_per_trial=1)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "150000 100000", "memory.max": str(4 * GB)},
        {
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": str(4 * GB),
        },
    ],
    ids=["v2", "v1"],
)
def test_container_limits(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    assert usable_cpus(tmp_path) == 1
    assert usable_memory(tmp_path) < 4 * GB


@pytest.mark.parametrize(
    ("job", "gigabytes"),
    [
        ({"MEM_PER_NODE": 16 * 1024}, 16),
        ({"MEM_PER_CPU": 4 * 1024, "CPUS_ON_NODE": 8}, 32),
        ({"MEM_PER_GPU": 24 * 1024, "GPUS_ON_NODE": 2}, 48),
        ({"MEM_PER_NODE": 0}, 512),
    ],
)
def test_a_slurm_job_has_its_own_memory_and_not_the_nodes(tmp_path, monkeypatch, job, gigabytes):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=512 * 2**30))
    monkeypatch.setattr(os, "environ", {f"SLURM_{name}": str(value) for name, value in job.items()})
    assert gigabytes - 8 < usable_memory(tmp_path) / 2**30 <= gigabytes


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_cpu_affinity(tmp_path):
    (tmp_path / "cpu.max").write_text("max 100000")
    allowed = os.sched_getaffinity(0)
    assert usable_cpus(tmp_path) == len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cpus(tmp_path) == 1
    finally:
        os.sched_setaffinity(0, allowed)
