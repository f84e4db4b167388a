"""The files of other tools, as the user named them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from almen_runtime.errors import InputError
from almen_runtime.paths import user_path
from tune_almen.store.records import can_name_answers

USAGE = "Write --member NAME=DEV_FILE or --member NAME=DEV_FILE,TEST_FILE."


@dataclass(frozen=True, eq=False)
class ExternalFiles:
    members: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each name, a dev source and perhaps a test source."""
    dev_labels: Any = None
    test_labels: Any = None
    label_column: str | None = None
    classes: Sequence[Any] | None = None
    answers_file: str | None = None
    text_format: Mapping[str, Any] = field(default_factory=dict)
    """The `encoding` and `separator` to read them with."""
    kind: str | None = None

    def __post_init__(self) -> None:
        for name, sources in self.members.items():
            if len(sources) not in (1, 2):
                raise InputError(f"The member {name} has {len(sources)} sources. Give one for dev, and one for test.")
        if self.answers_file is not None and not can_name_answers(self.answers_file):
            raise InputError(f"--answers-file cannot be {self.answers_file!r}. Give a bare name, such as answers.csv.")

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
