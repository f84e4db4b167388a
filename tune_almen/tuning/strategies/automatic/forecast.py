"""Playing the policy through without training anything: for a dry run, and for a replay on recorded curves."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import replace

from tune_almen.tuning.strategies.automatic.belief import Belief, Prior, TaskShape, loss_at
from tune_almen.tuning.strategies.automatic.options import Options
from tune_almen.tuning.strategies.automatic.pieces import Piece, Result
from tune_almen.tuning.strategies.automatic.policy import HASTE, Outlook

START_SECONDS = 12
"""Until the first worker is ready."""

Outcome = Callable[[Piece], Result]


def as_usual(prior: Prior, task: TaskShape) -> Outcome:
    """Each piece does as on the average task."""

    def outcome(piece: Piece) -> Result:
        return Result(piece, float(loss_at(Belief(prior, task, [], [piece]).predict([piece])[0][0])))

    return outcome


def played(
    prior: Prior,
    task: TaskShape,
    options: Options,
    first: Piece,
    outcome: Outcome,
    seconds: float,
    workers: int,
    haste: float = HASTE,
) -> Iterator[tuple[float, Result]]:
    """Each result, with the second at which it comes."""
    results: list[Result] = []
    under_way: list[tuple[float, int, Result]] = []
    now = 0.0
    piece: Piece | None = first
    while piece or under_way:
        if piece:
            result = outcome(piece)
            done = piece if result.stopped_at is None else replace(piece, rows=result.stopped_at)
            heapq.heappush(under_way, (now + options.costs.of(done), len(results), result))
            results.append(Result(piece))
        if not piece or len(under_way) == workers:
            now, place, results[place] = heapq.heappop(under_way)
            yield now, results[place]
        piece = Outlook(prior, task, options, results).next_piece(seconds - now, haste)
