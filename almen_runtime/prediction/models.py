"""What the back ends share: how a member reads rows, and the n-gram model, which needs no back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from ..arrays import Array, run_means
from ..command import Notify
from ..features.head import FeatureHead
from ..features.values import values_of
from ..features.written import text_alone
from ..readout.encoded import Encoded
from ..readout.kinds import readout_of
from ..readout.lines import full_width
from ..readout.long_sequences import Windowing
from ..readout.ngram_rows import ngram_rows
from ..readout.pairs import reads_apart, texts_apart
from ..readout.tokenization import tokenize
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from ..text.ngrams import Vocabulary
from ..text.readability import unreadable

Progress = Callable[[int], None] | None
READING = ("max_length", "windows", "pooling", "cleaning", "template", "characters", "pairs")
"""The keys of a member's setting that decide how it reads a row."""
_ROWS_TO_JUDGE = 10
"""In fewer, one odd word could make the text seem unreadable."""
_JUDGED_ROWS = 200


class Running(NamedTuple):
    """Where and how a torch model runs."""

    device: str | None
    precision: str
    forward: str


class LoadedModel(Protocol):
    device: str

    def logits(self, rows: Split, progress: Progress) -> Array:
        """Rows by labels. `progress` is called with the number of rows newly done."""

    def close(self) -> None:
        """Give back the memory of the device."""


def outputs_of(model: LoadedModel, rows: Split, progress: Progress) -> tuple[Array, Array | None]:
    """Its logits, and each row's vector if it has `logits_and_vectors` and is a probe."""
    both = getattr(model, "logits_and_vectors", None)
    return both(rows, progress) if both else (model.logits(rows, progress), None)


def encode(rows: Split, task: TaskInfo, tokenizer: Any, setting: Mapping[str, Any]) -> Encoded:
    """As a member with this setting reads them."""
    windowing = Windowing.of(setting)
    if reads_apart(setting):
        return texts_apart(rows, task, tokenizer, windowing.max_length)
    cleaning, template = setting.get("cleaning", "none"), setting.get("template")
    return tokenize(rows, task, tokenizer, cleaning=cleaning, template=template).read(windowing)


class EncoderModel(ABC):
    """It cleans, fills in, tokenizes, and cuts or windows a row as the member's `setting` says."""

    def __init__(self, name: str, task: TaskInfo, setting: Mapping[str, Any], tokenizer: Any, notify: Notify) -> None:
        self._name, self._task, self._setting, self._tokenizer, self._notify = name, task, setting, tokenizer, notify
        self._judged = 0

    def logits(self, rows: Split, progress: Progress) -> Array:
        return self.logits_and_vectors(rows, progress)[0]

    def logits_and_vectors(self, rows: Split, progress: Progress) -> tuple[Array, Array | None]:
        encoded = encode(rows, self._task, self._tokenizer, self._setting)
        if len(rows) >= _ROWS_TO_JUDGE and self._judged < _JUDGED_ROWS:
            self._judged += len(rows)
            for warning in unreadable(self._name, self._tokenizer, rows):
                self._notify(warning)
        logits, states = self._outputs(encoded, progress)
        vectors = None if states is None else run_means(states, encoded.outputs_a_row)
        return full_width(logits, len(self._task.labels)), vectors

    @abstractmethod
    def _outputs(self, rows: Encoded, progress: Progress) -> tuple[Array, Array | None]:
        """The logits, and of a probe its deepest states for each sequence or word."""


class NgramModel:
    device = "cpu"

    def __init__(self, task: TaskInfo, setting: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        self._task, self._setting, self._vocabulary = task, setting, Vocabulary(arrays["hashes"], arrays["idf"])
        self._weight, self._bias = arrays["weight"], arrays["bias"]

    def logits(self, rows: Split, progress: Progress) -> Array:
        readout = readout_of(self._task)
        sequences, counts, pool = ngram_rows(rows, readout, self._setting)
        outputs = pool.pooled(self._vocabulary.times(sequences, self._weight) + self._bias)
        if progress is not None:
            progress(len(rows))
        return full_width(readout.outputs.logits(outputs, pool.answers(counts)), len(self._task.labels))

    def close(self) -> None:
        """It holds no device."""


class WithFeatures:
    """A quick member of a task with features: a model of the text alone, and what the features add to its logits."""

    def __init__(self, text_model: LoadedModel, head: FeatureHead) -> None:
        self.device, self._text_model, self._head = text_model.device, text_model, head

    def logits(self, rows: Split, progress: Progress) -> Array:
        return self.logits_and_vectors(rows, progress)[0]

    def logits_and_vectors(self, rows: Split, progress: Progress) -> tuple[Array, Array | None]:
        text_logits, vectors = outputs_of(self._text_model, text_alone(self._head.features, rows), progress)
        return self._head.logits(text_logits, values_of(self._head.features, rows)), vectors

    def close(self) -> None:
        self._text_model.close()
