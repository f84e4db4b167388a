"""Starting the Ray of a search on one machine.

The driver and each worker take seconds to import torch and transformers. So where the size of Ray can be told without
the plan, it starts first, and they all import at the same time. A task cannot do that for a trial, since Ray makes no
actor of a process that has run one.
"""

import math
import os
import sys
from contextlib import ExitStack, chdir
from dataclasses import replace

from almen_runtime.rows.task_info import TaskInfo
from search_spaces.schema import Space
from tune_almen.tuning.environment import environment
from tune_almen.tuning.local_ray import PACKAGES, local_ray
from tune_almen.tuning.planning.allocation import Allocation
from tune_almen.tuning.planning.checks import grid_points
from tune_almen.tuning.planning.hardware import (
    Machine,
    may_have_gpu,
    only_usable_cards,
    this_machine,
    usable_cpus,
    usable_memory,
)

_EARLY_OBJECT_BYTES = 50 * 2**20
"""Room for some ten million tokens. For more, Ray is started again."""
_MOST_EARLY_WORKERS = 4
_WORKER_BYTES = 2 * 2**30
"""A worker that the plan turns out not to need keeps a third of this."""


class PrivateRay:
    def __init__(self) -> None:
        self._stack = ExitStack()
        self._early_workers, self._memory_before = 0, 0

    def start_early(self, space: Space, info: TaskInfo, threads: int = 1) -> None:
        """Start now, if that saves time and can disturb nothing. A worker has at least `threads`, if it can."""
        asked = space.resources
        # Ray must be told of GPUs, and only torch can count them.
        may_use_gpu = may_have_gpu() if asked.gpus_per_trial is None else asked.gpus_per_trial > 0
        if "torch" in sys.modules or may_use_gpu:
            return
        cpus, self._memory_before = usable_cpus(), usable_memory()
        by_default = max(1, cpus // (asked.cpus_per_trial or threads))
        workers = min(asked.max_concurrent or by_default, cpus // (asked.cpus_per_trial or 1), grid_points(space, info))
        if not (early := min(workers, _MOST_EARLY_WORKERS, self._memory_before // _WORKER_BYTES)):
            return
        if PACKAGES.name not in ("site-packages", "dist-packages"):  # Ray sets a worker's path only with its first job.
            paths = os.pathsep.join(filter(None, [str(PACKAGES), os.environ.get("PYTHONPATH")]))
            self._stack.enter_context(environment({"PYTHONPATH": paths}))
        with chdir(PACKAGES):
            self._stack.enter_context(local_ray(early, 0, _EARLY_OBJECT_BYTES, f"{__package__}.preload"))
        self._early_workers = early

    def machine(self) -> Machine:
        """The plan counts the workers' memory, so what early ones have taken is still free."""
        machine = this_machine()
        return replace(machine, memory=self._memory_before) if self._early_workers else machine

    def start(self, allocation: Allocation, object_bytes: int) -> float:
        """Have a Ray that suits the plan, and return how many of its CPUs a trial is to reserve."""
        wastes_memory = allocation.limited_by_memory and allocation.at_once < self._early_workers
        if self._early_workers and not (allocation.gpus or wastes_memory) and object_bytes <= _EARLY_OBJECT_BYTES:
            # Its CPUs only set how many processes it began with. A worker chooses its own number of threads.
            return min(1, math.floor(1000 * self._early_workers / allocation.at_once) / 1000)
        self.close()
        gpus = this_machine().gpus if allocation.gpus else 0
        with chdir(PACKAGES):
            self._stack.enter_context(only_usable_cards())
            self._stack.enter_context(local_ray(allocation.at_once * allocation.cpus, gpus, object_bytes))
        return allocation.cpus

    def close(self) -> None:
        self._early_workers = 0
        self._stack.close()
