"""The packed pass's training steps as CUDA graphs.

With short texts, launching a step's thousands of kernels takes several times as long as running them. A graph launches
them all at once, but holds one shape, so each batch is filled up to the next of a few.
"""

import functools
import gc
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from tune_almen.training.batches import DeviceTokens
from tune_almen.training.packed.encoder import Batch, PackedForward
from tune_almen.training.torch_internals import zero_all

# Widths, sequences and tokens are rounded up by these, so that a data set needs only a few graphs.
_NARROWEST = 32
_SEQUENCES_STEP = 8
_TOKENS_STEP = 128
# Batches of more tokens keep the device busy without a graph, and would only pay for the filling.
_MOST_TOKENS = 6000

Shape = tuple[int, int, int]
"""Sequences, tokens and the width of attention."""


def filled_batch(packed: PackedForward, tokens: DeviceTokens, sequences: np.ndarray) -> tuple[Batch, Shape]:
    """`sequences`, and after them fillers whose outputs are to be dropped, so that they have no gradient either."""
    lengths = tokens.lengths[sequences]
    real, width = int(lengths.sum()), min(_next_width(int(lengths.max())), tokens.longest)
    step = max(_TOKENS_STEP, 2 ** real.bit_length() // 16) if width > 1 else 1
    # So many fillers, of 1 to `width` tokens each, can make up any remainder.
    count = _round_up(len(lengths) + math.ceil(step / max(1, width - 1)), _SEQUENCES_STEP)
    fillers = count - len(lengths)
    total = _round_up(real + fillers, step)
    starts = np.concatenate([tokens.data.sequence_starts[sequences], np.zeros(fillers, dtype=np.int64)])
    lengths = np.concatenate([lengths, (total - real + np.arange(fillers)) // fillers])
    return packed.batch(tokens, starts, lengths, width), (count, total, width)


def _round_up(number: int, step: int) -> int:
    return math.ceil(number / step) * step


def _next_width(length: int) -> int:
    """The next of 32, 48, 64, 96, 128, ..."""
    power = 1 << (length - 1).bit_length()
    return max(_NARROWEST, power * 3 // 4 if length <= power * 3 // 4 else power)


@dataclass(frozen=True, eq=False)
class _Recording:
    """The two passes of one shape, and the tensors that they read and write."""

    batch: Batch
    forward: torch.cuda.CUDAGraph
    outputs: Tensor
    backward: torch.cuda.CUDAGraph
    outputs_gradient: Tensor


class GraphedForward:
    """All graphs share their working memory, so each call's backward pass must come before the next call."""

    def __init__(self, model: PreTrainedModel, notes: list[str]) -> None:
        self._model, self._notes = model, notes
        self._packed = PackedForward(model)
        self._recordings: dict[Shape, _Recording] = {}
        self._gradients: dict[Tensor, Tensor] = {}
        """For each parameter, the tensor to which the graphs add its gradient."""
        # ROCm's builds call their cards "cuda" too, but recording has never run on one.
        self._recordable: bool | None = False if torch.version.hip else None

    def __call__(self, tokens: DeviceTokens, sequences: np.ndarray) -> Tensor:
        if self._model.training and self._recordable is None:
            small = len(sequences) * tokens.lengths.mean() <= _MOST_TOKENS
            self._recordable = bool(small) and self._warm_up(filled_batch(self._packed, tokens, sequences)[0])
        if not (self._model.training and self._recordable):
            return self._packed(tokens, sequences)
        batch, shape = filled_batch(self._packed, tokens, sequences)
        if shape not in self._recordings:
            self._recordings[shape] = self._record(batch)
        recording = self._recordings[shape]
        for recorded, new in zip(recording.batch.tensors, batch.tensors, strict=True):
            recorded.copy_(new)
        recording.forward.replay()
        outputs = recording.outputs.clone().requires_grad_()
        outputs.register_hook(functools.partial(self._backward, recording))
        return outputs[: len(sequences)]

    def _backward(self, recording: _Recording, gradient: Tensor) -> None:
        self._attach_gradients()
        recording.outputs_gradient.copy_(gradient)
        recording.backward.replay()

    def _attach_gradients(self) -> None:
        """`zero_grad` takes them away, which stands for zeros."""
        if not self._gradients:
            self._gradients = {each: torch.empty_like(each) for each in self._model.parameters() if each.requires_grad}
        if next(iter(self._gradients)).grad is None:
            zero_all(list(self._gradients.values()))
            for parameter, gradient in self._gradients.items():
                parameter.grad = gradient

    def _warm_up(self, batch: Batch) -> bool:
        """Let the libraries set themselves up, and find out whether the host ever waits, which no graph can hold."""
        parameters = [each for each in self._model.parameters() if each.requires_grad]
        try:
            with _isolated(self._model.device), _no_waiting():
                torch.autograd.grad(self._packed.outputs(batch).sum(), parameters)
        except RuntimeError as error:
            if "synchronizing" not in str(error):
                raise
            self._notes.append("Using no CUDA graphs: the model's code makes the host wait for the GPU.")
            return False
        return True

    def _record(self, batch: Batch) -> _Recording:
        device = self._model.device
        self._attach_gradients()
        forward, backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        pool = next((recording.forward.pool() for recording in self._recordings.values()), None)
        try:
            with _isolated(device):
                with torch.cuda.graph(forward, pool, _side_stream(device)):
                    outputs = self._packed.outputs(batch)
                gradient = torch.empty_like(outputs)
                with (
                    torch.cuda.graph(backward, forward.pool(), _side_stream(device)),
                    torch.autocast("cuda", enabled=False),
                ):
                    outputs.backward(gradient)
        except BaseException:
            # If memory ran out, the smaller batches that follow need what the graphs hold, and no fillers.
            self._recordable, self._recordings, self._gradients = False, {}, {}
            raise
        return _Recording(batch, forward, outputs.detach(), backward, gradient)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


@contextmanager
def _isolated(device: torch.device) -> Iterator[None]:
    """Work that shares no stream, random numbers or cast weights with the step around it."""
    stream, collecting = _side_stream(device), gc.isenabled()
    torch.cuda.synchronize(device)
    torch.clear_autocast_cache()
    gc.disable()  # Freeing an old graph would spoil the recording of a new one.
    try:
        with torch.random.fork_rng([device]), torch.cuda.stream(stream):
            yield
    finally:
        if collecting:
            gc.enable()
        torch.clear_autocast_cache()
        stream.synchronize()


@contextmanager
def _no_waiting() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # It calls itself a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
