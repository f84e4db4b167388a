"""Tagging: stretches of a text are entities, each of a type."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from almen_runtime import limits
from almen_runtime.answers.decoding import best_valid_tags
from almen_runtime.answers.forms import EntityForm
from almen_runtime.arrays import Array
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.lines import flat_labels, lines_a_row
from almen_runtime.rows.cells import holds_tokens
from almen_runtime.rows.roles import Roles
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, label_key
from almen_runtime.tables.typed import cell_text
from almen_runtime.text.words import Cuts, tag_names, type_names
from almen_runtime.wording import counted
from tune_almen.kinds.base import TaskKind, with_counts
from tune_almen.kinds.entity_scores import entity_f1
from tune_almen.labels.plain_entities import with_plain_spans, with_plain_tags, with_tagged_tokens
from tune_almen.labels.scheme import Labelled, LabelScheme, rarest_label
from tune_almen.labels.spans import holds_spans
from tune_almen.labels.spellings import spelling_key
from tune_almen.labels.tags import Tags, are_withheld, holds_lists, holds_tags, keeps_spans, marked_rows, stated_spans
from tune_almen.labels.unlabelled import without_unannotated
from tune_almen.labels.word_cuts import cuts_for
from tune_almen.metrics import Metric
from tune_almen.task import Task
from tune_almen.training.recipe import Head

if TYPE_CHECKING:
    from search_spaces.schema import Data

ENTITY_F1 = Metric(
    "entity-f1",
    "entity F1",
    None,
    lambda logits, labels: np.array(entity_f1(best_valid_tags(logits), labels, logits.shape[1] // 2)),
)


class Tagging(TaskKind):
    name = title = "tagging"
    form = EntityForm()
    metrics, has_rare_labels = {ENTITY_F1.name: ENTITY_F1}, True

    def fits(self, train: Table, roles: Roles) -> bool:
        if roles.choice_columns or len(roles.text_columns) != 1:
            return False
        labels = train.column(str(roles.label_column))
        return (
            holds_spans(labels)
            or holds_tags(labels)
            or (holds_lists(labels) and holds_tokens(train.column(roles.text_columns[0])))
        )

    def with_plain_labels(self, table: Table, roles: Roles, data: "Data", train: Labelled) -> Table:
        text, column = roles.text_columns[0], str(roles.label_column)
        cells = table.column(column)
        if holds_spans(train.cells) and are_withheld(cells):
            return table
        if holds_spans(cells) or (holds_spans(train.cells) and not holds_tags(cells)):
            table = without_unannotated(table, column, data.keep_labels, are_spans=True)
            return with_plain_spans(table, column, text, data.offsets, data.tag_names, data.drop_labels)
        if not holds_tokens(table.column(text)):  # Beside a tag for each token, spaces part the tokens.
            table = table.with_column(text, [cell_text(cell.split()) for cell in table.column(text)])
        return table if are_withheld(cells) else with_plain_tags(table, column, data.tag_names, data.drop_labels)

    def in_one_form(self, tables: list[Table], roles: Roles, notify: Notify) -> list[Table]:
        text, label = roles.text_columns[0], str(roles.label_column)
        if not all(label in table.columns for table in tables):
            return tables
        forms = {(holds_tokens(table.column(text)), holds_spans(table.column(label))) for table in tables}
        if len(forms) == 1 or not any(is_tokenized for is_tokenized, _ in forms):
            return tables
        notify("The files mark entities in different ways, so all are read as tokens, with a tag for each.")
        rows = (self.readout.read_rows(table, Roles(text_columns=(text,))) for table in tables)
        return [
            with_tagged_tokens(Labelled(table, label, (), own), text) for table, own in zip(tables, rows, strict=True)
        ]

    def word_cuts(self, labelled: Iterable[Labelled]) -> Cuts:
        rows = []
        for each in labelled:
            if each.rows is not None and not each.rows.is_tokenized:
                rows += stated_spans(each.table, each.cells, [text for (text,) in each.rows.texts])
        return cuts_for(rows)

    def label_scheme(self, labelled: Mapping[str, Labelled], roles: Roles, width: int, base: int | None) -> LabelScheme:
        train, names = labelled["train"], dict[str, str]()
        for name, _ in Counter(each.label for row in marked_rows(train) for each in row.entities).most_common():
            names.setdefault(spelling_key(name), name)
        if not 1 <= len(names) <= limits.ENTITY_TYPES:
            raise InputError(
                f"The column {train.column!r} of {train.table.name} has {counted(len(names), 'type')} of entity, and a "
                f"task needs from 1 to {limits.ENTITY_TYPES}. Check --label."
            )
        return Tags(tag_names(sorted(names.values(), key=label_key)), "entities", is_truth=True)

    def fixed_scheme_of(self, names: tuple[str, ...]) -> LabelScheme:
        return Tags(names, "entities")

    def scheme_of(self, info: TaskInfo) -> LabelScheme:
        return Tags(info.labels, "entities", is_truth=True)

    def with_metric(self, info: TaskInfo, labels: Array, metric: str | None, positive: str | None) -> TaskInfo:
        return super().with_metric(info, labels, None if metric and metric.lower() == "f1" else metric, positive)

    def check_labels(self, split: str, cells: Labelled, labels: Array, info: TaskInfo) -> Iterable[str]:
        if not flat_labels(labels).any():
            raise InputError(f"{cells.table.name} has no entity, so it can't tell good models from bad. Add some.")
        return ()

    def label_notes(self, cells: Labelled) -> Iterator[str]:
        inexact = [len(row.inexact) for row in marked_rows(cells)] if holds_spans(cells.cells) else []
        if not any(inexact):
            return
        count, first = counted(sum(inexact), "span"), cells.table.place(int(np.flatnonzero(inexact)[0]))
        found = f"{cells.table.name} has {count} with a bound inside a word (first: {first})."
        if keeps_spans(cells):
            yield f"{found} The models cannot cut a word there, so these count as missed."
        elif cells.rows is not None and cells.rows.is_tokenized:
            yield f"Warning: {found} A token has one tag, so these hold whole tokens. A plain text can be cut finer."
        else:
            yield f"Warning: {found} This run answers in whole words, and is scored so. A new search keeps such spans."

    def diagnostics(self, task: Task) -> Iterator[str]:
        tags, types = flat_labels(task.train.known_labels), self.shown_labels(task.info)
        counts = np.bincount(tags, minlength=len(task.info.labels))[1:]
        yield f"Entities among the {len(tags):,} words of train: {with_counts(types, counts)}."

    def shown_labels(self, info: TaskInfo) -> tuple[str, ...]:
        return type_names(info.labels)

    def strata(self, labels: Array) -> Array:
        tags = flat_labels(labels)
        has_tag = np.zeros((len(labels), tags.max() + 1), bool)
        has_tag[np.repeat(np.arange(len(labels)), lines_a_row(labels)), tags] = True
        return rarest_label(has_tag)

    def stored_labels(self, info: TaskInfo, values: Array) -> Array:
        tags = super().stored_labels(info, flat_labels(values))
        return values if values.dtype == object else tags

    def head(self, info: TaskInfo) -> Head:
        return Head(len(info.labels), info.labels, level=self.readout.outputs.level)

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
