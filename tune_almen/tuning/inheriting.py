"""Reading the run that `--from` names, and laying the new search's settings over its own."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from almen_runtime.errors import InputError
from almen_runtime.files.safe_paths import relative_path
from almen_runtime.paths import is_address, user_path
from almen_runtime.rows.roles import AUTO
from search_spaces.schema import GRID, SETTINGS, Space, with_older_values
from tune_almen.data.ancestry import Ancestry
from tune_almen.data.sources import sources_in
from tune_almen.data.stored_rows import found_from_here, inherited_sides, sides_of
from tune_almen.kinds import metric_of
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.inheritance import Inheritance, OldMember
from tune_almen.store.members import QUICK, Member
from tune_almen.store.model_files import check_model
from tune_almen.store.records import RESTORE, reading, validated
from tune_almen.store.run import Run
from tune_almen.tuning.strategies.old_members import RATE_SHARE

_FILES = {"train": "train_labels", "dev": "dev_labels", "test": "test_labels", "folder": "folder"}
"""Each with what goes with it."""


def next_folder(old: str) -> Path:
    """`runs/tickets-2` after `tickets`, and `runs/tickets-3` after that."""
    name = Path(old).resolve().name
    stem, _, number = name.rpartition("-")
    return Path("runs") / (f"{stem}-{int(number) + 1}" if stem and number.isdecimal() else f"{name}-2")


def ancestry_for(space: Space, folder: Path, earlier: Run | None) -> Ancestry | None:
    """`earlier` is what the new run's folder holds. It keeps what it began with, whatever became of the old run."""
    if earlier is None or earlier.inheritance is None:
        if space.from_run is None:
            return None
        if earlier is not None:
            raise InputError(f"{folder} holds a search already, and --from begins a new one. Give a new --out.")
        return _ancestry(Run.open(space.from_run), folder)
    record, old = earlier.inheritance, None
    with suppress(InputError):
        old = Run.open(_place_of_old(space, folder, record))
    if old is not None and old.identity != record.identity:
        if space.from_run is not None:
            raise InputError(f"{folder} began from another run than {space.from_run}. Give a new --out.")
        old = None
    if old is not None and not earlier.inherited_file.exists():
        return Ancestry(record, sides_of(old)[0])
    return Ancestry(record, inherited_sides(earlier))


def _place_of_old(space: Space, folder: Path, record: Inheritance) -> str:
    return space.from_run or (record.run if is_address(record.run) else str((folder / record.run).resolve()))


def _ancestry(old: Run, folder: Path) -> Ancestry:
    if folder.resolve().is_relative_to(old.folder.resolve()):
        raise InputError(f"--out is inside {old.place}, which --from leaves as it is. Give another --out.")
    if not (members := list(_members(old))):
        raise InputError(f"{old.place} has no member to start from. Finish its search, or leave out --from.")
    rows, knows_train, knows_folds = sides_of(old)
    record = Inheritance(
        run=relative_path(old.folder, folder),
        identity=old.identity,
        task=old.task,
        folds=old.folds,
        train_rows=old.record["rows"]["train"],
        train_fingerprint=old.record["fingerprints"]["train"],
        knows_train=knows_train,
        knows_folds=knows_folds,
        settings=_settings(old),
        members=members,
        revisions=old.revisions,
        found_columns=_found_columns(old),
        min_precision=EnsembleFolder(old.ensemble_folder).min_precision(),
    )
    return Ancestry(record, rows)


def _settings(old: Run) -> dict[str, Any]:
    """With the columns that its checks found, and those of its files that are still there."""
    space, task = old.record["space"], old.task
    data = {key: value for key, value in space["data"].items() if key not in ("folds", "positive")}
    for key, companion in _FILES.items():
        files = {each: found_from_here(old, data.pop(each)) for each in {key, companion} if each in data}
        if all(is_address(name) or user_path(name).exists() for each in files.values() for name in sources_in(each)):
            data |= files
    if task.name == "custom":
        found = {"group": task.group_column, "time": task.time_column, "features": list(task.feature_columns)}
        data |= {key: columns for key, columns in found.items() if columns}
        if tuple(data.get("features", ())) == AUTO:
            data["features"] = [""]
    return {
        "task": space.get("task"),
        "data": data,
        "training": with_older_values("training", space["training"]),
        "search": {key: space["search"].get(key, False) for key in ("quick_members", "refit")},
    }


def _found_columns(old: Run) -> dict[str, str]:
    """Those that it inherited stand in its space like named ones."""
    named, inherited = old.record["space"]["data"], old.inheritance.found_columns if old.inheritance else {}
    used = {"group": old.task.group_column, "time": old.task.time_column}
    return {role: name for role, name in used.items() if name and (not named.get(role) or inherited.get(role) == name)}


def _shares(old: Run) -> dict[str, float] | None:
    """By member, without those of other runs and tools. None unless it has an ensemble that is up to date."""
    folder = EnsembleFolder(old.ensemble_folder)
    if not folder.record_file.exists() or old.ensemble_is_stale():
        return None
    record = folder.record()
    with reading(folder.record_file, folder.mend):
        shares = validated(dict[str, float], record.get("shares") or record["methods"][record["chosen"]]["weights"])
        paths = (each["path"] for each in record["runs"])
        own = [place for place, path in enumerate(paths) if (folder.path / path).resolve() == old.folder.resolve()]
        return {each["name_in_run"]: shares[each["name"]] for each in record["members"] if each["run"] in own}


def _members(old: Run) -> Iterator[OldMember]:
    """Never a refit, whose weights have learnt the dev rows. The member that it repeats stands for it."""
    members = [member for kind in (old.trained_kind, *QUICK) for member in old.members(kind)]
    shares, sign = _shares(old) or {}, metric_of(old.task).sign
    if not any(shares.get(member.info.name) for member in members):
        shares = {member.info.name: 1 / len(members) for member in members}
    for member in sorted(members, key=lambda each: (-shares.get(each.info.name, 0), -sign * each.info.dev_score)):
        info, has_weights = member.info, member.model_folder.exists()
        if info.trial and has_weights:
            check_model(member.model_folder, RESTORE)
        backbone = _backbone(old, info.backbone)
        setting, epochs = _from_the_start(old, member, backbone)
        yield OldMember(
            name=info.name,
            backbone=backbone,
            is_trained=bool(info.trial),
            seed=info.seed,
            setting=setting,
            epochs=epochs,
            share=shares.get(info.name, 0.0),
            has_weights=has_weights,
            weights_digest=old.record["backbones"].get(info.backbone, {}).get("weights_digest"),
        )


def _backbone(old: Run, name: str) -> str:
    return name if not name or name in old.revisions or user_path(name).exists() else found_from_here(old, name)


def _from_the_start(old: Run, member: Member, backbone: str) -> tuple[dict[str, Any], float]:
    """Its setting and its epochs. A member that was itself continued had only a part of that training."""
    info, rows = member.info, old.record["rows"]["train"]
    setting = {key: value for key, value in info.setting.items() if key in GRID}
    if not info.trial:
        return setting, info.setting.get("rows", rows) / rows
    earlier = old.inheritance.members if old.inheritance and setting["head"] == "keep" else []
    if first := next((each for each in earlier if each.is_trained and each.backbone == backbone), None):
        return setting | {"learning_rate": setting["learning_rate"] / RATE_SHARE}, first.epochs
    return setting, old.trial(info.trial).total_steps * setting["batch_size"] / rows


def with_old_settings(space: Space, folder: Path, record: Inheritance) -> Space:
    """The old run's, where the space is silent."""
    stated, old = space.model_dump(exclude_unset=True), record.settings
    data, dropped = stated.get("data", {}), set()
    if data.get("features") == AUTO:  # It would choose again, and the old models read what it chose then.
        del data["features"]
    for key in data.keys() & _FILES.keys():
        dropped.add(_FILES[key])
    if data.keys() & {"folds", "dev_share", "dev"}:
        dropped |= {"dev", "dev_labels", "dev_share"}
    if "train" in data:
        dropped.add("folder")
    elif space.task is None:
        stated["task"] = old.get("task")
    for section in ("data", "training", "search"):
        own = stated.get(section, {})
        replaced = {other for key in own for other in SETTINGS[section][key].replaces}
        stated[section] = {key: value for key, value in old.get(section, {}).items() if key not in dropped | replaced}
        stated[section] |= own
    return Space.model_validate(stated | {"from_run": _place_of_old(space, folder, record)})
