"""L-BFGS that works in place.

An n-gram model has millions of weights and a cheap gradient, so torch's and SciPy's spend much of a fit on copies.
`benchmarks.linear` compares the three.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Objective = Callable[[Tensor], tuple[float, Tensor]]
"""From a point to the value there, which is positive, and the gradient."""

HISTORY = 4
"""Each step that is remembered holds two copies of the weights."""
LEAST_GAIN = 3e-4
"""It stops at a step that lowers the value by less than this share."""
_BACKTRACKS = 20
"""Each cuts the step to a third, so after these it is below the precision of float32."""


class _Pair(NamedTuple):
    step: Tensor
    gradient_change: Tensor
    curvature: float


def minimize(objective: Objective, point: Tensor, iterations: int) -> Tensor:
    history: deque[_Pair] = deque(maxlen=HISTORY)
    value, gradient = objective(point)
    scale = min(1, value / (dot(gradient, gradient) + 1e-12))
    for _ in range(iterations):
        step = _quasi_newton_step(gradient, history, scale)
        for _ in range(_BACKTRACKS):
            new_point = point + step
            new_value, new_gradient = objective(new_point)
            if new_value < value:
                break
            step /= 3
        else:
            return point
        gradient_change = torch.sub(new_gradient, gradient, out=gradient)
        if (curvature := dot(step, gradient_change)) > 0:
            history.append(_Pair(step, gradient_change, curvature))
            scale = curvature / dot(gradient_change, gradient_change)
        gain = value - new_value
        point, value, gradient = new_point, new_value, new_gradient
        if gain < LEAST_GAIN * value:
            break
    return point


def _quasi_newton_step(gradient: Tensor, history: deque[_Pair], scale: float) -> Tensor:
    """The two-loop recursion."""
    step, shares = -gradient, []
    for pair in reversed(history):
        shares.append(dot(pair.step, step) / pair.curvature)
        step.sub_(pair.gradient_change, alpha=shares[-1])
    step *= scale
    for pair, share in zip(history, reversed(shares), strict=True):
        step.add_(pair.step, alpha=share - dot(pair.gradient_change, step) / pair.curvature)
    return step


def dot(first: Tensor, second: Tensor) -> float:
    return torch.dot(first.ravel(), second.ravel()).item()
