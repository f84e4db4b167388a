import numpy as np
import pytest
import torch

from tests.tiny_models import FAMILIES, LIMIT
from tests.tune_almen.training.samples import alone, random_rows
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.models import load_backbone
from tune_almen.training.packed.encoder import PackedForward
from tune_almen.training.stock import StockForward

LENGTHS = [1, 2, 9, 30, 100, 110, LIMIT]


@pytest.mark.parametrize("family", [*FAMILIES, "xlm-roberta", "camembert"])
def test_grouping_and_padding_do_not_change_the_outputs(backbone, family):
    model, data = load_backbone(backbone(family), 3, 0), random_rows(LENGTHS)
    expected = torch.stack([alone(model, data, sequence) for sequence in range(len(data))])
    widths = []
    model.get_input_embeddings().register_forward_hook(lambda module, inputs, rows: widths.append(rows.shape[1]))
    outputs = StockForward(model)(DeviceTokens(data, torch.device("cpu")), np.arange(len(data)))
    torch.testing.assert_close(outputs, expected, atol=1e-5, rtol=1e-4)
    assert widths == [30, LIMIT]


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "modernbert"])
@pytest.mark.parametrize("forward", [StockForward, PackedForward])
def test_no_value_is_read_back_from_the_device(backbone, family, forward):
    # The meta device holds no values, so it raises wherever a GPU would make the host wait.
    device = torch.device("meta")
    model = load_backbone(backbone(family), 3, 0).to(device).train()
    outputs = forward(model)(DeviceTokens(random_rows(LENGTHS), device), np.arange(len(LENGTHS)))
    outputs.sum().backward()
    assert all(parameter.grad.shape == parameter.shape for parameter in model.parameters())
