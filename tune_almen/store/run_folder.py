"""Where a run folder keeps what, and reading it. `writer` holds what only a search does to one."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from almen_runtime.files.safe_paths import inside
from almen_runtime.paths import address_of
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.data_checks import DataChecks
from tune_almen.kinds import metric_of
from tune_almen.store.inheritance import Inheritance
from tune_almen.store.members import (
    FINE_TUNED,
    FOLDS,
    MAKE_AGAIN,
    PARENTS,
    QUICK,
    REFITTED,
    WINDOWED,
    Member,
)
from tune_almen.store.records import DamageError, read_json, reading, validated
from tune_almen.store.split_files import read_split
from tune_almen.store.trials import Trial, trial_columns

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class RunFolder:
    folder: Path
    record: dict[str, Any]
    """What `run.json` holds: `format_version`, `space`, `task`, `rows`, `fingerprints`, `versions` and more."""

    def __fspath__(self) -> str:
        """A run can be given wherever its folder can."""
        return str(self.folder)

    @property
    def place(self) -> str:
        """Its address if it is in a store, and otherwise its folder."""
        return address_of(self.folder) or str(self.folder)

    @property
    def task(self) -> TaskInfo:
        return validated(TaskInfo, self.record["task"])

    @property
    def checks(self) -> DataChecks | None:
        """What the checks of its rows found. None for a built-in task, and for a run that began without them."""
        stored = self.record.get("data_checks")
        return None if stored is None else validated(DataChecks, stored)

    @property
    def ensemble_folder(self) -> Path:
        return self.folder / "ensemble"

    @property
    def tensorboard_folder(self) -> Path:
        return self.folder / "tensorboard"

    @property
    def callbacks_folder(self) -> Path:
        """What Tune's logger callbacks wrote for each trial."""
        return self.folder / "tune"

    @property
    def tracking_folder(self) -> Path:
        """What the trackers' senders note for the next command."""
        return self.folder / "tracking"

    @property
    def tracking_id_file(self) -> Path:
        """It holds the name by which trackers know the run, wherever it is moved."""
        return self.tracking_folder / "id"

    @property
    def log_file(self) -> Path:
        return self.folder / "search.log"

    @property
    def work_folder(self) -> Path:
        """Checkpoints and weights of trials under way. A finished run has none."""
        return self.folder / "work"

    @property
    def seen_file(self) -> Path:
        """Hashes of the train and dev rows. Older runs lack it."""
        return self.folder / "data" / "seen.parquet"

    @property
    def inherited_file(self) -> Path:
        """The same of the runs that it started from."""
        return self.folder / "data" / "inherited.parquet"

    @property
    def inheritance(self) -> Inheritance | None:
        """None unless it began with `--from`."""
        stored = self.record.get("inherited")
        return None if stored is None else validated(Inheritance, stored)

    @property
    def identity(self) -> str:
        """It stays the same when the run is moved or extended. Runs that share it have the same split."""
        known_by = [self.record.get(key) for key in ("created", "fingerprints", "fold_fingerprint")]
        return hashlib.sha256(json.dumps(known_by, sort_keys=True).encode()).hexdigest()[:32]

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
    def keeps_weights(self) -> bool:
        return self.record["space"]["search"].get("keep_weights", True)

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that its searches read, so far as they are still where they were."""
        data = self.record["space"]["data"]
        named = [data[key] for key in ("train", "dev", "test", "folder") if data.get(key)]
        typed = [name for each in named for name in (each if isinstance(each, list) else [each])]
        stored = self.record.get("inputs")
        if stored is None:  # The first release stored them only as they were typed, from some folder.
            return [base / name for name in typed for base in (Path(), self.folder.absolute().parent)]
        return [*(self.folder.resolve() / name for name in stored if name), *map(Path, typed)]

    @property
    def revisions(self) -> dict[str, str]:
        """The commit of each backbone from the Hub."""
        return self.record.get("revisions", {})

    @property
    def is_windowed(self) -> bool:
        """Whether any of its trials reads a text in windows, which plain transformers would not."""
        return self.record.get("windowed", False)

    @property
    def trained_kind(self) -> str:
        """The kind of member that the run's trials make."""
        if self.folds > 1:
            return FOLDS
        return WINDOWED if self.is_windowed else FINE_TUNED

    def member_folder(self, name: str, kind: str | None = None) -> Path:
        return inside(self.folder / PARENTS[kind or self.trained_kind], name)

    def member_folders(self, parent: str) -> list[Path]:
        """A folder of the user's own, with none of a member's files, is passed over."""
        marks = ("member.json", "dev.parquet", "test.parquet", "model")
        folders = sorted(self.folder.glob(f"{parent}/[!.]*"))
        return [folder for folder in folders if any((folder / mark).exists() for mark in marks)]

    def open_member(self, folder: Path) -> Member:
        member = Member.open(folder)
        info, task = member.info, self.task
        if info.name != folder.name or folder.parent.name not in (PARENTS[info.kind], "replaced"):
            raise DamageError(folder / "member.json", "its name or its kind is not that of its folder", MAKE_AGAIN)
        if (info.task.kind, info.task.labels, info.fingerprints) != (
            task.kind,
            task.labels,
            self.record["fingerprints"],
        ):
            mend = f"Restore it, or {self.folder / 'run.json'}, from a copy."
            raise DamageError(folder / "member.json", "its task or its data is not that of the run", mend)
        return member

    def member(self, name: str, kind: str | None = None) -> Member | None:
        """Without a kind, a group's member. One that is there but damaged raises InputError."""
        # A search that was killed while it replaced a member has left the old one aside.
        folders = [self.member_folder(name, kind)]
        if kind in (None, self.trained_kind):
            folders.append(inside(self.work_folder / "replaced", name))
        for folder in folders:
            for is_last_try in (False, True):  # A search that is running may swap the folder at any moment.
                try:
                    if folder.is_dir():
                        return self.open_member(folder)
                except DamageError:
                    if is_last_try and folder.is_dir():
                        raise
        return None

    def members(self, kind: str = FINE_TUNED) -> list[Member]:
        """By default, those whose models load in plain transformers. A run that reads in windows has none.

        They give their stored logits there, unless the task has features, whose words transformers would not write.
        """
        folders = [*self.member_folders(PARENTS[kind]), *self.member_folders("work/replaced")]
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

    def trials_dataframe(self) -> "pd.DataFrame":
        """A row for each trial that has started, with the columns of `trials.csv`."""
        import pandas as pd

        return pd.DataFrame(trial_columns(self.trials(), metric_of(self.task)))

    @property
    def finished(self) -> bool:
        return bool(self.record["finished"])

    def is_subset(self, split: str) -> bool:
        return split in self.record.get("subset_of", {})

    def trial(self, name: str) -> Trial:
        return Trial.open(inside(self.folder / "trials", f"{name}.json"))

    @property
    def has_its_records(self) -> bool:
        """Whether the rows, and the trial of each member, can be read."""
        try:
            for name in ("dev", "test"):
                self.split(name)
            for member in self.members(self.trained_kind):
                self.trial(member.info.trial)
        except DamageError:
            return False
        return True

    def split(self, name: str) -> Split | None:
        """The rows of "dev" or "test", with their texts."""
        path = self.folder / "data" / f"{name}.parquet"
        if name == "train" or name not in self.record["fingerprints"]:
            return None
        with reading(path, "Restore it from a copy, or repeat the search's command, which writes it again."):
            split = read_split(path, self.task)
            if len(split) - len(split.fresh_rows) != (self.checks.overlaps.get(name, 0) if self.checks else 0):
                raise ValueError("its overlapping rows are not as many as run.json says")
            if split.fingerprint != self.record["fingerprints"][name]:
                raise ValueError("its rows are not those that run.json describes")
        return split

    def members_digest(self) -> str:
        """Changes when a member is added, replaced or scored on test. An ensemble stores it under `runs`."""
        states = []
        for member in self.all_members():
            state = [member.info.name, member.info.trial, member.info.step, member.has_logits("test")]
            if member.info.learnt_from_dev:
                state.append("refit")
            states.append(state)
        return hashlib.sha256(json.dumps([self.record["fingerprints"], states]).encode()).hexdigest()[:32]

    def ensemble_is_stale(self) -> bool:
        """Whether the run holds an ensemble that was fitted before its members last changed."""
        path = self.ensemble_folder / "ensemble.json"
        if not path.exists():
            return False
        try:
            with reading(path):
                fitted = [run["members_digest"] for run in read_json(path)["runs"]]
        except DamageError:
            return True
        return self.members_digest() not in fitted
