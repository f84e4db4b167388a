"""Faster modules with the meaning of the stock ones. None has weights, so saved models are unaffected."""

import numpy as np
import torch
from transformers.activations import NewGELUActivation

_LEVELS = 2**16


class BulkDropout(torch.nn.Dropout):
    """torch draws a CPU mask one number at a time. This takes 16 bits a cell from a bulk generator seeded by torch."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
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
