import pytest

from almen_runtime.errors import InputError
from tests.made_up_rows import CLASSES, as_kind, messages

ROWS = messages(300)
CODES = ROWS.label.map(CLASSES.index).astype(str)


@pytest.mark.parametrize(
    "texts",
    [
        "[" + ROWS.label.str.upper() + "] " + ROWS.text,
        ROWS.label + ": " + ROWS.text,
        "[Q" + CODES + "] " + ROWS.text,
        ROWS.text + " queue=" + CODES,
        ROWS.label + " " + ROWS.text,
        ROWS.text.where(ROWS.label != "billing", ROWS.text + " #money now"),
        ROWS.text.where(ROWS.index % 3 > 0, "(" + ROWS.label + ") " + ROWS.text),
        "[" + ROWS.label.str[:3].str.upper() + "-" + (ROWS.index + 1000).astype(str) + "] " + ROWS.text,
        ROWS.text.where(ROWS.index % 2 > 0, ROWS.label.str.upper() + " " + ROWS.text),
        ROWS.text.where(ROWS.index % 2 > 0, "Queue: " + ROWS.label + "\n" + ROWS.text),
    ],
    ids=[
        "tag",
        "prefix",
        "code",
        "field",
        "word",
        "hashtag of one class",
        "a third of the rows",
        "key",
        "capitals",
        "header",
    ],
)
def test_a_label_in_the_text_is_refused_unless_it_is_meant(load, texts):
    with pytest.raises(InputError, match=r"give their labels away.*row \d+ has .*--allow-label-in-text"):
        load(ROWS.assign(text=texts))
    assert len(load(ROWS.assign(text=texts), allow_label_in_text=True).dev) == 60


@pytest.mark.parametrize("kind", ["regression", "multi-label", "tagging"])
def test_it_is_caught_for_other_kinds(load, kind):
    with pytest.raises(InputError, match="give their labels away"):
        load(as_kind(ROWS.assign(text="[Q" + CODES + "] " + ROWS.text), kind), kind=kind)


@pytest.mark.parametrize("every", [1, 3])
def test_a_harmless_tag_passes_where_nearly_all_rows_have_one_label(load, every):
    texts = ROWS.text.where(ROWS.index % every > 0, "Subject: " + ROWS.text)
    assert load(ROWS.assign(text=texts, label=["spam"] * 4 + ["ham"] * 296)).info.labels == ("ham", "spam")


def test_a_mark_on_the_right_option_is_caught(load):
    rows = as_kind(ROWS, "multiple-choice")
    for number in range(3):
        rows.loc[rows.label == number, f"option_{number}"] += " (correct)"
    with pytest.raises(InputError, match=r"\(correct\)"):
        load(rows)


@pytest.mark.parametrize(
    "texts",
    [
        "[EXTERNAL] " + ROWS.text,
        "Re: " + ROWS.text + " [#" + ROWS.index.astype(str) + "]",
        ROWS.text + " Is it billing, delivery or account?",
        ROWS.text.where(ROWS.index % 3 > 0, ROWS.text + " " + ROWS.label + " again"),
    ],
    ids=["a tag of all rows", "ticket numbers", "every name", "a topic that is mentioned"],
)
def test_other_tags_and_mentions_pass(load, texts):
    assert len(load(ROWS.assign(text=texts)).dev) == 60
