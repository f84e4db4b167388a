import math

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, get_linear_schedule_with_warmup

from almen_runtime.errors import InputError
from tests.tiny_models import FAMILIES
from tests.tune_almen.training.samples import COMPARABLE, keyword_rows, random_rows, row_logits, tuner
from tune_almen.training.finetuner import Diverged
from tune_almen.training.models import load_backbone
from tune_almen.training.optimizer import depths
from tune_almen.training.recipe import epoch_order


def saved_weights(trial, folder):
    trial.save_model(folder)
    return AutoModelForSequenceClassification.from_pretrained(folder).state_dict()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("choice", [False, True])
def test_every_family_learns(backbone, family, choice):
    trial = tuner(backbone(family), keyword_rows(96, choice=choice), 1 if choice else 2, total_steps=40, batch_size=16)
    trial.train(40)
    unseen = keyword_rows(50, choice=choice, seed=1)
    assert (trial.logits(unseen).argmax(1) == unseen.labels).mean() >= 0.9


@pytest.mark.parametrize("forward", ["packed", "stock"])
@pytest.mark.parametrize(
    ("options", "class_weights", "max_grad_norm"), [(None, (1.0, 4.0, 0.5), 0.5), ([2, 4, 1, 3, 2], None, 0)]
)
def test_the_updates_are_those_of_a_plain_loop(backbone, tmp_path, forward, options, class_weights, max_grad_norm):
    data = random_rows([3, 120, 7, 1, 9, 4, 110, 5, 6, 8, 2, 30], options, classes=3, pairs=True, ids=(0, 40))
    outputs, rows = 1 if options else 3, np.array([0, 1, 2, 3, 4, 1, 1])
    recipe = {"batch_size": 3, "total_steps": 5, "weight_decay": 2.0, "layer_decay": 0.5, **COMPARABLE}
    recipe |= {"class_weights": class_weights, "max_grad_norm": max_grad_norm, "forward": forward}
    trial = tuner(backbone(), data, outputs, rows=rows, **recipe)
    progress = trial.train(5)

    model = load_backbone(backbone(), outputs, 1, dropout=0)
    shares = {"embeddings": 0.125, "layer.0": 0.25, "layer.1": 0.5, "pooler": 1, "classifier": 1}
    groups = [
        {"params": [weight], "lr": 3e-3 * share, "weight_decay": 0 if "bias" in name or "LayerNorm" in name else 2.0}
        for name, weight in model.named_parameters()
        for part, share in shares.items()
        if part in name
    ]
    optimizer = torch.optim.AdamW(groups, eps=1e-3)
    schedule = get_linear_schedule_with_warmup(optimizer, 2, 5)
    batches = [batch for epoch in (0, 1) for batch in np.split(epoch_order(rows, 1, epoch), [3, 6])][:5]
    losses = []
    for batch in batches:
        logits = [row_logits(model, data, row) for row in batch]
        table = torch.nn.utils.rnn.pad_sequence(logits, batch_first=True, padding_value=-math.inf)
        weights = class_weights and torch.tensor(class_weights)
        loss = torch.nn.functional.cross_entropy(table, torch.tensor(data.labels[batch]), weights)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), max_grad_norm or math.inf)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())

    torch.testing.assert_close(saved_weights(trial, tmp_path), model.state_dict(), atol=2e-6, rtol=1e-5)
    row_tokens = np.diff(data.sequence_starts[data.row_starts])
    assert (progress.step, progress.tokens) == (5, row_tokens[np.concatenate(batches)].sum())
    assert (progress.loss, progress.learning_rate) == pytest.approx((np.mean(losses), 1e-3), rel=1e-5)


def test_each_epoch_has_the_same_rows_in_another_order():
    rows = np.array([*range(20), 3, 3])
    orders = [epoch_order(rows, seed, epoch).tolist() for seed in (0, 1) for epoch in (0, 1)]
    assert all(sorted(order) == sorted(rows) for order in orders)
    assert len(set(map(tuple, orders))) == 4


@pytest.mark.parametrize("family", FAMILIES)
def test_layer_decay_runs_from_the_head_to_the_embeddings(backbone, family):
    model = load_backbone(backbone(family), 2, 0)
    found = depths([name for name, _ in model.named_parameters()])
    deepest = 2 if family == "albert" else 3
    assert set(found.values()) == set(range(deepest + 1))
    assert {depth for name, depth in found.items() if "embedding" in name} == {deepest}
    assert {depth for name, depth in found.items() if "classifier" in name or "pooler" in name} == {0}


@pytest.mark.parametrize("family", ["bert", "deberta-v2", "modernbert"])
def test_results_do_not_depend_on_how_training_is_cut_or_on_what_happens_between(backbone, tmp_path, family):
    data, other = keyword_rows(choice=True), random_rows([4, 9, 6], [3], ids=(0, 200))
    whole, cut = tuner(backbone(family), data, 1), tuner(backbone(family), data, 1)
    whole.train(8)
    assert cut.train(8, seconds=0).step == 1
    for until in (2, 5, 8):
        cut.logits(other)
        cut.save_model(tmp_path)
        torch.rand(1)
        cut.train(until)
    np.testing.assert_array_equal(cut.logits(other), whole.logits(other))
    reseeded = tuner(backbone(family), data, 1, seed=2)
    reseeded.train(8)
    assert not np.allclose(reseeded.logits(other), whole.logits(other))


def test_dropout_differs_from_step_to_step(backbone):
    trial = tuner(backbone(), random_rows([9]), learning_rate=0)
    assert trial.train(1).loss != trial.train(2).loss


def test_a_huge_rate_diverges(backbone):
    with pytest.raises(Diverged, match="lower learning rate"):
        tuner(backbone(), keyword_rows(), learning_rate=1e30).train(8)


def overflowing(trial):
    return trial._model.classifier.bias.register_hook(lambda gradient: gradient * math.inf)


@pytest.mark.parametrize("max_grad_norm", [0, 1])
def test_a_non_finite_gradient_diverges(backbone, max_grad_norm):
    trial = tuner(backbone(), keyword_rows(), max_grad_norm=max_grad_norm)
    overflowing(trial)
    with pytest.raises(Diverged, match="gradient was not finite by step 1"):
        trial.train(8)


def test_under_fp16_an_overflow_skips_the_step(backbone):
    data = keyword_rows()
    trial = tuner(backbone(), data, precision="fp16", warmup_steps=0)
    before, hook = trial.logits(data), overflowing(trial)
    trial.train(3)
    np.testing.assert_array_equal(trial.logits(data), before)
    hook.remove()
    trial.train(6)
    assert np.abs(trial.logits(data) - before).max() > 0.01


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("forward", ["packed", "stock"])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_stays_close_to_float32(backbone, family, forward, precision):
    data = keyword_rows(8, choice=True)
    exact, mixed = (tuner(backbone(family), data, 1, forward=forward, precision=each) for each in ("fp32", precision))
    assert 0 < abs(mixed.train(1).loss - exact.train(1).loss) < 0.02
    np.testing.assert_allclose(mixed.logits(data), exact.logits(data), atol=0.05)


@pytest.mark.parametrize(
    ("precision", "native", "same_as"), [("fast", True, "bf16"), ("fast", False, "fp32"), ("auto", True, "fp32")]
)
def test_a_cpu_scores_in_bf16_only_if_it_has_it_and_is_told_fast(backbone, monkeypatch, precision, native, same_as):
    monkeypatch.setattr("tune_almen.training.devices.cpu_has_bf16", lambda: native)
    data = keyword_rows(8)
    logits = {each: tuner(backbone(), data, precision=each).logits(data) for each in (precision, "bf16", "fp32")}
    assert [each for each in ("bf16", "fp32") if np.array_equal(logits[each], logits[precision])] == [same_as]
    assert any("no bf16" in note for note in tuner(backbone(), data, precision=precision).notes) == (not native)


@pytest.mark.parametrize("setting", ["forward", "precision"])
def test_an_unknown_setting_is_refused(backbone, setting):
    with pytest.raises(InputError, match="Unknown"):
        tuner(backbone(), keyword_rows(), **{setting: "quick"})
