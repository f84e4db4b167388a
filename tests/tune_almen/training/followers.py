"""A follower in a plain process."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import torch

from tune_almen.training.data_parallel import Follower, Team

_FOLLOWER = Follower()


def _call(method, *arguments):
    torch.set_num_threads(1)
    return getattr(_FOLLOWER, method)(*arguments)


@contextmanager
def team_of_two(folder):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            yield Team([lambda *arguments: pool.submit(_call, *arguments).result], folder / "meeting")
        finally:
            if torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()
