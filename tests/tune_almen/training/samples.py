"""Rows of token ids, and the plainest way to run a stock model on them."""

import numpy as np
import torch

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.recipe import Head, Recipe

KEYWORD = 4
# Adam magnifies the rounding noise of gradients that should be zero, unless its epsilon is large.
COMPARABLE = {"dropout": 0, "adam_epsilon": 1e-3}


def random_rows(lengths, options=None, *, classes=2, pairs=False, ids=(10, 60), seed=0):
    rng = np.random.default_rng(seed)
    row_sizes = np.ones(len(lengths), dtype=np.int64) if options is None else np.array(options)
    types = np.concatenate([np.arange(length) > rng.integers(length) for length in lengths]).astype(np.int8)
    return Encoded(
        token_ids=rng.integers(*ids, size=sum(lengths), dtype=np.int32),
        type_ids=types if pairs else None,
        sequence_starts=np.cumsum([0, *lengths]),
        row_starts=np.cumsum([0, *row_sizes]),
        labels=rng.integers(classes if options is None else row_sizes, size=len(row_sizes)),
    )


def keyword_rows(rows=24, *, choice=False, seed=0):
    """A keyword marks class 1, or the right one of 2 to 4 options."""
    rng = np.random.default_rng(seed)
    options = rng.integers(2, 5, size=rows) if choice else None
    data = random_rows(rng.integers(3, 9, size=options.sum() if choice else rows), options, ids=(10, 20), seed=seed)
    data.token_ids[data.sequence_starts[:-1]] = 2
    marked = data.row_starts[:-1] + data.labels if choice else np.flatnonzero(data.labels)
    data.token_ids[data.sequence_starts[marked] + 1] = KEYWORD
    return data


def tuner(backbone, data, outputs=2, *, rows=None, device="cpu", **settings):
    defaults = {"seed": 1, "learning_rate": 3e-3, "batch_size": 10, "total_steps": 8, "warmup_steps": 2}
    rows = np.arange(len(data)) if rows is None else rows
    return FineTuner(backbone, Recipe(**defaults | settings), data, rows, Head(outputs), device=device)


def alone(model, data, sequence):
    """One sequence's outputs, without any padding."""
    span = slice(*data.sequence_starts[sequence : sequence + 2])
    inputs = {"input_ids": data.token_ids, "token_type_ids": data.type_ids}
    tensors = {name: torch.tensor(ids[None, span]).long() for name, ids in inputs.items() if ids is not None}
    return model(**tensors, attention_mask=torch.ones_like(tensors["input_ids"])).logits[0]


def row_logits(model, data, row):
    return torch.cat([alone(model, data, sequence) for sequence in range(*data.row_starts[row : row + 2])])


def gradients(model, outputs):
    model.zero_grad()
    weights = torch.linspace(-1, 2, outputs.numel(), device=outputs.device).view_as(outputs)
    (outputs * weights).sum().backward()
    return {name: parameter.grad.clone() for name, parameter in model.named_parameters()}


def with_no_zero_weights(model):
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    return model
