"""How many jobs can run at once, on a cluster whose nodes come and go."""

import time

from ray.tune import PlacementGroupFactory

from almen_runtime.command import Notify
from almen_runtime.errors import WorkError
from almen_runtime.wording import counted, duration
from tune_almen.tuning.planning.allocation import Allocation
from tune_almen.tuning.planning.cluster import FIRST_NODE_SECONDS, Demand, cluster_machines

_POLL_SECONDS = 2.0
_BUSY_SECONDS = 60.0


class Capacity:
    """Of a private Ray, which never changes."""

    on_cluster = False

    def __init__(self, allocation: Allocation) -> None:
        self.at_once = allocation.at_once
        self.resources: dict[str, float] = {"CPU": allocation.cpus, "GPU": allocation.gpus}

    def placement(self, gpus: float) -> PlacementGroupFactory:
        """For a job with so many GPUs: a bundle for its worker, and on the same node one for each further GPU."""
        followers = [{"GPU": 1.0} for _ in range(1, int(gpus))]
        return PlacementGroupFactory([self.resources | {"GPU": min(gpus, 1)}, *followers], strategy="STRICT_PACK")

    def update(self, wanted: int, is_running: bool) -> None:
        """`wanted` jobs could be under way now, and `is_running` says whether any is."""

    def close(self) -> None:
        """The search is over."""


class ClusterCapacity(Capacity):
    on_cluster = True

    def __init__(
        self, allocation: Allocation, most: int, wait_seconds: float | None, notify: Notify, *, grows: bool
    ) -> None:
        """Up to `most` run at once. Without a node for a trial it waits, by default longer if the cluster `grows`."""
        super().__init__(allocation)
        self._grows = grows
        self.resources["memory"] = allocation.memory  # A private Ray has only the CPUs for the trials that fit.
        self._allocation, self._most, self._wait_seconds, self._notify = allocation, most, wait_seconds, notify
        self._demand, self._room = Demand(self.resources), allocation.at_once
        self._polled = self._last_running = self._last_room = time.monotonic()

    def update(self, wanted: int, is_running: bool) -> None:
        now = time.monotonic()
        if is_running:
            self._last_running = now
        if now - self._polled < _POLL_SECONDS:
            return
        self._polled, before = now, self._room
        self._room = min(self._most, sum(map(self._allocation.fit_on, cluster_machines())))
        self._grows |= self._room > before
        wait_seconds = self._wait_seconds or (FIRST_NODE_SECONDS if self._grows else _BUSY_SECONDS)
        self.at_once = max(1, self._room)  # A trial that waits is what asks an autoscaler for the first node.
        self._demand.keep(min(self._most, wanted) - self.at_once)
        needs = f"{counted(self._allocation.cpus, 'CPU')} and {counted(self._allocation.gpus, 'GPU')}"
        if self._room:
            self._last_room = now
        elif now - self._last_room > wait_seconds:
            raise WorkError(
                f"No node is left that has the {needs} of a trial. Add one, then run the same command to continue. "
                "--wait-for-nodes makes it wait longer."
            )
        if self._room != before:
            wait = f" Waiting up to {duration(wait_seconds)} for a node with {needs}." if not self._room else ""
            self._notify(f"The cluster now has room for {counted(self._room, 'trial')} at once.{wait}")
        if self._room and now - self._last_running > _BUSY_SECONDS:
            self._notify(f"Waiting for {needs}, which other work on the cluster holds.")
            self._last_running = now

    def close(self) -> None:
        self._demand.keep(0)
