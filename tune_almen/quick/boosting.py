"""Growing trees with LightGBM that correct a model's logits, and turning them into plain arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from almen_runtime.arrays import Array
from almen_runtime.features.trees import Trees
from almen_runtime.rows.task_info import TaskInfo

MOST_ROUNDS, LEAST_ROUNDS = 320, 20
WORK = 1e9
"""Rows times inputs times trees, which is a few seconds on one core. Large tasks get fewer and longer steps."""
_LEAST_ROWS, _INPUTS_A_FEATURE = 2000, 4
_ALL_STEPS, _LONGEST_STEP = 16.0, 0.3
_SETTINGS = {
    "num_leaves": 15,
    "min_data_in_leaf": 10,
    "lambda_l2": 3.0,
    "feature_fraction": 0.8,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "num_threads": 1,  # The trees are then the same on any machine, and its threads can't clash with torch's.
    "verbosity": -1,
}


def _softmax_slopes(logits: Array, labels: Array) -> tuple[Array, Array]:
    chances = softmax(logits, axis=1)
    return chances - (labels[:, None] == np.arange(logits.shape[1])), chances * (1 - chances)


def _sigmoid_slopes(logits: Array, labels: Array) -> tuple[Array, Array]:
    chances = expit(logits)
    return chances - labels, chances * (1 - chances)


def _squared_slopes(logits: Array, labels: Array) -> tuple[Array, Array]:
    return logits - labels[:, None], np.ones_like(logits)


SLOPES: dict[str, Callable[[Array, Array], tuple[Array, Array]]] = {
    "index": _softmax_slopes,
    "set": _sigmoid_slopes,
    "number": _squared_slopes,
}
"""By `TaskKind.targets`: the first and second derivatives of the loss."""


def affordable(rows: int, info: TaskInfo) -> tuple[int, int]:
    """The most rows to learn from, and the rounds for so many `rows`."""
    outputs = len(info.labels)
    a_row = outputs * (2 * outputs + _INPUTS_A_FEATURE * len(info.features))
    most_rows = max(_LEAST_ROWS, int(WORK / (LEAST_ROUNDS * a_row)))
    return most_rows, int(np.clip(WORK / (rows * a_row), LEAST_ROUNDS, MOST_ROUNDS))


def step_for(rounds: int) -> float:
    return min(_LONGEST_STEP, _ALL_STEPS / rounds)


def grown(inputs: Array, logits: Array, labels: Array, targets: str, rounds: int, step: float) -> Trees:
    import lightgbm  # Only a search with features needs it.

    unit = (float(labels.std()) or 1.0) if targets == "number" else 1.0

    def objective(added: Array, _: Any) -> tuple[Array, Array]:
        slopes, curvatures = SLOPES[targets](logits + unit * added.reshape(logits.shape), labels)
        return slopes.reshape(added.shape) / unit, curvatures.reshape(added.shape)

    settings = _SETTINGS | {"objective": objective, "num_class": logits.shape[1], "learning_rate": step}
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs), rounds)
    return as_arrays(booster.dump_model()["tree_info"], logits.shape[1], unit)


def as_arrays(dumped: list[dict[str, Any]], outputs: int, unit: float) -> Trees:
    """No input is missing or categorical, so each split is a plain threshold."""
    inputs, thresholds, children, leaf_values = list[int](), list[float](), list[list[int]](), list[float]()

    def add(node: dict[str, Any]) -> int:
        place = len(inputs)
        inputs.append(node.get("split_feature", 0))
        thresholds.append(node.get("threshold", 0.0))
        leaf_values.append(unit * node.get("leaf_value", 0.0))
        children.append([place, place])
        if "left_child" in node:
            children[place] = [add(node["left_child"]), add(node["right_child"])]
        return place

    roots = np.array([add(tree["tree_structure"]) for tree in dumped], np.int32).reshape(-1, outputs)
    return Trees(
        roots, np.array(inputs, np.int32), np.array(thresholds), np.array(children, np.int32), np.array(leaf_values)
    )
