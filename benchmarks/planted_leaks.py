"""Leaks of several shapes, planted in the public sets. Each gives the rows that a team would have, and new ones."""

import random
from collections.abc import Callable

import numpy as np
import pandas as pd

Rows = dict[str, pd.DataFrame]
"""`train`, perhaps `dev` and `test`, and always `new`."""
NEW_ROWS = 1500

_GREETINGS = ("Hi,", "Hello team,", "Good morning.", "Dear support,", "Hey there!", "To whom it may concern:")
_REPLIES = ("Any news on this?", "Still waiting for an answer.", "See below, and please get back to me.")
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def _name(chance: random.Random) -> str:
    return " ".join("".join(chance.choices(_SYLLABLES, k=3)).title() for _ in range(2))


def _in_a_template(text: str, chance: random.Random) -> str:
    return f"{chance.choice(_GREETINGS)} {text} Ref #{chance.randrange(10**5, 10**6)}"


def _quoted(text: str, chance: random.Random) -> str:
    return f"{chance.choice(_REPLIES)}\n\nOn Monday {_name(chance)} wrote:\n> {text}"


def _edited(text: str, chance: random.Random) -> str:
    """Two letters change places, or a word is dropped."""
    words, at = text.split(), chance.randrange(max(1, len(text) - 1))
    if chance.random() < 0.5 or len(words) < 4:
        return text[:at] + text[at : at + 2][::-1] + text[at + 2 :]
    del words[chance.randrange(len(words))]
    return " ".join(words)


def _sent_again(change: Callable[[str, random.Random], str], times: int) -> Callable[[pd.DataFrame, int], Rows]:
    def plant(rows: pd.DataFrame, seed: int) -> Rows:
        chance, count = random.Random(seed), 2000 // times
        parts = {"train": pd.concat([rows[:count]] * times).sample(frac=1, random_state=seed), "new": _new(rows)}
        return {name: part.assign(text=[change(text, chance) for text in part.text]) for name, part in parts.items()}

    return plant


def _new(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[-NEW_ROWS:]


def clean(rows: pd.DataFrame, seed: int) -> Rows:
    return {"train": rows[:2000], "new": _new(rows)}


def full_stops(rows: pd.DataFrame, seed: int) -> Rows:
    return {"train": pd.concat([rows[:1400], rows[:1400].assign(text=lambda each: each.text + ".")]), "new": _new(rows)}


def swapped(rows: pd.DataFrame, seed: int) -> Rows:
    one, other = rows.columns[:2]
    return {"train": pd.concat([rows[:1000], rows[:1000].rename(columns={one: other, other: one})]), "new": _new(rows)}


def customers(rows: pd.DataFrame, seed: int) -> Rows:
    """150 customers sign 12 messages each, and each has one label. New rows come from other customers."""
    chance, old = random.Random(seed), rows[:-NEW_ROWS].sort_values("label", kind="stable")
    old = old.assign(customer_id=old.label + (old.groupby("label").cumcount() // 12).astype(str))
    kept = chance.sample(sorted(old.customer_id.unique()), 150)
    old = old[old.customer_id.isin(kept)].sample(frac=1, random_state=seed)
    names = {each: _name(chance) for each in kept}
    train = old.assign(
        text=old.text + " Regards, " + old.customer_id.map(names),
        customer_id=old.customer_id.map({each: f"C{number:04}" for number, each in enumerate(kept)}),
    )
    new = _new(rows)[_new(rows).label.isin(train.label)]
    return {"train": train, "new": new.assign(text=[f"{text} Regards, {_name(chance)}" for text in new.text])}


def signatures(rows: pd.DataFrame, seed: int) -> Rows:
    """The same, with no column that names the customer."""
    planted = customers(rows, seed)
    return planted | {"train": planted["train"].drop(columns="customer_id")}


def campaigns(rows: pd.DataFrame, seed: int) -> Rows:
    """Each month, most rows of a class mention a name of the month. New rows come in later months."""
    chance, rows = random.Random(seed), pd.concat([rows[:2000], _new(rows)])
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.arange(len(rows)) * 4, "h")
    keys = list(zip(dates.strftime("%Y-%m"), rows.label, strict=True))
    names = {key: _name(chance) for key in sorted(set(keys))}
    texts = [
        f"{names[key]} {text}" if chance.random() < 0.8 else text for key, text in zip(keys, rows.text, strict=True)
    ]
    rows = rows.assign(text=texts, created=dates.strftime("%Y-%m-%d %H:%M"))
    return {"train": rows[:2000].sample(frac=1, random_state=seed), "new": _new(rows)}


def copied_dev(rows: pd.DataFrame, seed: int) -> Rows:
    """Half of the given dev rows are train rows."""
    return {"train": rows[:1600], "dev": rows[1200:2000], "new": _new(rows)}


LEAKS: dict[str, Callable[[pd.DataFrame, int], Rows]] = {
    "none": clean,
    "templates": _sent_again(_in_a_template, 5),
    "quoted replies": _sent_again(_quoted, 3),
    "small edits": _sent_again(_edited, 3),
    "full stops": full_stops,
    "swapped pairs": swapped,
    "customers": customers,
    "signatures": signatures,
    "drift": campaigns,
    "copied dev": copied_dev,
}
"""Each takes a set's rows in a random order."""
