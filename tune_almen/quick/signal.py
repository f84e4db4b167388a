"""Where in long texts the labels are decided, as an n-gram model finds it in seconds.

The model learns from whole texts, and then answers held-out ones of which it is shown only a part.
"""

from dataclasses import replace

import numpy as np

from almen_runtime.arrays import numbered
from almen_runtime.features.written import text_alone
from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.split import Split
from tune_almen.data.splitting import groups_of
from tune_almen.kinds import kind_of
from tune_almen.quick import reading
from tune_almen.quick.fitting import LinearFitter, first_few
from tune_almen.quick.ngrams import IN_PASSAGES, WHOLE_TEXT, ngram_features, ngram_penalties
from tune_almen.quick.vocabulary import least_groups, vocabulary_of
from tune_almen.task import Task

_MOST_ROWS, _MOST_CHARACTERS, _LEAST_ROWS = 2000, 4_000_000, 200
_HELD_OUT_SHARE = 0.25
_LEAST_GAIN = 1.5
"""The model must take this share off the loss of guessing, divided by the root of the number of held-out rows. With
less, chance would pick the part."""


class Signal:
    def __init__(self, task: Task) -> None:
        shuffled = np.random.default_rng(0).permutation(len(task.train))[:_MOST_ROWS]
        rows = first_few(task, shuffled, _MOST_CHARACTERS, _LEAST_ROWS)
        held_out, seen = _held_out_and_seen(task.train, rows)
        guesses = kind_of(task.info).baseline(task.info, task.train.known_labels, len(held_out))
        texts = text_alone(task.info.features, replace(task.train, overlaps=None))
        self._task = task = replace(task, train=texts.take(seen), dev=texts.take(held_out), folds=None)
        self._fitter = LinearFitter(task, ngram_penalties(task))
        self._vocabulary = vocabulary_of(task.train, task.info, least_groups(task.train, task.info), letters=False)
        tried = []
        for setting in (IN_PASSAGES, WHOLE_TEXT):
            train, dev = (ngram_features(self._vocabulary, each, task.info, setting) for each in (task.train, task.dev))
            tried.append((self._fitter.on_dev(train, np.arange(len(seen)), dev), setting))
        self._best, self._setting = min(tried, key=lambda each: each[0].loss)
        self._guessing = self._fitter.loss(guesses, task.dev)

    @property
    def is_found(self) -> bool:
        return self._best.loss < (1 - _LEAST_GAIN / len(self._task.dev) ** 0.5) * self._guessing

    @property
    def is_general_tone(self) -> bool:
        """Whether the text as a whole tells more than its most telling passages."""
        return self.is_found and self._setting is WHOLE_TEXT

    def kept(self, characters: int, windows: int) -> float:
        """The share of its gain over guessing that the model keeps on so many evenly spread windows of this size."""
        if not self.is_found:
            return 0.0
        dev = self._task.dev
        features = ngram_features(self._vocabulary, _excerpts(dev, characters, windows), self._task.info, self._setting)
        loss = self._fitter.loss(self._fitter.logits(self._best.model, features), dev)
        return (self._guessing - loss) / (self._guessing - self._best.loss)


def need_of(task: Task, texts: reading.LongTexts) -> reading.Need:
    signal, lengths = Signal(task), texts.lengths
    if signal.is_general_tone:
        whole = lengths.whole(texts.longest, "mean")
    else:
        whole = lengths.whole(reading.PASSAGE * len(readout_of(task.info).placeholders(task.info)), "peak")
    steps = reading.ladder(lengths, texts.longest, whole)
    least = reading.least_that_keeps_the_signal(
        steps, lambda each: signal.kept(round(texts.characters_a_token * each.max_length), each.windows)
    )
    if not signal.is_found:
        finding = "An n-gram model cannot tell where in the texts the labels are decided."
    elif least == whole:
        finding = "An n-gram model needs the whole of each text."
    else:
        finding = f"An n-gram model does about as well on {reading.in_words(least)} as on the whole text."
    return reading.Need(steps, least, finding)


def _held_out_and_seen(train: Split, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By whole groups, or the model would find its signal where customers sign. Only a single group is cut."""
    size = max(1, int(_HELD_OUT_SHARE * len(rows)))
    groups = numbered(groups_of(train.take(rows), size).tolist())
    if groups.max() == 0:
        return rows[:size], rows[size:]
    count = min(int(np.searchsorted(np.cumsum(np.bincount(groups)), size)) + 1, groups.max())
    return rows[groups < count], rows[groups >= count]


def _excerpts(rows: Split, characters: int, windows: int) -> Split:
    def excerpt(text: str) -> str:
        if len(text) <= characters * windows:
            return text
        starts = np.linspace(0, len(text) - characters, windows).astype(int)
        return "\n".join(text[start : start + characters] for start in starts)

    texts = [tuple(map(excerpt, row)) for row in rows.texts]
    choices = None if rows.choices is None else [tuple(map(excerpt, row)) for row in rows.choices]
    return replace(rows, texts=texts, choices=choices)
