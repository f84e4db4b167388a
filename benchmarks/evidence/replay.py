"""Replay the automatic search on the recorded curves, for any speed and number of workers. It trains nothing.

Each task is played with a prior that was fitted without its data set. A piece gets the loss of the nearest recorded
point of its encoder, moved along a surface that is fitted to all of that task's points. So what lies beyond the table,
such as a large encoder, is extrapolated: there the replay shows what the policy would do, and not what it would score.
"""

import argparse
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.evidence import table
from benchmarks.evidence.prior import fit, without
from benchmarks.evidence.table import E5, Facts
from tune_almen.formatting import TextTable
from tune_almen.tuning.strategies.automatic import shortlist
from tune_almen.tuning.strategies.automatic.belief import Belief, Prior, log_odds, loss_at
from tune_almen.tuning.strategies.automatic.costs import Costs
from tune_almen.tuning.strategies.automatic.defaults import affordable_folds
from tune_almen.tuning.strategies.automatic.forecast import START_SECONDS, played
from tune_almen.tuning.strategies.automatic.options import Options
from tune_almen.tuning.strategies.automatic.pieces import Piece, Result
from tune_almen.tuning.strategies.automatic.policy import HASTE, Outlook
from tune_almen.tuning.strategies.automatic.shortlist import Candidate

_ENGLISH = shortlist.ENGLISH_ENCODERS
_FAMILIES = dict.fromkeys(each.family for each in _ENGLISH)
PORTFOLIOS: dict[str, Sequence[Candidate]] = {
    "shortlist": _ENGLISH,
    "+e5": [*_ENGLISH, E5],
    "+ModernBERT": [*_ENGLISH, shortlist.LONG_CONTEXT],
    **{f"-{name}": [each for each in _ENGLISH if each.family != name] for name in _FAMILIES},
    "MiniLM": _ENGLISH[:1],
}
_SEED_SPREAD = 0.03
"""Of a fine-tuning's log-odds, from seed to seed."""


@dataclass(frozen=True)
class Hardware:
    speed: float
    """Of a worker's matrix product, in FLOP a second."""
    workers: int = 1
    gpu: bool = False


class Recorded:
    """One task as the table has it."""

    def __init__(self, facts: Facts, results: list[Result], whole_prior: Prior, own_prior: Prior) -> None:
        self.facts, self._results, self._whole_prior, self.prior = facts, results, whole_prior, own_prior
        methods = [Piece(method, each, 1) for each in table.ENCODERS.values() for method in ("probe", "tune")]
        self._surface = Belief(whole_prior, facts.task_shape, results, methods)
        self.is_multilingual = any(each.piece.encoder.is_multilingual for each in results)

    def outcome(self, piece: Piece) -> Result:
        recorded = replace(piece, method="probe" if piece.method == "scout" else piece.method, seed=1)
        alike = [each for each in self._results if each.is_member and replace(each.piece, rows=piece.rows) == recorded]
        odds = self._surface.predict([recorded])[0][0]
        if alike:
            nearest = min(alike, key=lambda each: abs(math.log(each.piece.rows / piece.rows)))
            odds += log_odds(nearest.loss or 0) - self._surface.predict([nearest.piece])[0][0]
        if piece.method == "tune":
            key = f"{self.facts.task} {piece.member} {piece.rate}"
            odds += _SEED_SPREAD * np.random.default_rng(zlib.crc32(key.encode())).normal()
        return Result(piece, float(loss_at(odds)))

    def options(self, hardware: Hardware, seconds: float, encoders: Sequence[Candidate]) -> Options:
        facts = self.facts
        own = [(curve.method, point) for curve, point in table.points() if curve.task == facts.task]
        tokens = next(point.tokens_a_row for method, point in own if method == "probe")
        ngrams = min(point.seconds / point.rows for method, point in own if method == "n-grams")
        folds = affordable_folds(facts.train + facts.dev, seconds, hardware.workers) if hardware.gpu else 1
        dev = facts.dev if folds == 1 else facts.train
        rows = {"train": facts.train, "dev": dev, "sample": min(400, dev), "test": facts.test}
        costs = Costs(rows, facts.outputs, tokens, hardware.speed, ngrams, folds, gpu=hardware.gpu)
        encoders = shortlist.MULTILINGUAL_ENCODERS if self.is_multilingual else encoders
        costs.limit_test(encoders[0], seconds)
        return Options(costs, encoders)

    def play(self, options: Options, seconds: float, workers: int, haste: float) -> list[tuple[float, Result]]:
        first, shape = Piece("n-grams", rows=self.facts.train), self.facts.task_shape
        return list(played(self.prior, shape, options, first, self.outcome, seconds - START_SECONDS, workers, haste))

    def loss(self, options: Options, results: Sequence[Result]) -> float:
        """Of their ensemble."""
        return float(Outlook(self._whole_prior, self.facts.task_shape, options, results).ensemble.loss)

    def in_hindsight(self, options: Options, seconds: float) -> float:
        """The n-gram model, and the one other piece that turns out best."""
        first = self.outcome(Piece("n-grams", rows=self.facts.train))
        pieces = options.within(seconds - START_SECONDS - options.costs.of(first.piece), [first])
        return min(self.loss(options, [first, self.outcome(piece)]) for piece in [first.piece, *pieces])


def recorded_tasks() -> list[Recorded]:
    evidence = table.results()
    whole, priors = fit(evidence), {name: without(evidence, name) for name in {each.data_set for each in evidence}}
    return [Recorded(facts, results, whole, priors[facts.data_set]) for facts, results in evidence.items()]


def _show(task: Recorded, options: Options, results: list[tuple[float, Result]]) -> None:
    print(f"\n{task.facts.task}, folds: {options.costs.folds}")
    for second, result in results:
        piece = result.piece
        line = f"{second:7.0f} s  loss {result.loss:.3f}  {piece.method} {piece.encoder.name} {piece.rows:,} rows"
        if piece.method == "tune":
            line += f", {'half' if piece.is_frozen else 'not'} frozen, rate x{2.0**piece.rate:g}, seed {piece.seed}"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", nargs="+", type=float, default=[1, 3, 10])
    parser.add_argument("--gflops", type=float, default=145, help="Of a worker. Two cores with AVX2 have about 145.")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--gpu", action="store_true", help="Each worker is one.")
    parser.add_argument("--portfolios", nargs="+", choices=[*PORTFOLIOS, "all"], default=["shortlist"])
    parser.add_argument("--haste", nargs="+", type=float, default=[HASTE])
    parser.add_argument("--show", nargs="+", default=[], metavar="TASK", help="List the pieces of these tasks.")
    flags = parser.parse_args()
    hardware, tasks = Hardware(1e9 * flags.gflops, flags.workers, flags.gpu), recorded_tasks()
    rows = []
    for seconds in (60 * minutes for minutes in flags.minutes):
        for name in PORTFOLIOS if "all" in flags.portfolios else flags.portfolios:
            for haste in flags.haste:
                sums: dict[str, float] = defaultdict(float)
                for task in tasks:
                    options = task.options(hardware, seconds, PORTFOLIOS[name])
                    timed = task.play(options, seconds, hardware.workers, haste)
                    results = [result for _, result in timed]
                    if task.facts.task in flags.show:
                        _show(task, options, timed)
                    sums["loss"] += 100 * task.loss(options, results)
                    sums["best piece in hindsight"] += 100 * task.in_hindsight(options, seconds)
                    sums["time used"] += 100 * (START_SECONDS + timed[-1][0]) / seconds
                    sums["trials"] += sum(each.piece.method == "tune" for each in results)
                means = {key: f"{value / len(tasks):.1f}" for key, value in sums.items()}
                rows.append({"minutes": f"{seconds / 60:g}", "portfolio": name, "haste": f"{haste:g}", **means})
    print(TextTable("Means over the tasks. Losses are in percent of that of guessing.", rows).markdown())


if __name__ == "__main__":
    main()
