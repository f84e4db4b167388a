"""What the machines offer, and how it is shared out among trials."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil

from almen_runtime.errors import InputError
from almen_runtime.wording import counted
from search_spaces.schema import Resources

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


@dataclass(frozen=True)
class Footprint:
    """The bytes that one trial needs."""

    weights: int
    activations: int
    trained: float = 1.0
    """The share of the weights that is not frozen."""

    @property
    def state(self) -> int:
        """Weights, gradients and the optimizer's moments, which no smaller micro-batch reduces."""
        return int(self.weights * (1 + 3 * self.trained))

    def on_host(self, gpu: bool) -> int:
        # Beside Python and torch, the worker keeps the pretrained weights.
        return 700 * 2**20 + self.weights + (self.weights if gpu else self.state + self.activations)

    @property
    def on_gpu(self) -> int:
        return 500 * 2**20 + self.state + self.activations // 2


@dataclass(frozen=True)
class Allocation:
    at_once: int
    cpus: int
    """For each trial, as are the next two."""
    gpus: float
    memory: int
    limited_by_memory: bool = False
    most: int = 1
    """How many would run at once if there were more machines."""

    def fit_on(self, machine: Machine) -> int:
        by_gpus = machine.gpus * int(1 / self.gpus + 1e-9) if self.gpus else math.inf
        return int(min(machine.cpus // self.cpus, by_gpus, machine.memory // self.memory))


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
    with mock.patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": ",".join(names)} if names else {}):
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


def usable_memory(cgroups: Path = _CGROUPS) -> int:
    limits = _cgroup_files(cgroups, "memory", "memory.max") + _cgroup_files(cgroups, "memory", "memory.limit_in_bytes")
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(int(limit) - own for (limit,) in limits if limit.isdigit())])


@contextmanager
def driver_threads(most: int) -> Iterator[None]:
    """For the driver's own computing. torch knows neither a container's quota nor the cores that were asked for."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(min(before, usable_cpus(), most))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def gpus_per_trial(machines: list[Machine], asked: Resources) -> float:
    """Check what was asked for against what exists, and decide whether trials use GPUs."""
    cpus, gpus = max(m.cpus for m in machines), max(m.gpus for m in machines)
    place = "this machine has" if len(machines) == 1 else "the largest node has"
    exists = f"{place} {counted(cpus, 'CPU')} and {counted(gpus, 'GPU')}"
    coming = " If the cluster starts such nodes on demand, give --wait-for-nodes 10m." * bool(machines[0].node_id)
    if asked.gpus_per_trial and not gpus:
        raise InputError(
            f"--gpus-per-trial {asked.gpus_per_trial:g} was asked for, but {exists}. "
            f"Leave the flag out to train on CPUs, or check the driver and that torch is a CUDA build.{coming}"
        )
    if asked.gpus_per_trial and asked.gpus_per_trial > 1:
        raise InputError(f"--gpus-per-trial {asked.gpus_per_trial:g}: a trial trains on one GPU. Give 1 or a fraction.")
    if (asked.cpus_per_trial or 1) > cpus:
        raise InputError(f"--cpus-per-trial {asked.cpus_per_trial} was asked for, but {exists}. Ask for fewer.{coming}")
    return float(gpus > 0) if asked.gpus_per_trial is None else asked.gpus_per_trial


def allocate(machines: list[Machine], asked: Resources, footprints: dict[str, Footprint], useful: int) -> Allocation:
    """Share out the machines. `useful` is how many trials are worth running at once.

    Every trial is given the largest backbone's memory, because Ray reuses a worker only for an equal request.
    """
    gpus = gpus_per_trial(machines, asked)
    hosts = [m for m in machines if m.cpus >= (asked.cpus_per_trial or 1) and (m.gpus or not gpus)]
    if not hosts:
        raise InputError(f"No node has both a GPU and {counted(asked.cpus_per_trial or 1, 'CPU')}. Ask for fewer.")
    _check_room(hosts, gpus, footprints)
    memory = min(max(each.on_host(gpus > 0) for each in footprints.values()), max(m.memory for m in hosts))

    def capacity(cpus: int, memory: int) -> int:
        return sum(Allocation(1, cpus, gpus, memory).fit_on(machine) for machine in hosts)

    fewest_cpus = asked.cpus_per_trial or 1
    wanted = min(asked.max_concurrent or useful, capacity(fewest_cpus, 1))
    at_once = min(wanted, capacity(fewest_cpus, memory))
    # A trial on a GPU needs few threads. On CPUs, those that no further trial uses go to the running ones.
    most_cpus = asked.cpus_per_trial or (2 if gpus else max(m.cpus for m in hosts))
    cpus = max(count for count in range(fewest_cpus, most_cpus + 1) if capacity(count, memory) >= at_once)
    return Allocation(at_once, cpus, gpus, memory, at_once < wanted, asked.max_concurrent or useful)


def _check_room(hosts: list[Machine], gpus: float, footprints: dict[str, Footprint]) -> None:
    card = min((m.gpu_memory for m in hosts if m.gpu_memory), default=None)
    free = max(m.memory for m in hosts)
    for name, footprint in footprints.items():
        if not gpus and footprint.state > free:
            raise InputError(
                f"Training {name} needs at least {gigabytes(footprint.state)} of memory, and {gigabytes(free)} is "
                "free. Use a smaller backbone, or free some memory."
            )
        if gpus and card and (footprint.on_gpu if gpus <= 0.5 else footprint.state) > card / int(1 / gpus + 1e-9):
            raise InputError(
                f"Training {name} needs about {gigabytes(footprint.on_gpu)} on the GPU, and {gpus:g} of a card is "
                f"{gigabytes(card * gpus)}. Raise --gpus-per-trial, or use a smaller backbone."
            )


def fits_in_memory(machines: list[Machine], gpu: bool, size: float) -> bool:
    return any(size < ((machine.gpu_memory or math.inf) if gpu else machine.memory) for machine in machines)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{math.ceil(size / 1e6)} MB"
