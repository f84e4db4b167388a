"""Tickets whose priority needs both their text and their columns, written as people write them."""

import random

import pandas as pd

FILLER = ["the", "film", "was", "very", "book", "too", "day", "music", "game", "night", "old", "new", "story"]
FEATURES = ["plan", "amount", "vip", "opened", "title"]


def tickets(count, seed=0):
    draw, rows = random.Random(seed), []
    for _ in range(count):
        word, plan, amount = draw.choice(["good", "bad"]), draw.choice(["free", "pro"]), draw.uniform(1, 3000)
        points = (word == "bad") + (plan == "pro") + (amount > 1500)
        row = {
            "text": " ".join([*draw.choices(FILLER, k=7), word, word]),
            "plan": draw.choice([plan, plan.upper()]),
            "amount": f"${amount:,.2f}",
            "vip": draw.choice(["TRUE", "false", "N/A"]),
            "opened": f"{draw.randint(1, 28)}/{draw.randint(1, 12)}/2024",
            "title": " ".join(draw.choices(FILLER, k=3)),
            "label": "high" if points > 1 else "low",
        }
        rows.append(row)
    return pd.DataFrame(rows)
