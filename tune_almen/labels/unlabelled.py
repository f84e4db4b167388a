"""Which rows have a label to learn from. Those that don't are left out, and counted aloud."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from almen_runtime.errors import InputError
from almen_runtime.tables import Table, is_number, label_key, listed, quoted
from almen_runtime.tables.nested import parsed
from almen_runtime.wording import counted
from tune_almen.labels.sets import listed_labels

_MARKS = frozenset(("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", "??", "???", "_"))
"""Beside classes that are words or numbers, these mean "no label". Beside `+` or `!` they are classes."""
_SUSPECT = frozenset(
    ("n/a", "#n/a", "nan", "null", "unlabeled", "unlabelled", "no label", "no_label", "unsup", "skipped", "todo", "tbd")
)
_SUSPECT_IF_RARE = frozenset(("na", "none", "unknown", "unsure", "skip", "-1"))
_SUSPECT_NUMBERS = frozenset(("-1", "-9", "-99", "-100", "-999"))


@dataclass(frozen=True)
class NoLabel:
    """The labels that stand for none, as `label_key` gives them. Train and the flags decide which."""

    keys: frozenset[str]

    @classmethod
    def of(cls, train: Sequence[str], drop: Sequence[str], keep: Sequence[str], has_options: bool) -> "NoLabel":
        classes = {label_key(cell) for cell in set(train)} - _MARKS - {"", "[]"}
        are_words = len(classes) >= 2 and all(any(map(str.isalnum, each)) for each in classes)
        marks = _MARKS if are_words and not has_options else frozenset()
        return cls((marks | frozenset(map(label_key, drop))) - frozenset(map(label_key, keep)))

    def labelled_rows(self, table: Table, column: str, *, may_be_withheld: bool) -> Table:
        """The table without the other rows, and with a note of them."""
        cells = table.column(column)
        keys = self.keys | ({""} if column in table.marks_unlabelled else set())
        marks = {cell for cell in set(cells) if label_key(cell) in keys}
        left_out = [row for row, cell in enumerate(cells) if cell in marks]
        if len(left_out) == len(table):
            if may_be_withheld:
                return table.without([column])
            raise InputError(
                f"No row of {table.name} has a label in the column {column!r}. Check --label and --drop-labels."
            )
        if not left_out:
            return table
        shown = sorted(cell.strip() for cell in marks if cell.strip())
        why = f"no label, or the label {listed(shown)}" if 0 < len(shown) < len(marks) else "no label"
        why = f"the label {listed(shown)}" if len(shown) == len(marks) else why
        keeping = " To train on such a class, give it to --keep-labels." if _MARKS & set(shown) else ""
        note = f"{table.name}: left out {counted(len(left_out), 'row')} with {why} (first: {table.place(left_out[0])})."
        return table.take([row for row, cell in enumerate(cells) if cell not in marks]).noting(note + keeping)


def with_single_labels(table: Table, column: str) -> Table:
    """Tools write a row's labels as a list, such as `["good"]`, and `[]` for a row that nobody has labelled."""
    lists = {cell: _label_list(cell) for cell in set(table.column(column)) if cell.strip()}
    is_wrapped = any(cell.lstrip().startswith('{"choices"') for cell in lists)
    if not lists or (
        None in lists.values() and not is_wrapped and "[]" not in lists and column not in table.marks_unlabelled
    ):
        return table
    single = {cell: cell if each is None else "".join(each) for cell, each in lists.items()}
    return table.with_column(
        column,
        [cell if len(lists.get(cell) or ()) > 1 else single.get(cell, "") for cell in table.column(column)],
        marks_unlabelled=True,
    )


def _label_list(cell: str) -> list[str] | None:
    """A list of spans counts as several labels."""
    found = listed_labels(cell)
    return [cell, cell] if found is None and isinstance(parsed(cell), list) else found


def suspect_labels(table: Table, column: str, keep: Sequence[str]) -> Iterator[str]:
    """Warnings of classes that may rather mean "no label"."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(table.column(column)).items():
        counts[label_key(cell)] += count
    for key in sorted(counts.keys() - set(map(label_key, keep))):
        others = counts.keys() - {key}
        is_rare = len(others) >= 2 and 2 * counts[key] < min(counts[other] for other in others)
        # -1 is a class beside 1, or beside 0 and 1.
        is_odd_number = key in _SUSPECT_NUMBERS and len(others) >= 2 and (key, others) != ("-1", {"0", "1"})
        is_odd_number &= not any(other.startswith("-") and is_number(other) for other in others)
        if (
            key in _SUSPECT
            or (key in _MARKS and len(others) == 1 and "+" not in others)
            or is_odd_number
            or (key in _SUSPECT_IF_RARE and is_rare)
        ):
            yield (
                f"Warning: {quoted(key)} is trained as a class, with {counted(counts[key], 'row')} of {table.name}. If "
                f"it means that a row has no label, add --drop-labels {key if ' ' not in key else repr(key)}."
            )
