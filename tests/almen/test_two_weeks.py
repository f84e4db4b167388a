"""The commands of the how-to run as they are written, on made-up tickets, and print what it shows."""

import importlib
import re
import shlex

import numpy as np
import pandas as pd

from almen.cli import COMMANDS
from tests.made_up_rows import messages
from tests.searches import ROOT, flags, thorough
from tests.test_tutorial import shape

PAGE = (ROOT / "docs" / "how-to" / "two-weeks.md").read_text(encoding="utf-8")
CUES = {"billing": "invoice", "delivery": "parcel", "account": "password", "refunds": "money back"}


def main(words):
    return importlib.import_module(COMMANDS[words[0]][0]).main(words[1:])


def tickets(count, seed, refunds=0.0):
    """Four in five name their topic."""
    rows, chance = messages(count, seed), np.random.default_rng(seed)
    team = rows.label.mask(chance.random(count) < refunds, "refunds")
    is_plain = (chance.random(count) < 0.8) | (team == "refunds")
    return pd.DataFrame({"text": rows.text.mask(is_plain, team.map(CUES) + " " + rows.text), "team": team})


@thorough
def test_the_two_weeks(inline, base, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    inbox, inline.jobs = tickets(1000, 1, refunds=0.15), []
    tickets(1500, 0).to_csv("routed.csv", index=False)
    inbox[["text"]].to_csv("inbox.csv", index=False)
    tickets(400, 2, refunds=0.15).to_csv("checked.csv", index=False)
    tiny = flags(backbones=base["backbones"], learning_rates=3e-3, epochs=1, quick_members=True)

    console = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL))
    steps = [step.splitlines() for step in re.split(r"^\$ tune-almen ", console, flags=re.MULTILINE)[1:]]
    assert len(steps) == 6
    for command, *shown in steps:
        words = shlex.split(command)
        if words[0] == "train":
            words += ["--cpus-per-trial", "1", *([] if "--from" in words else tiny)]
        status, (out, err) = main(words), capsys.readouterr()
        assert status == 0, err + out
        printed = map(shape, (err + out).splitlines())
        for line in shown:
            assert line in ("...", "") or shape(line) in printed, f"{line!r} is not next in:\n{err}{out}"
        if words[0] == "suggest":
            suggested = pd.read_csv("next.csv")
            suggested.assign(team=suggested.text.map(inbox.set_index("text").team)).to_csv("next.csv", index=False)

    assert 0 < pd.read_csv("answers.csv").prediction.isna().sum() < len(inbox)
    assert main(["predict", "router", "checked.csv", "--out", "shipped.csv"]) == 0
    answers = pd.read_csv("shipped.csv").prediction
    assert answers.isna().any() and (answers == "refunds").any()
    assert (answers == pd.read_csv("checked.csv").team)[answers.notna()].mean() > 0.9
    assert main(["evaluate", "week-1", "checked.csv", "--against", "week-2", "--min-gain", "0"]) == 1
