"""Reading a run folder. `writer` holds what only a search does to one."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from search_spaces import InputError, Place, user_path
from tune_almen.data.task import Split, TaskInfo
from tune_almen.store.files import read_json, read_record
from tune_almen.store.members import FINE_TUNED, FOLDS, PARENTS, QUICK, REFITTED, Member, stored_labels
from tune_almen.store.trials import Trial

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Run:
    folder: Path
    record: dict[str, Any]
    """What `run.json` holds: `format_version`, `space`, `task`, `rows`, `fingerprints`, `versions` and more."""

    @classmethod
    def open(cls, folder: Place) -> "Run":
        folder = user_path(folder)
        if not (folder / "run.json").is_file():
            problem = "has no run.json" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {problem}, so it is not a run. Name the --out folder of a search.")
        record = read_record(folder / "run.json", FORMAT_VERSION)
        for key in ("task", "space", "fingerprints", "finished"):
            if key not in record:
                raise InputError(f"{folder / 'run.json'} is damaged (it lacks {key!r}). Restore it from a copy.")
        return cls(folder, record)

    def __fspath__(self) -> str:
        """A run can be given wherever its folder can."""
        return str(self.folder)

    @property
    def task(self) -> TaskInfo:
        return TaskInfo.from_json(self.record["task"])

    @property
    def ensemble_folder(self) -> Path:
        return self.folder / "ensemble"

    @property
    def tensorboard_folder(self) -> Path:
        return self.folder / "tensorboard"

    @property
    def log_file(self) -> Path:
        return self.folder / "search.log"

    @property
    def work_folder(self) -> Path:
        """Checkpoints and weights of trials under way. A finished run has none."""
        return self.folder / "work"

    @property
    def space_file(self) -> Path:
        return self.folder / "space.toml"

    @property
    def is_automatic(self) -> bool:
        return bool(self.record.get("automatic"))

    @property
    def folds(self) -> int:
        return self.record.get("folds", 1)

    @property
    def trained_kind(self) -> str:
        """The kind of member that the run's trials make."""
        return FINE_TUNED if self.folds == 1 else FOLDS

    def member_folder(self, name: str, kind: str | None = None) -> Path:
        return self.folder / PARENTS[kind or self.trained_kind] / name

    def member(self, name: str, kind: str | None = None) -> Member | None:
        """Without a kind, a group's member."""
        # A search that was killed while it replaced a member has left the old one aside.
        aside = [self.work_folder / "replaced" / name] * (kind in (None, self.trained_kind))
        for folder in (self.member_folder(name, kind), *aside):
            try:
                return Member.open(folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
        return None

    def members(self, kind: str = FINE_TUNED) -> list[Member]:
        """By default, those whose models load in plain transformers and give their stored logits."""
        folders = [*self.folder.glob(f"{PARENTS[kind]}/[!.]*"), *self.work_folder.glob("replaced/*")]
        found = (self.member(name, kind) for name in sorted({folder.name for folder in folders}))
        return [member for member in found if member is not None and member.info.kind == kind]

    def refit_of(self, member: Member) -> Member | None:
        """A refit of an earlier member of the same group does not count."""
        refit, info = self.member(member.info.name, REFITTED), member.info
        return refit if refit and (refit.info.trial, refit.info.step) == (info.trial, info.step) else None

    def all_members(self) -> list[Member]:
        """All that an ensemble can use. A refit stands in for the member that it repeats."""
        trained = [self.refit_of(member) or member for member in self.members(self.trained_kind)]
        return [*trained, *(member for kind in QUICK for member in self.members(kind))]

    def trials(self) -> list[Trial]:
        """The trials that have started, in the order in which they did."""
        trials = [self.trial(path.stem) for path in self.folder.glob("trials/[!.]*.json")]
        return sorted(trials, key=lambda trial: trial.order or 0)

    @property
    def finished(self) -> bool:
        return bool(self.record["finished"])

    def is_subset(self, split: str) -> bool:
        return split in self.record.get("subset_of", {})

    def trial(self, name: str) -> Trial:
        return Trial.from_json(read_json(self.folder / "trials" / f"{name}.json"))

    def split(self, name: str) -> Split | None:
        """The rows of "dev" or "test", with their texts."""
        path = self.folder / "data" / f"{name}.parquet"
        if not path.exists():
            return None
        table = pq.read_table(path)
        choices = [tuple(row) for row in table["choices"].to_pylist()] if "choices" in table.column_names else None
        texts = [tuple(row) for row in table["texts"].to_pylist()]
        return Split(table["id"].to_pylist(), texts, choices, stored_labels(table, self.task))

    def members_digest(self) -> str:
        """Changes when a member is added, replaced or scored on test. An ensemble stores it under `runs`."""
        states = [
            (m.info.name, m.info.trial, m.info.step, m.has_logits("test"), *["refit"] * m.info.learnt_from_dev)
            for m in self.all_members()
        ]
        return hashlib.sha256(json.dumps([self.record["fingerprints"], states]).encode()).hexdigest()[:32]

    def ensemble_is_stale(self) -> bool:
        """Whether the run holds an ensemble that was fitted before its members last changed."""
        path = self.ensemble_folder / "ensemble.json"
        if not path.exists():
            return False
        return self.members_digest() not in [run["members_digest"] for run in read_json(path)["runs"]]
