"""From a member's torch models to ONNX graphs, each checked against the model that it was traced from."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir
import torch
from torch import Tensor
from torch.nn import Buffer

from almen_runtime.errors import InputError
from almen_runtime.prediction.onnx_backend import LINEAR, TOKENIZER, graph_outputs, session_of
from almen_runtime.readout.encoded import Encoded
from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.outputs import Level
from almen_runtime.readout.pairs import reads_apart
from almen_runtime.text.plain_tokenizer import PlainTokenizer
from ensemble.backends.packed_graph import PackedGraph, mean_of_tokens
from ensemble.backends.quantization import quantize
from ensemble.backends.torch_backend import member_tokenizer
from ensemble.backends.tracing import onnx_model
from ensemble.record import Precision
from tune_almen.quick.encoder import at_depth
from tune_almen.quick.row_vectors import deepest
from tune_almen.store.members import Member
from tune_almen.training.configs import padding_id, shape_of
from tune_almen.training.linear import Features, Linear
from tune_almen.training.loading import load_saved
from tune_almen.training.models import load_backbone
from tune_almen.training.packed.encoder import self_check
from tune_almen.training.packed.families import Unsupported
from tune_almen.training.pooling import pooled_depths, pooling_scorer
from tune_almen.training.scoring import checkpoints_in, saved_scorer
from tune_almen.training.stock import StockForward

_TOLERANCE = 1e-3
"""Relative to the largest output. Rounding stays far below it, and a graph that ignores a length far above."""
_LARGEST_FILE = 2**31 - 2**24
"""Protobuf's limit. Larger weights go into a file beside the graph."""
_POOLINGS = {"sequence": mean_of_tokens, "token": lambda states, mask: states}

Reference = Callable[[Encoded], np.ndarray]


class _StockGraph(torch.nn.Module):
    """The model's own forward pass, for a family that has no packed one."""

    def __init__(self, model: Any, is_padded: bool) -> None:
        super().__init__()
        self.model, self._is_padded = model, is_padded
        model.config.use_cache = False

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        return self.model(**self._arguments(input_ids, attention_mask, token_type_ids)).logits

    def token_states(self, ids: Tensor, mask: Tensor, types: Tensor | None, depths: Sequence[int]) -> list[Tensor]:
        encoder = self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model.base_model
        states = encoder(**self._arguments(ids, mask, types), output_hidden_states=True).hidden_states
        return [states[min(depth, len(states) - 1)] for depth in depths]

    def _arguments(self, ids: Tensor, mask: Tensor, types: Tensor | None) -> dict[str, Tensor]:
        inputs = _inputs(ids, mask, types)
        if not self._is_padded:  # It is all ones then, and the exporter fails on what XLNet does with it.
            del inputs["attention_mask"]
        return inputs


def _inputs(ids: Tensor, mask: Tensor, types: Tensor | None) -> dict[str, Tensor]:
    return {"input_ids": ids, "attention_mask": mask} | ({} if types is None else {"token_type_ids": types})


class _VectorGraph(torch.nn.Module):
    output_names: tuple[str, ...] = ("vectors",)

    def __init__(self, encoder: Any, depth: str, level: Level) -> None:
        super().__init__()
        middle, last = pooled_depths(encoder.model)
        self._depths = {"both": [middle, last], "last": [last], "middle": [middle]}[depth]
        self.encoder, self._pool = encoder, _POOLINGS[level]
        self.vector_width = shape_of(encoder.model.config)[0]

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Any:
        states = torch.cat(self.encoder.token_states(input_ids, attention_mask, token_type_ids, self._depths), dim=2)
        return self._pool(states, attention_mask)


class _ProbeGraph(_VectorGraph):
    output_names = ("logits", "vectors")

    def __init__(self, encoder: Any, depth: str, level: Level, linear: Linear) -> None:
        super().__init__(encoder, depth, level)
        self.weight, self.bias = Buffer(torch.tensor(linear.weight)), Buffer(torch.tensor(linear.bias))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Any:
        pooled = super().forward(input_ids, attention_mask, token_type_ids)
        return pooled @ self.weight + self.bias, pooled[..., -self.vector_width :]


def convert_checkpoints(member: Member, out: Path, precision: Precision) -> dict[str, Any]:
    """Write the files of `model/`, and give what `member.json` says of them."""
    folders = checkpoints_in(member.model_folder)
    converter = _Converter(member, folders[0], out, precision)
    for folder in folders:
        model, reference = load_saved(folder), saved_scorer(folder, precision="fp32").outputs
        converter.write(folder.name, converter.graph_of(model), model.config, reference)
    return converter.record


def convert_probe(member: Member, arrays: dict[str, np.ndarray], out: Path, precision: Precision) -> dict[str, Any]:
    converter, depth = _Converter(member, member.encoder_folder, out, precision), member.info.setting["depth"]
    linear = Linear(**arrays)
    traced, scored = (load_backbone(str(member.encoder_folder), outputs=1, seed=0) for _ in range(2))

    def features(rows: Encoded) -> Features:
        return Features.of(pooling_scorer(scored, "cpu", "fp32").outputs(rows), rows)

    def vectors(rows: Encoded) -> np.ndarray:
        return at_depth(features(rows), depth).values

    def logits_and_vectors(rows: Encoded) -> np.ndarray:
        found = features(rows)
        return np.hstack([at_depth(found, depth).values @ linear.weight + linear.bias, deepest(found, depth)])

    parts = converter.graph_of(traced), depth, converter.outputs.level
    if reads_apart(member.info.setting):  # A pair's texts may be in different batches, so the runtime compares them.
        np.savez(out / LINEAR, allow_pickle=False, **arrays)
        graph, reference = _VectorGraph(*parts), vectors
    else:
        graph, reference = _ProbeGraph(*parts, linear), logits_and_vectors
    converter.write("model", graph, traced.config, reference)
    return converter.record | {"vector_width": graph.vector_width}


class _Converter:
    def __init__(self, member: Member, tokenizer_folder: Path, out: Path, precision: Precision) -> None:
        self._info, self._out, self._precision = member.info, out, precision
        self.outputs = readout_of(member.info.task).outputs
        self._tokenizer = member_tokenizer(member.info.name, tokenizer_folder)
        if not isinstance(self._tokenizer, PlainTokenizer):
            raise self._refusal("the tokenizers library cannot run its tokenizer")
        self._tokenizer.backend.save(str(out / TOKENIZER))
        self.record: dict[str, Any] = {"tokenizer": asdict(self._tokenizer.facts)}

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"The member {self._info.name} cannot be turned into ONNX: {cause}. Leave out --format, or distil the "
            "ensemble into one of the usual encoders."
        )

    def graph_of(self, model: Any) -> torch.nn.Module:
        self.record["pad_id"] = padding_id(model.config)
        try:
            self_check(model, torch.device("cpu"))
        except Unsupported:
            padding = StockForward(model).padding
            self.record["padding"] = "none" if padding == "left" else padding
            return _StockGraph(model, is_padded=padding == "right")
        self.record["padding"] = "packed"
        return PackedGraph(model, self._info.setting["max_length"])

    def write(self, name: str, graph: torch.nn.Module, config: Any, reference: Reference) -> None:
        max_length, padding = self._info.setting["max_length"], self.record["padding"]
        depth = self._info.setting.get("depth")
        architecture = (config.to_json_string(), self.outputs.level, padding, max_length, depth)
        rows = self._made_up_rows([2, 5, 5, 11, max_length])
        with tempfile.TemporaryDirectory(dir=self._out) as scratch:
            traced = Path(scratch, "model.onnx")
            try:
                onnx_ir.save(onnx_model(graph, self._example(), architecture), traced, external_data="weights")
                found = graph_outputs(session_of(traced), rows, padding, self.record["pad_id"])
            except (OSError, MemoryError):
                raise
            except Exception as error:  # Neither the optimizer nor ONNX Runtime has a class for its failures.
                cause = str(error.__cause__ or error)  # The exporter's own message only says which step failed.
                raise self._refusal(cause.strip().partition("\n")[0][:200].rstrip(".")) from error
            expected = reference(rows)
            if not np.abs(found - expected).max() <= _TOLERANCE * max(1.0, np.abs(expected).max()):
                raise self._refusal("its graph gives other outputs on texts of other lengths")
            model = onnx.load(traced)
        if self._precision != "float32":
            quantize(model, in_blocks=self._precision == "int8 in blocks")
        is_large = sum(len(each.raw_data) for each in model.graph.initializer) > _LARGEST_FILE
        onnx.save(model, self._out / f"{name}.onnx", save_as_external_data=is_large, location=f"{name}.onnx.data")

    def _made_up_rows(self, lengths: list[int]) -> Encoded:
        """Of ordinary words, between the tokenizer's own first and last token."""
        counts = np.minimum(lengths, self._info.setting["max_length"])
        (sample,) = self._tokenizer(["the film was not very good, and we all went home"])["input_ids"]
        ids = np.random.default_rng(0).choice(sample[1:-1] or sample, counts.sum()).astype(np.int32)
        starts = np.cumsum([0, *counts])
        ids[starts[:-1]], ids[starts[1:] - 1] = sample[0], sample[-1]
        types = np.zeros(len(ids), np.int8) if self._tokenizer.facts.has_types else None
        return Encoded(ids, types, starts, np.arange(len(starts)), None, self.outputs.everywhere(counts))

    def _example(self) -> dict[str, Tensor]:
        """The inputs to trace with."""
        width = min(8, self._info.setting["max_length"])
        ids = torch.from_numpy(self._made_up_rows([width] * 3).token_ids).long().view(3, width)
        mask = torch.ones_like(ids)
        if self.record["padding"] in ("packed", "right"):
            ids[0, -2:], mask[0, -2:] = self.record["pad_id"], 0
        return _inputs(ids, mask, torch.zeros_like(ids) if self._tokenizer.facts.has_types else None)
