"""The exports of annotation tools, as plain tables with a column of labels.

A row that was skipped gets an empty cell. One with a single label gets that, and any other a list.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from almen_runtime.errors import InputError
from almen_runtime.tables import Table, is_number, label_key, listed, quoted
from almen_runtime.tables.names import LABEL_TIERS, bare
from almen_runtime.tables.nested import parsed
from almen_runtime.tables.typed import cell_text
from tune_almen.labels.spans import holds_spans, stated_span

_LABEL_STUDIO_NOTES = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
_PRODIGY_NOTES = (
    "answer",
    "accept",
    "spans",
    "tokens",
    "options",
    "score",
    "priority",
    "config",
    "meta",
    "versions",
    "sessions",
)


def plain_table(table: Table, label: str | None, needed: Iterable[str] = ()) -> Table:
    """`label` is the column or the question that the user named, if any. Other tables are returned as they are.

    The tool's own columns are dropped, so that they are not taken for texts or options, unless they are `needed`.
    """
    plain = next((found for tool in _TOOLS if (found := tool(table, label)) is not None), table)
    for name in filter(None, map(table.find, needed)):
        if name not in plain.columns:
            plain = plain.with_column(name, table.column(name))
    return plain


def _with_labels(
    table: Table, labels: Iterable[list[Any] | None], column: str, note: str, unused: Iterable[str] = ()
) -> Table:
    cells = list(map(_label_cell, labels))
    return table.without(unused).with_column(column, cells, marks_unlabelled=True).noting(f"{table.name} {note}.")


def _label_cell(labels: list[Any] | None) -> str:
    if labels and len(labels) == 1 and not isinstance(labels[0], list | dict):
        return cell_text(labels[0])
    return cell_text(labels)


def _objects(cell: str) -> list[dict[str, Any]]:
    value = parsed(cell)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _majority(votes: list[list[Any]]) -> list[Any] | None:
    """What most of those who labelled a row gave it. In a tie it counts as skipped."""
    given = [each for each in votes if each] or votes
    winner = commonest(cell_text(sorted(each, key=cell_text)) for each in given)
    return None if winner is None else _as_list(parsed(winner))


def commonest(votes: Iterable[str]) -> str | None:
    """None in a tie."""
    ranked = Counter(votes).most_common(2)
    if not ranked or (len(ranked) == 2 and ranked[0][1] == ranked[1][1]):
        return None
    return ranked[0][0]


def _label_studio(table: Table, label: str | None) -> Table | None:
    """Its full JSON. A model's `predictions` are never taken for labels."""
    column = table.find("annotations") or table.find("completions")
    inputs = [name for name in table.columns if name.startswith("data.")]
    if column is None or not inputs or (label is not None and table.find(label)):
        return None
    rows = [
        [each for each in _objects(cell) if not (each.get("was_cancelled") or each.get("skipped"))]
        for cell in table.column(column)
    ]
    answers = [list(map(_label_studio_answers, _ground_truth(row) or row)) for row in rows]
    questions = list(dict.fromkeys(question for row in answers for each in row for question in each))
    if not questions and any(each.get("result") for row in rows for each in row):
        raise InputError(f"{table.name} is from Label Studio, but has no choices, numbers or spans to learn.")
    if not questions and table.find("data.label"):  # Nobody has annotated it, but it came with labels.
        return (
            table.without([column, "predictions"])
            .with_column("label", table.column("data.label"))
            .without(["data.label"])
        )
    if questions and label not in questions and (label is not None or len(questions) > 1):
        raise InputError(f"{table.name} is from Label Studio, and has {listed(questions)}. Name one with --label.")
    question = label or next(iter(questions), "")
    labels = [_majority([each.get(question, []) for each in row]) for row in answers]
    note = f"is from Label Studio. Its labels are the answers to {question!r}"
    if any(len(row) > 1 for row in answers):
        note += ", by majority"
    unused = [name for name in table.columns if name not in ("id", *inputs)]
    return _with_labels(table, labels, label or "label", note, unused)


def _ground_truth(annotations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [each for each in annotations if each.get("ground_truth")]


def _label_studio_answers(annotation: dict[str, Any]) -> dict[str, list[Any]]:
    answers: dict[str, list[Any]] = {}
    for result in _as_list(annotation.get("result")):
        value = result.get("value") if isinstance(result, dict) else None
        if isinstance(value, dict):
            given = [each for key in ("choices", "taxonomy", "rating", "number") for each in _as_list(value.get(key))]
            named: list[Any] = [" > ".join(map(cell_text, each)) if isinstance(each, list) else each for each in given]
            if "start" in value:  # Any choices are then about a span.
                span = {key: value.get(key) for key in ("start", "end", "text")}
                named = [span | {"label": each} for each in _as_list(value.get("labels"))]
            if named:
                answers.setdefault(cell_text(result.get("from_name")), []).extend(named)
    return answers


def _label_studio_flat(table: Table, label: str | None) -> Table | None:
    """Its CSV and JSON-MIN, which have a row for each annotation."""
    if not {"annotation_id", "annotator", "id"} <= set(table.columns):
        return None
    for name in table.columns:  # An annotation that marks nothing lacks the field.
        if holds_spans(cells := table.column(name)) or any(cell.startswith('{"choices"') for cell in cells):
            rows = zip(cells, table.column("annotation_id"), strict=True)
            table = table.with_column(name, ["[]" if annotation and not cell else cell for cell, annotation in rows])
    table = table.without(name for name in _LABEL_STUDIO_NOTES if name != label)
    return replace(table, annotated_by="id").noting(f"{table.name} is from Label Studio.")


def _prodigy(table: Table, label: str | None) -> Table | None:
    """A label counts only where the `answer` accepts it. With a single label, the answer itself is the class."""
    answers = [cell.strip() for cell in table.column("answer")] if "answer" in table.columns else []
    offered = next((name for name in ("accept", "spans", "label") if name in table.columns), None)
    if not any(answers) or not set(answers) <= {"accept", "reject", "ignore", ""}:
        return None
    if label not in (None, "answer", offered):
        return None
    if label == "label" and not any(name.startswith(("_", "meta.")) for name in table.columns):
        return table.noting(
            f"Warning: {table.name} has a column answer. If reject means a wrong label, leave out --label."
        )
    notes = [name for name in table.columns if name[0] == "_" or name.partition(".")[0] in _PRODIGY_NOTES]
    notes = [name for name in notes if name != "_input_hash" and not name.startswith("meta.")]
    given = [[c] if offered == "label" else _as_list(parsed(c)) for c in table.column(offered)] if offered else []
    names = {label_key(cell_text(each)) for row in given for each in row}
    labels: list[list[Any] | None]
    if label == "answer" or offered is None:
        labels = [[answer] if answer in ("accept", "reject") else None for answer in answers]
        return _with_labels(table, labels, "answer", "is from Prodigy. Its classes are accept and reject", notes)
    if len(names) == 1 and offered == "label":
        name = given[0][0].strip()
        labels = [{"accept": [name], "reject": [f"not {name}"]}.get(answer) for answer in answers]
        note = f"is from Prodigy. A row whose answer is reject has the class {quoted(f'not {name}')}"
    elif offered == "spans" and _asks_about_single_spans(table, given):
        key = "_input_hash" if "_input_hash" in table.columns else "text"
        spans = [cell_text(list(span[:3])) if row and (span := stated_span(row[0])) else "" for row in given]
        accepted = _accepted_labels(table.column(key), spans, answers)
        labels = [None if each is None else [parsed(span) for span in each if span] for each in accepted]
        note = "is from Prodigy. A text has the spans whose answer is accept, and its other words count as outside"
        return replace(_with_labels(table, labels, label or "label", note, notes), annotated_by=key)
    elif offered == "label" and "_input_hash" in table.columns:
        labels = _accepted_labels(table.column("_input_hash"), table.column("label"), answers)
        note = "is from Prodigy. A text has the labels whose answer is accept"
    else:
        labels = [each if answer == "accept" else None for each, answer in zip(given, answers, strict=True)]
        note = "is from Prodigy. Only a row whose answer is accept has a label"
    table = _with_labels(table, labels, label or "label", note, notes)
    return replace(table, annotated_by="_input_hash") if "_input_hash" in table.columns else table


def _asks_about_single_spans(table: Table, spans: list[list[Any]]) -> bool:
    """As `ner.teach` does, with a row for each. In other recipes, a row has all the spans of its text."""
    is_manual = "_view_id" in table.columns and set(table.column("_view_id")) != {"ner"}
    return not is_manual and "text" in table.columns and max(map(len, spans)) == 1


def _accepted_labels(texts: list[str], labels: list[str], answers: list[str]) -> list[list[Any] | None]:
    """For each row, the labels that were accepted for its text more often than rejected."""
    votes: dict[str, Counter[str]] = {}
    for text, label, answer in zip(texts, labels, answers, strict=True):
        votes.setdefault(text, Counter())[label] += {"accept": 1, "reject": -1}.get(answer, 0)
    return [sorted(+votes[text]) or None for text in texts]


def _spacy(table: Table, label: str | None) -> Table | None:
    """`cats` gives each class a score of 0 or 1, beside the text or in the second half of a pair."""
    if label not in (None, "cats") or (
        label is None and any(bare(name) in tier for name in table.columns for tier in LABEL_TIERS)
    ):
        return None
    if named := [name for name in table.columns if name.startswith("cats.")]:
        rows = zip(*map(table.column, named), strict=True)
        scores = [
            {name.removeprefix("cats."): cell for name, cell in zip(named, row, strict=True) if cell} for row in rows
        ]
    elif "cats" in table.columns:
        scores, named = [_spacy_scores(parsed(cell)) for cell in table.column("cats")], ["cats"]
    else:
        return None
    classes = list(dict.fromkeys(name for row in scores for name in row))
    cells = {cell.lower() for row in scores for cell in row.values()}
    if not classes or not all(is_number(cell) or cell in ("true", "false") for cell in cells):
        return None
    is_on = {cell: cell == "true" or (cell != "false" and float(cell.replace(",", ".")) > 0.5) for cell in cells}
    labels = [[name for name, cell in row.items() if is_on[cell.lower()]] for row in scores]
    if len(classes) == 1:
        labels = [each or [f"not {name}" for name in row] for each, row in zip(labels, scores, strict=True)]
    return _with_labels(table, labels, label or "label", "has spaCy's cats. A row's class scores over 0.5", named)


def _spacy_scores(cats: Any) -> dict[str, str]:
    if isinstance(cats, list):
        cats = {each.get("label"): each.get("value") for each in cats if isinstance(each, dict)}
    return {cell_text(name): cell_text(score) for name, score in (cats or {}).items() if score is not None}


def _doccano(table: Table, label: str | None) -> Table | None:
    """Its first versions list who gave which label. Later ones have a plain list, which needs no reader of its own."""
    if label is not None or "annotations" not in table.columns or table.find("label") or table.find("labels"):
        return None
    rows = list(map(_objects, table.column("annotations")))
    if not any(rows) or not all("label" in each for row in rows for each in row):
        return None
    labels = [_majority(_doccano_votes(row)) for row in rows]
    return _with_labels(table, labels, "label", "is from doccano", ["annotations"])


def _doccano_votes(annotations: list[dict[str, Any]]) -> list[list[Any]]:
    """The labels or spans that each user gave."""
    by_user: dict[str, list[Any]] = {}
    for each in annotations:
        span = stated_span(each)
        by_user.setdefault(cell_text(each.get("user")), []).append(each["label"] if span is None else list(span[:3]))
    return list(by_user.values())


def _doccano_flat(table: Table, label: str | None) -> Table | None:
    """Its CSV leaves the cell of an unlabelled row empty."""
    if not {"id", "label", "Comments"} <= set(table.columns) or label not in (None, "label"):
        return None
    return table.with_column("label", [cell or "[]" for cell in table.column("label")], marks_unlabelled=True)


def _parallel_lists(table: Table, label: str | None) -> Table | None:
    """`datasets` stores a list of spans as lists of their parts, such as `entities.start` and `entities.end`."""
    for parent in dict.fromkeys(name.rpartition(".")[0] for name in table.columns if "." in name):
        parts = {name.rpartition(".")[2]: name for name in table.columns if name.rpartition(".")[0] == parent}
        if label not in (None, parent) or stated_span(dict.fromkeys(parts, 0)) is None:
            continue
        cells = []
        for row in zip(*map(table.column, parts.values()), strict=True):
            items = zip_longest(*(_as_list(parsed(cell)) for cell in row))
            cells.append(cell_text([dict(zip(parts, item, strict=True)) for item in items]))
        if holds_spans(cells):
            return table.without(parts.values()).with_column(parent, cells)
    return None


_TOOLS: tuple[Callable[[Table, str | None], Table | None], ...] = (
    _label_studio,
    _label_studio_flat,
    _prodigy,
    _spacy,
    _doccano,
    _doccano_flat,
    _parallel_lists,
)
