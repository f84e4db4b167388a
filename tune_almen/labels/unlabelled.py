"""Which rows have a label to learn from. Those that don't are left out, and counted aloud."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from almen_runtime.errors import InputError
from almen_runtime.tables import Table, is_number, label_key, listed, quoted
from almen_runtime.tables.nested import parsed
from almen_runtime.wording import counted
from tune_almen.labels.sets import listed_labels

_MARKS = frozenset(("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", "??", "???", "_"))
"""Beside classes that are words or numbers, these mean "no label". Beside `+` or `!` they are classes."""
_NO_CLASS = frozenset(("#n/a", "<na>", "nan", "null", "unlabeled", "unlabelled", "unsup"))
_NO_CLASS_NUMBERS = frozenset(("-9", "-99", "-100", "-999", "-9999"))
_SUSPECT = frozenset(("n/a", "no label", "no_label", "skipped", "todo", "tbd"))
"""These may well be classes, and so may the next."""
_SUSPECT_IF_RARE = frozenset(("na", "none", "unknown", "unsure", "skip"))
_TOO_UNLIKELY = 1e-6
"""A run of empty rows at a file's end that chance would give so rarely is where the annotators stopped."""


@dataclass(frozen=True)
class NoLabel:
    """The labels that stand for none, as `label_key` gives them. Train and the flags decide which."""

    keys: frozenset[str]
    dropped: frozenset[str]
    """Those of them that the user named."""

    @classmethod
    def of(
        cls, train: Sequence[str], drop: Sequence[str], keep: Sequence[str], marks: set[str], has_options: bool
    ) -> "NoLabel":
        """`marks` are those of the kind of task."""
        classes = {label_key(cell) for cell in set(train)} - _MARKS - {"", "[]"}
        are_words = len(classes) >= 2 and all(any(map(str.isalnum, each)) for each in classes)
        if are_words and not has_options:
            marks = marks | _MARKS
        dropped = frozenset(map(label_key, drop))
        return cls((dropped | marks) - frozenset(map(label_key, keep)), dropped)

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
        why = "no label"
        if shown:
            why = (
                f"the label {listed(shown)}" if len(shown) == len(marks) else f"no label, or the label {listed(shown)}"
            )
        is_guess = not self.dropped.issuperset(map(label_key, shown))
        keeping = " To train on such a label, give it to --keep-labels." if is_guess else ""
        note = f"{table.name}: left out {counted(len(left_out), 'row')} with {why} (first: {table.place(left_out[0])})."
        return table.take([row for row, cell in enumerate(cells) if cell not in marks]).noting(note + keeping)


def marks_among_classes(cells: Iterable[str]) -> set[str]:
    """What programs write for a missing label, if it stands beside two or more real classes."""
    keys = {label_key(cell) for cell in set(cells)} - {""}
    classes = keys - _NO_CLASS - _NO_CLASS_NUMBERS
    if len(classes) < 2:
        return set()
    return keys & _NO_CLASS if _has_negatives(classes) else keys - classes


def _has_negatives(keys: Iterable[str]) -> bool:
    return any(key.startswith("-") and key != "-1" and is_number(key) for key in keys)


def without_unannotated(table: Table, column: str, keep: Sequence[str], *, are_spans: bool) -> Table:
    """doccano writes `[]` for a row that nobody has looked at, as for one in which there is nothing to mark.

    Such rows lose their label: in its own export of spans all of them, and else those after the annotators stopped.
    """
    if "[]" in keep or "id" not in table.columns:
        return table
    cells = table.column(column)
    empty = [row for row, cell in enumerate(cells) if cell.strip() == "[]"]
    if not (are_spans and "Comments" in table.columns):
        done = 1 + max(set(range(len(cells))).difference(empty), default=-1)
        rest = len(cells) - done
        usual_share = (len(empty) - rest + 1) / (done + 2)
        empty = list(range(done, len(cells))) if usual_share**rest < _TOO_UNLIKELY else []
    if not empty or len(empty) == len(cells):
        return table
    blanked = set(empty)
    return table.with_column(
        column, ["" if row in blanked else cell for row, cell in enumerate(cells)], marks_unlabelled=True
    ).noting(
        f'{table.name}: [] is taken for "not annotated" in {counted(len(empty), "row")}. If they were annotated, and '
        "have nothing to mark, add --keep-labels '[]'."
    )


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
        is_minus_one = key == "-1" and len(others) >= 2 and not _has_negatives(others)
        if is_minus_one and others == {"0", "1"} and not is_rare:
            yield "'-1' is a class, as in -1, 0, 1 for sentiment. If it means no label, --drop-labels -1 leaves it out."
        elif (
            key in _SUSPECT
            or is_minus_one
            or (key in _NO_CLASS | _MARKS and len(others) == 1 and "+" not in others)
            or (key in _SUSPECT_IF_RARE and is_rare)
        ):
            yield (
                f"Warning: {quoted(key)} is trained as a class, with {counted(counts[key], 'row')} of {table.name}. If "
                f"it means that a row has no label, add --drop-labels {key if ' ' not in key else repr(key)}."
            )
