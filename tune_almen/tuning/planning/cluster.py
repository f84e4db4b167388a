"""Looking at an existing Ray cluster, and asking it for more nodes."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from typing import Any

import ray
from ray.util import placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from almen_runtime.command import Notify
from almen_runtime.errors import InputError, WorkError
from almen_runtime.wording import counted, duration
from search_spaces.schema import Resources
from tune_almen.tuning.planning.hardware import Machine, may_have_gpu, this_machine

FIRST_NODE_SECONDS = 600.0
"""How long a cluster may take to start a node."""
_PROBE_SECONDS = 120
_MOST_DEMAND = 16


def cluster_machines() -> list[Machine]:
    return [
        Machine(
            cpus=int(node["Resources"].get("CPU", 0)),
            gpus=int(node["Resources"].get("GPU", 0)),
            memory=int(node["Resources"].get("memory", 0)),
            node_id=node["NodeID"],
            name=f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, node {node['NodeID'][:8]})",
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


class Demand:
    """Placement groups that wait, which is what makes an autoscaler add nodes.

    Unlike Ray's `request_resources`, they end with a driver that is killed, and leave other jobs' requests alone.
    """

    def __init__(self, resources: Mapping[str, float]) -> None:
        self._bundle = {name: amount for name, amount in resources.items() if amount}
        self._groups: list[Any] = []

    def keep(self, count: int) -> None:
        """One that has found room gives it up, since the room is for a trial."""
        count = max(0, min(count, _MOST_DEMAND))
        waiting = [group for group in self._groups if count and placement_group_table(group)["state"] != "CREATED"]
        has_yielded = len(waiting) < len(self._groups)
        for group in self._groups:
            if group not in waiting[:count]:
                remove_placement_group(group)
        self._groups = waiting[:count]
        if not has_yielded:
            self._groups += [placement_group([self._bundle]) for _ in range(count - len(self._groups))]


def machines_for(asked: Resources, notify: Notify, *, may_wait: bool) -> list[Machine]:
    """The cluster's nodes, once it has one that could run a trial. It may be about to start its first."""
    machines = _awaited_machines(asked, notify, may_wait)
    return machines if asked.gpus_per_trial == 0 else _with_gpu_memory(machines)


def _gpu_memory() -> int | None:
    return this_machine().gpu_memory if may_have_gpu() else None


def _with_gpu_memory(machines: list[Machine]) -> list[Machine]:
    """Ray only counts a node's GPUs, so the node is asked. One that cannot say is left to `check_nodes`."""
    # It reserves no GPU, since other work may hold them all, and its process ends so as to keep nothing on one.
    remote = ray.remote(num_cpus=0, max_calls=1)(_gpu_memory)
    answers = {machine: _start_on(machine, remote) for machine in machines if machine.gpus}
    sizes = {}
    for machine, answer in answers.items():
        with suppress(ray.exceptions.RayError):
            sizes[machine] = ray.get(answer, timeout=_PROBE_SECONDS)
    return [replace(machine, gpu_memory=sizes.get(machine)) for machine in machines]


def _start_on(machine: Machine, remote: Any) -> Any:
    return remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(machine.node_id, soft=False)).remote()


def _awaited_machines(asked: Resources, notify: Notify, may_wait: bool) -> list[Machine]:
    cpus, gpus = asked.cpus_per_trial or 1, math.ceil(asked.gpus_per_trial or 0)

    def has_room(machines: list[Machine]) -> bool:
        return any(machine.cpus >= cpus and machine.gpus >= gpus for machine in machines)

    machines = cluster_machines()
    is_empty = not any(machine.cpus for machine in machines)
    if has_room(machines) or not (is_empty or (may_wait and asked.wait_for_nodes)):
        return machines
    if not may_wait:
        raise InputError("The cluster has no node with a CPU yet, so there is nothing to plan for. Start one first.")
    seconds = asked.wait_for_nodes or FIRST_NODE_SECONDS
    needs = counted(cpus, "CPU") + {0: "", 1: " and a GPU"}.get(gpus, f" and {gpus} GPUs")
    notify(f"The cluster has no node with {needs} yet. Waiting up to {duration(seconds)} for one.")
    demand, deadline = Demand({"CPU": cpus, "GPU": gpus}), time.monotonic() + seconds
    try:
        demand.keep(1)
        while not has_room(machines := cluster_machines()):
            if time.monotonic() > deadline:
                raise WorkError(
                    f"No node with {needs} joined the cluster in {duration(seconds)}. Check that it can start one, "
                    "or give a longer --wait-for-nodes."
                )
            time.sleep(0.25)
    finally:
        demand.keep(0)
    return [replace(machine, was_awaited=True) for machine in machines]


def check_nodes(machines: list[Machine]) -> None:
    """Refuse nodes that lack tune-almen, or have another version of it."""

    # Nested, so that Ray sends the function itself, and a node without the package can still answer.
    def version() -> str | None:
        import importlib.util

        if importlib.util.find_spec("tune_almen") is None:
            return None
        return next((each.version for each in metadata.distributions(name="tune-almen")), "")

    remote, own = ray.remote(num_cpus=0)(version), version()
    answers = [_start_on(machine, remote) for machine in machines]
    for machine, answer in zip(machines, answers, strict=True):
        try:
            found = ray.get(answer, timeout=_PROBE_SECONDS)
        except ray.exceptions.RayError as error:
            if machine.node_id not in (each.node_id for each in cluster_machines()):  # It was scaled down or preempted.
                continue
            raise InputError(
                f"The node {machine.name} did not answer ({error}). Restart it, or remove it from the cluster."
            ) from None
        if found is None or (found and own and found != own):
            has = "does not have tune-almen installed" if found is None else f"has tune-almen {found}, and not {own}"
            raise InputError(f"The node {machine.name} {has}. Install the same version on every node.")
