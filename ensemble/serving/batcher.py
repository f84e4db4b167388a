"""The queue of requests. Those that come while the models work are answered together, so none waits for company."""

import asyncio
from collections import deque
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

from almen_runtime.answers.calibrations import Answers
from almen_runtime.prediction.base import BasePredictor
from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.split import Split
from ensemble.serving.limits import Limits

_LARGEST_REQUESTS = 64
"""The queue also holds no more bytes than so many requests of the largest size."""


@dataclass(frozen=True, eq=False)
class _Request:
    rows: Split
    size: int
    answers: "asyncio.Future[Answers]"


class Batcher:
    """It lives in the server's event loop, and runs the models in a thread."""

    def __init__(self, predictor: BasePredictor, limits: Limits) -> None:
        self._predictor, self._limits = predictor, limits
        self._waiting: deque[_Request] = deque()
        self._worker: asyncio.Task[None] | None = None
        self.rows = self._bytes = 0
        """Of the requests that have no answer yet."""

    def has_room(self, rows: int, size: int) -> bool:
        limits = self._limits
        return self.rows + rows <= limits.max_queue and self._bytes + size <= _LARGEST_REQUESTS * limits.max_bytes

    async def answers(self, rows: Split, size: int) -> Answers:
        self._waiting.append(request := _Request(rows, size, asyncio.get_running_loop().create_future()))
        self.rows, self._bytes = self.rows + len(rows), self._bytes + size
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await asyncio.shield(request.answers)

    async def _work(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            for request, result in zip(batch, await asyncio.to_thread(self._results, batch), strict=True):
                self.rows, self._bytes = self.rows - len(request.rows), self._bytes - request.size
                if isinstance(result, Exception):
                    request.answers.set_exception(result)
                else:
                    request.answers.set_result(result)

    def _next_batch(self) -> list[_Request]:
        batch = [self._waiting.popleft()]
        room = self._limits.max_batch - len(batch[0].rows)
        while (
            self._waiting
            and len(rows := self._waiting[0].rows) <= room
            and rows.is_tokenized == batch[0].rows.is_tokenized
        ):
            batch.append(self._waiting.popleft())
            room -= len(rows)
        return batch

    def _results(self, batch: list[_Request]) -> list[Answers | Exception]:
        parts = [request.rows for request in batch]
        try:
            answers = self._predictor.answers(Split.joined(parts))
        except Exception as error:  # Whatever one row does to the models, the other requests still get their answers.
            return [error] if len(batch) == 1 else list(chain(*(self._results([request]) for request in batch)))
        lines = (len(readout_of(self._predictor.task).line_ids(rows)) for rows in parts)
        return [answers.lines(slice(*ends)) for ends in pairwise(accumulate(lines, initial=0))]
