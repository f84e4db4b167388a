"""Refusing texts that state their own labels, as an export from a help desk or a labelling tool may."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from almen_runtime.errors import InputError
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_name, quoted
from tune_almen.kinds import kind_of

SAMPLE_ROWS, LEAST_ROWS = 3000, 30
LEAST_TAGGED = 0.2
"""The share of the texts whose tag must settle their label."""
LEAST_NAMED = 0.9
"""The share of the texts that must name their own label and no other, where it stands in no tag."""
LEAST_VOCABULARY = 300
"""In fewer different words than this, a label's name is what the texts are about."""
COMMON_LABEL = 0.8
"""A tag tells nothing of a label that so many texts have without it."""
PURITY, CHANCE = 0.98, 1e-4
"""A tag settles a label that so many of its texts have, if as many texts would agree by at most this chance."""
_TAG = re.compile(
    r"""\[[^\[\]\n]{1,60}\] | <[^<>\n]{1,60}> | \{[^{}\n]{1,60}\} | \u3010[^\u3011\n]{1,60}\u3011  # In brackets.
    | (?<!\w)\#[^\W\d]\w* | __label__\S+
    | ^\([^()\n]{1,60}\) | \([^()\n]{1,60}\)$
    | ^\w{1,20}:\ ?[^\n]{1,30}(?=\n) | (?<![\w:])\w{1,20}\ ?[:=|]\ ?[\w.-]{1,60}$  # A field, first or last.
    | ^[^\s:|]{1,60}(?:\ [^\s:|]{1,20})?(?:\ ?[:|]|\ -)(?=\s)  # A prefix.
    | ^(?:[A-Z_]{3,40}|[A-Za-z-]{1,10}\d+)(?=\s)  # A code as the first word.
    """,
    re.VERBOSE,
)
_SERIAL_NUMBER = re.compile(r"(?<=[-#])\d{3,}")
_WORDS = re.compile(r"[^\W_]+(?:\.\d+)?")
_END_CHARACTERS = 500


class _Text(NamedTuple):
    row: int
    text: str
    label: Hashable
    """Of an option, whether it is the right one."""
    names: frozenset[str]
    """Of its labels, as `_plain` writes them."""


def check_no_label_in_text(table: Table, rows: Split, info: TaskInfo) -> None:
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:SAMPLE_ROWS])
    if len(sample) < LEAST_ROWS:
        return
    for texts in _columns(rows, info, sample):
        if found := _by_tags(texts) or _by_names(texts):
            text, marker = found[0]
            share = len({text.row for text, _ in found}) / len(sample)
            raise InputError(
                f"The texts of {table.name} give their labels away, in {share:.0%} of the rows. For example, "
                f"{table.place(text.row)} has {quoted(marker)}. A model would learn only that, and its score would "
                "not hold. Take it out of the texts. If new rows will have it too, add --allow-label-in-text."
            )


def _columns(rows: Split, info: TaskInfo, sample: np.ndarray) -> Iterator[list[_Text]]:
    """The sampled texts of each column, and then all the options."""
    labels = rows.known_labels[sample]
    values = [each if isinstance(each, list) else [each] for each in kind_of(info).label_values(info, labels)]
    names = [
        frozenset(_plain(re.sub("^[BI]-|^O$", "", label_name(str(each)))) for each in own) - {""} for own in values
    ]
    for column in range(len(rows.texts[0])):
        texts = (_ends(rows.texts[row][column]) for row in sample)
        yield list(map(_Text, sample.tolist(), texts, names, names))
    if rows.choices is not None:
        yield [
            _Text(row, _ends(option), place == right, frozenset())
            for row, right in zip(sample.tolist(), flat_labels(labels).tolist(), strict=True)
            for place, option in enumerate(rows.choices[row])
        ]


def _by_tags(texts: list[_Text]) -> list[tuple[_Text, str]]:
    """The texts with a tag that names their label, or that goes with one label wherever it stands."""
    with_tag: dict[str, list[_Text]] = defaultdict(list)
    for text in texts:
        for tag in {_SERIAL_NUMBER.sub("", each) for each in _TAG.findall(text.text)}:
            with_tag[tag].append(text)
    all_labels, found = Counter(text.label for text in texts), dict[_Text, str]()
    for tag, own in with_tag.items():
        label, count = Counter(text.label for text in own).most_common(1)[0]
        different = len({text.text for text in own})
        elsewhere = (all_labels[label] - count + 1) / (len(texts) - len(own) + 1)
        is_code = count >= PURITY * len(own) and elsewhere < COMMON_LABEL and elsewhere ** (different - 1) < CHANCE
        named = [text for text in own if any(f" {name} " in f" {_plain(tag)} " for name in text.names)]
        if is_code or (len(named) >= PURITY * len(own) and elsewhere < COMMON_LABEL):
            found |= dict.fromkeys(own, tag)
    return sorted(found.items(), key=lambda pair: pair[0].row) if len(found) >= LEAST_TAGGED * len(texts) else []


def _by_names(texts: list[_Text]) -> list[tuple[_Text, str]]:
    """The texts that name their own label, if nearly all do and few name that of another text."""
    labelled = [(text, f" {_plain(text.text)} ") for text in texts if text.names]
    vocabulary = {word for _, plain in labelled for word in plain.split() if word.isalpha()}
    found = [(text, min(text.names)) for text, plain in labelled if all(f" {name} " in plain for name in text.names)]
    if len(vocabulary) < LEAST_VOCABULARY or len(found) < LEAST_NAMED * len(labelled):
        return []
    others = np.random.default_rng(0).permutation(len(labelled))
    foreign = [
        (labelled[other][0].names - text.names, plain) for (text, plain), other in zip(labelled, others, strict=True)
    ]
    mentions = [any(f" {name} " in plain for name in names) for names, plain in foreign if names]
    return found if sum(mentions) < (1 - LEAST_NAMED**2) * len(mentions) else []


def _plain(text: str) -> str:
    return " ".join(map(label_name, _WORDS.findall(text.casefold())))


def _ends(text: str) -> str:
    text = text.strip()
    return text if len(text) <= 2 * _END_CHARACTERS else f"{text[:_END_CHARACTERS]} {text[-_END_CHARACTERS:]}"
