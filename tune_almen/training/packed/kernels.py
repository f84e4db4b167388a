"""Faster operations with the meaning of the stock ones. None has weights, so saved models are unaffected."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.activations import NewGELUActivation

_LEVELS = 2**16
# cuDNN's attention is left out, since it builds a plan for each new shape. ROCm has other kernels altogether.
_GPU_ATTENTION = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float, dropout: torch.nn.Dropout) -> Tensor:
    """Each tensor's first dimensions are heads and sequences."""
    tensors = (query, key, value, bias)
    if query.device.type == "cuda":
        query, key, value, bias = (each.transpose(0, 1) for each in tensors)
        with sdpa_kernel([SDPBackend.MATH] if torch.version.hip else _GPU_ATTENTION):
            rate = dropout.p if dropout.training else 0.0
            return functional.scaled_dot_product_attention(query, key, value, bias, rate, scale=scale).transpose(0, 1)
    # A CPU's fused kernel has no dropout.
    query, key, value, bias = (each.flatten(0, 1) for each in tensors)
    attention = torch.baddbmm(bias, query, key.mT, alpha=scale).softmax(2)
    return torch.bmm(dropout(attention), value).view(tensors[0].shape)


class BulkDropout(torch.nn.Dropout):
    """torch draws a CPU mask one number at a time. This takes 16 bits a cell from a bulk generator seeded by torch."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = round(self.p * _LEVELS)
        if not self.training or input.device.type != "cpu" or not 0 < dropped < _LEVELS:
            return super().forward(input)
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        draws = generator.random_raw(input.numel() // 4 + 1).view(np.uint16)[: input.numel()]
        kept = torch.from_numpy((draws >= dropped).view(np.uint8)).view(input.shape)
        return input * kept.to(input.dtype).mul_(_LEVELS / (_LEVELS - dropped))


def use_fast_modules(model: torch.nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module) is torch.nn.Dropout:
            model.set_submodule(name, BulkDropout(module.p).train(module.training))
        elif type(module) is NewGELUActivation:
            # ALBERT's activation is this formula, written out as eight operations.
            model.set_submodule(name, torch.nn.GELU(approximate="tanh"))
