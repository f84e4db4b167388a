"""Sharing out the machines among trials."""

import math
import sys
from dataclasses import dataclass, replace

from almen_runtime.errors import InputError
from almen_runtime.wording import counted
from search_spaces.schema import Resources
from tune_almen.tuning.planning.hardware import Machine

_SHARES = (0.25, 0.5)
"""Of a card, by default. Each worker on it costs memory, and with a few the card no longer waits for any."""
_MARGIN = 1.25
"""For the error in a footprint, and for what torch's allocator holds unused."""
_SHARING_HOST_BYTES = 4 * 2**30
"""What a further worker on a card should find free on the host, where CUDA's libraries take much."""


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

    def total(self, gpu: bool) -> int:
        return self.on_host(gpu) + (self.on_gpu if gpu else 0)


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
    shared_card: int = 0
    """The bytes of a card, if trials share one by default. A trial that needs more of it then gets more."""

    @property
    def workers(self) -> int:
        """The processes of one trial."""
        return max(1, int(self.gpus))

    def fit_on(self, machine: Machine) -> int:
        by_gpus = machine.gpus * _trials_a_card(self.gpus) // self.workers if self.gpus else math.inf
        return int(min(machine.cpus // self.cpus, by_gpus, machine.memory // self.memory))

    def gpus_for(self, footprint: Footprint) -> float:
        """For an encoder that may not have been known when the machines were shared out."""
        share = self.gpus
        while self.shared_card and is_shared(share) and _MARGIN * footprint.on_gpu > share * self.shared_card:
            share = larger_share(share)
        return share


def is_shared(gpus_per_trial: float) -> bool:
    return 0 < gpus_per_trial <= 0.5


def larger_share(share: float) -> float:
    return 2 * share if is_shared(2 * share) else 1.0


def _trials_a_card(gpus_per_trial: float) -> int:
    return max(1, int(1 / gpus_per_trial + 1e-9))


def gpus_per_trial(machines: list[Machine], asked: Resources) -> float:
    """Check what was asked for against what exists, and decide whether trials use GPUs."""
    cpus, gpus = max(m.cpus for m in machines), max(m.gpus for m in machines)
    place = "this machine has" if len(machines) == 1 else "the largest node has"
    exists = f"{place} {counted(cpus, 'CPU')} and {counted(gpus, 'GPU')}"
    coming = " If the cluster starts such nodes on demand, give --wait-for-nodes 10m." if machines[0].node_id else ""
    if asked.gpus_per_trial and not gpus:
        raise InputError(
            f"--gpus-per-trial {asked.gpus_per_trial:g} was asked for, but {exists}. "
            f"Leave the flag out to train on CPUs, or check the driver and that torch is a CUDA build.{coming}"
        )
    if asked.gpus_per_trial and asked.gpus_per_trial > 1:
        flag = f"--gpus-per-trial {asked.gpus_per_trial:g}"
        if asked.gpus_per_trial % 1:
            raise InputError(f"{flag}: a trial on several GPUs has each to itself. Give a whole number.")
        if asked.gpus_per_trial > gpus:
            raise InputError(f"{flag} was asked for, but {exists}. A trial's GPUs must be in one machine.{coming}")
        if sys.platform == "win32":
            raise InputError(f"{flag} needs NCCL, which torch lacks on Windows. Give 1, or use WSL.")
    if (asked.cpus_per_trial or 1) > cpus:
        raise InputError(f"--cpus-per-trial {asked.cpus_per_trial} was asked for, but {exists}. Ask for fewer.{coming}")
    return float(gpus > 0) if asked.gpus_per_trial is None else asked.gpus_per_trial


def allocate(machines: list[Machine], asked: Resources, footprints: dict[str, Footprint], useful: int) -> Allocation:
    """Share out the machines. `useful` is how many trials are worth running at once.

    Every trial is given the largest backbone's memory, because Ray reuses a worker only for an equal request.
    """
    gpus = gpus_per_trial(machines, asked)
    hosts = [m for m in machines if m.cpus >= (asked.cpus_per_trial or 1) and m.gpus >= gpus]
    if not hosts:
        needs = f"{counted(math.ceil(gpus), 'GPU')} and {counted(asked.cpus_per_trial or 1, 'CPU')}"
        raise InputError(f"No node has both {needs}. Ask for fewer.")
    _check_room(hosts, gpus, footprints)
    alone = _share_out(hosts, asked, gpus, footprints, useful)
    card = min(m.gpu_memory or 0 for m in hosts)
    if not (gpus and card) or asked.gpus_per_trial is not None or hosts[0].device == "mps":
        return alone
    for share in _SHARES:
        shared = replace(_share_out(hosts, asked, share, footprints, useful), shared_card=card)
        # Ray fills one card before the next, so with fewer trials than places, some cards would stay idle.
        fills_the_cards = shared.at_once * share >= sum(m.gpus for m in hosts)
        has_host_memory = all(m.memory >= _SHARING_HOST_BYTES * m.gpus / share for m in hosts)
        if fills_the_cards and has_host_memory and max(map(shared.gpus_for, footprints.values())) == share:
            return shared
    return alone


def _share_out(
    hosts: list[Machine], asked: Resources, gpus: float, footprints: dict[str, Footprint], useful: int
) -> Allocation:
    workers = max(1, int(gpus))
    memory = min(workers * max(each.on_host(gpus > 0) for each in footprints.values()), max(m.memory for m in hosts))

    def capacity(cpus: int, memory: int) -> int:
        return sum(Allocation(1, cpus, gpus, memory).fit_on(machine) for machine in hosts)

    fewest_cpus = asked.cpus_per_trial or 1
    wanted = min(asked.max_concurrent or useful, capacity(fewest_cpus, 1))
    at_once = min(wanted, capacity(fewest_cpus, memory))
    # A trial on a GPU needs few threads. On CPUs, those that no further trial uses go to the running ones.
    most_cpus = asked.cpus_per_trial or (2 * workers if gpus else max(m.cpus for m in hosts))
    cpus = max(count for count in range(fewest_cpus, most_cpus + 1) if capacity(count, memory) >= at_once)
    most = asked.max_concurrent or useful
    return Allocation(at_once, cpus, gpus, memory, limited_by_memory=at_once < wanted, most=most)


def _check_room(hosts: list[Machine], gpus: float, footprints: dict[str, Footprint]) -> None:
    card = min((m.gpu_memory for m in hosts if m.gpu_memory), default=None)
    free = max(m.memory for m in hosts)
    for name, footprint in footprints.items():
        if not gpus and footprint.state > free:
            raise InputError(
                f"Training {name} needs at least {gigabytes(footprint.state)} of memory, and {gigabytes(free)} is "
                "free. Use a smaller backbone, or free some memory."
            )
        needed = footprint.on_gpu if is_shared(gpus) else footprint.state  # Alone on a card, it can shrink its batches.
        if gpus and card and needed > card / _trials_a_card(gpus):
            share = min(gpus, 1)  # On several GPUs, each holds the whole model.
            mend = "Raise --gpus-per-trial, or use a smaller backbone" if share < 1 else "Use a smaller backbone"
            raise InputError(
                f"Training {name} needs about {gigabytes(footprint.on_gpu)} on the GPU, and {share:g} of a card is "
                f"{gigabytes(card * share)}. {mend}."
            )


def fits_in_memory(machines: list[Machine], allocation: Allocation, size: float) -> bool:
    """Whether a trial can have so many bytes, beside the others on its machine, or in its largest share of a card."""
    for machine in filter(allocation.fit_on, machines):
        if allocation.gpus:
            room = (machine.gpu_memory or math.inf) * (1 if allocation.shared_card else min(allocation.gpus, 1))
        else:
            room = machine.memory / min(allocation.at_once, allocation.fit_on(machine))
        if size >= room:
            return False
    return True


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{math.ceil(size / 1e6)} MB"
