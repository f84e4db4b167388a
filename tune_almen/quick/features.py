"""A task's features beside the vectors of its texts, in one linear model, and taking that model apart again."""

from dataclasses import replace

import numpy as np
from safetensors.numpy import save_file
from scipy.sparse import csr_array, hstack, vstack

from almen_runtime.features.head import FeatureHead
from almen_runtime.features.values import values_of
from almen_runtime.features.vectors import linear_inputs
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from tune_almen.store.members import Member
from tune_almen.training.checkpoints import os_errors
from tune_almen.training.linear import Features, Linear

_ROWS_AT_ONCE = 10_000


def beside(text: Features, rows: Split, info: TaskInfo) -> Features:
    """Each of a row's vectors gets the row's features. Pooling passes on what all passages share."""
    if not info.features:
        return text
    values = np.repeat(values_of(info.features, rows), text.counts, axis=0)
    starts = range(0, len(values), _ROWS_AT_ONCE)
    chunks = (linear_inputs(info.features, values[start : start + _ROWS_AT_ONCE]) for start in starts)
    if isinstance(text.values, np.ndarray):
        joint = np.hstack([text.values, np.vstack(list(chunks))])
    else:
        joint = hstack([text.values, vstack(list(map(csr_array, chunks)))], format="csr")
    return replace(text, values=joint, scaled=joint.shape[1] - text.values.shape[1])


def taken_apart(model: Linear, train: Features, info: TaskInfo) -> tuple[Linear, FeatureHead]:
    """The features' part is 0 on average in `train`, so that the text's part means the same in every fold."""
    edge = len(model.weight) - train.scaled
    shift = train.values[:, edge:].mean(axis=0) @ model.weight[edge:]
    return Linear(model.weight[:edge], model.bias + shift), FeatureHead(info.features, model.weight[edge:], -shift)


def save_head(head: FeatureHead, member: Member) -> None:
    with os_errors(member.features_file):
        save_file({name: np.ascontiguousarray(each) for name, each in head.arrays().items()}, member.features_file)
