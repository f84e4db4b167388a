"""The built-in tasks. Each is a `TaskInfo` and a way to read its tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import user_path
from almen_runtime.rows.cells import check_ids
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.tables import Table, listed, read_table
from tune_almen.data.builtin import releases
from tune_almen.data.builtin.downloads import Release, download, find_file
from tune_almen.store.remote import fetched

Tables = dict[str, Table]


@dataclass(frozen=True)
class BuiltIn:
    info: TaskInfo
    read: Callable[[str | None, Notify], Tables]
    """From the user's folder, if there is one, to the table of each split."""


def _folder(folder: str | None, release: Release, notify: Notify) -> Path:
    return download(release, notify) if folder is None else user_path(fetched(folder))


def _demo(folder: str | None, notify: Notify) -> Tables:
    if folder is not None:
        raise InputError("The demo's data comes with the package. Leave out --data, or name its task with --task.")
    here = Path(__file__).parent / "demo"
    return {
        split: read_table(here / f"{split}.csv", name=f"the demo's {split}.csv") for split in ("train", "dev", "test")
    }


def _counterfactual(folder: str | None, notify: Notify) -> Tables:
    release = releases.COUNTERFACTUAL
    root = _folder(folder, release, notify)
    return {
        split: read_table(find_file(root, f"Subtask-1/subtask1_{split}.csv", release)) for split in ("train", "test")
    }


def _comve(subtask: str, release: Release, folder: str | None, notify: Notify) -> Tables:
    root = _folder(folder, release, notify)
    paths = {
        "train": find_file(root, f"ALL data/Training  Data/{subtask}_data_all.csv", release),
        "dev": find_file(root, f"ALL data/Dev Data/{subtask}_dev_data.csv", release),
        "test": find_file(root, f"ALL data/Test Data/{subtask}_test_data.csv", release),
    }
    tables = {split: read_table(path) for split, path in paths.items()}
    for table in tables.values():
        check_ids(table, _ids(table, "id"))
    answers = _answers(find_file(root, f"ALL data/Training  Data/{subtask}_answers_all.csv", release))
    tables["train"] = _join(tables["train"], answers)
    for split, other in (("dev", "test"), ("test", "dev")):
        # The publishers give the dev and the test answers one name. In a flat folder, the ids tell whose they are.
        beside = paths[split].parent
        found = [path for path in sorted(beside.glob(f"{subtask}*answers*")) if "_all" not in path.name]
        found.sort(key=lambda path: (split not in path.name.lower(), "gold" not in path.name))
        candidates = [_answers(path) for path in found if other not in path.name.lower() and _is_gold(path, subtask)]
        own, others = set(_ids(tables[split], "id")), set(_ids(tables[other], "id"))
        if candidates := [each for each in candidates if (ids := set(_ids(each))) == own or ids != others]:
            tables[split] = _join(tables[split], max(candidates, key=lambda each: set(_ids(each)) == own))
            continue
        advice = f"Copy {split.title()} Data/{subtask}_gold_answers.csv there as {subtask}_{split}_answers.csv."
        if split == "dev":
            raise InputError(f"{beside} has no answers for {paths[split].name}. {advice}")
        notify(f"Warning: {beside} has no answers for {paths[split].name}, so test gets no scores. {advice}")
    return tables


def _is_gold(path: Path, subtask: str) -> bool:
    """The scorer's input, which holds predictions, must never be taken for the answers."""
    return path.name != f"{subtask}_answers.csv"


def _answers(path: Path) -> Table:
    answers = read_table(path, header=None)
    if len(answers.columns) != 2:
        raise InputError(f"{path} has {len(answers.columns)} columns, but an answers file has two: id and answer.")
    check_ids(answers, _ids(answers))
    return answers


def _ids(table: Table, column: str | None = None) -> list[str]:
    return [cell.strip() for cell in table.column(column or table.columns[0])]


def _join(table: Table, answers: Table) -> Table:
    by_id, ids = dict(zip(_ids(answers), answers.cells[1], strict=True)), _ids(table, "id")
    if missing := [row for row, id_ in enumerate(ids) if not by_id.get(id_, "").strip()]:
        raise InputError(
            f"{answers.name} has no answer for {table.where(missing[0])} (ids without one: "
            f"{listed([ids[row] for row in missing], 5)}). Use the answers file of the same split."
        )
    return replace(table, columns=[*table.columns, "label"], cells=[*table.cells, [by_id[id_] for id_ in ids]])


_comve_info = partial(TaskInfo, kind="choice", metric="accuracy", label_column="label", id_column="id")
# The label is the statement that is against common sense, and the model learns to give that one the higher score.
_VALIDATION = _comve_info(
    name="comve-a",
    labels=("0", "1"),
    choice_columns=("sent0", "sent1"),
    template="If {option} is in common sense?",
    answers_file="subtaskA_answers.csv",
    file_columns=("id", "sent0", "sent1", "label"),
)
_EXPLANATION = _comve_info(
    name="comve-b",
    labels=("A", "B", "C"),
    text_columns=("FalseSent",),
    choice_columns=("OptionA", "OptionB", "OptionC"),
    template="{context} does not make sense because {option}",
    answers_file="subtaskB_answers.csv",
    file_columns=("id", "FalseSent", "OptionA", "OptionB", "OptionC", "label"),
)
_COUNTERFACTUAL = TaskInfo(
    name="counterfactual",
    kind="classification",
    labels=("0", "1"),
    metric="f1",
    positive=1,
    text_columns=("sentence",),
    label_column="gold_label",
    id_column="sentenceID",
    file_columns=("sentenceID", "gold_label", "sentence"),
)

TASKS = {
    task.info.name: task
    for task in (
        BuiltIn(replace(_VALIDATION, name="demo", template=None, answers_file=None), _demo),
        BuiltIn(_VALIDATION, partial(_comve, "subtaskA", releases.COMVE_A)),
        BuiltIn(_EXPLANATION, partial(_comve, "subtaskB", releases.COMVE_B)),
        BuiltIn(_COUNTERFACTUAL, _counterfactual),
    )
}
