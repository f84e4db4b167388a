"""Looking at an existing Ray cluster before any training."""

import tempfile
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from search_spaces.errors import InputError
from tune_almen.store.files import PARTIAL_PREFIX, nearest_existing
from tune_almen.tuning.planning.hardware import Machine

_PROBE_SECONDS = 120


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


def check_nodes(machines: list[Machine], run_folder: Path) -> None:
    """Refuse nodes that lack tune-almen, or that cannot read and write where the run is."""

    # Nested, so that Ray sends the function itself, and a node without the package can still answer.
    def probe(marker: str) -> str | None:
        import importlib.util
        import os

        if importlib.util.find_spec("tune_almen") is None:
            return "does not have tune-almen installed. Install the same version on every node."
        if not os.access(marker, os.R_OK | os.W_OK):
            return (
                f"cannot see, or cannot write to, the run folder {run_folder}. "
                "Put --out on a file system that all nodes mount at the same path."
            )
        return None

    with tempfile.NamedTemporaryFile(dir=nearest_existing(run_folder), prefix=PARTIAL_PREFIX) as marker:
        remote = ray.remote(num_cpus=0)(probe)
        answers = [
            remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(m.node_id, soft=False)).remote(
                marker.name
            )
            for m in machines
        ]
        for machine, answer in zip(machines, answers, strict=True):
            try:
                problem = ray.get(answer, timeout=_PROBE_SECONDS)
            except ray.exceptions.RayError as error:
                problem = f"did not answer ({error}). Restart it, or remove it from the cluster."
            if problem:
                raise InputError(f"The node {machine.name} {problem}")
