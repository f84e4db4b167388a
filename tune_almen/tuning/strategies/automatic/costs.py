"""What work on a task costs on this machine, and the budget and the folds that a task gets by default."""

import time
from dataclasses import dataclass, field

from tune_almen.tuning.strategies.automatic.shortlist import Candidate

FEW_ROWS = 1000
"""Below this, a dev split would have under 200 rows, and holding them out would cost a fifth of the labels."""
RAY_SECONDS = 15.0
"""Starting Ray, and importing torch in a worker."""
# A row's time in training, as a multiple of its time in scoring.
_TRAINING, _TRAINING_UPPER_HALF = 4.4, 2.8
# A GPU's steps are bound by launching each layer's kernels, and not by their work.
_GPU_SECONDS_A_LAYER_AND_ROW = 5e-5


def default_folds(rows: int) -> int:
    return 5 if 10 <= rows < FEW_ROWS else 1


def default_budget(rows: int) -> float:
    return 60.0 * next(minutes for most, minutes in {1_000: 3, 5_000: 5, 50_000: 10, 2**63: 30}.items() if rows <= most)


def ngram_seconds(characters: int, outputs: int) -> float:
    """Counting and fitting, on one core."""
    return characters * (2.5e-6 + 7e-8 * outputs)


def matrix_speed(device: str, precision: str) -> float:
    """The FLOP a second of a large matrix product, with the threads that torch has now."""
    import torch

    from tune_almen.training.devices import compute_dtype
    from tune_almen.training.packed.dense import product

    side = 1024 if device == "cpu" else 4096
    matrix = torch.ones(side, side, device=device, dtype=compute_dtype(precision, torch.device(device)))
    seconds = []
    for _ in range(4):
        began = time.monotonic()
        product(matrix, matrix)[0, 0].item()
        seconds.append(time.monotonic() - began)
    return 2 * side**3 / min(seconds)


@dataclass
class Costs:
    """All in seconds. They start from the speed of a matrix product, and follow that of the encoders that have run."""

    rows: dict[str, int]
    """Of train, dev and test. With folds, dev is train."""
    outputs: int
    folds: int
    refit: bool
    gpu: bool
    tokens_a_row: float
    speed: float
    """`Candidate.work` a second."""
    measured: dict[str, float] = field(default_factory=dict)
    """A row's seconds with the encoders that have run."""
    _most_work: float = 0.0

    def observe(self, candidate: Candidate, seconds: float, tokens: int, tokens_a_row: float) -> None:
        """The longest piece of work tells the speed best."""
        self.measured[candidate.name] = seconds / tokens * tokens_a_row
        if candidate.work * tokens > self._most_work:
            self._most_work, self.tokens_a_row = candidate.work * tokens, tokens_a_row
            self.speed = self._most_work / seconds

    def a_row(self, candidate: Candidate) -> float:
        return self.measured.get(candidate.name, self.tokens_a_row * candidate.work / self.speed)

    def loading(self, candidate: Candidate) -> float:
        """Reading the weights, and writing them."""
        return 1 + 5e-7 * candidate.layers * candidate.width**2

    def probe(self, candidate: Candidate, rows: int) -> float:
        """With so many train rows still to encode. Scoring comes last and cannot be cut short, so it gets a margin."""
        scored = self.rows["test"] + self.rows["dev"] * (self.folds == 1)
        scoring = 1.07 * scored * self.a_row(candidate)
        return self.loading(candidate) + 1 + scoring + rows * self.probing_a_row(candidate)

    def probing_a_row(self, candidate: Candidate) -> float:
        """Encoding it, and its part in the linear fits, which run on the CPU."""
        return self.a_row(candidate) + 5e-9 * candidate.width * self.outputs * self.folds

    def around_a_trial(self, candidate: Candidate) -> float:
        """Loading, one evaluation on dev, and scoring test."""
        models = self.folds + self.refit
        return 2 * models * self.loading(candidate) + (self.rows["dev"] + models * self.rows["test"]) * self.a_row(
            candidate
        )

    def training_a_row(self, candidate: Candidate, frozen: bool) -> float:
        """In each fold's model, and in a refit."""
        seconds = self.a_row(candidate) * (_TRAINING_UPPER_HALF if frozen else _TRAINING)
        return (self.folds + self.refit) * max(seconds, self.gpu * _GPU_SECONDS_A_LAYER_AND_ROW * candidate.layers)
