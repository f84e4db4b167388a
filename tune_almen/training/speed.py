"""How fast a device multiplies matrices, which bounds the speed of any encoder on it."""

import time

import torch

from tune_almen.training.devices import compute_dtype
from tune_almen.training.packed.dense import product

_CPU_SIDE, _GPU_SIDE = 1024, 4096
"""Large enough to keep the device busy."""


def matrix_speed(device: str, precision: str, products: int = 4, widening: int = 1) -> float:
    """The FLOP a second of the fastest of a few products, with the threads that torch has now."""
    side = widening * (_CPU_SIDE if device == "cpu" else _GPU_SIDE)
    matrix = torch.randn(side, side, device=device, dtype=compute_dtype(precision, torch.device(device)))
    seconds = []
    for _ in range(products):
        began = time.monotonic()
        product(matrix, matrix)[0, 0].item()
        seconds.append(time.monotonic() - began)
    return 2 * side**3 / min(seconds)
