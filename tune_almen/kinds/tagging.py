"""Tagging: stretches of a text are entities, each of a type. `training/words.py` says how its logits are laid out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from search_spaces import InputError
from tune_almen.data import limits
from tune_almen.data.labels.scheme import Labelled, LabelScheme, rarest_label
from tune_almen.data.labels.spans import tag_names, type_names, word_spans
from tune_almen.data.labels.tags import (
    Tags,
    holds_spans,
    holds_tags,
    holds_tokens,
    marked_rows,
    read_texts,
    without_types,
)
from tune_almen.data.rows import Columns
from tune_almen.data.tables import Table, label_key, quoted
from tune_almen.data.tables.typed import cell_text
from tune_almen.data.task import Split, Task, TaskInfo
from tune_almen.formatting import counted
from tune_almen.kinds.base import TaskKind
from tune_almen.kinds.decoding import best_valid_tags, entity_f1
from tune_almen.metrics import Array, Metric
from tune_almen.training.encoded import Encoded, flat_labels, lines_a_row
from tune_almen.training.recipe import Head

if TYPE_CHECKING:
    from search_spaces.schema import Data

ENTITY_F1 = Metric(
    "entity-f1",
    "entity F1",
    None,
    lambda logits, labels: np.array(entity_f1(best_valid_tags(logits), labels, logits.shape[1] // 2)),
)
_NGRAM_CHARACTERS = 24


class Tagging(TaskKind):
    name = title = "tagging"
    metrics, has_rare_labels = {ENTITY_F1.name: ENTITY_F1}, True

    def fits(self, train: Table, columns: Columns) -> bool:
        if columns.choices or len(columns.text) != 1:
            return False
        labels = train.column(str(columns.label))
        return (
            holds_spans(labels)
            or holds_tags(labels)
            or (holds_tokens(labels) and holds_tokens(train.column(columns.text[0])))
        )

    def read_rows(self, table: Table, columns: Columns) -> Split:
        return read_texts(table, columns)

    def with_plain_labels(self, table: Table, columns: Columns, data: "Data", train: Labelled) -> Table:
        """Beside a tag for each token, a text is tokens with spaces between them."""
        texts, column = table.column(columns.text[0]), str(columns.label)
        if dropped := {label_key(re.sub("^[BI]-", "", each)) for each in data.drop_labels} - {""}:
            table = table.with_column(column, [without_types(cell, dropped) for cell in table.column(column)])
            table = table.noting(f"{table.name}: took off the entities whose types --drop-labels names.")
        if holds_spans(train.cells) or holds_spans(table.column(str(columns.label))) or holds_tokens(texts):
            return table
        return table.with_column(columns.text[0], [cell_text(text.split()) for text in texts])

    def label_scheme(
        self, labelled: Mapping[str, Labelled], columns: Columns, width: int, base: int | None
    ) -> LabelScheme:
        train, names = labelled["train"], dict[str, str]()
        for name, _ in Counter(each.label for row in marked_rows(train) for each in row.entities).most_common():
            names.setdefault(label_key(name), name)
        if not 1 <= len(names) <= limits.ENTITY_TYPES:
            raise InputError(
                f"The column {train.column!r} of {train.table.name} has {counted(len(names), 'type')} of entity, and a "
                f"task needs from 1 to {limits.ENTITY_TYPES}. Check --label."
            )
        return self.fixed_scheme_of(tag_names([names[key] for key in sorted(names)]))

    def fixed_scheme_of(self, names: tuple[str, ...]) -> LabelScheme:
        return Tags(names, "entities")

    def with_metric(self, info: TaskInfo, labels: Array, metric: str | None, positive: str | None) -> TaskInfo:
        return super().with_metric(info, labels, None if metric and metric.lower() == "f1" else metric, positive)

    def check_labels(self, split: str, cells: Labelled, labels: Array, info: TaskInfo) -> Iterable[str]:
        if not flat_labels(labels).any():
            raise InputError(f"{cells.table.name} has no entity, so it can't tell good models from bad. Add some.")
        return ()

    def label_notes(self, cells: Labelled) -> Iterator[str]:
        widened = [row.widened for row in marked_rows(cells)] if holds_spans(cells.cells) else []
        if any(widened):
            yield (
                f"Warning: {counted(sum(widened), 'span')} of {cells.table.name} began or ended inside a word, and now "
                f"hold the whole word (first: {cells.table.place(int(np.flatnonzero(widened)[0]))})."
            )

    def diagnostics(self, task: Task) -> Iterator[str]:
        tags, types = flat_labels(task.train.known_labels), self.shown_labels(task.info)
        counts = np.bincount(tags, minlength=len(task.info.labels))[1:]
        shown = ", ".join(f"{quoted(name)} {count:,}" for name, count in zip(types[:12], counts, strict=False))
        more = f" and {len(types) - 12:,} more" * (len(types) > 12)
        yield f"Entities among the {len(tags):,} words of train: {shown}{more}."

    def shown_labels(self, info: TaskInfo) -> tuple[str, ...]:
        return type_names(info.labels)

    def strata(self, labels: Array) -> Array:
        tags = flat_labels(labels)
        has_tag = np.zeros((len(labels), tags.max() + 1), bool)
        has_tag[np.repeat(np.arange(len(labels)), lines_a_row(labels)), tags] = True
        return rarest_label(has_tag)

    def label_values(self, info: TaskInfo, labels: Array) -> list[Any]:
        return [[info.labels[tag] for tag in row.tolist()] for row in labels]

    def stored_labels(self, info: TaskInfo, values: Array) -> Array:
        tags = super().stored_labels(info, flat_labels(values))
        return values if values.dtype == object else tags

    def line_ids(self, split: Split) -> list[str]:
        rows = zip(split.ids, self.words(split), strict=True)
        return [f"{row_id}#{word}" for row_id, words in rows for word in range(len(words))]

    def row_ids(self, line_ids: list[str]) -> list[str]:
        return [each.removesuffix("#0") for each in line_ids if each.endswith("#0")]

    def by_row(self, lines: Array, line_ids: list[str]) -> Array:
        starts = [line for line, each in enumerate(line_ids) if each.endswith("#0")]
        return np.fromiter(np.split(lines, starts[1:]), object)

    def words(self, split: Split) -> Iterator[Array]:
        return (word_spans(text, split.is_tokenized) for (text,) in split.texts)

    def ngram_sequences(self, split: Split) -> Iterator[list[tuple[str, ...]]]:
        """Each word with its shape, and with its neighbours and theirs, which are marked to tell them from it."""
        for (text,), spans in zip(split.texts, self.words(split), strict=True):
            words = ["", *(text[start:stop][:_NGRAM_CHARACTERS] for start, stop in spans.tolist()), ""]
            shapes = list(map(_shape, words))
            yield [
                (f"{word} {'_'.join(shapes[at : at + 3])} {before[:8]}_1 2_{after[:8]}",)
                for at, (before, word, after) in enumerate(zip(words, words[1:], words[2:], strict=False))
            ]

    def head(self, info: TaskInfo) -> Head:
        return Head(len(info.labels), info.labels, per_word=True)

    def finite_logits(self, info: TaskInfo, rows: Encoded) -> int:
        return super().finite_logits(info, rows) - len(rows) * (len(info.labels) // 2)

    def at_chance(self, logits: Array, labels: Array) -> bool:
        """Whether it cannot even tell which words belong to entities."""
        from scipy.special import logsumexp

        if labels.all():
            return bool((logits.argmax(axis=1) == labels).mean() <= np.bincount(labels).max() / len(labels))
        return super().at_chance(
            np.column_stack([logits[:, 0], logsumexp(logits[:, 1:], axis=1)]), (labels > 0).astype(int)
        )

    def baseline(self, info: TaskInfo, train_labels: Array, rows: int) -> Array:
        return super().baseline(info, flat_labels(train_labels), rows)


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
