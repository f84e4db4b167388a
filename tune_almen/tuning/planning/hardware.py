"""What a machine offers: its CPUs, GPUs and memory."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tune_almen.tuning.environment import environment

_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: int
    memory: int
    """Bytes free for trials."""
    gpu_memory: int | None = None
    """Bytes on the smallest card, if known."""
    node_id: str = ""
    name: str = "this machine"
    device: str = "cpu"
    """torch's name for the first GPU of this very machine."""
    notes: tuple[str, ...] = ()
    """Why a GPU of it is not counted."""
    was_awaited: bool = False
    """Whether it joined its cluster while the search waited."""


def this_machine() -> Machine:
    from tune_almen.training.gpus import usable_gpus  # It imports torch.

    gpus = usable_gpus()
    smallest = min(gpus.memory.values(), default=None)
    return Machine(usable_cpus(), len(gpus.memory), usable_memory(), smallest, device=gpus.first, notes=gpus.notes)


def may_have_gpu() -> bool:
    """A guess that needs no torch, from the device files of NVIDIA, ROCm and WSL."""
    return sys.platform != "linux" or any(Path("/dev", name).exists() for name in ("nvidiactl", "kfd", "dxg"))


@contextmanager
def only_usable_cards() -> Iterator[None]:
    """For starting Ray, which would also hand out a card that torch cannot use."""
    from tune_almen.training.gpus import usable_gpus

    gpus, visible = usable_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [visible.split(",")[index] if visible else str(index) for index in gpus.memory if gpus.notes]
    with environment({"CUDA_VISIBLE_DEVICES": ",".join(names)} if names else {}):
        yield


def _cgroup_files(root: Path, controller: str, name: str) -> list[list[str]]:
    """The words of a file in this process's control group and in each one above it, for cgroups v2 and v1."""
    try:
        own = [line.split(":", 2)[2].lstrip("/") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    except OSError:
        own = []
    groups = {Path(), *map(Path, own), *(parent for path in own for parent in Path(path).parents)}
    files = [base / group / name for base in (root, root / controller) for group in sorted(groups)]
    return [file.read_text().split() for file in files if file.is_file()]


def usable_cpus(cgroups: Path = _CGROUPS) -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    old_style = zip(*(_cgroup_files(cgroups, "cpu", f"cpu.cfs_{part}_us") for part in ("quota", "period")), strict=True)
    quotas = _cgroup_files(cgroups, "cpu", "cpu.max") + [quota + period for quota, period in old_style]
    return max(1, min([cpus, *(int(quota) // int(period) for quota, period in quotas if quota.isdigit())]))


def _slurm_memory() -> int:
    """The bytes that a SLURM job has on this node, or 0. Not every site turns them into a control group's limit."""

    def number(name: str) -> int:
        return int(os.environ.get(f"SLURM_{name}") or 0)

    by_cpus, by_gpus = number("MEM_PER_CPU") * number("CPUS_ON_NODE"), number("MEM_PER_GPU") * number("GPUS_ON_NODE")
    return 2**20 * (number("MEM_PER_NODE") or by_gpus or by_cpus)


def usable_memory(cgroups: Path = _CGROUPS) -> int:
    files = _cgroup_files(cgroups, "memory", "memory.max") + _cgroup_files(cgroups, "memory", "memory.limit_in_bytes")
    limits = [int(limit) for (limit,) in files if limit.isdigit()]
    if of_the_job := _slurm_memory():
        limits.append(of_the_job)
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - own for limit in limits)])


@contextmanager
def driver_threads(most: int | None) -> Iterator[int]:
    """For the driver's own computing. torch knows neither a container's quota nor the cores that were asked for."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(min(before, usable_cpus(), most or before))
    try:
        yield torch.get_num_threads()
    finally:
        torch.set_num_threads(before)
