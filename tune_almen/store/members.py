"""A member's folder: `member.json`, its logits on dev and test, and its model."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from search_spaces import InputError
from search_spaces.schema import with_older_values
from tune_almen.data.task import TaskInfo
from tune_almen.kinds import kind_of
from tune_almen.store.files import atomic_write, read_json, write_json

FINE_TUNED, FOLDS, REFITTED, NGRAMS, PROBE = "fine-tuned", "folds", "refitted", "n-grams", "probe"
QUICK = (NGRAMS, PROBE)
PARENTS = {
    FINE_TUNED: "members",
    FOLDS: "fold-members",
    REFITTED: "refitted-members",
    **dict.fromkeys(QUICK, "quick-members"),
}
"""The folder of a run or an export that holds each kind. Only `members` has plain models with their own logits."""


@dataclass(frozen=True, eq=False)
class Logits:
    """One model's answers on one split."""

    ids: list[str]
    labels: np.ndarray | None
    """As in `Split.labels`."""
    values: np.ndarray
    """float32, rows by labels. An option that a row lacks is minus infinity."""


@dataclass(frozen=True)
class MemberInfo:
    """What `member.json` holds."""

    name: str
    backbone: str
    seed: int
    trial: str
    setting: dict[str, Any]
    """The value of each grid key. Prediction needs `max_length`, `cleaning` and `template` (absent: the task's)."""
    step: int
    dev_score: float
    dev_loss: float
    task: TaskInfo
    fingerprints: dict[str, str]
    """`Split.fingerprint` of train, dev and (if there is one) test."""
    separate: dict[str, Any] = field(default_factory=dict)
    """The part of the setting that makes this member's group a separate one."""
    flops_per_row: float | None = None
    """The floating-point operations that an average dev row takes. Older runs lack it."""
    kind: str = FINE_TUNED
    """A key of `PARENTS`. A quick member has no trial, and its `setting` has keys of its own."""
    learnt_from_dev: bool = False
    """Whether the stored model, which gave the test logits, also learnt from the dev rows. The dev logits are then
    from another model, which had not."""


@dataclass(frozen=True)
class Member:
    folder: Path
    info: MemberInfo

    @classmethod
    def open(cls, folder: Path) -> "Member":
        stored = read_json(folder / "member.json")
        fields = {name: stored[name] for name in MemberInfo.__dataclass_fields__ if name in stored}
        setting = with_older_values("grid", stored["setting"]) if stored["trial"] else stored["setting"]
        fields |= {"task": TaskInfo.from_json(stored["task"]), "setting": setting}
        return cls(folder, MemberInfo(**fields))

    def write_info(self) -> None:
        task = self.info.task
        stored = {**asdict(self.info), "metric": task.metric, "labels": list(task.labels), "task": task.to_json()}
        write_json(self.folder / "member.json", stored)

    @property
    def model_folder(self) -> Path:
        """Of a fine-tuned member, a stock checkpoint with its tokenizer. A run that keeps no weights lacks it."""
        return self.folder / "model"

    @property
    def linear_file(self) -> Path:
        """The weights of a quick member, which also has one of the next two."""
        return self.model_folder / "linear.safetensors"

    @property
    def vocabulary_file(self) -> Path:
        return self.model_folder / "vocabulary.safetensors"

    @property
    def encoder_folder(self) -> Path:
        return self.model_folder / "encoder"

    def has_logits(self, split: str) -> bool:
        """Test logits are computed when a group ends, so a member of an unfinished run may lack them."""
        return (self.folder / f"{split}.parquet").exists()

    def logits(self, split: str) -> Logits:
        path = self.folder / f"{split}.parquet"
        names = self.info.task.labels
        try:
            table = pq.read_table(path)
            values = np.column_stack([table[f"logit_{index}"].to_numpy() for index in range(len(names))])
            return Logits(table["id"].to_pylist(), stored_labels(table, self.info.task), values)
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            raise InputError(f"{path} cannot be read ({error}). Restore it from a copy of the run.") from None

    def write_logits(self, split: str, logits: Logits) -> None:
        columns = {f"logit_{index}": column for index, column in enumerate(logits.values.astype(np.float32).T)}
        write_rows(self.folder / f"{split}.parquet", logits.ids, logits.labels, columns)


def write_rows(path: Path, ids: list[str], labels: np.ndarray | None, columns: dict[str, Any]) -> None:
    """Write a split's rows as Parquet. Every such file starts with `id` and `label`."""
    label_column = pa.nulls(len(ids), pa.int64()) if labels is None else pa.array(labels.tolist())
    with atomic_write(path) as partial:
        pq.write_table(pa.table({"id": pa.array(ids, pa.string()), "label": label_column, **columns}), partial)


def stored_labels(table: pa.Table, task: TaskInfo) -> np.ndarray | None:
    column = table["label"]
    return None if column.null_count else kind_of(task).stored_labels(task, np.array(column.to_pylist()))
