"""A member's folder: `member.json`, its logits on dev and test, and its model."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field, FiniteFloat

from almen_runtime.files.atomic import atomic_write, write_json
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.lines import flat_labels
from almen_runtime.readout.templates import check_template
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from search_spaces.schema import GRID, with_older_values
from tune_almen.kinds import kind_of
from tune_almen.store.model_files import CHECKSUMS, added_files, write_checksums
from tune_almen.store.records import (
    Natural,
    PlainName,
    Scalars,
    StoredTask,
    checked_setting,
    read_json,
    reading,
    validated,
)

FINE_TUNED, FOLDS, REFITTED, NGRAMS, PROBE = "fine-tuned", "folds", "refitted", "n-grams", "probe"
WINDOWED = "windowed"
PASSAGES = "passage-n-grams"
"""The name of the second n-gram model, which long texts get."""
TREES, PROBE_TREES = "trees", "probe-trees"
WITH_TREES = {NGRAMS: TREES, PROBE: PROBE_TREES}
"""For each kind of linear member, the kind that is the same model with trees on top."""
QUICK = (NGRAMS, PROBE, TREES, PROBE_TREES)
PARENTS = {
    FINE_TUNED: "members",
    WINDOWED: "windowed-members",
    FOLDS: "fold-members",
    REFITTED: "refitted-members",
    **dict.fromkeys(QUICK, "quick-members"),
}
"""The folder of a run or an export that holds each kind. Only `members` has plain models with their own logits."""
_QUICK_SETTINGS = {NGRAMS: (), PROBE: ("max_length", "depth")}
"""The keys that prediction needs in the setting of each kind of quick member."""
_QUICK_SETTINGS |= {trees: _QUICK_SETTINGS[linear] for linear, trees in WITH_TREES.items()}
KNOWN_VECTORS = "known-vectors.parquet"
MAKE_AGAIN = "Restore it from a copy, or repeat the search's command, which makes the member again."


def probe_name(slug: str) -> str:
    return f"{slug}-probe"


@dataclass(frozen=True, eq=False)
class Logits:
    """One model's answers on one split: a line for each row, or for each word."""

    ids: list[str]
    labels: np.ndarray | None
    """As in `Split.labels`."""
    values: np.ndarray
    """float32, rows by labels. An option that a row lacks is minus infinity."""

    @classmethod
    def of(cls, split: Split, task: TaskInfo, values: np.ndarray) -> "Logits":
        return cls(
            readout_of(task).line_ids(split), None if split.labels is None else flat_labels(split.labels), values
        )


@dataclass(frozen=True)
class MemberInfo:
    """What `member.json` holds."""

    name: PlainName
    backbone: str
    seed: int
    trial: PlainName | Literal[""]
    setting: Scalars
    """The value of each grid key. Prediction needs `max_length`, `cleaning` and `template` (absent: the task's)."""
    step: Natural
    dev_score: float
    dev_loss: float
    task: StoredTask
    fingerprints: dict[str, str]
    """`Split.fingerprint` of train, dev and (if there is one) test."""
    separate: Scalars = field(default_factory=dict)
    """The part of the setting that makes this member's group a separate one."""
    flops_per_row: float | None = None
    """The floating-point operations that an average dev row takes. Older runs lack it."""
    share_read: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of the texts' tokens that it reads, in dev or in a sample of train. Older runs lack it."""
    kind: str = FINE_TUNED
    """A key of `PARENTS`. A quick member has no trial, and its `setting` has keys of its own."""
    learnt_from_dev: bool = False
    """Whether the stored model, which gave the test logits, also learnt from the dev rows. The dev logits are then
    from another model, which had not."""
    refit_gain: Annotated[float, Field(ge=0)] = 0.0
    """By how much that is expected to have improved its score, where this was measured."""
    dev_digest: str | None = None
    """In an export, this stands for the dev logits, which are left behind with their ids and labels."""
    shuffling_losses: dict[str, float] = field(default_factory=dict)
    """If that was measured: for each feature, by how much the dev score gets worse when its cells are shuffled."""
    learning_curve: list[tuple[Annotated[int, Field(gt=0, lt=2**53)], FiniteFloat]] = field(default_factory=list)
    """Of a linear quick member: for a few numbers of train rows, the dev score."""


@dataclass(frozen=True)
class Member:
    folder: Path
    info: MemberInfo
    mend: str = field(default=MAKE_AGAIN, compare=False)
    """What to do about damage to it."""

    @classmethod
    def open(cls, folder: Path, mend: str = MAKE_AGAIN) -> "Member":
        stored = read_json(folder / "member.json", mend)
        with reading(folder / "member.json", mend):
            info = validated(MemberInfo, stored)
            if list(info.task.labels) != stored["labels"]:
                raise ValueError("its labels are not those of its task")
            _check_setting(info)
        setting = with_older_values("grid", info.setting) if info.trial else info.setting
        return cls(folder, replace(info, setting=setting), mend)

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

    @property
    def features_file(self) -> Path:
        """What a quick member makes of the task's features, if it has any."""
        return self.model_folder / "features.safetensors"

    @property
    def vectors_file(self) -> Path:
        """Of a probe's rows. It is no part of the model, so no export has it."""
        return self.folder / "vectors.npz"

    @property
    def known_vectors_file(self) -> Path:
        """All that a probe's encoder has computed, for `--from`. No export has it either."""
        return self.folder / KNOWN_VECTORS

    def seal(self) -> None:
        """Record the model's files, once they are all written."""
        if self.model_folder.exists():
            write_checksums(self.model_folder)

    def added_files(self) -> list[Path]:
        """What someone else has put into its folder."""
        ours = ("member.json", "dev.parquet", "test.parquet", "model", KNOWN_VECTORS, CHECKSUMS, self.vectors_file.name)
        return [*(path for path in self.folder.iterdir() if path.name not in ours), *added_files(self.model_folder)]

    def has_logits(self, split: str) -> bool:
        """Test logits are computed when a group ends, so a member of an unfinished run may lack them."""
        return (self.folder / f"{split}.parquet").exists()

    def logits(self, split: str) -> Logits:
        path = self.folder / f"{split}.parquet"
        names = self.info.task.labels
        with reading(path, self.mend):
            table = pq.read_table(path)
            values = np.column_stack([table[f"logit_{index}"].to_numpy() for index in range(len(names))])
            if values.dtype.kind != "f" or f"logit_{len(names)}" in table.column_names:
                raise ValueError(f"it does not hold {len(names)} columns of logits")
            return Logits(stored_ids(table), stored_labels(table, self.info.task), values)

    def write_logits(self, split: str, logits: Logits) -> None:
        columns = {f"logit_{index}": column for index, column in enumerate(logits.values.astype(np.float32).T)}
        write_rows(self.folder / f"{split}.parquet", logits.ids, logits.labels, columns)


def _check_setting(info: MemberInfo) -> None:
    if info.kind not in PARENTS:
        raise ValueError(f"there is no kind of member {info.kind!r}")
    if info.kind in (FINE_TUNED, WINDOWED, FOLDS, REFITTED) and not info.trial:
        raise ValueError("it names no trial")
    needed = _QUICK_SETTINGS.get(info.kind, ("max_length",))
    if lacking := [key for key in needed if key not in info.setting]:
        raise ValueError(f"its setting lacks {lacking[0]!r}")
    checked_setting({key: value for key, value in info.setting.items() if info.trial or key in GRID})
    check_template(info.setting.get("template"), info.task)


def write_rows(path: Path, ids: list[str], labels: np.ndarray | None, columns: dict[str, Any]) -> None:
    """Write a split's rows as Parquet. Every such file starts with `id` and `label`."""
    label_column = pa.nulls(len(ids), pa.int64()) if labels is None else to_arrow(labels)
    with atomic_write(path) as partial:
        pq.write_table(pa.table({"id": pa.array(ids, pa.string()), "label": label_column, **columns}), partial)


def to_arrow(values: np.ndarray) -> pa.Array:
    """A row may have one value, a fixed number of them, or an array of its own."""
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    return pa.array(values.tolist())


def from_arrow(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_fixed_size_list(column.type):
        return column.combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)
    return column.to_numpy()


def stored_ids(table: pa.Table) -> list[str]:
    ids = table["id"].to_pylist()
    if not ids or not all(isinstance(each, str) for each in ids):
        raise ValueError("it lacks ids")
    return ids


def stored_labels(table: pa.Table, task: TaskInfo) -> np.ndarray | None:
    column = table["label"]
    return None if column.null_count else kind_of(task).stored_labels(task, from_arrow(column))
