"""The readout of tagging: one text, read in windows if it is long, with an answer for each word."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, starts_of
from ..errors import InputError
from ..rows.cells import holds_tokens, read_rows, string_list
from ..rows.roles import Roles
from ..rows.split import Split
from ..tables import Table, quoted
from ..text.words import joined_tokens, word_spans
from .base import Readout, Sequences, end_to_end
from .encoded import Encoded
from .outputs import WordOutputs
from .windows import first_tokens, in_windows

_NGRAM_CHARACTERS, _NEIGHBOUR_CHARACTERS = 24, 8
"""The n-gram model reads so much of a word, and of each word beside it."""
_SAME_OUTPUT = 1e-5


class SharedTokenOutputs(WordOutputs):
    """For words that may be finer than a model's tokens, as the characters of Chinese or Thai are."""

    @staticmethod
    def logits(outputs: Array, counts: Array) -> Array:
        """Words that share a token have the same outputs. If it opens an entity, the later ones go on with that."""
        types, joined = outputs.shape[1] // 2, outputs.copy()
        later = 1 + np.flatnonzero((np.abs(np.diff(outputs, axis=0)) < _SAME_OUTPUT).all(axis=1))
        joined[later, types + 1 :] = np.logaddexp(outputs[later, 1 : types + 1], outputs[later, types + 1 :])
        return WordOutputs.logits(joined, counts)


class WordReadout(Readout):
    outputs = WordOutputs
    reads_tokens = needs_offsets = reads_whole_text = True
    takes_features = False

    def read_rows(self, table: Table, roles: Roles) -> Split:
        """A text stays exactly as it is, since spans count its characters."""
        if len(roles.text_columns) != 1 or roles.choice_columns:
            raise InputError("Tagging reads one text, or one list of tokens. Name only that column with --text.")
        split, cells = read_rows(table, replace(roles, text_columns=())), table.column(roles.text_columns[0])
        if not holds_tokens(cells):
            return replace(split, texts=[(cell,) for cell in cells])
        texts: list[tuple[str, ...]] = []
        for row, cell in enumerate(cells):
            if (tokens := string_list(cell or "[]")) is None:
                raise InputError(
                    f"{table.where(row)}: {quoted(cell)} is no list of tokens, as the other rows have. Correct it."
                )
            texts.append((joined_tokens(tokens),))
        return replace(split, texts=texts, is_tokenized=True)

    def cells_of(self, row: Any) -> list[Any]:
        """A list is the row's tokens."""
        return list(row) if isinstance(row, tuple) and len(row) == 1 else [row]

    def ngram_sequences(self, split: Split) -> tuple[Sequences, Array]:
        texts = (text for (text,) in split.texts)
        in_context = _pieces_in_context if split.word_cuts else _words_in_context
        return end_to_end(map(in_context, texts, words_of(split)))

    def outputs_in(self, rows: Split, tokens: dict[str, Any]) -> WordOutputs:
        firsts = list(map(first_tokens, words_of(rows), tokens["offset_mapping"], tokens["special_tokens_mask"]))
        outputs = WordOutputs if rows.word_cuts is None else SharedTokenOutputs
        return outputs(np.concatenate(firsts), starts_of(np.array([len(each) for each in firsts])))

    def within(self, max_length: int, full: Encoded, needs: Array) -> Encoded:
        return in_windows(full, needs == 0, max_length)

    def line_ids(self, split: Split) -> list[str]:
        rows = zip(split.ids, words_of(split), strict=True)
        return [f"{row_id}#{word}" for row_id, words in rows for word in range(len(words))]

    def row_ids(self, line_ids: list[str]) -> list[str]:
        return [each.removesuffix("#0") for each in line_ids if each.endswith("#0")]

    def by_row(self, lines: Array, line_ids: list[str]) -> Array:
        starts = [line for line, each in enumerate(line_ids) if each.endswith("#0")]
        return np.fromiter(np.split(lines, starts[1:]), object)


def words_of(split: Split) -> Iterator[Array]:
    """For each row, its words' starts and ends in its text."""
    return (word_spans(text, split.is_tokenized, split.word_cuts) for (text,) in split.texts)


def _words_in_context(text: str, spans: Array) -> Sequences:
    """Each word with its shape, and with its neighbours and theirs, which are marked to tell them from it."""
    words = ["", *(text[start:stop][:_NGRAM_CHARACTERS] for start, stop in spans.tolist()), ""]
    shapes = list(map(_shape, words))
    short = [word[:_NEIGHBOUR_CHARACTERS] for word in words]
    return [
        (f"{word} {'_'.join(shapes[at : at + 3])} {short[at]}_1 2_{short[at + 2]}",)
        for at, word in enumerate(words[1:-1])
    ]


def _pieces_in_context(text: str, spans: Array) -> Sequences:
    """A single character says little, so each also has the two and the four characters on either side of it."""
    padded = "____" + re.sub(r"\s", "_", text) + "____"
    sequences: Sequences = []
    for (context,), (start, stop) in zip(_words_in_context(text, spans), (spans + 4).tolist(), strict=True):
        piece = padded[start:stop][:_NGRAM_CHARACTERS]
        near = f"{padded[start - 2 : start]}{piece}_3 4_{piece}{padded[stop : stop + 2]}"
        sequences.append((f"{context} {near} {padded[start - 4 : start]}_5 6_{padded[stop : stop + 4]}",))
    return sequences


def _shape(word: str) -> str:
    """The n-gram model reads no capitals, so they are spelt out."""
    shapes = {
        "0": not word,
        "u": word.isupper(),
        "t": word[:1].isupper(),
        "l": word.islower(),
        "d": re.search(r"\d", word),
    }
    return next((shape for shape, has in shapes.items() if has), "p")
