"""Long documents that are put together from public sentences. Train and test share no sentence."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.quality_sets import SETS

CLASSES = 4
SPREAD_ROWS = {"train": 1200, "test": 400}
OWN_SHARE = 0.12
"""Of a spread document's sentences, so many more are of its own class than of each other one."""

Splits = dict[str, pd.DataFrame]


def _until(words: int, sentences: Iterator[str]) -> list[str]:
    taken: list[str] = []
    while words > 0:
        taken.append(next(sentences))
        words -= len(taken[-1].split())
    return taken


def _endless(sentences: list[str], random: np.random.Generator) -> Iterator[str]:
    while True:
        yield sentences[random.integers(len(sentences))]


def planted(data: Path, words: int, places: tuple[float, float]) -> Splits:
    """One Banking77 question, of its four largest classes, among the news sentences of the counterfactual task.

    It stands between the two shares of the document that `places` gives.
    """
    questions, fillers = SETS["banking77"].read(data), SETS["counterfactual"].read(data)
    classes, random = questions["train"]["label"].value_counts().index[:CLASSES], np.random.default_rng(0)
    splits = {}
    for name, rows in questions.items():
        rows = rows[rows["label"].isin(classes)].sample(frac=1, random_state=0)
        filler, texts = _endless(fillers[name]["text"].tolist(), random), []
        for question in rows["text"]:
            sentences = _until(words, filler)
            sentences.insert(round(random.uniform(*places) * len(sentences)), question.strip())
            texts.append(" ".join(sentences))
        splits[name] = rows.assign(text=texts)
    return splits


def spread(data: Path, words: int) -> Splits:
    """GoEmotions comments of its four commonest emotions. The label is the one that was drawn more often."""
    comments, random = SETS["goemotions"].read(data), np.random.default_rng(0)
    classes = comments["train"]["label"].value_counts().index[1 : CLASSES + 1]  # The commonest label is "neutral".
    splits = {}
    for name, count in SPREAD_ROWS.items():
        rows = comments[name]
        sources = [_endless(rows["text"][rows["label"] == each].tolist(), random) for each in classes]
        labels, texts = random.integers(CLASSES, size=count), []
        for label in labels:
            chances = (1 - OWN_SHARE) / CLASSES + OWN_SHARE * np.eye(CLASSES)[label]
            drawn = (next(sources[source]) for source in random.choice(CLASSES, words, p=chances))
            texts.append(" ".join(_until(words, drawn)))
        splits[name] = pd.DataFrame({"text": texts, "label": [f"emotion-{label}" for label in labels]})
    return splits


LONG_SETS: dict[str, Callable[[Path, int], Splits]] = {
    "late": partial(planted, places=(0.75, 1.0)),
    "anywhere": partial(planted, places=(0.0, 1.0)),
    "spread": spread,
}
