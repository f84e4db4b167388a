"""The folder that `ensemble.fit` writes, and an export, which is such a folder with its own members."""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from search_spaces import InputError, Place, user_path
from tune_almen.store.files import (
    PARTIAL_PREFIX,
    atomic_write,
    check_folder_can_be_made,
    read_json,
    read_record,
    remove,
    write_json,
    write_text,
)
from tune_almen.store.members import FINE_TUNED, PARENTS, Member, write_rows
from tune_almen.store.run import Run
from tune_almen.store.spreadsheets import csv_text

FORMAT_VERSION = 1
SPLITS = ("dev", "test")


@dataclass(frozen=True, eq=False)
class AnsweredRows:
    """Everyone's answer to each row of a split. Labels and answers are indexes into the label order."""

    ids: list[str]
    labels: np.ndarray | None
    probabilities: np.ndarray
    """The chosen method's, calibrated: rows by labels."""
    members: dict[str, np.ndarray]
    methods: dict[str, np.ndarray]


@dataclass(frozen=True)
class EnsembleFolder:
    path: Path

    @classmethod
    def find(cls, place: Place) -> "EnsembleFolder":
        """The ensemble of a run, or the one in a folder that `fit` or `export` wrote."""
        place = user_path(place)
        if place.is_file() and place == cls(place.parent).record_file:
            return cls(place.parent)
        if (place / "run.json").is_file():
            inside = cls(Run.open(place).ensemble_folder)
            if not inside.record_file.is_file():
                raise InputError(f"{place} has no ensemble yet. Fit one with: tune-almen fit {place}")
            return inside
        if not cls(place).record_file.is_file():
            problem = "holds no ensemble" if place.exists() else "does not exist"
            raise InputError(f"{place} {problem}. Name a run, an export, or the --out folder of a fit.")
        return cls(place)

    @property
    def record_file(self) -> Path:
        return self.path / "ensemble.json"

    @property
    def predictions_file(self) -> Path:
        return self.path / "test_predictions.csv"

    @property
    def card_file(self) -> Path:
        return self.path / "README.md"

    def _rows_file(self, split: str) -> Path:
        return self.path / f"{split}_answers.parquet"

    def record(self) -> dict[str, Any]:
        return read_record(self.record_file, FORMAT_VERSION)

    def answered(self, split: str) -> AnsweredRows | None:
        if not self._rows_file(split).exists():
            return None
        table = pq.read_table(self._rows_file(split))

        def columns(prefix: str) -> dict[str, np.ndarray]:
            names = [name for name in table.column_names if name.startswith(prefix)]
            return {name.removeprefix(prefix): table[name].to_numpy() for name in names}

        labels = None if table["label"].null_count else table["label"].to_numpy()
        probabilities = np.column_stack(list(columns("probability_").values()))
        return AnsweredRows(table["id"].to_pylist(), labels, probabilities, columns("member:"), columns("method:"))

    def path_to(self, run: Run) -> str:
        """Relative, so that the two can be moved together."""
        try:
            return Path(os.path.relpath(run.folder.resolve(), self.path.resolve())).as_posix()
        except ValueError:  # Windows has no relative path to another drive.
            return run.folder.resolve().as_posix()

    def run_at(self, path: str) -> Run:
        return Run.open((self.path.resolve() / path).resolve())

    def _results(self, answers_file: str | None) -> list[Path]:
        official = [self.path / Path(answers_file).name] if answers_file else []
        return [self.predictions_file, *map(self._rows_file, SPLITS), *official]

    @classmethod
    def can_name_answers(cls, name: str) -> bool:
        here = cls(Path())
        return (
            name not in ("", "..")
            and Path(name).name == name
            and Path(name) not in [here.record_file, *here._results(None)]
        )

    def _earlier_results(self) -> list[Path]:
        try:
            return self._results(read_json(self.record_file)["task"]["answers_file"])
        except (OSError, InputError, KeyError, TypeError):
            return []

    def check_writable(self, answers_file: str | None, inputs: Iterable[Path]) -> None:
        """Refuse a place where a fit would overwrite what an earlier fit did not write."""
        check_folder_can_be_made(self.path)
        if (self.path / "run.json").exists():
            raise InputError(f"{self.path} is a run. Leave out --out, or give it a folder of its own.")
        if self.record_file.exists() and any(self.path.glob("*members")):
            raise InputError(f"{self.path} is an export, which a fit would spoil. Give --out another folder.")
        earlier, read = self._earlier_results(), {path.resolve() for path in inputs}
        in_run = (self.path.resolve().parent / "run.json").exists()
        for path in {*self._results(answers_file), *earlier}:
            if path.exists() and (path.resolve() in read or not (in_run or path in earlier)):
                raise InputError(f"The fit would overwrite {path}. Give --out another folder.")

    def write(
        self,
        record: dict[str, Any],
        answered: dict[str, AnsweredRows],
        predictions: dict[str, Sequence[Any]] | None,
    ) -> None:
        """Nothing of an earlier fit is touched until every new file is whole."""
        stale = set(self._earlier_results())
        with ExitStack() as files:

            def partial(path: Path) -> Path:
                stale.discard(path)
                return files.enter_context(atomic_write(path))

            write_json(partial(self.record_file), record)
            for split, rows in answered.items():
                write_rows(partial(self._rows_file(split)), rows.ids, rows.labels, _answer_columns(rows))
            if predictions is not None:
                write_text(partial(self.predictions_file), csv_text(predictions))
                if name := record["task"]["answers_file"]:
                    write_text(partial(self.path / Path(name).name), answers_text(predictions))
        for path in stale:
            remove(path)

    def member_folder(self, name: str, kind: str = FINE_TUNED) -> Path:
        return self.path / PARENTS.get(kind, "other-members") / name

    def exported_member(self, name: str, kind: str) -> Member | None:
        folder = self.member_folder(name, kind)
        return Member.open(folder) if folder.is_dir() else None

    def copy_member(self, name: str, member: Member) -> Member:
        if self.path.resolve().is_relative_to(member.folder.resolve()):
            raise InputError(f"--out is inside the member {name}, which the export would hold. Give it another place.")
        place = self.member_folder(name, member.info.kind)
        shutil.copytree(member.folder, place, ignore=shutil.ignore_patterns(f"{PARTIAL_PREFIX}*"))
        return Member.open(place)


def member_beside(logits_file: Path) -> Member | None:
    """The member that a file of logits belongs to, if it stands in a member's folder."""
    folder = logits_file.parent
    is_stored = logits_file.name in [f"{split}.parquet" for split in SPLITS] and (folder / "member.json").is_file()
    return Member.open(folder) if is_stored else None


def answers_text(predictions: dict[str, Sequence[Any]]) -> str:
    """The official scorer's format: `id,answer`, with no header."""
    return csv_text({name: predictions[name] for name in ("id", "prediction")}, header=False)


def _answer_columns(rows: AnsweredRows) -> dict[str, np.ndarray]:
    return {
        **{f"probability_{index}": column for index, column in enumerate(rows.probabilities.T)},
        **{f"member:{name}": answers for name, answers in rows.members.items()},
        **{f"method:{name}": answers for name, answers in rows.methods.items()},
    }
