"""Training one model in several processes of a machine, each of which computes the gradient of a part of the batch.

The leader alone has the schedule, the optimizer's state and the checkpoints. At each step it sends its weights and
gets the followers' gradients back, so a follower has nothing that could drift, or that a resumed trial must restore.
"""

import os
import socket
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed

from tune_almen.training.finetuner import FineTuner
from tune_almen.training.freezing import begin_training
from tune_almen.training.scoring import free_gpu_memory

_TIMEOUT = timedelta(minutes=2)
"""No exchange waits for any computing, so only one with a process that has died takes this long."""

Answer = Callable[[], Any]
"""Waits for a method's result, and raises its error."""
Ask = Callable[..., Answer]
"""Starts the named method of a `Follower` in another process, after those that were started before."""


class LostFollower(Exception):
    """A follower's process is gone. The team cannot be used again."""

    def __str__(self) -> str:
        return f"the worker on one of its other GPUs is gone ({' '.join(super().__str__().split())[:150]})"


def _join(meeting: Path, rank: int, size: int, device: str) -> None:
    """They meet through a file, since torch's TCP store would listen on every address."""
    loopback = socket.if_indextoname(1)
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=f"={loopback}", NCCL_IB_DISABLE="1")
    store, backend = distributed.FileStore(str(meeting), size), "gloo" if device == "cpu" else "nccl"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=_TIMEOUT)


class _Replica(FineTuner):
    """Its weights and gradients travel in one flat buffer."""

    def __init__(self, rank: int, size: int, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._own = slice(rank, None, size)
        self._trained = [each for each in self._parameters if each.requires_grad]
        sizes = [each.numel() for each in self._trained]
        self._buffer = torch.empty(sum(sizes), device=self._device)
        self._pieces = [part.view_as(each) for part, each in zip(self._buffer.split(sizes), self._trained, strict=True)]


class _FollowingTuner(_Replica):
    def compute(self, rows: np.ndarray, step: int, micro_batch: int, scaler: dict[str, Any]) -> tuple[float, set[int]]:
        """Leaves the gradient in the buffer. Returns its part of the loss, and which weights have a gradient."""
        distributed.broadcast(self._buffer, 0)
        for parameter, piece in zip(self._trained, self._pieces, strict=True):
            parameter.detach().copy_(piece)
        self.step = step
        self.limit_micro_batch(micro_batch)
        self._scaler.load_state_dict(scaler)
        begin_training(self._model)
        loss = self._fit_gradient(rows).item()
        gradients = {index: each.grad for index, each in enumerate(self._trained) if each.grad is not None}
        self._buffer.zero_()
        for index, gradient in gradients.items():
            self._pieces[index].copy_(gradient)
        self._optimizer.zero_grad()
        return loss, set(gradients)

    def send(self) -> None:
        distributed.reduce(self._buffer, 0)


class Follower:
    """It has a copy of each of the leader's models, of which there are several with folds."""

    def __init__(self) -> None:
        self._tuners: list[_FollowingTuner] = []

    def join(self, meeting: Path, rank: int, size: int, device: str) -> None:
        _join(meeting, rank, size, device)

    def add(self, rank: int, size: int, arguments: Sequence[Any], device: str) -> None:
        self._tuners.append(_FollowingTuner(rank, size, *arguments, device=device))

    def compute(self, number: int, *arguments: Any) -> tuple[float, set[int]]:
        return self._tuners[number].compute(*arguments)

    def send(self, number: int) -> None:
        self._tuners[number].send()

    def clear(self) -> None:
        self._tuners.clear()
        free_gpu_memory()


class Team:
    """The leader's hold on its followers. `meeting` is the name for a new file."""

    def __init__(self, followers: Sequence[Ask], meeting: Path) -> None:
        self._followers, self._meeting = followers, meeting
        self._tuners = 0

    def ask(self, method: str, *arguments: Any) -> list[Answer]:
        return [ask(method, *arguments) for ask in self._followers]

    def tuner(self, *arguments: Any, device: str) -> FineTuner:
        """It takes the arguments of a `FineTuner`, and trains as that would. Only its dropout draws other numbers."""
        size, ranked = 1 + len(self._followers), list(enumerate(self._followers, 1))
        added = [ask("add", rank, size, arguments, device) for rank, ask in ranked]
        number, self._tuners = self._tuners, self._tuners + 1
        tuner = _LeadingTuner(self, number, size, *arguments, device=device)
        _results(added)
        if not distributed.is_initialized():
            joined = [ask("join", self._meeting, rank, size, device) for rank, ask in ranked]
            _or_lost(_join, self._meeting, 0, size, device)
            _results(joined)
        return tuner

    def clear(self) -> None:
        """Let the followers drop their models."""
        self._tuners = 0
        self.ask("clear")


class _LeadingTuner(_Replica):
    def __init__(self, team: Team, number: int, size: int, *arguments: Any, device: str) -> None:
        super().__init__(0, size, *arguments, device=device)
        self._team, self._number = team, number

    def _fit_gradient(self, rows: np.ndarray) -> torch.Tensor:
        state = (self.step, self._micro_batch, self._scaler.state_dict())
        computed = self._team.ask("compute", self._number, rows, *state)
        for parameter, piece in zip(self._trained, self._pieces, strict=True):
            piece.copy_(parameter.detach())
        _or_lost(distributed.broadcast, self._buffer, 0)
        loss = super()._fit_gradient(rows)
        # Waiting here means that one who fails, as for lack of memory, leaves nobody stuck in the next exchange.
        losses, with_gradient = zip(*_results(computed), strict=True)
        self._team.ask("send", self._number)
        _or_lost(distributed.reduce, self._buffer.zero_(), 0)
        for index in set().union(*with_gradient):
            parameter, piece = self._trained[index], self._pieces[index]
            parameter.grad = piece.clone() if parameter.grad is None else parameter.grad.add_(piece)
        return loss + sum(losses)


def _results(answers: Sequence[Answer]) -> list[Any]:
    return [answer() for answer in answers]


def _or_lost(exchange: Callable[..., Any], *arguments: Any) -> None:
    try:
        exchange(*arguments)
    except RuntimeError as error:
        raise LostFollower(str(error)) from error
