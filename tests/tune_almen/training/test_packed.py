import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.tiny_models import LIMIT, tiny_backbone
from tests.tune_almen.training.samples import alone, gradients, keyword_rows, random_rows, tuner, with_no_zero_weights
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.forward import choose_forward
from tune_almen.training.models import load_backbone
from tune_almen.training.packed import encoder
from tune_almen.training.packed.families import CPU_FAMILIES, FAMILIES
from tune_almen.training.packed.graphs import filled_batch
from tune_almen.training.packed.kernels import BulkDropout

CPU = torch.device("cpu")
VARIANTS = [
    *((family, {}) for family in FAMILIES | CPU_FAMILIES),
    ("modernbert", {"classifier_pooling": "mean", "attention_bias": True, "num_hidden_layers": 3}),
    ("bert", {"num_hidden_layers": 1}),
    ("electra", {"embedding_size": 32}),
    ("albert", {"num_hidden_layers": 4, "num_hidden_groups": 2, "inner_group_num": 2}),
    ("deberta", {"max_relative_positions": 20, "type_vocab_size": 2, "position_biased_input": True}),
    ("deberta-v2", {"share_att_key": False, "position_buckets": -1, "max_relative_positions": 20}),
    ("deberta-v2", {"norm_rel_ebd": "none", "type_vocab_size": 2, "embedding_size": 16}),
]


@pytest.mark.parametrize(("family", "changes"), VARIANTS, ids=str)
def test_logits_and_gradients_are_the_stock_models(backbone, family, changes):
    stock, model = (with_no_zero_weights(load_backbone(backbone(family, **changes), 3, 0, dropout=0)) for _ in "ab")
    notes = []
    packed = choose_forward(model, "auto", CPU, notes)
    assert isinstance(packed, encoder.PackedForward), notes
    model.train()

    @settings(max_examples=5)
    @given(st.lists(st.integers(1, LIMIT), min_size=1, max_size=6).map(sorted), st.booleans())
    @example([1, 2, 3, 17, 18, 60, LIMIT], True)
    def check(lengths, pairs):
        # The ids include the padding token, which a text can spell out.
        data = random_rows(lengths, pairs=pairs and getattr(stock.config, "type_vocab_size", 0) > 1, ids=(0, 30))
        expected = torch.stack([alone(stock, data, sequence) for sequence in range(len(lengths))])
        expected_gradients = gradients(stock, expected)
        tokens, sequences = DeviceTokens(data, CPU), np.arange(len(lengths))
        filled = [filled_batch(packed, tokens, sequences)[0]] if family in FAMILIES else []  # As for a GPU's graphs.
        for outputs in (packed(tokens, sequences), *(packed.outputs(each)[: len(lengths)] for each in filled)):
            torch.testing.assert_close(outputs, expected, atol=1e-5, rtol=1e-4)
            torch.testing.assert_close(gradients(model, outputs), expected_gradients, atol=2e-5, rtol=1e-3)
        with torch.inference_mode():  # One text then takes a shorter way.
            torch.testing.assert_close(packed(tokens, sequences[-1:]), expected[-1:], atol=1e-5, rtol=1e-4)

    check()


@pytest.mark.parametrize(("longest", "most_shapes"), [(1, 1), (2, 2), (33, 8), (LIMIT, 20)])
def test_filled_batches_come_in_few_shapes_that_fix_their_tensors(backbone, longest, most_shapes):
    packed, rng = encoder.PackedForward(load_backbone(backbone(), 2, 0)), np.random.default_rng(0)
    tokens = DeviceTokens(random_rows(rng.lognormal(3, 0.5, 999).clip(1, longest).astype(int)), CPU)
    sizes = {}
    for _ in range(100):
        batch, shape = filled_batch(packed, tokens, rng.choice(999, 32))
        own = [tensor.shape for tensor in batch.tensors]
        assert sizes.setdefault(shape, own) == own
    assert len(sizes) <= most_shapes


@pytest.mark.parametrize("family", FAMILIES | CPU_FAMILIES)
def test_dropout_is_applied_wherever_the_stock_model_applies_it(backbone, family, monkeypatch):
    # The stock attention calls this function directly, and not its module.
    rates = []
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda input, p, *args, **kwargs: rates.append(p) or input)
    changes = {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.2}
    changes |= {"dropout": 0.1, "attention_dropout": 0.2, "seq_classif_dropout": 0.3, "mlp_dropout": 0.1}
    model = load_backbone(backbone(family, **changes), 2, 0).train()
    model.set_attn_implementation("eager")
    data = random_rows([5])
    alone(model, data, 0)
    expected, rates[:] = sorted(rates), []
    encoder.PackedForward(model)(DeviceTokens(data, CPU), np.arange(1))
    assert sorted(rates) == expected
    assert expected.count(0.2) == (4 if family == "modernbert" else 2)  # It drops the attention's output too.


@pytest.mark.parametrize(
    ("family", "changes", "reason"),
    [
        ("roformer", {}, "no packed one for roformer"),
        ("deberta-v2", {"conv_kernel_size": 3}, "convolution"),
        ("deberta-v2", {"relative_attention": False}, "relative attention"),
        ("deberta", {"talking_head": True}, "talking heads"),
        ("bert", {"is_decoder": True}, "decoder"),
    ],
)
def test_other_architectures_fall_back_with_a_note(tmp_path, family, changes, reason):
    folder = str(tiny_backbone(tmp_path, family, **changes))
    data = keyword_rows()
    fallen, stock = tuner(folder, data), tuner(folder, data, forward="stock")
    assert fallen.train(3).loss == pytest.approx(stock.train(3).loss, abs=1e-5)
    (note,) = fallen.notes
    assert reason in note
    assert stock.notes == []


@pytest.mark.parametrize("fault", [lambda scores: -scores, lambda scores: scores.gone, lambda scores: scores * np.nan])
def test_a_failed_self_check_falls_back(backbone, monkeypatch, fault):
    right = encoder.position_scores
    monkeypatch.setattr(encoder, "position_scores", lambda *args: fault(right(*args)))
    data = keyword_rows()
    fallen = tuner(backbone("deberta-v2"), data)
    assert "self-check" in fallen.notes[0]
    np.testing.assert_array_equal(
        fallen.logits(data), tuner(backbone("deberta-v2"), data, forward="stock").logits(data)
    )


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_bulk_dropout_keeps_the_rate_and_the_mean(rate):
    torch.manual_seed(0)
    dropout, ones = BulkDropout(rate), torch.ones(1001, 999)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean() == pytest.approx(rate, abs=2e-3)
    assert first.mean() == pytest.approx(1, abs=4e-3)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(rate**2, abs=2e-3)
    assert torch.equal(dropout.eval()(ones), ones)
