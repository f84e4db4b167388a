"""A vector for each row, which a probe stores beside its logits. From them `fit` learns what is unlike train."""

import zipfile
from dataclasses import dataclass
from typing import Self

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.files.atomic import atomic_write
from tune_almen.store.members import Member
from tune_almen.store.records import reading


@dataclass(frozen=True, eq=False)
class RowVectors:
    """Of length 1. Those of dev and test are in the order of the run's rows."""

    train: Array
    """Of a sample. With folds it is empty, since dev is all of train."""
    train_groups: Array
    train_strata: Array
    dev: Array
    test: Array

    def write(self, member: Member) -> None:
        with atomic_write(member.vectors_file) as partial, partial.open("wb") as file:
            np.savez(file, **vars(self))

    @classmethod
    def read(cls, member: Member, rows: dict[str, int]) -> Self | None:
        """None for any member but a probe, and for a probe of an older run. `rows` are those of the run's splits."""
        if not member.vectors_file.exists():
            return None
        with reading(member.vectors_file, "Restore it from a copy, or delete it to go by the rows' words."):
            try:
                with np.load(member.vectors_file) as arrays:
                    found = cls(**arrays)
            except (zipfile.BadZipFile, EOFError, NotImplementedError) as error:
                raise ValueError(error) from None
            if (len(found.dev), len(found.test)) != (rows["dev"], rows.get("test", 0)):
                raise ValueError("its rows are not those that run.json describes")
        return found
