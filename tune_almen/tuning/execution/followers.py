"""The further workers of a trial on several GPUs. They are actors in its placement group, and die with its leader."""

import uuid
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray.util import get_current_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

if TYPE_CHECKING:
    from tune_almen.training.data_parallel import Answer, Team


class _Follower:
    """Torch is imported late, here and below, so that the leader and its followers import it at the same time."""

    def __init__(self, threads: int) -> None:
        import torch
        from transformers.utils import logging as transformers_logging

        from tune_almen.training.data_parallel import Follower

        torch.set_num_threads(threads)
        transformers_logging.disable_progress_bar()
        self._follower = Follower()

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._follower, method)(*arguments)


def _result(reference: Any) -> Any:
    from tune_almen.training.data_parallel import LostFollower

    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise LostFollower(str(error)) from None


def _ask(actor: Any, *arguments: Any) -> "Answer":
    return partial(_result, actor.call.remote(*arguments))


def start_team(count: int, threads: int, folder: Path) -> "Team":
    """Start `count` followers in the bundles after this worker's own. `folder` is on their node."""
    group, remote = get_current_placement_group(), ray.remote(num_cpus=0, num_gpus=1)(_Follower)
    places = [PlacementGroupSchedulingStrategy(group, rank) for rank in range(1, count + 1)]
    actors = [remote.options(scheduling_strategy=place).remote(threads) for place in places]
    from tune_almen.training.data_parallel import Team

    return Team([partial(_ask, actor) for actor in actors], folder / f"tune-almen-team-{uuid.uuid4().hex}")
