"""The features' values as the inputs of a linear model, and of trees. Stored models depend on their layout."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..arrays import Array
from ..rows.feature import Feature
from .values import calendar

_STEP_HEIGHT = 0.5
"""A number's steps are many and move together, so each is lower than a category's mark."""
_TREE_CATEGORIES = 24
"""So many get an input of their own. The rarer ones reach the trees through the linear model's logits."""


def linear_inputs(features: Sequence[Feature], values: Array) -> Array:
    """A number becomes a ramp between each two quantiles, so that its effect may take any shape and any scale."""

    def blocks(feature: Feature, column: Array) -> Iterator[Array]:
        yield np.isnan(column)
        if feature.type == "category":
            yield _marks(column, len(feature.categories) + 1)
        elif feature.type == "boolean":
            yield _marks(column, 2)
        else:
            filled, knots = _filled(feature, column), np.unique(feature.quantiles)
            yield _STEP_HEIGHT * (((filled[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1) - 0.5)
            if feature.type == "date":
                parts, is_known = calendar(filled), ~np.isnan(column)[:, None]
                for part in (_marks(parts["weekday"], 7), _marks(parts["month"], 12), _marks(parts["hour"] // 3, 8)):
                    yield part & is_known

    found = [block for feature, column in zip(features, values.T, strict=True) for block in blocks(feature, column)]
    return np.column_stack([block.astype(np.float32) for block in found])


def tree_inputs(features: Sequence[Feature], values: Array, text_logits: Array, logits: Array) -> Array:
    """`logits` are a linear model's, and `text_logits` the part of them that comes from the text."""

    def blocks(feature: Feature, column: Array) -> Iterator[Array]:
        yield np.isnan(column)
        if feature.type == "category":
            yield _marks(column, min(len(feature.categories), _TREE_CATEGORIES))
            yield np.nan_to_num(column, nan=-1)  # How rare it is.
        elif feature.type == "boolean":
            yield np.nan_to_num(column, nan=0.5)
        else:
            yield _filled(feature, column)
            if feature.type == "date":
                yield from calendar(_filled(feature, column)).values()

    found = [block for feature, column in zip(features, values.T, strict=True) for block in blocks(feature, column)]
    scores = np.nan_to_num(np.hstack([text_logits, logits]), neginf=-100)  # An option that a row lacks.
    return np.column_stack([*found, scores]).astype(float)


def _marks(places: Array, count: int) -> Array:
    return places[:, None] == np.arange(count)


def _filled(feature: Feature, column: Array) -> Array:
    """A missing value is the median, which is the safest guess where train had none missing."""
    return np.nan_to_num(column, nan=feature.quantiles[len(feature.quantiles) // 2])
