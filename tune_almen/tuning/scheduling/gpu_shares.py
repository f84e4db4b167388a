"""How much of a GPU each job gets, where jobs share cards."""

from tune_almen.tuning.jobs import Job, RefitJob, TrainJob
from tune_almen.tuning.planning.allocation import Allocation, is_shared, larger_share
from tune_almen.tuning.planning.footprints import footprint_of
from tune_almen.tuning.scheduling.trial_queue import TrialQueue


class GpuShares:
    """A job gets the plan's share, unless its encoder is expected to need more, or has run out of memory."""

    def __init__(self, allocation: Allocation) -> None:
        self._allocation = allocation
        self._given: dict[str, tuple[str, float]] = {}
        """By a job's name: the work that it is one of, and its share."""
        self._least: dict[str, float] = {}

    def give(self, job: Job, queue: TrialQueue) -> None:
        work, share = job.name, self._allocation.gpus
        if is_shared(share) and isinstance(job, TrainJob | RefitJob):
            grid = queue.group(job.group).grid
            work, share = f"training {grid.backbone.name}", self._allocation.gpus_for(footprint_of(grid))
        self._given[job.name] = work, max(share, self._least.get(work, 0))

    def of(self, job: Job) -> float:
        return self._given[job.name][1]

    def places(self, job: Job) -> float:
        """For how many of the plan's trials at once it counts."""
        return self.of(job) / self._allocation.gpus if self._allocation.gpus else 1

    def grow(self, job: Job) -> float | None:
        """After it ran out of memory: what it and its like get from now on. None if it had its card to itself."""
        work, share = self._given[job.name]
        if not is_shared(share):
            return None
        self._least[work] = max(larger_share(share), self._least.get(work, 0))
        return self._least[work]
