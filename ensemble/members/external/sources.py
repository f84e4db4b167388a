"""Members from other tools: what the user named, and how it becomes entrants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ensemble.fitting.record import Origin
from ensemble.members.external.member_files import Reading, read_member_file
from ensemble.members.fine_tuned import in_label_order
from ensemble.members.pool import MemberOutputs, Rows
from search_spaces.errors import InputError
from search_spaces.paths import user_path
from tune_almen.command import Notify
from tune_almen.data.task import TaskInfo
from tune_almen.store.ensembles import SPLITS, EnsembleFolder, member_beside

USAGE = "Write --member NAME=DEV_FILE or --member NAME=DEV_FILE,TEST_FILE."


@dataclass(frozen=True, eq=False)
class ExternalFiles:
    members: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """For each name, a dev source and perhaps a test source."""
    dev_labels: Any = None
    test_labels: Any = None
    label_column: str | None = None
    classes: tuple[str, ...] | None = None
    answers_file: str | None = None

    @classmethod
    def of(
        cls,
        members: Mapping[str, Any],
        dev_labels: Any,
        test_labels: Any,
        label_column: str | None,
        classes: Sequence[Any] | None,
        answers_file: str | None,
    ) -> Self:
        pairs = {
            str(name): tuple(each) if isinstance(each, tuple | list) else (each,) for name, each in members.items()
        }
        for name, sources in pairs.items():
            if len(sources) not in (1, 2):
                raise InputError(f"The member {name} has {len(sources)} sources. Give one for dev, and one for test.")
        if answers_file is not None and not EnsembleFolder.can_name_answers(answers_file):
            raise InputError(f"--answers-file cannot be {answers_file!r}. Give a bare name, such as answers.csv.")
        names = None if classes is None else tuple(map(str, classes))
        return cls(pairs, dev_labels, test_labels, label_column, names, answers_file)

    def paths(self) -> list[Path]:
        sources = [self.dev_labels, self.test_labels, *(each for pair in self.members.values() for each in pair)]
        return [user_path(source) for source in sources if isinstance(source, str | Path)]


def parse_member_flags(flags: list[str]) -> dict[str, tuple[str, ...]]:
    members: dict[str, tuple[str, ...]] = {}
    for flag in flags:
        name, _, files = flag.partition("=")
        if not name.strip() or not files:
            raise InputError(f"--member {flag} needs a name and a file. {USAGE}")
        if name in members:
            raise InputError(f"Two members are called {name}. Give --member another name.")
        members[name] = _split_files(files)
        if not all(members[name]):
            raise InputError(f"--member {flag} names an empty file name. {USAGE}")
    return members


def _split_files(files: str) -> tuple[str, ...]:
    """File names may hold commas themselves, so prefer a cut that leaves files that exist."""
    cuts = [(files,), *((files[:at], files[at + 1 :]) for at, character in enumerate(files) if character == ",")]
    existing = (cut for cut in cuts if all(user_path(file).is_file() for file in cut))
    return next(existing, tuple(files.split(",")))


def read_members(outside: ExternalFiles, task: TaskInfo, rows: dict[str, Rows], notify: Notify) -> list[MemberOutputs]:
    rows, members = dict(rows), {}
    # Without test labels the first file with ids says which rows there are, so arrays, which have none, go last.
    for name in sorted(outside.members, key=lambda name: _is_array(outside.members[name][-1])):
        readings = {}
        for split, source in zip(SPLITS, outside.members[name], strict=False):
            try:
                readings[split] = reading = _read(source, split, name, task, rows.get(split))
            except InputError as error:
                raise InputError(f"The member {name}: {error}") from None
            for line in (*reading.notes, f"{name} on {split}: {reading.description}."):
                notify(line)
            rows.setdefault(split, Rows(reading.logits.ids, None, name))
        if _is_always_right(readings["dev"], rows["dev"]):
            notify(f"Warning: {name} is right on every dev row. Check that its file holds predictions, not the labels.")
        if len({reading.is_labels_only for reading in readings.values()}) > 1:
            raise InputError(
                f"The member {name} has scores in one file and bare labels in the other, so what is fitted on dev "
                "would not suit test. Save both in one form."
            )
        members[name] = MemberOutputs(
            Origin(name=name, read_as=readings["dev"].description),
            {split: reading.logits for split, reading in readings.items()},
            {split: reading.fingerprint for split, reading in readings.items() if reading.fingerprint},
            readings["dev"].is_labels_only,
        )
    return [members[name] for name in outside.members]


def _is_always_right(reading: Reading, rows: Rows) -> bool:
    assert rows.labels is not None
    answers = dict(zip(reading.logits.ids, reading.logits.values.argmax(axis=1).tolist(), strict=True))
    return [answers.get(row_id) for row_id in rows.ids] == rows.labels.tolist()


def _is_array(source: Any) -> bool:
    return type(source).__module__ == "numpy" or (isinstance(source, str | Path) and str(source).endswith(".npy"))


def _read(source: Any, split: str, name: str, task: TaskInfo, rows: Rows | None) -> Reading:
    path = user_path(source) if isinstance(source, str | Path) else None
    member = None if path is None else member_beside(path)
    if path is None or member is None:
        return read_member_file(source if path is None else path, task, rows)
    if path.stem != split:
        raise InputError(f"{path} holds {path.stem} rows, and was given for {split}. {USAGE}")
    logits = in_label_order(member.logits(split), name, member.info.task, task)
    return Reading(logits, f"{path} is a run's stored logits", fingerprint=member.info.fingerprints.get(split))
