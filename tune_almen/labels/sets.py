"""The ways in which files give a row several labels."""

import re
from collections import Counter
from collections.abc import Container, Sequence

from almen_runtime.tables import Table, is_number, label_key
from almen_runtime.tables.names import IDS, LABEL_TIERS, SCORES, bare
from almen_runtime.tables.nested import parsed
from almen_runtime.tables.typed import cell_text

SEPARATORS = "|;#,"
_DECIMAL = re.compile(r"[+-]?\d+(?:,(\d+))?")


def listed_labels(cell: str) -> list[str] | None:
    """The labels in a cell that holds a list of them. Label Studio puts objects around them."""
    cell = cell.strip()
    if re.fullmatch(r"\[[\d\s.]+\]|\[(\s*(True|False))+\s*\]", cell):  # As NumPy prints an array.
        return cell[1:-1].split()
    # As Python prints a tuple or a set of names.
    is_collection = re.fullmatch(r"""[({]['"].*['"],?[)}]|\(\)""", cell, re.DOTALL) and not isinstance(
        parsed(cell), dict
    )
    value = [] if cell == "set()" else parsed(f"[{cell[1:-1]}]" if is_collection else cell)
    value = value["choices"] if isinstance(value, dict) and list(value) == ["choices"] else value
    if isinstance(value, list) and value and all(isinstance(each, dict) and len(each) == 1 for each in value):
        paths = [" > ".join(map(cell_text, path)) for each in value for path in each.get("taxonomy") or ()]
        value = paths or [each.get("rating", each.get("number", each)) for each in value]
    if not isinstance(value, list) or any(isinstance(each, list | tuple | dict) for each in value):
        return None
    return list(map(cell_text, value))


def vectors(cells: Sequence[str]) -> dict[str, list[str]]:
    """By cell, if each is a list of equally many numbers. Those are no names of labels, but marks, or an interval."""
    digits = {"true": "1", "false": "0"}
    keys = {cell: map(label_key, listed_labels(cell) or ()) for cell in set(cells) if cell.strip()}
    lists = {cell: [digits.get(key, key) for key in own] for cell, own in keys.items()}
    lengths = {len(each) for each in lists.values()}
    are_numbers = len(lengths) == 1 and min(lengths) > 1 and all(is_number(x) for each in lists.values() for x in each)
    return lists if are_numbers else {}


def labels_in(cell: str, separator: str | None) -> list[str]:
    found = listed_labels(cell)
    found = (cell.split(separator) if separator else [cell]) if found is None else found
    return [each.strip() for each in found if label_key(each)]


def typed_apart(labels: list[str], known: Container[str]) -> list[str]:
    """Where train has lists, someone may still type `a, b` in another file. `known` has the keys of train's labels."""
    if len(labels) != 1 or label_key(labels[0]) in known:
        return labels
    parts = (labels_in(labels[0], separator) for separator in SEPARATORS)
    return next((own for own in parts if own and all(label_key(part) in known for part in own)), labels)


def joining_character(cells: Sequence[str]) -> str | None:
    """Of the usual separators that cells hold, the one that leaves the fewest labels. Beside lists there is none."""
    distinct = set(cells)
    if any(map(listed_labels, distinct)):
        return None
    found = [each for each in SEPARATORS if any(each in cell for cell in distinct)]
    return min(found, key=lambda each: len({part for cell in distinct for part in labels_in(cell, each)}), default=None)


def are_joined(cells: Sequence[str], separator: str) -> bool:
    """Whether most parts of the cells also stand alone or in other company, as those of "Food, drink" don't."""
    distinct = set(cells)
    if separator == "," and _are_decimals(distinct):
        return False
    sets = {frozenset(map(label_key, labels_in(cell, separator))) for cell in distinct}
    company = Counter(part for each in sets for part in each)
    parts = {part for each in sets if len(each) > 1 for part in each}
    alone = {part for each in sets if len(each) == 1 for part in each}
    joined = [own for cell in distinct if len(own := list(map(label_key, labels_in(cell, separator)))) > 1]
    leading = alone | {part for each in joined for part in each[:-1]}
    if all(len(each) == 2 and each[1] not in leading for each in joined):  # As in "Yes, but" and "No, but".
        return False
    # Paths such as "Sport;Tennis" repeat their first part, but nothing else.
    return (
        bool(parts)
        and sum(company[part] > 1 for part in parts) > 0.6 * len(parts)
        and (bool(alone & parts) or len({len(each) for each in sets}) > 1)
    )


def _are_decimals(cells: set[str]) -> bool:
    """Numbers of labels are listed in ascending order, and "3,2" or a column of halves is not."""
    found = [_DECIMAL.fullmatch(cell.strip()) for cell in cells if cell.strip()]
    pairs = [tuple(map(int, each[0].split(","))) for each in found if each and each[1]]
    if sum(each is None for each in found) > 0.1 * len(found) or any(cell.count(",") > 1 for cell in cells):
        return False
    return any(first >= second for first, second in pairs) or {second for _, second in pairs} <= {5, 25, 75}


def indicator_columns(table: Table, used: Sequence[str]) -> list[str]:
    """The columns of 0 and 1, if there are several and no other could be the label."""
    if not table.has_header or any(bare(name) in tier for name in table.columns for tier in LABEL_TIERS):
        return []
    values = {name: set(table.column(name)) for name in table.columns if name not in used and bare(name) not in IDS}
    keys = {name: set(map(label_key, cells)) - {""} for name, cells in values.items() if len(cells) < 10}
    found = [name for name, own in keys.items() if own in ({"0", "1"}, {"false", "true"})]

    def may_be_the_label(name: str) -> bool:
        cells = values[name]
        is_category = 1 < len(cells) <= len(table) / 2 and sum(map(len, cells)) < 20 * len(cells)
        return is_category or bare(name) in SCORES or all("." in cell and is_number(cell) for cell in cells)

    return found if len(found) > 1 and not any(map(may_be_the_label, values.keys() - set(found))) else []
