"""For each kind of task, rows that a tiny model learns in a second, and whether an answer to one is right."""

import json
import random

import pandas as pd

WORDS = {"good": 1.5, "fine": 0.5, "bad": -0.5}
FILLER = ["the", "film", "was", "very", "book", "too", "day"]
NAMES = {"dog": "ANIMAL", "cat": "ANIMAL", "red apple": "FOOD", "cake": "FOOD"}


def phrase(draw, *words):
    return " ".join([*draw.choices(FILLER, k=3), *words, *words])


def choice_row(draw, word):
    words = draw.sample(list(WORDS), 3)
    options = {f"option_{key}": phrase(draw, each) for key, each in zip("abc", words, strict=True)}
    return options | {"label": "ABC"[words.index("good")]}


def label_set_row(draw, word):
    words = sorted(each for each in WORDS if draw.random() < 0.4)
    return {"text": phrase(draw, *words), "label": words}


def span_row(draw, word):
    text, spans = " ", []
    for name in draw.choices(list(NAMES), k=draw.randint(0, 3)):
        text += " ".join(draw.choices(FILLER, k=draw.randint(1, 9))) + "  "
        spans.append([len(text), len(text) + len(name), NAMES[name]])
        text += f"{name}, "
    return {"text": text + "too.", "label": spans}


ROWS = {
    "classification": lambda draw, word: {"text": phrase(draw, word), "label": word},
    "choice": choice_row,
    "regression": lambda draw, word: {"text": phrase(draw, word), "label": 2000 + WORDS[word] + draw.gauss(0, 0.05)},
    "multi-label": label_set_row,
    "tagging": span_row,
    "rating": lambda draw, word: {"text": phrase(draw, word), "rating": WORDS[word] + draw.gauss(0, 0.05)},
}


def is_right(answer, label):
    if isinstance(label, float):
        return abs(answer - label) < 0.4
    return [[each["start"], each["end"], each["label"]] if isinstance(each, dict) else each for each in answer] == list(
        label
    )


def write(path, kind, count):
    draw = random.Random(count)
    rows = [ROWS[kind](draw, draw.choice(list(WORDS))) for _ in range(count)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return pd.DataFrame(rows)
