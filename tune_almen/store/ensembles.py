"""The folder that `ensemble.fit` writes, and an export, which is such a folder with its own members."""

import csv
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from almen_runtime.answers.novelty import LANDMARKS
from almen_runtime.errors import InputError
from almen_runtime.files.atomic import atomic_write, check_folder_can_be_made, write_json, write_text
from almen_runtime.files.safe_paths import MEMBER_FOLDERS, check_no_links, inside
from almen_runtime.files.spreadsheets import answers_text, csv_text
from almen_runtime.paths import Place, is_address, user_path
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.kinds import kind_of
from tune_almen.store.members import FINE_TUNED, PARENTS, Member, from_arrow, stored_ids, to_arrow, write_rows
from tune_almen.store.public_copies import copy_model
from tune_almen.store.records import DamageError, can_name_answers, read_json, read_record, reading, validated
from tune_almen.store.run import Run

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
    overlaps: np.ndarray | None = None
    """Whether each is of a row that overlaps an earlier split, if any is."""

    def scored(self) -> "AnsweredRows":
        """Without those."""
        if self.overlaps is None:
            return self
        kept = np.flatnonzero(~self.overlaps)
        return AnsweredRows(
            [self.ids[line] for line in kept],
            None if self.labels is None else self.labels[kept],
            self.probabilities[kept],
            {name: answers[kept] for name, answers in self.members.items()},
            {name: answers[kept] for name, answers in self.methods.items()},
        )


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

    @property
    def sketch_file(self) -> Path:
        """Of an export: what tells the share of rows that its models have seen."""
        return self.path / "seen.json"

    @property
    def landmarks_file(self) -> Path:
        """What a row's novelty is measured against."""
        return self.path / LANDMARKS

    def _rows_file(self, split: str) -> Path:
        return self.path / f"{split}_answers.parquet"

    @property
    def is_export(self) -> bool:
        return self.record_file.exists() and any((self.path / name).is_dir() for name in MEMBER_FOLDERS)

    @property
    def mend(self) -> str:
        """What to do about damage to it."""
        return f"Restore it from a copy, or {'export' if self.is_export else 'fit'} the ensemble again."

    def record(self) -> dict[str, Any]:
        return read_record(self.record_file, FORMAT_VERSION, self.mend)

    def answered(self, split: str) -> AnsweredRows | None:
        """An export has none."""
        if self.is_export:
            return None
        record = self.record()
        task, members = validated(TaskInfo, record["task"]), [member["name"] for member in record["members"]]
        with reading(self._rows_file(split), self.mend):
            table = pq.read_table(self._rows_file(split))
            width = sum(name.startswith("probability_") for name in table.column_names)
            if kind_of(task).has_probabilities:  # So that a lost column is missed below.
                width = max(width, len(task.labels))

            def answers(column: str) -> np.ndarray:
                if table[column].null_count:
                    raise ValueError(f"{column} has empty cells")
                return kind_of(task).stored_labels(task, from_arrow(table[column]))

            return AnsweredRows(
                stored_ids(table),
                None if split == "test" and table["label"].null_count == len(table) else answers("label"),
                np.column_stack([table[f"probability_{index}"].to_numpy() for index in range(width)]).astype(float),
                {name: answers(f"member:{name}") for name in members},
                {name: answers(f"method:{name}") for name in record["methods"]},
                np.array(table["overlaps"].to_pylist(), bool) if split in record.get("overlaps", ()) else None,
            )

    def min_precision(self) -> float | None:
        """What the ensemble here promises, if there is one that can be read and that abstains."""
        with suppress(InputError, KeyError, TypeError, ValueError):
            target = float(self.record()["abstention"]["min_precision"])
            return target if 0 < target < 1 else None
        return None

    def run_at(self, path: str) -> Run:
        return Run.open(path if is_address(path) else (self.path.resolve() / path).resolve())

    def _earlier_results(self) -> set[Path]:
        """The files here that a fit wrote. A name alone does not show that, and neither does a record."""
        record: dict[str, Any] = {}
        with suppress(DamageError):
            record = read_json(self.record_file)
        dev, test = map(self._rows_file, SPLITS)
        if not ({"format_version", "methods"} <= record.keys() or dev.exists()):
            return set()
        ours = {self.record_file, self.landmarks_file, dev, test}
        if test.exists() or (isinstance(record.get("rows"), dict) and "test" in record["rows"]):
            ours.add(self.predictions_file)
            ours.update(path for path in self.path.iterdir() if self._is_named_answers(path, record))
        return ours

    def _is_named_answers(self, path: Path, record: dict[str, Any]) -> bool:
        """Whether it is the file for the official scorer, with the very answers of `test_predictions.csv`."""
        named = record["task"].get("answers_file") if isinstance(record.get("task"), dict) else path.name
        if path.name != named or not can_name_answers(path.name) or not path.is_file():
            return False
        try:
            own, predicted = (_first_two_columns(each) for each in (path, self.predictions_file))
        except (OSError, ValueError, csv.Error):
            return False
        return own == predicted[1:]

    def check_writable(self, answers_file: str | None, inputs: Iterable[Path]) -> None:
        """Refuse a place where a fit would overwrite what an earlier fit did not write."""
        check_folder_can_be_made(self.path)
        if (self.path / "run.json").exists():
            raise InputError(f"{self.path} is a run. Leave out --out, or give it a folder of its own.")
        if self.is_export:
            raise InputError(f"{self.path} is an export, which a fit would spoil. Give --out another folder.")
        earlier, read = self._earlier_results(), {path.resolve() for path in inputs}
        official = [inside(self.path, answers_file)] if answers_file else []
        usual = (self.record_file, self.landmarks_file, self.predictions_file, *map(self._rows_file, SPLITS))
        for path in {*usual, *official, *earlier}:
            if path.exists() and (path.resolve() in read or path not in earlier or not path.is_file()):
                raise InputError(f"The fit would overwrite {path}. Move it, or give --out another folder.")

    def write(
        self,
        record: dict[str, Any],
        answered: dict[str, AnsweredRows],
        predictions: dict[str, Sequence[Any]] | None,
        landmarks: bytes | None,
    ) -> None:
        """Nothing of an earlier fit is touched until every new file is whole."""
        stale = self._earlier_results()
        with ExitStack() as files:

            def partial(path: Path) -> Path:
                stale.discard(path)
                return files.enter_context(atomic_write(path))

            # They take their places in the reverse order, so that an interrupted fit's files are known as a fit's.
            write_json(partial(self.record_file), record)
            if landmarks is not None:
                partial(self.landmarks_file).write_bytes(landmarks)
            if predictions is not None:
                if name := record["task"]["answers_file"]:
                    write_text(partial(inside(self.path, name)), answers_text(predictions))
                write_text(partial(self.predictions_file), csv_text(predictions))
            for split, rows in reversed(answered.items()):
                write_rows(partial(self._rows_file(split)), rows.ids, rows.labels, _answer_columns(rows))
        for path in stale:
            path.unlink(missing_ok=True)

    def member_folder(self, name: str, kind: str = FINE_TUNED) -> Path:
        return inside(self.path / PARENTS.get(kind, "other-members"), name)

    def onnx_folder(self, name: str) -> Path:
        return inside(self.path / "onnx-members", name)

    def exported_member(self, name: str, kind: str) -> Member | None:
        folder = self.member_folder(name, kind)
        return Member.open(folder, self.mend) if folder.is_dir() else None

    def copy_member(self, name: str, member: Member, dev_digest: str, public_backbone: str) -> None:
        """Its model and its record, and nothing of its rows."""
        if self.path.resolve().is_relative_to(member.folder.resolve()):
            raise InputError(f"--out is inside the member {name}, which the export would hold. Give it another place.")
        check_no_links(member.folder.parent, below=False)
        check_no_links(member.folder)
        info = replace(member.info, backbone=public_backbone, fingerprints={}, dev_digest=dev_digest)
        copy = Member(self.member_folder(name, info.kind), info)
        copy_model(member.model_folder, copy.model_folder)
        copy.write_info()
        copy.seal()


def member_beside(logits_file: Path) -> Member | None:
    """The member that a file of logits belongs to, if it stands in a member's folder."""
    folder = logits_file.parent
    is_stored = logits_file.name in [f"{split}.parquet" for split in SPLITS] and (folder / "member.json").is_file()
    return Member.open(folder) if is_stored else None


def _first_two_columns(path: Path) -> list[list[str]]:
    """Without the apostrophes that escape them in one file, and not in the other."""
    with path.open(encoding="utf-8", newline="") as file:
        return [[cell.lstrip("'") for cell in row[:2]] for row in csv.reader(file)]


def _answer_columns(rows: AnsweredRows) -> dict[str, Any]:
    return {
        **{f"probability_{index}": column for index, column in enumerate(rows.probabilities.T)},
        **{f"member:{name}": to_arrow(answers) for name, answers in rows.members.items()},
        **{f"method:{name}": to_arrow(answers) for name, answers in rows.methods.items()},
        **({} if rows.overlaps is None else {"overlaps": rows.overlaps}),
    }
