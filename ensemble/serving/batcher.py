"""The queue of requests. It shares the models fairly, so that a small request waits for one batch at most.

A large request is cut into parts of one batch each. The parts are taken in the order of weighted fair queueing: that in
which they would end, if the models worked on all requests at once. So a small request passes large ones, and no number
of small ones can hold a large one up for ever. Small ones that wait are answered together, but none waits for company.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.prediction.base import Advance, BasePredictor
from almen_runtime.readout.base import Sequences
from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.split import Split
from ensemble.serving.limits import Limits

_LARGEST_REQUESTS = 64
"""The queue also holds no more bytes than so many requests of the largest size."""
_BYTES_OF_A_SEQUENCE = 8
"""Even an empty one has special tokens."""


@dataclass(frozen=True, eq=False)
class _Part:
    turn: float
    """When it would end."""
    rows: Split
    work: int
    is_whole: bool
    answers: "asyncio.Future[Answers]"
    """It is cancelled if the client has left, or another part has failed."""

    def may_join(self, other: "_Part") -> bool:
        """A part of a large request goes alone, so that no small one waits for it a second time."""
        return self.is_whole and other.is_whole and self.rows.is_tokenized == other.rows.is_tokenized


class Batcher:
    """It lives in the server's event loop, and runs the models in a thread."""

    def __init__(self, predictor: BasePredictor, limits: Limits) -> None:
        self._predictor, self._limits, self._readout = predictor, limits, readout_of(predictor.task)
        self._waiting: list[_Part] = []
        self._worker: asyncio.Task[None] | None = None
        self._clock = 0.0
        """The work that a request would have got, had it been here all along."""
        self.rows = self._requests = self._bytes = 0
        """Those that have no answer yet."""

    def has_room(self, rows: int, size: int) -> bool:
        limits = self._limits
        return self.rows + rows <= limits.max_queue and self._bytes + size <= _LARGEST_REQUESTS * limits.max_bytes

    async def answers(self, rows: Split, size: int) -> Answers:
        """If it is cancelled, the rows that still wait leave the queue."""
        parts = list(self._parts(rows))
        self._waiting = sorted([*self._waiting, *parts], key=lambda part: part.turn)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        self._requests, self._bytes, self.rows = self._requests + 1, self._bytes + size, self.rows + len(rows)
        found = []
        try:
            for part in parts:
                found.append(await part.answers)
                self.rows -= len(part.rows)
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size
            if unanswered := parts[len(found) :]:
                self._withdraw(unanswered)
        return Answers.joined(found)

    def _withdraw(self, parts: list[_Part]) -> None:
        for part in parts:
            part.answers.cancel()
            self.rows -= len(part.rows)
        self._waiting = [part for part in self._waiting if not part.answers.cancelled()]

    def _parts(self, rows: Split) -> Iterator[_Part]:
        """Work is counted in the bytes that the models read, which follow the tokens better than characters do."""
        works = map(_work_of, self._readout.sequences(rows), rows.features)
        done = list(accumulate(works, initial=0))
        edges = [0]
        for row in range(1, len(rows)):
            if not self._fits(row + 1 - edges[-1], done[row + 1] - done[edges[-1]]):
                edges.append(row)
        is_whole = len(edges) == 1
        for start, stop in pairwise([*edges, len(rows)]):
            turn = self._clock + done[stop]
            own = rows if is_whole else rows.take(np.arange(start, stop))
            yield _Part(turn, own, done[stop] - done[start], is_whole, asyncio.get_running_loop().create_future())

    def _fits(self, rows: int, work: int) -> bool:
        return rows <= self._limits.max_batch and work <= self._limits.max_batch_bytes

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()

        def let_others_pass(_: float) -> None:
            """A long row can't be cut, but its models stop between their own batches of windows or options."""
            if batch := asyncio.run_coroutine_threadsafe(self._next_batch(passing=True), loop).result():
                loop.call_soon_threadsafe(_hand_over, batch, self._results(batch))

        while batch := await self._next_batch():
            pause = None if self._fits(1, batch[0].work) else let_others_pass
            _hand_over(batch, await asyncio.to_thread(self._results, batch, pause))
            await asyncio.sleep(0)  # A request that has failed withdraws its other parts.

    async def _next_batch(self, passing: bool = False) -> list[_Part]:
        """No long row passes another."""
        batch: list[_Part] = []
        rows = work = 0
        for part in self._waiting:
            if passing and not self._fits(1, part.work):
                continue
            if batch and not (part.may_join(batch[0]) and self._fits(rows + len(part.rows), work + part.work)):
                break
            batch.append(part)
            rows, work = rows + len(part.rows), work + part.work
        self._waiting = [part for part in self._waiting if part not in batch]
        self._clock += work / max(1, self._requests)
        return batch

    def _results(self, batch: list[_Part], pause: Advance | None = None) -> list[Answers | Exception]:
        try:
            answers = self._predictor.answers(Split.joined([part.rows for part in batch]), pause)
        except Exception as error:  # Whatever one row does to the models, the other requests still get their answers.
            return [error] if len(batch) == 1 else list(chain(*(self._results([part]) for part in batch)))
        lines = (len(self._readout.line_ids(part.rows)) for part in batch)
        return [answers.lines(slice(*ends)) for ends in pairwise(accumulate(lines, initial=0))]


def _hand_over(batch: list[_Part], results: list[Answers | Exception]) -> None:
    for part, result in zip(batch, results, strict=True):
        if part.answers.cancelled():
            continue
        if isinstance(result, Exception):
            part.answers.set_exception(result)
        else:
            part.answers.set_result(result)


def _work_of(sequences: Sequences, features: tuple[str, ...]) -> int:
    """An encoder reads a row's features in each of its sequences."""
    texts = ("".join([*sequence, *features]) for sequence in sequences)
    return sum(_BYTES_OF_A_SEQUENCE + len(text.encode(errors="replace")) for text in texts)
