"""`evaluate` knows the rows that an ensemble has seen, and an export knows only their share."""

import random

import numpy as np
import pandas as pd
import pytest

from almen_runtime.rows.split import Split
from ensemble.display.evaluation import evaluation_text
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.scoring.sketch import ODDS, Sketch
from tests.ensemble.pools import REVIEWS, quick_fit
from tests.seams.kind_rows import ROWS
from tests.searches import thorough
from tune_almen.kinds import KINDS
from tune_almen.leaks.seen_rows import SeenRows
from tune_almen.leaks.word_hashes import digests, row_keys


def word(draw):
    return "".join(draw.choices("abcdefghiklmnoprstuvw", k=7))


def rows_of(kind, count, seed):
    """Each ends in words of its own."""
    draw = random.Random(seed)
    rows = pd.DataFrame(ROWS[kind](draw, draw.choice(["good", "bad"])) for _ in range(count))
    column = rows.columns[0]
    rows[column] += [" " + " ".join(word(draw) for _ in range(6)) for _ in range(count)]
    return rows


def searched(inline, folder, train, **options):
    train.to_json(folder / "train.jsonl", orient="records", lines=True)
    files = {"train": folder / "train.jsonl", "dev": None, "test": None, "max_train": None}
    options["allow_label_in_text"] = True
    run = inline(**files, learning_rates=[5e-3], epochs=1, max_lengths=[20], **options)
    quick_fit(run, method="best", skip=["de", "greedy", "stack"])
    return run


@pytest.mark.parametrize("kind", [each if each == "tagging" else pytest.param(each, marks=thorough) for each in KINDS])
def test_the_headline_is_on_the_rows_that_it_has_not_seen(kind, inline, tmp_path):
    train, new = rows_of(kind, 100, 0), rows_of(kind, 30, 1)
    run, text = searched(inline, tmp_path, train), train.columns[0]
    (tmp_path / "train.jsonl").unlink()
    assert train[text][0].split()[-1].encode() not in run.seen_file.read_bytes()

    resent = train[50:].assign(**{text: train[text][50:] + ". Thanks, ref #48213"})
    alone, mixed = (evaluate(run, rows) for rows in (new, pd.concat([train[:50], new, resent], ignore_index=True)))
    assert (alone.seen.rows, alone.whole_file, alone.seen.knows_train) == (0, None, True)
    assert (mixed.rows, mixed.rows_left_out, mixed.whole_file.rows, mixed.seen.inflates_score) == (30, 100, 130, False)
    assert (mixed.score, *mixed.interval) == pytest.approx((alone.score, *alone.interval), abs=1e-4)
    assert mixed.classes == alone.classes
    headline, whole = evaluation_text(run.task, mixed).split("\n")[:2]
    assert "on the 30 rows that it has not seen" in headline and "whole file of 130 rows" in whole

    own = evaluate(run, train)
    assert (own.seen.rows, own.seen.inflates_score, own.rows) == (100, True, 100)
    assert "all of which it has seen" in evaluation_text(run.task, own).split("\n")[0]


def test_groups_an_export_and_a_run_without_the_record(inline, tmp_path):
    train = rows_of("classification", 120, 0).assign(customer=[f"c{row // 4}" for row in range(120)])
    new = rows_of("classification", 40, 1).assign(customer=[f"C{25 + row // 4}" for row in range(40)])
    run = searched(inline, tmp_path, train, group="customer")
    found = evaluate(run, new)
    assert (found.rows, found.groups, found.seen.by_group) == (20, 5, 20)
    assert evaluate(run, new.drop(columns="customer")).groups == 40

    exported = export(export(run, tmp_path / "first"), tmp_path / "second")
    own = evaluate(exported, train, notify=(said := []).append)
    assert own.seen.inflates_score and own.seen.rows is None and own.seen.share > 0.75 and "a share of" in said[0]
    assert "of which it has seen" in evaluation_text(run.task, own).split("\n")[0]
    assert not evaluate(exported, new).seen.inflates_score

    run.seen_file.unlink()
    assert evaluate(run, train.drop(columns="customer")).seen.rows == 120
    assert (export(run, tmp_path / "third").folder / "seen.json").read_text() == (
        tmp_path / "first/seen.json"
    ).read_text()
    (exported.folder / "seen.json").unlink()
    assert evaluate(exported, train, notify=(said := []).append).seen is None and "no record" in said[0]


def split_of(texts):
    return Split([""] * len(texts), [(text,) for text in texts], None, np.arange(len(texts)) % 2)


def test_hashes_find_the_near_duplicates_that_the_texts_would():
    learnt = [
        "my new card has still not arirved at my home address after two weeks",
        "the transfer to my landlord was declined this morning",
        "Why was I charged twice for one coffee?",
        "我的卡到现在还没有寄到家里",
        "I can see the payment in my account",
    ]
    later = {
        "My new card has still not arrived at my home address after two weeks. Ref 99812": True,
        "Any news?\n> the transfer to my landlord was declined this morning": True,
        "WHY was i charged twice for one coffee": True,
        "你好。我的卡到现在还没有寄到家里": True,
        "I can not see the payment in my account": False,
        "the refund from my landlord was accepted this morning": False,
    }
    draw = random.Random(0)
    others = [" ".join(word(draw) for _ in range(8)) for _ in range(40)]
    assert SeenRows.of(split_of(learnt + others), REVIEWS).repeated_by(split_of(list(later))).tolist() == [
        *later.values()
    ]


def test_the_keys_stay_those_that_stored_sketches_have():
    assert row_keys(split_of(["Où est ma carte ?", "où est ma carte"])).tolist() == [15819817038624605440] * 2


def test_one_bit_of_a_sketch_changes_the_odds_by_no_more_than_is_said():
    seen, unseen = (digests(f"{name} {row}" for row in range(20_000)) for name in ("seen", "unseen"))
    bits = Sketch.of(seen, True).bits
    on_seen, on_unseen = (bits[keys % np.uint64(len(bits))].mean() for keys in (seen, unseen))
    assert 2 < on_seen / on_unseen < ODDS and 2 < (1 - on_unseen) / (1 - on_seen) < ODDS


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_share_is_within_its_error_95_times_in_100_also_where_rows_repeat(share):
    held, count = 0, int(200 * share)
    for keys in np.random.default_rng(0).integers(2**63, size=(300, 1200), dtype=np.uint64):
        asked = np.concatenate([keys[:count], keys[1000 + count :]])
        found, error = Sketch.of(keys[:1000], True).share_in(np.tile(asked, 3))
        held += abs(found - share) <= 1.96 * error
    assert 275 <= held <= 298
