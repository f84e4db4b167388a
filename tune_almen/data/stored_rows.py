"""What can be known of a stored run's train rows: their hashes, or the rows if their files are still there."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import atomic_write
from almen_runtime.paths import is_address, user_path
from search_spaces.schema import Data
from tune_almen.data.ancestry import Ancestry
from tune_almen.data.loading import load_task
from tune_almen.data.sources import sources_in
from tune_almen.data.splitting import assign_folds, fold_fingerprint
from tune_almen.kinds import kind_of
from tune_almen.leaks.seen_rows import SeenRows
from tune_almen.leaks.sides import DEV, TRAIN, Sides
from tune_almen.store.records import reading
from tune_almen.store.run import Run
from tune_almen.task import Task

_FILES = ("train", "dev", "folder", "train_labels", "dev_labels")
_OF_EACH_ROW = ("keys", "features", "groups", "strata")
_MEND = "Restore it from a copy, or repeat the search's command, which writes it again."


def write_seen_rows(run: Run, task: Task) -> None:
    write_sides(run.seen_file, Sides.of_task(task))


def write_sides(path: Path, rows: Sides) -> None:
    seen = rows.seen
    words = pa.LargeListArray.from_arrays(np.cumsum([0, *seen.word_counts]), seen.words)
    columns = {name: getattr(seen, name) for name in _OF_EACH_ROW}
    table = pa.table({**columns, "words": words, "sides": rows.sides - TRAIN, "labels": rows.labels})
    with atomic_write(path) as partial:
        pq.write_table(table, partial, write_page_checksum=True)


def seen_rows(run: Run) -> tuple[SeenRows, bool]:
    """And whether train is among them. It is not where a run without their hashes has lost its files."""
    rows, knows_train, _ = sides_of(run)
    return rows.seen, knows_train


def sides_of(run: Run) -> tuple[Sides, bool, bool]:
    """With those of the runs that it started from. Also whether train, and each row's fold, are known."""
    rows, knows_train, knows_folds = _own_sides(run)
    if (old := run.inheritance) is not None and old.keeps_sides:
        inherited = inherited_sides(run)
        rows = rows.after(inherited if run.folds > 1 else inherited.without_folds())
    return rows, knows_train, knows_folds


def inherited_sides(run: Run) -> Sides:
    assert run.inheritance is not None
    mend = "Restore it from a copy, or delete it and repeat the search's command with --from."
    return _read(run.inherited_file, mend, 1, run.inheritance.folds)


def _own_sides(run: Run) -> tuple[Sides, bool, bool]:
    if run.seen_file.exists():
        return _read(run.seen_file, _MEND, run.record["rows"]["train"], run.folds), True, True
    dev = run.split("dev")
    assert dev is not None
    if run.folds > 1:
        seed = run.record["space"]["data"].get("seed", 0)
        folds = assign_folds(dev, run.folds, seed, run.place, kind_of(run.task).strata)
        return Sides.of(dev, run.task, folds), True, fold_fingerprint(folds) == run.record.get("fold_fingerprint")
    if _has_its_files(run):
        with suppress(InputError):
            return Sides.of_task(task_read_again(run, {})), True, True
    return Sides.of(dev, run.task, DEV), False, True


def _read(path: Path, mend: str, least_rows: int, folds: int) -> Sides:
    with reading(path, mend):
        table = pq.read_table(path, page_checksum_verification=True)
        words = table["words"].combine_chunks()
        if not pa.types.is_large_list(words.type) or len(table) < least_rows:
            raise ValueError("its rows are not those that run.json describes")
        columns = [table[name] for name in ("sides", "labels", *_OF_EACH_ROW)]
        arrays = [np.asarray(column) for column in (*columns, words.flatten(), words.value_lengths())]
        sides, labels, *seen = arrays
        if any(array.dtype.kind not in "iu" or array.min() < 0 for array in arrays) or sides.max() > folds:
            raise ValueError("it holds other values than hashes")
        return Sides(SeenRows(*seen), sides.astype(int) + TRAIN, labels)


def _has_its_files(run: Run) -> bool:
    """On this machine, so that reading them downloads nothing."""
    names = [name for each in _files(run).values() for name in sources_in(each)]
    return bool(names) and all(not is_address(name) and Path(name).exists() for name in names)


def task_read_again(run: Run, tables: Mapping[str, Any]) -> Task:
    """As its search read it, but without test. `tables` stand in for its train or dev."""
    space = run.record["space"]
    stated = {key: value for key, value in space["data"].items() if key not in ("test", "test_labels")}
    try:
        task = load_task(
            space.get("task"),
            Data.model_validate(stated | _files(run)),
            tables=tables,
            default_folds=lambda _: run.folds,
            stored=run.task,
            checks_leaks=run.checks is not None,
            ancestry=Ancestry(run.inheritance, inherited_sides(run)) if run.inheritance else None,
            notify=lambda _: None,
        )
    except InputError as error:
        raise InputError(f"The rows of {run.folder} cannot be read again. {error}") from None
    if task.train.fingerprint != run.record["fingerprints"]["train"]:
        raise InputError(f"The train rows are no longer those that {run.folder} learnt from.")
    return task


def _files(run: Run) -> dict[str, Any]:
    stated = run.record["space"]["data"]
    return {key: found_from_here(run, stated[key]) for key in _FILES if key in stated}


def found_from_here(run: Run, typed: Any) -> Any:
    """A name was typed in some folder, and the run knows where that was."""
    if isinstance(typed, list):
        return [found_from_here(run, each) for each in typed]
    parts = tuple(part for part in user_path(typed).parts if part != "..") if not is_address(typed) else ()
    fitting = (path for path in run.inputs if parts and path.resolve().parts[-len(parts) :] == parts and path.exists())
    return str(next((path.resolve() for path in fitting), typed))
