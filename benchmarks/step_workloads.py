"""The models and rows that the step benchmark times."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.trainer_pt_utils import get_length_grouped_indices

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.recipe import epoch_order

BACKBONES = {
    "bert": "sentence-transformers/all-MiniLM-L6-v2",
    "roberta": "cross-encoder/nli-MiniLM2-L6-H768",
    "deberta": "cross-encoder/nli-deberta-v3-xsmall",
    "roberta-base": "FacebookAI/roberta-base",
    "deberta-base": "cross-encoder/nli-deberta-v3-base",
    "roberta-large": "FacebookAI/roberta-large-mnli",
    "deberta-large": "cross-encoder/nli-deberta-v3-large",
}

_LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
_RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_biased_input": False}
# The paper's backbones: each one's batch size and config.
PAPER: dict[str, tuple[int, dict[str, Any]]] = {
    "roberta": (32, {"vocab_size": 50265, "max_position_embeddings": 514}),
    "deberta": (8, {"vocab_size": 50265, **_RELATIVE}),
    "electra": (24, {"vocab_size": 30522, "embedding_size": 1024}),
}


@dataclass(frozen=True)
class Shape:
    """A task's max length, and what its synthetic stand-in looks like: log-normal lengths with the real mean."""

    max_length: int
    options: int
    mean_length: float
    spread: float


TASKS = {
    "comve-a": Shape(50, 2, 16.5, 0.18),
    "comve-b": Shape(50, 3, 24.5, 0.21),
    "counterfactual": Shape(128, 1, 41.9, 0.45),
}


@dataclass(frozen=True, eq=False)
class Workload:
    model: str
    task: str
    backbone: str
    batch_size: int
    train: Encoded
    dev: Encoded

    @property
    def outputs(self) -> int:
        return 1 if TASKS[self.task].options > 1 else 2

    def flops(self, data: Encoded) -> float:
        """The least multiply-adds, times two, of a forward pass: real tokens only, and one query in the last layer."""
        config = AutoConfig.from_pretrained(self.backbone)
        size, lengths = config.hidden_size, data.lengths.astype(float)
        keys_and_values = 2 * size**2
        each_query = 2 * size**2 + 2 * size * config.intermediate_size + 2 * size * lengths
        queries = (config.num_hidden_layers - 1) * lengths + 1
        return float(2 * (config.num_hidden_layers * lengths * keys_and_values + queries * each_query).sum())


def official_workloads(models: list[str], tasks: list[str]) -> Iterator[Workload]:
    # Imported here, since --random must run without pydantic and datasets.
    from almen_runtime.readout.tokenization import tokenize
    from benchmarks.commands import official_folder
    from search_spaces.schema import Data
    from tune_almen.data.loading import load_task

    for name in tasks:
        task = load_task(name, Data(folder=official_folder(name.partition("-")[0])), notify=lambda message: None)
        for model in models:
            tokenizer = AutoTokenizer.from_pretrained(BACKBONES[model])
            splits = (task.train, task.dev)
            train, dev = (tokenize(split, task.info, tokenizer).cut(TASKS[name].max_length) for split in splits)
            yield Workload(model, name, BACKBONES[model], 32, train, dev)


def random_workloads(models: list[str], tasks: list[str], scratch: Path, layers: int) -> Iterator[Workload]:
    for model in models:
        batch_size, settings = PAPER[model]
        config = AutoConfig.for_model(model, **_LARGE | settings | {"num_hidden_layers": layers})
        AutoModel.from_config(config).save_pretrained(scratch / model)
        for name in tasks:
            train, dev = (_synthetic(TASKS[name], rows) for rows in (10_000, 1_000))
            yield Workload(model, name, str(scratch / model), batch_size, train, dev)


def _synthetic(shape: Shape, rows: int) -> Encoded:
    rng = np.random.default_rng(rows)
    drawn = rng.lognormal(np.log(shape.mean_length) - shape.spread**2 / 2, shape.spread, rows * shape.options)
    starts = np.cumsum([0, *drawn.round().clip(3, shape.max_length).astype(np.int64)])
    token_ids = rng.integers(1_000, 10_000, size=starts[-1], dtype=np.int32)
    return Encoded(token_ids, None, starts, np.arange(rows + 1) * shape.options, rng.integers(2, size=rows))


def row_widths(data: Encoded) -> np.ndarray:
    return np.maximum.reduceat(data.lengths, data.row_starts[:-1])


def typical_batches(work: Workload, steps: int, *, by_length: bool) -> np.ndarray:
    """(steps, batch size): batches of one epoch, at evenly spaced quantiles of their padded width.

    A few random batches would be a noisy sample. With `by_length` the epoch is that of Trainer's grouping by length.
    """
    widths = row_widths(work.train)
    if by_length:
        generator = torch.Generator().manual_seed(0)
        order = np.array(get_length_grouped_indices(widths.tolist(), work.batch_size, generator=generator))
    else:
        order = epoch_order(np.arange(len(widths)), 0, 0)
    batches = order[: len(order) - len(order) % work.batch_size].reshape(-1, work.batch_size)
    ranked = batches[np.argsort(widths[batches].max(axis=1), kind="stable")]
    return ranked[((np.arange(steps) + 0.5) * len(ranked) / steps).astype(np.int64)]
