"""What a search does to its run folder.

Only the driver changes records and members. A worker writes under `work/trials/JOB/` alone, and a member's test
logits. Each change is ordered so that, after a kill at any point, `RunWriter.recover` can finish or undo it.
"""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import (
    PARTIAL_PREFIX,
    atomic_write,
    check_folder_can_be_made,
    remove,
    write_json,
    write_text,
)
from almen_runtime.files.safe_paths import RUN_RECORDS, check_no_links, check_output, inside
from almen_runtime.rows.split import Split
from tune_almen.kinds import metric_of
from tune_almen.store.damage import Damage
from tune_almen.store.locks import CHANGING, LOCK_FILE
from tune_almen.store.members import Member, MemberInfo
from tune_almen.store.model_files import CHECKSUMS
from tune_almen.store.run import FORMAT_VERSION, Run
from tune_almen.store.split_files import write_split
from tune_almen.store.trials import Trial, fitness, trials_csv


@dataclass(frozen=True)
class Workspace:
    """Where a trial under way keeps its checkpoint, and the evaluation that may become its group's member."""

    folder: Path

    @classmethod
    def of(cls, run: Run, trial: str) -> "Workspace":
        return cls(inside(run.work_folder / "trials", trial))

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    def candidate(self, step: int) -> Path:
        return self.folder / f"candidate-{step}"

    @property
    def members(self) -> Path:
        """Where a job that is no trial leaves its members."""
        return self.folder / "members"


def checkpoint_files(source: Path) -> list[Path]:
    """A backbone's files, less the weights that are there for other libraries."""
    unused = {".h5", ".msgpack", ".ot", ".onnx"} | ({".bin"} if any(source.glob("*.safetensors")) else set())
    return [path for path in source.iterdir() if path.is_file() and path.suffix not in unused]


def copy_checkpoint(source: Path, place: Path) -> None:
    place.mkdir(parents=True)
    for path in checkpoint_files(source):
        shutil.copyfile(path, place / path.name)


def _place_aside(run: Run, name: str) -> Path:
    """A new folder for what has to make way, and is not the search's to delete."""
    places = (inside(run.folder / "set-aside", f"{name}-{number}") for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(exist_ok=True)
    return place


def _keep_added_files(run: Run, member: Member) -> None:
    """Before a member is replaced."""
    added = [path for path in member.added_files() if not path.name.startswith(PARTIAL_PREFIX)]
    aside = _place_aside(run, member.info.name) if added else Path()
    for path in added:
        place = aside / path.relative_to(member.folder)
        place.parent.mkdir(parents=True, exist_ok=True)
        path.rename(place)


def _clear_place(run: Run, info: MemberInfo, place: Path) -> None:
    if place == run.member_folder(info.name, info.kind) and (earlier := run.member(info.name, info.kind)):
        _keep_added_files(run, earlier)
    if place.exists():
        remove(place.rename(place.with_name(f"{PARTIAL_PREFIX}{place.name}")))


@contextmanager
def new_member(run: Run, info: MemberInfo, place: Path | None = None) -> Iterator[Member]:
    """Write a member that no trial makes. It appears, in place of any of its name, when it is whole."""
    place = place or run.member_folder(info.name, info.kind)
    with atomic_write(place) as partial:
        member = Member(partial, info)
        member.write_info()
        yield member
        member.seal()
        _clear_place(run, info, place)


def existing_run(folder: Path) -> Run | None:
    """The run in a folder, or None if a new one may be made there. Any other folder is refused."""
    if (folder / "run.json").exists():
        check_no_links(*(folder / name for name in RUN_RECORDS))
        return Run.open(folder)
    check_output(folder)
    check_no_links(folder / LOCK_FILE)
    if not folder.exists():
        check_folder_can_be_made(folder)
    elif not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a new or empty folder.")
    elif others := [p.name for p in folder.iterdir() if p.name != LOCK_FILE and not p.name.startswith(PARTIAL_PREFIX)]:
        raise InputError(
            f"{folder} is not a run, and holds other files ({min(others)}). Give --out a new or empty folder."
        )
    return None


@contextmanager
def run_lock(folder: Path) -> Iterator[None]:
    """Hold a run folder for one search. The operating system frees the lock if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another search is running in {folder}. Wait for it, stop it, or give another --out."
        ) from None
    with held:
        yield


class RunWriter:
    """Changes a run. Make one only inside `run_lock`."""

    def __init__(self, folder: Path, record: dict[str, Any], splits: dict[str, Split]) -> None:
        self.run = Run(folder, {"format_version": FORMAT_VERSION, **record})
        self._metric = metric_of(self.run.task)
        self.update()
        for name, split in splits.items():
            write_split(self.run.folder / "data" / f"{name}.parquet", split)

    def update(self, **changes: Any) -> None:
        self.run.record.update(changes)
        write_json(self.run.folder / "run.json", self.run.record)

    def write_table(self, trials: list[Trial]) -> None:
        write_text(self.run.folder / "trials.csv", trials_csv(trials, self._metric))

    def save(self, trial: Trial) -> None:
        """Record a trial, and then bring its weights into line with the record."""
        with CHANGING:
            write_json(inside(self.run.folder / "trials", f"{trial.name}.json"), asdict(trial))
            self._sync_weights(trial)

    def _sync_weights(self, trial: Trial) -> None:
        workspace = Workspace.of(self.run, trial.name)
        saved = [each.step for each in trial.evaluations if each.saved]
        for superseded in set(saved) - set(saved[-1:]):  # A resumed trial may reach a step twice.
            remove(workspace.candidate(superseded))
        if trial.status in ("completed", "pruned"):
            self.promote(trial)
        if trial.ended:
            remove(workspace.folder)

    def promote(self, trial: Trial) -> None:
        """Make a trial's best evaluation its group's member, if it beats the present one."""
        saved = [each for each in trial.evaluations if each.saved]
        if not saved:
            return
        best, member = saved[-1], self.run.member(trial.group)
        candidate = Workspace.of(self.run, trial.name).candidate(best.step)
        if not candidate.exists():
            return
        if member is not None:
            to_beat = fitness(member.info.dev_score, member.info.dev_loss, self._metric)
            if fitness(best.score, best.loss, self._metric) <= to_beat:
                return
            _keep_added_files(self.run, member)
        place, aside = self.run.member_folder(trial.group), inside(self.run.work_folder / "replaced", trial.group)
        for parent in (place.parent, aside.parent):
            parent.mkdir(parents=True, exist_ok=True)
        if place.exists():
            place.rename(aside)
        candidate.rename(place)
        remove(aside)

    def adopt(self, job: str) -> list[MemberInfo]:
        """Move the members that a job has left in its workspace to their places."""
        workspace = Workspace.of(self.run, job)
        members = [Member.open(folder) for folder in sorted(workspace.members.glob("*"))]
        with CHANGING:
            for member in members:
                place = self.run.member_folder(member.info.name, member.info.kind)
                place.parent.mkdir(exist_ok=True)
                _clear_place(self.run, member.info, place)
                member.folder.rename(place)
        remove(workspace.folder)
        return [member.info for member in members]

    def drop_weights(self, member: Member) -> None:
        if member.model_folder.exists():
            discarded = member.folder / f"{PARTIAL_PREFIX}model"
            member.model_folder.rename(discarded)
            remove(discarded)
            remove(member.folder / CHECKSUMS)

    def make_way(self, damage: Damage) -> Path | None:
        """Clear the place of what is damaged. Returns where a whole member was put."""
        if damage.only_test_logits:
            remove(damage.member / "test.parquet")
            return None
        return damage.member.rename(_place_aside(self.run, damage.member.name))

    def recover(self) -> list[Trial]:
        """Finish or undo what an earlier search left half done. Returns its trials, those that ran now pending."""
        folder, pattern = self.run.folder, f"{PARTIAL_PREFIX}*"
        for partial in [*folder.glob(pattern), *(p for name in RUN_RECORDS for p in (folder / name).rglob(pattern))]:
            remove(partial)
        for aside in self.run.member_folders("work/replaced"):
            place = self.run.member_folder(aside.name)
            if place.exists():
                remove(aside)
            else:
                aside.rename(place)
        trials = self.run.trials()
        for trial in trials:
            if trial.status == "running":
                trial.status = "pending"
            self._sync_weights(trial)
        for left in list(self.run.work_folder.glob("trials/*/members")):
            remove(left.parent)
        return trials

    def tidy(self) -> None:
        """Clear the work folder, unless it holds the checkpoint of a trial that a later command may continue."""
        if not any(self.run.work_folder.glob("trials/*")):
            remove(self.run.work_folder / "backbones")
            for name in ("trials", "replaced", ""):
                with suppress(OSError):  # It is gone, or holds a file of the user's.
                    (self.run.work_folder / name).rmdir()
