"""What a task's rows mean."""

from dataclasses import asdict, dataclass, field
from typing import Any

from .feature import Feature
from .roles import Roles


@dataclass(frozen=True)
class TaskInfo(Roles):
    """All that is needed to read, score and label rows of a task. It is stored with a run and with each member."""

    name: str
    """A built-in task's name, or "custom"."""
    kind: str
    """A key of `tune_almen.kinds.KINDS`."""
    labels: tuple[str, ...]
    """The name of each logit column: classes, positions ("A", "B" or "0", "1"), labels or tags."""
    metric: str
    positive: int | None = None
    """The index of the positive class, for two classes."""
    header: bool = True
    labels_are_option_texts: bool = False
    template: str | None = None
    """The template that is used where a trial's setting names none."""
    answers_file: str | None = None
    """The name of the official scorer's `id,answer` file, if the task has one."""
    file_columns: tuple[str, ...] = field(default=(), compare=False)
    """All the columns of the train file, in order. They place the columns of a file without a header."""
    by_line: bool = field(default=False, compare=False)
    """Whether train was no table. In a plain text file to predict, each line is then a text."""
    label_separator: str | None = field(default=None, compare=False)
    dropped_labels: tuple[str, ...] = field(default=(), compare=False)
    kept_labels: tuple[str, ...] | None = field(default=None, compare=False)
    tag_names: tuple[str, ...] = field(default=(), compare=False)
    offsets: str | None = field(default=None, compare=False)
    """These five are as the search was told them, so that later files are read alike."""
    word_cuts: tuple[str, ...] | None = None
    """In tagging, the `Cuts` that its spans need. With None, a span grows to whole words."""
    least_label: float | None = None
    log_shift: float | None = None
    largest_label: float | None = None
    """In regression, these three are its `NumberScale`."""
    features: tuple[Feature, ...] = ()
    """One for each of `feature_columns`."""

    def to_json(self) -> dict[str, Any]:
        stored = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}
        return stored | {"features": [feature.to_json() for feature in self.features]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TaskInfo":
        """It checks nothing."""
        values: dict[str, Any] = {key: tuple(each) if isinstance(each, list) else each for key, each in stored.items()}
        values["features"] = tuple(map(Feature.from_json, stored.get("features", ())))
        return cls(**values)
