import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.sparse import csr_array

from tests.tiny_models import tiny_backbone
from tests.tune_almen.training.samples import keyword_rows, random_rows, tuner
from tune_almen.metrics import log_loss
from tune_almen.training.head_probe import hidden_layer
from tune_almen.training.linear import Features, LinearProblem
from tune_almen.training.models import has_output_layer, load_backbone
from tune_almen.training.optimizer import rate_at
from tune_almen.training.pooling import pooling_scorer
from tune_almen.training.recipe import Recipe


def test_it_reaches_the_minimum_that_scipy_finds():
    random = np.random.default_rng(0)
    values, labels = (random.random((80, 6)) < 0.4).astype(np.float32), random.integers(3, size=80)

    def objective(flat):
        weight = flat[3:].reshape(6, 3)
        return 80 * log_loss(values @ weight + flat[:3], labels) + 0.5 / 2 * (weight**2).sum()

    fitted = LinearProblem(Features(csr_array(values), np.ones(80, int)), labels, 3, "cross-entropy").solve(0.5)
    assert objective(np.append(fitted.bias, fitted.weight)) == pytest.approx(
        minimize(objective, np.zeros(21)).fun, 2e-3
    )


def test_dense_features_may_have_any_scale_and_rows_any_number_of_options():
    random = np.random.default_rng(0)
    options = random.integers(2, 5, size=60)
    labels, values = random.integers(options), random.normal(size=(options.sum(), 4)).astype(np.float32)
    values[np.cumsum(options) - options + labels, 0] += 6
    logits = []
    for features in (Features(values, options), Features(1000 * values + 5000, options)):
        logits.append(LinearProblem(features, labels, 1, "cross-entropy").solve(0.1).logits(features))
    assert (logits[0].argmax(axis=1) == labels).all()
    assert np.isfinite(logits[0]).sum(axis=1).tolist() == options.tolist()
    np.testing.assert_allclose(logits[1], logits[0], atol=0.02)


@pytest.mark.parametrize("family", ["bert", "deberta-v2", "albert", "modernbert"])
def test_a_probes_vectors_are_the_means_of_the_stock_models_states(family, tmp_path):
    folder, data = str(tiny_backbone(tmp_path, family, num_hidden_layers=3)), random_rows([9, 3, 5, 9])
    vectors, stock = (
        pooling_scorer(load_backbone(folder, 1, 0), "cpu", "fp32").outputs(data),
        load_backbone(folder, 1, 0),
    )
    for row, ids in enumerate(np.split(data.token_ids, data.sequence_starts[1:-1])):
        states = stock.base_model(torch.tensor(ids[None]).long(), output_hidden_states=True).hidden_states
        np.testing.assert_allclose(vectors[row], torch.cat(states[2:], dim=2)[0].mean(dim=0).detach(), atol=1e-4)


@pytest.mark.parametrize(("choice", "frozen"), [(False, 0), (True, 1)])
def test_a_head_from_a_probe_knows_the_task_before_the_first_step(choice, frozen, tmp_path):
    folder, data = str(tiny_backbone(tmp_path)), keyword_rows(200, choice=choice)
    model = tuner(folder, data, 2 - choice, head="probe", frozen_layers=frozen)
    fresh = log_loss(model.logits(data), data.labels)
    model.prepare()
    assert log_loss(model.logits(data), data.labels) < 0.7 * fresh


@pytest.mark.parametrize("family", ["bert", "roberta", "albert", "distilbert"])
def test_a_probed_head_reads_standardized_vectors_and_leaves_the_backbone_as_it_is(family, tmp_path):
    folder, data = str(tiny_backbone(tmp_path / "bare", family)), keyword_rows(64)
    before = hidden_layer(load_backbone(folder, 2, 0)).weight.clone()
    model = tuner(folder, data, head="probe")
    model.prepare()
    layer, outputs = hidden_layer(model._model), []
    with layer.register_forward_hook(lambda _, __, output: outputs.append(output.flatten(0, -2).clone())):
        model.logits(data)
    assert torch.cat(outputs).mean(0).abs().max() < 1e-3
    assert 0.05 < torch.cat(outputs).std(0).mean() < 0.51
    weight = layer.weight.clone()
    model.train(3)
    assert torch.equal(layer.weight, weight)
    assert torch.equal(hidden_layer(load_backbone(folder, 2, 0)).weight, before)


def test_a_probed_head_keeps_the_hidden_layer_of_a_classifier(tmp_path):
    data = keyword_rows(20)
    tuner(str(tiny_backbone(tmp_path / "bare")), data).save_model(folder := tmp_path / "classifier")
    model = tuner(str(folder), data, head="probe")
    model.prepare()
    assert torch.equal(hidden_layer(model._model).weight, hidden_layer(load_backbone(str(folder), 2, 0)).weight)


def test_the_rate_holds_until_the_cool_down():
    recipe = Recipe(0, learning_rate=4.0, batch_size=1, total_steps=8, warmup_steps=2, cooldown=0.5)
    assert [rate_at(recipe, step) for step in range(9)] == [0, 2, 4, 4, 4, 3, 2, 1, 0]


def test_a_reused_head_turns_what_the_checkpoint_knows_into_answers_of_another_shape(tmp_path):
    """The checkpoint tells two classes, and the task is to pick the option that has the keyword."""
    knowing = tuner(str(tiny_backbone(tmp_path / "bare")), keyword_rows(200), total_steps=60)
    knowing.train(60)
    knowing.save_model(tmp_path / "classifier")
    data = keyword_rows(20, choice=True)
    model = tuner(str(tmp_path / "classifier"), data, 1, head="reuse")
    model.prepare()
    unseen = keyword_rows(100, choice=True, seed=1)
    assert (model.logits(unseen).argmax(axis=1) == unseen.labels).mean() > 0.95
    own = knowing._model.classifier.weight.detach().numpy()
    assert np.linalg.matrix_rank(np.vstack([own, model._model.classifier.weight.detach()]), tol=1e-4) == 2


def test_the_head_of_a_sentence_classifier_is_none_for_tagging(tmp_path):
    folder = str(tiny_backbone(tmp_path, num_labels=3))
    assert has_output_layer(folder) and not has_output_layer(folder, level="token")
