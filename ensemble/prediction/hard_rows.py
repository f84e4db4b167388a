"""Rows on which a model is unsure, made from what is at hand. Rounding changes its answers there first."""

import random
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from almen_runtime.prediction.inputs import read_inputs
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo

_OFF_TOPIC = (
    "the ferry to the island leaves at seven if the fog has lifted",
    "whisk two eggs into the flour and let the batter rest for an hour",
    "our goalkeeper was brilliant but we still lost in extra time",
    "I have never been so bored in my whole life",
    "could you tell me why the moon looks larger near the horizon",
    "the committee put off its vote on the new bridge until March",
    "thanks a lot and have a lovely weekend",
    "she sold the old piano to a teacher from Lisbon for 400 euros",
    "error 0x80 the driver stopped and the screen went black",
    "take one tablet after each meal unless the rash comes back",
    "lol no way that is the worst idea ever",
    "mein Nachbar streicht seinen Zaun schon wieder grün",
)

Change = Callable[[list[str], list[str], random.Random], list[str]]
"""From the words of a text, and those of another, to new ones."""


def _first_words(words: list[str], others: list[str], draw: random.Random) -> list[str]:
    return words[: draw.randint(1, max(1, len(words) // 2))]


def _shuffled(words: list[str], others: list[str], draw: random.Random) -> list[str]:
    return draw.sample(words, len(words))


def _spliced(words: list[str], others: list[str], draw: random.Random) -> list[str]:
    return words[: (len(words) + 1) // 2] + others[len(others) // 2 :]


def _misspelt(words: list[str], others: list[str], draw: random.Random) -> list[str]:
    return ["".join(draw.sample(word, len(word))) if draw.random() < 0.3 else word for word in words]


def _off_topic(words: list[str], others: list[str], draw: random.Random) -> list[str]:
    return _spliced(draw.choice(_OFF_TOPIC).split(), draw.choice(_OFF_TOPIC).split(), draw)


_CHANGES: tuple[Change, ...] = (_first_words, _shuffled, _spliced, _misspelt, _off_topic)


def changed_rows(rows: Split, count: int) -> Split:
    """Without labels. Each way to change a text gets as many rows."""
    draw = random.Random(0)
    picked = rows.take(np.array(draw.choices(range(len(rows)), k=count)))

    def changed(cells: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
        found = []
        for row, texts in enumerate(cells):
            change, others = _CHANGES[row % len(_CHANGES)], draw.choice(draw.choice(cells) or ("",)).split()
            found.append(tuple(" ".join(change(text.split(), others, draw)) or text for text in texts))
        return found

    choices = None if picked.choices is None else changed(picked.choices)
    return replace(picked, texts=changed(picked.texts), choices=choices, labels=None)


def made_up_rows(task: TaskInfo) -> Split:
    """For want of real ones. The names of the labels are all that is known of the topic."""
    draw, names = random.Random(0), [label.replace("_", " ") for label in task.labels]

    def text() -> str:
        return " ".join([*draw.choices(names, k=draw.randint(0, 2)), *draw.choice(_OFF_TOPIC).split()[-6:]])

    def row() -> dict[str, object]:
        cells: dict[str, object] = dict.fromkeys(task.inputs, "")
        cells |= {name: text() for name in (*task.text_columns, *task.choice_columns)}
        if len(task.choice_columns) == 1:
            cells[task.choice_columns[0]] = [text(), text()]
        return cells

    return read_inputs([row() for _ in range(100)], task, header=True)[1]
