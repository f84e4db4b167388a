"""Messages in a made-up language, in which a few words of each hint at its label."""

import random

import pandas as pd

SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
CLASSES = ("billing", "delivery", "account")


def word(chance, syllables=2):
    return "".join(chance.choices(SYLLABLES, k=syllables))


def messages(count, seed=0):
    language, chance = random.Random(0), random.Random(seed + 1)
    common = [word(language) for _ in range(600)]
    hints = {label: [word(language, 3) for _ in range(25)] for label in CLASSES}
    labels = [chance.choice(CLASSES) for _ in range(count)]
    texts = []
    for label in labels:
        words = chance.choices(common, k=11)
        words[chance.randrange(11)] = chance.choice(hints[label if chance.random() < 0.6 else chance.choice(CLASSES)])
        texts.append(" ".join(words))
    return pd.DataFrame({"text": texts, "label": labels})


def customers(count=60, each=8, seed=0):
    """Each customer has one label, and signs every message."""
    chance = random.Random(seed)
    rows = messages(count * each, seed).sort_values("label", kind="stable", ignore_index=True)
    rows["customer_id"] = rows.label.str[0] + (rows.groupby("label").cumcount() // each).astype(str)
    names = {key: f"{word(chance, 3)} {word(chance, 3)}" for key in sorted(set(rows.customer_id))}
    rows["text"] += ". Regards, " + rows.customer_id.map(names)
    return rows.sample(frac=1, random_state=seed, ignore_index=True)


def drifting(count=500, seed=0):
    """Each month, every class has a name of its own."""
    chance, rows = random.Random(seed), messages(count, seed)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(range(count), "D") * 0.6
    keys = list(zip(dates.month, rows.label, strict=True))
    names = {key: word(chance, 4) for key in sorted(set(keys))}
    rows["text"] = [f"{names[key]} {text}" for key, text in zip(keys, rows.text, strict=True)]
    return rows.assign(created=dates.strftime("%Y-%m-%d")).sample(frac=1, random_state=seed, ignore_index=True)


def as_kind(rows, kind):
    """The same rows as a task of another kind."""
    number = rows.label.map(CLASSES.index)
    return {
        "classification": lambda: rows,
        "regression": lambda: rows.assign(label=number * 1.5 + 0.25),
        "multi-label": lambda: rows.assign(label=[[each, "urgent"][: 1 + (each == "billing")] for each in rows.label]),
        "multiple-choice": lambda: rows.assign(
            label=number, **{f"option_{n}": rows.text + f" {name}" for n, name in enumerate(("kem", "lut", "wob"))}
        ).drop(columns="text"),
        "tagging": lambda: rows.assign(
            label=[[[text.rindex(" ") + 1, len(text), name]] for text, name in zip(rows.text, rows.label, strict=True)]
        ),
    }[kind]()
