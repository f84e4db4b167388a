"""Finding a run's damaged and lost members, so that a search can make them again."""

from dataclasses import dataclass
from pathlib import Path

from almen_runtime.files.safe_paths import inside
from tune_almen.store.members import PARENTS
from tune_almen.store.model_files import check_model
from tune_almen.store.records import RESTORE, DamageError
from tune_almen.store.run import Run


@dataclass(frozen=True)
class Damage:
    member: Path
    """The member's folder."""
    fault: str
    only_test_logits: bool = False
    """Whether scoring its model again is enough."""


def damaged_members(run: Run) -> list[Damage]:
    folders = [folder for parent in dict.fromkeys(PARENTS.values()) for folder in run.member_folders(parent)]
    return [damage for folder in folders if (damage := _damage(run, folder))]


def _damage(run: Run, folder: Path) -> Damage | None:
    has_test = "test" in run.record["fingerprints"]
    can_be_scored = False
    try:
        member = run.open_member(folder)
        member.logits("dev")
        awaits_test = has_test and not member.has_logits("test")
        if run.keeps_weights or awaits_test or member.model_folder.exists():
            check_model(member.model_folder, RESTORE)
            can_be_scored = member.info.kind == run.trained_kind
        if has_test and not (awaits_test and can_be_scored and not run.finished):
            member.logits("test")
    except DamageError as error:
        return Damage(folder, error.fault, can_be_scored)
    return None


def lost_members(run: Run) -> list[Path]:
    """The folders of a finished run's members that are gone altogether. The first release listed none."""
    if not run.finished:
        return []
    made = {run.member_folder(trial.group) for trial in run.trials() if trial.made_a_member}
    made |= {inside(inside(run.folder, parent), name) for parent, name in run.record.get("members", ())}
    return sorted(folder for folder in made if not folder.exists())


def is_whole(run: Run) -> bool:
    return not damaged_members(run) and not lost_members(run) and run.has_its_records
