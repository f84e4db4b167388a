"""What work on a task costs on this machine, and the budget and the folds that a task gets by default."""

import math
import time
from dataclasses import dataclass, field

from tune_almen.tuning.strategies.automatic.shortlist import Candidate

FEW_ROWS = 1000
"""Below this, a dev split would have under 200 rows, and holding them out would cost a fifth of the labels."""
_FOLDS, _LEAST_ROWS_FOR_FOLDS = 5, 10
"""Each model learns from four fifths of the rows, and each fold has two rows at least."""
_MINUTES = {1_000: 3, 5_000: 5, 50_000: 10, math.inf: 30}
"""The default budget, by the most train rows. More rows take longer to learn from, but a user waits only so long."""

RAY_SECONDS = 15.0
"""Starting Ray, and importing torch in a worker."""
_TRAINING, _TRAINING_UPPER_HALF = 4.4, 2.8
"""A row's time in training, as a multiple of its time in scoring."""
_GPU_SECONDS_A_LAYER_AND_ROW = 5e-5
"""A GPU's steps are bound by launching each layer's kernels, and not by their work."""
_COUNTING_SECONDS, _FITTING_SECONDS_AN_OUTPUT = 2.5e-6, 7e-8
"""What a character costs the n-gram model, on one core."""
_WORDS_SHARE, _PASSAGES_SHARE = 0.15, 0.3
"""Of that, for a model without runs of letters, and for the model of passages."""
_OPENING_SECONDS, _LOADING_SECONDS_A_SQUARE = 1, 5e-7
"""To read an encoder and write it: once for its tokenizer and files, and then for each layer's width squared."""
_SMALLEST_FIT_SECONDS, _FIT_SECONDS_A_WEIGHT_AND_ROW = 1, 5e-9
"""What a probe's linear fits take, which run on the CPU."""
WITH_TREES = 2.5
"""A linear member's fits then take so many times as long, since the trees need its logits out of fold."""
_SCORING_MARGIN = 1.07
"""A probe scores dev and test last, and that cannot be cut short."""

_CPU_MATRIX_SIDE, _GPU_MATRIX_SIDE = 1024, 4096
"""Large enough to keep the device busy."""
_TIMED_PRODUCTS = 4
"""The fastest counts, since the first sets the library up."""


def default_folds(rows: int) -> int:
    return _FOLDS if _LEAST_ROWS_FOR_FOLDS <= rows < FEW_ROWS else 1


def default_budget(rows: int) -> float:
    return 60.0 * next(minutes for most_rows, minutes in _MINUTES.items() if rows <= most_rows)


def ngram_seconds(characters: int, outputs: int, *, letters: bool, passages: bool) -> float:
    work = 1.0 if letters else _WORDS_SHARE
    if passages:
        work += _PASSAGES_SHARE
    return work * characters * (_COUNTING_SECONDS + _FITTING_SECONDS_AN_OUTPUT * outputs)


def matrix_speed(device: str, precision: str) -> float:
    """The FLOP a second of a large matrix product, with the threads that torch has now."""
    import torch

    from tune_almen.training.devices import compute_dtype
    from tune_almen.training.packed.dense import product

    side = _CPU_MATRIX_SIDE if device == "cpu" else _GPU_MATRIX_SIDE
    matrix = torch.ones(side, side, device=device, dtype=compute_dtype(precision, torch.device(device)))
    seconds = []
    for _ in range(_TIMED_PRODUCTS):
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
    lead_tokens: float = 0.0
    """Of a row's features, which a fine-tuning reads and a probe does not."""
    has_trees: bool = False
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

    @property
    def models_a_trial(self) -> int:
        """One for each fold, and the refit."""
        return self.folds + 1 if self.refit else self.folds

    def loading(self, candidate: Candidate) -> float:
        """Reading the weights, and writing them."""
        return _OPENING_SECONDS + _LOADING_SECONDS_A_SQUARE * candidate.layers * candidate.width**2

    def probe(self, candidate: Candidate, rows: int) -> float:
        """With so many train rows still to encode."""
        scored = self.rows["test"] + (self.rows["dev"] if self.folds == 1 else 0)
        scoring = _SCORING_MARGIN * scored * self.a_row(candidate)
        return self.loading(candidate) + _SMALLEST_FIT_SECONDS + scoring + rows * self.probing_a_row(candidate)

    def probing_a_row(self, candidate: Candidate) -> float:
        """Encoding it, and its part in the linear fits."""
        fits = self.folds * (WITH_TREES if self.has_trees else 1)
        return self.a_row(candidate) + _FIT_SECONDS_A_WEIGHT_AND_ROW * candidate.width * self.outputs * fits

    def _a_row_with_lead(self, candidate: Candidate) -> float:
        return self.a_row(candidate) * (1 + self.lead_tokens / max(1.0, self.tokens_a_row))

    def around_a_trial(self, candidate: Candidate) -> float:
        """Loading to train and again to score, one evaluation on dev, and scoring test."""
        scored = self.rows["dev"] + self.models_a_trial * self.rows["test"]
        return 2 * self.models_a_trial * self.loading(candidate) + scored * self._a_row_with_lead(candidate)

    def training_a_row(self, candidate: Candidate, frozen: bool) -> float:
        seconds = self._a_row_with_lead(candidate) * (_TRAINING_UPPER_HALF if frozen else _TRAINING)
        if self.gpu:
            seconds = max(seconds, _GPU_SECONDS_A_LAYER_AND_ROW * candidate.layers)
        return self.models_a_trial * seconds
