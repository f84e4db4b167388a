"""Running the members of an ONNX export, with ONNX Runtime, tokenizers and NumPy alone.

A member's folder has `member.json`, and in `model/` either `ngrams.npz`, or `tokenizer.json` and a graph for each fold.
A quick member of a task with features also has `features.npz` there, and a probe that reads pairs apart `linear.npz`.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, length_groups
from ..command import Notify
from ..errors import InputError
from ..features.head import FeatureHead
from ..files.checksums import checksums_of
from ..readout.encoded import Encoded
from ..readout.pairs import compared, reads_apart
from ..rows.task_info import TaskInfo
from ..text.plain_tokenizer import PlainTokenizer, TokenizerFacts
from .models import EncoderModel, LoadedModel, NgramModel, Progress, WithFeatures

RECORD, NGRAMS, TOKENIZER = "member.json", "ngrams.npz", "tokenizer.json"
FEATURES, LINEAR = "features.npz", "linear.npz"
_BATCH_TOKENS = 768
"""A CPU is fastest while the activations stay in its cache."""
_PRICE_OF_A_CALL = {"packed": 400, "right": 48, "none": -1}
"""In padded tokens, by how a graph takes padding. A packed one spends nothing on it outside attention."""


def onnx_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It would report to its makers, from the moment of its import.
    try:
        import onnxruntime
    except ImportError:
        raise InputError(
            "ONNX needs ONNX Runtime. Install tune-almen's extra `onnx`, or: pip install onnxruntime"
        ) from None
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def session_of(graph: Path) -> Any:
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    # By itself it takes every core of the machine, whichever this process may use.
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else allowed
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or idle models would keep the cores busy.
    options.log_severity_level = 3
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def graph_outputs(session: Any, rows: Encoded, padding: str, pad_id: int, progress: Progress = None) -> Array:
    """A line for each sequence, or for each word. A probe's vectors follow its logits."""
    lengths, names = rows.lengths, [each.name for each in session.get_inputs()]
    order, outputs = np.argsort(lengths, kind="stable"), []
    row_ends, done = np.sort(np.maximum.reduceat(np.argsort(order), rows.row_starts[:-1])), 0
    for batch in _batches(lengths[order], padding):
        sequences = order[batch]
        columns = np.arange(lengths[sequences[-1]])
        is_real = columns < lengths[sequences, None]
        places = rows.sequence_starts[sequences, None] + np.where(is_real, columns, 0)
        inputs = {"input_ids": np.where(is_real, rows.token_ids[places], pad_id), "attention_mask": is_real}
        if rows.type_ids is not None:
            inputs["token_type_ids"] = np.where(is_real, rows.type_ids[places], 0)
        found = np.concatenate(session.run(None, {name: inputs[name].astype(np.int64) for name in names}), axis=-1)
        outputs.append(rows.outputs.picked(found, sequences, lengths[sequences], partial(_real_tokens, is_real)))
        if progress is not None:
            before, done = done, int(np.searchsorted(row_ends, batch.stop))
            progress(done - before)
    return np.concatenate(outputs)[np.argsort(rows.outputs.of(order))]


def _real_tokens(is_real: Array, padded: Array, places: Array) -> Array:
    return padded[is_real][places]


def _batches(ascending: Array, padding: str) -> Iterator[slice]:
    if padding == "alone" or len(ascending) == 1:
        yield from (slice(at, at + 1) for at in range(len(ascending)))
        return
    for group in length_groups(ascending, lambda width: width, _PRICE_OF_A_CALL[padding]):
        count = min(group.stop - group.start, -(-int(ascending[group].sum()) // _BATCH_TOKENS))
        edges = np.linspace(group.start, group.stop, count + 1).round().astype(int).tolist()
        yield from map(slice, edges, edges[1:])


class OnnxModel(EncoderModel):
    device = "cpu"

    def __init__(self, model: Path, task: TaskInfo, record: dict[str, Any], notify: Notify) -> None:
        tokenizer = PlainTokenizer.load(model / TOKENIZER, TokenizerFacts(**record["tokenizer"]))
        super().__init__(model.parent.name, task, record["setting"], tokenizer, notify)
        self._padding, self._pad_id = record["padding"], int(record["pad_id"])
        self._vector_width = int(record.get("vector_width", 0))
        self._sessions = [session_of(graph) for graph in sorted(model.glob("*.onnx"))]

    def _outputs(self, rows: Encoded, progress: Progress) -> tuple[Array, Array | None]:
        *others, last = self._sessions
        outputs = [graph_outputs(session, rows, self._padding, self._pad_id) for session in others]
        outputs.append(graph_outputs(last, rows, self._padding, self._pad_id, progress))
        edge = outputs[0].shape[1] - self._vector_width
        pooled = [rows.pool.pooled(each[:, :edge]) for each in outputs]
        logits = rows.outputs.logits(sum(pooled[1:], pooled[0]) / len(pooled), rows.answers_a_row)
        return logits, outputs[0][:, edge:] if self._vector_width else None

    def close(self) -> None:
        del self._sessions


class OnnxPairProbe(OnnxModel):
    """Its graph gives only the vector of each text."""

    def __init__(self, model: Path, task: TaskInfo, record: dict[str, Any], notify: Notify) -> None:
        super().__init__(model, task, record, notify)
        with np.load(model / LINEAR) as arrays:
            self._weight, self._bias = arrays["weight"], arrays["bias"]

    def _outputs(self, rows: Encoded, progress: Progress) -> tuple[Array, Array]:
        vectors = graph_outputs(self._sessions[0], rows, self._padding, self._pad_id, progress)
        return compared(vectors) @ self._weight + self._bias, vectors[:, -self._vector_width :]


class OnnxMember:
    """A member's folder, which has been checked to be as the export wrote it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with undamaged(folder / RECORD):
            self._record = sealed_record(folder / RECORD)
            self.task = TaskInfo.from_json(self._record["task"])
        stored, found = self._record["checksums"], checksums_of(folder / "model")
        for name in sorted({*stored, *(name for name in found if name.endswith(".onnx"))}):
            if stored.get(name) != found.get(name):
                fault = "damaged (it is not as the export wrote it)" if name in found else "missing"
                raise InputError(f"{folder / 'model' / name} is {fault}. {MEND}")

    def load(self, device: str | None, notify: Notify) -> LoadedModel:
        if device not in (None, "cpu"):
            raise InputError("An ONNX export runs on the CPU. Leave out --device, or use the run or a torch export.")
        if FEATURES not in self._record["checksums"]:
            return self._text_model(notify)
        with np.load(self.folder / "model" / FEATURES) as arrays:
            return WithFeatures(self._text_model(notify), FeatureHead.of(self.task.features, arrays))

    def _text_model(self, notify: Notify) -> LoadedModel:
        if "tokenizer" in self._record:
            kind = OnnxPairProbe if reads_apart(self._record["setting"]) else OnnxModel
            return kind(self.folder / "model", self.task, self._record, notify)
        with np.load(self.folder / "model" / NGRAMS) as arrays:
            return NgramModel(self.task, self._record["setting"], arrays)


MEND = "Restore it from a copy, or export the ensemble again."


def sealed(record: dict[str, Any]) -> dict[str, Any]:
    """With a checksum of its own, since there is no pydantic here to check each field."""
    return record | {"seal": zlib.crc32(json.dumps(record, sort_keys=True).encode())}


def sealed_record(path: Path) -> dict[str, Any]:
    stored = json.loads(path.read_bytes())
    if stored != sealed({key: value for key, value in stored.items() if key != "seal"}):
        raise ValueError("it is not as the export wrote it")
    return stored


@contextmanager
def undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} is missing. {MEND}") from None
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). {MEND}") from None
