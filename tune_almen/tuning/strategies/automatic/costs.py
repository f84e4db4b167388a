"""What each piece costs on a worker, in seconds: at first by the speed of a matrix product, and then as measured."""

from dataclasses import dataclass, field, replace

from tune_almen.quick.ngram_costs import WITH_TREES
from tune_almen.tuning.strategies.automatic.pieces import Piece
from tune_almen.tuning.strategies.automatic.shortlist import Candidate

_TRAINING, _TRAINING_UPPER_HALF = 3.6, 2.2
"""A row's time in training, as a multiple of its time in scoring."""
_GPU_SECONDS_A_LAYER_AND_ROW = 5e-5
"""A GPU's steps are bound by launching each layer's kernels, and not by their work."""
_OPENING_SECONDS, _LOADING_SECONDS_A_SQUARE = 1, 1.5e-7
"""To read an encoder and write it: once for its tokenizer and files, and then for each layer's width squared."""
_SMALLEST_FIT_SECONDS, _FIT_SECONDS_A_WEIGHT_AND_ROW = 0.5, 5e-9
"""What a probe's linear fits take, which run on the CPU."""
_TEST_SHARE = 0.5
"""The budget pays for no more test rows than the smallest encoder can score in this share of it."""
_HEAD_ROWS = 256
"""A trial encodes about so many to fit its head."""


@dataclass
class Costs:
    rows: dict[str, int]
    """Of train, dev, the sample of dev and test. With folds, dev is train."""
    outputs: int
    tokens_a_row: float
    speed: float
    """`Candidate.work` a second."""
    ngrams_a_row: float
    folds: int = 1
    refit: bool = False
    gpu: bool = False
    sequence_length: float = 0.0
    lead_tokens: float = 0.0
    """Of a row's features, which a fine-tuning reads and a probe does not."""
    has_trees: bool = False
    paid_test_share: float = 1.0
    """Of a large test split, the budget pays only for a part."""
    paid_test_seconds: float = 0.0
    """It pays for at least so much of any piece's scoring of test."""
    _encoded: dict[str, float] = field(default_factory=dict)
    """A token's seconds with the encoders that have run."""
    _trained: dict[str, tuple[Piece, float]] = field(default_factory=dict)
    """Each encoder's latest trial with its seconds, the latest of all last."""

    def limit_test(self, smallest: Candidate, budget: float) -> None:
        seconds = self.test(Piece("probe", smallest))
        self.paid_test_seconds = _TEST_SHARE * budget
        self.paid_test_share = min(1.0, self.paid_test_seconds / seconds) if seconds else 1.0

    def unpaid(self, piece: Piece) -> float:
        """The part of its scoring of test that comes on top of the budget."""
        seconds = self.test(piece)
        return max(0.0, seconds - max(self.paid_test_share * seconds, self.paid_test_seconds))

    def learn_encoding(self, encoder: Candidate, seconds_a_row: float) -> None:
        self._encoded[encoder.name] = seconds_a_row / self.tokens_a_row
        self.speed = encoder.work(self.sequence_length) / self._encoded[encoder.name]

    def learn_training(self, piece: Piece, seconds: float) -> None:
        self._trained.pop(piece.encoder.name, None)
        self._trained[piece.encoder.name] = piece, seconds

    def encoding_a_row(self, encoder: Candidate) -> float:
        return self.tokens_a_row * self._encoded.get(encoder.name, encoder.work(self.sequence_length) / self.speed)

    def of(self, piece: Piece) -> float:
        return self._fixed(piece) + piece.rows * self.a_row(piece)

    def rows_within(self, piece: Piece, seconds: float) -> int:
        """Whatever its own rows."""
        return int((seconds - self._fixed(piece)) / self.a_row(piece))

    def scored_rows(self, piece: Piece) -> int:
        """Of a scouting or a probe."""
        dev = 0 if self.folds > 1 else self.rows["sample" if piece.method == "scout" else "dev"]
        return dev if piece.method == "scout" else dev + self.rows["test"]

    def fitting(self, piece: Piece) -> float:
        """The linear fits of a scouting or a probe, and storing it."""
        fits = self.folds * (WITH_TREES if self.has_trees else 1)
        a_row = _FIT_SECONDS_A_WEIGHT_AND_ROW * piece.encoder.width * self.outputs * fits
        return _SMALLEST_FIT_SECONDS + piece.rows * a_row

    def test(self, piece: Piece) -> float:
        """Scoring all of it."""
        if piece.method == "tune":
            return self._models * self.rows["test"] * self._scoring_a_row(piece.encoder)
        return self.rows["test"] * self.encoding_a_row(piece.encoder) if piece.method == "probe" else 0.0

    def a_row(self, piece: Piece) -> float:
        if piece.method == "n-grams":
            return self.ngrams_a_row
        if piece.method == "tune":
            return self._models * self._training_a_row(piece) * self._slowness(piece.encoder)
        fitting = self.fitting(replace(piece, rows=1)) - _SMALLEST_FIT_SECONDS
        return self.encoding_a_row(piece.encoder) + fitting

    def _fixed(self, piece: Piece) -> float:
        encoder, unpaid = piece.encoder, self.unpaid(piece)
        if piece.method == "n-grams":
            return _SMALLEST_FIT_SECONDS + (self.rows["dev"] + self.rows["test"]) * self.ngrams_a_row / 3
        if piece.method == "tune":
            return self._around_training(encoder) + self._models * self._loading(encoder) + self.test(piece) - unpaid
        scoring = self.scored_rows(piece) * self.encoding_a_row(encoder)
        return self._loading(encoder) + _SMALLEST_FIT_SECONDS + scoring - unpaid

    @property
    def _models(self) -> int:
        """Of a trial: one for each fold, and the refit."""
        return self.folds + 1 if self.refit else self.folds

    def _loading(self, encoder: Candidate) -> float:
        return _OPENING_SECONDS + _LOADING_SECONDS_A_SQUARE * encoder.layers * encoder.width**2

    def _scoring_a_row(self, encoder: Candidate) -> float:
        return self.encoding_a_row(encoder) * (1 + self.lead_tokens / max(1.0, self.tokens_a_row))

    def _around_training(self, encoder: Candidate) -> float:
        """Loading, fitting the head, and the last evaluation."""
        rows = self.rows["dev"] + self._models * min(_HEAD_ROWS, self.rows["train"])
        return self._models * self._loading(encoder) + rows * self._scoring_a_row(encoder)

    def _training_a_row(self, piece: Piece) -> float:
        seconds = self._scoring_a_row(piece.encoder) * (_TRAINING_UPPER_HALF if piece.is_frozen else _TRAINING)
        return max(seconds, _GPU_SECONDS_A_LAYER_AND_ROW * piece.encoder.layers) if self.gpu else seconds

    def _slowness(self, encoder: Candidate) -> float:
        """How much longer than was reckoned its latest trial took, or else the latest of any encoder."""
        if not self._trained:
            return 1.0
        piece, seconds = self._trained.get(encoder.name) or next(reversed(self._trained.values()))
        return seconds / (self._around_training(piece.encoder) + self.folds * piece.rows * self._training_a_row(piece))
