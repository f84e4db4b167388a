import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.made_up_rows import as_kind, messages, word
from tune_almen.leaks import near_duplicates as finding
from tune_almen.leaks import similar_pairs
from tune_almen.leaks.clauses import packed

TEXT = "The courier left my parcel outside in the rain yesterday"
OTHERS = list(messages(100).text)
KINDS = ("classification", "regression", "multi-label", "multiple-choice", "tagging")


def near_duplicates(texts, labels=None):
    return finding.near_duplicates([(text,) for text in texts], labels)


def are_repeats(one, other):
    first, second, *rest = near_duplicates([one, other, *OTHERS]).tolist()
    assert len({first, *rest}) == len(OTHERS) + 1
    return first == second


@pytest.mark.parametrize(
    "copy",
    [
        TEXT.upper() + ".",
        f"Hello team, {TEXT}. Ref #48213",
        f"Any news?\n\nOn Monday you wrote:\n> {TEXT}",
        f"RT @ana_k {TEXT} https://example.org/a1",
        TEXT.replace("parcel", "pacrel"),
        TEXT.replace(" outside", ""),
        f"{TEXT} thanks",
    ],
)
def test_another_sending_of_a_text_is_a_repeat(copy):
    assert are_repeats(TEXT, copy)


def test_a_script_without_spaces_is_read_by_its_characters():
    assert are_repeats(
        "快递员昨天把我的包裹放在门外淋雨了", "你好\u3002快递员昨天把我的包裹放在门外淋雨了\u3002单号 48213"
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("She poured the milk into a glass for breakfast", "She poured the sand into a glass for breakfast"),
        ("The dog chased the ball across the garden", "The ball chased the dog across the garden"),
        ("I would buy this kettle again next year", "I would not buy this kettle again next year"),
        ("We were happy with the room and the view", "We were unhappy with the room and the view"),
        ("I give this hotel 1 star out of five", "I give this hotel 5 star out of five"),
        ("👍", "👎"),
        ("1250", "7300"),
    ],
)
def test_short_texts_that_differ_in_the_deciding_word_are_different(one, other):
    assert not are_repeats(one, other)


@pytest.mark.parametrize(("labels", "is_repeat"), [((0, 0), True), ((0, 1), False)])
def test_labels_tell_a_rewording_from_a_deciding_word(labels, is_repeat):
    numbers = near_duplicates([TEXT, TEXT.replace("left", "put"), *OTHERS], np.array([*labels, *[0] * len(OTHERS)]))
    assert (numbers[0] == numbers[1]) == is_repeat


def test_the_size_of_the_blocks_changes_no_pair(monkeypatch):
    texts = [packed(text + end) for end in ("", " thanks") for text in messages(600).text]
    whole = similar_pairs.similar_pairs(texts)
    monkeypatch.setattr(similar_pairs, "_AT_ONCE", 500)
    np.testing.assert_array_equal(similar_pairs.similar_pairs(texts), whole)
    assert {(text, text + 600) for text in range(600)} <= set(zip(whole.first, whole.second, strict=True))


def test_a_long_footer_makes_no_repeats():
    footer = ". ".join(messages(4, seed=5).text)
    assert not are_repeats(f"{TEXT}. {footer}", f"Please send me a new card since mine has expired. {footer}")


def test_rows_whose_premise_was_sent_again_stay_together(load):
    premises, others = messages(100).text, iter(messages(300, seed=3).text)
    rows = [(premise + end, next(others), n) for premise in premises for n, end in enumerate((".", " !", " thanks"))]
    task = load(pd.DataFrame(rows, columns=["premise", "hypothesis", "label"]))
    assert not {int(row) // 3 for row in task.train.ids} & {int(row) // 3 for row in task.dev.ids}


def test_a_chain_of_like_texts_stays_in_pieces():
    chance = random.Random(0)
    words = [word(chance, 3) for _ in range(330)]
    numbers = near_duplicates([" ".join(words[start : start + 30]) for start in range(300)], np.zeros(300, int))
    assert 1 < np.bincount(numbers).max() < 30


@given(st.lists(st.text(max_size=30), min_size=1, max_size=12))
def test_any_text_is_a_repeat_of_itself(texts):
    numbers = near_duplicates(texts * 2)
    assert numbers[: len(texts)].tolist() == numbers[len(texts) :].tolist()


@pytest.mark.parametrize("folds", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_templates_stay_on_one_side_for_every_kind(load, kind, folds):
    chance, rows = random.Random(0), pd.concat([messages(80)] * 4).rename_axis("message").reset_index()
    greetings = ("Hi,", "Dear support,", "Good morning.")
    rows["text"] = [f"{chance.choice(greetings)} Ref #{chance.randrange(10**5, 10**6)}. {text}" for text in rows.text]
    task = load(as_kind(rows[["text", "label"]], kind), kind=kind, folds=folds)
    sides = task.folds if folds > 1 else np.isin(np.arange(len(rows)), list(map(int, task.dev.ids)))
    assert rows.assign(side=sides).groupby("message").side.nunique().max() == 1 < len(set(sides))
    assert task.checks.repeats == 240


def test_swapped_pairs_stay_on_one_side_though_every_text_is_shared(load):
    texts, chance = list(messages(40).text), random.Random(0)
    pairs = sorted({tuple(sorted(chance.sample(texts, 2))) for _ in range(200)})
    rows = pd.DataFrame([(*pair[::step], n % 2) for n, pair in enumerate(pairs) for step in (1, -1)])
    task = load(rows.set_axis(["sentence1", "sentence2", "label"], axis=1))
    assert not set(map(frozenset, task.train.texts)) & set(map(frozenset, task.dev.texts))


def test_a_form_whose_numbers_decide_the_label_is_no_repeat(load):
    def flats(sizes):
        return pd.DataFrame([(f"A flat of {size} square metres", size * 2.5) for size in sizes], columns=["text", "y"])

    task = load(flats(range(100, 300)), test=flats(range(300, 340)), kind="regression")
    assert (task.checks.repeats, task.checks.overlaps, len(task.dev)) == (0, {}, 40)


def test_pairs_with_one_long_premise_are_no_repeats():
    premise = " ".join(OTHERS[:5])
    first, other, swapped = finding.near_duplicates(
        [(premise, "It was late"), (premise, "Nobody came"), ("It was late.", premise)]
    )
    assert first == swapped != other


def test_clean_rows_are_split_as_they_are_without_the_checks(load):
    assert load(messages(300)).dev.ids == load(messages(300), checks_leaks=False).dev.ids


def test_conflicting_labels_are_counted(load):
    rows = messages(100)
    rows.loc[100] = (rows.text[3].upper(), "billing" if rows.label[3] != "billing" else "account")
    checks = load(rows).checks
    assert (checks.conflicts, checks.conflicting_ids) == (1, [["3", "100"]])
