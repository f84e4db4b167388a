import dataclasses

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from almen_runtime.errors import InputError
from almen_runtime.readout.encoded import Encoded
from tests.tiny_models import FAMILIES
from tests.tune_almen.training.samples import keyword_rows, random_rows, row_logits, tuner
from tune_almen.training.scoring import score_saved


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_model_is_a_stock_one_with_the_trials_logits(backbone, tmp_path, family):
    trial = tuner(backbone(family), keyword_rows(choice=True), 1, weight_decay=5.0)
    trial.train(4)
    trial.save_model(tmp_path)
    # Most of these words were not trained on.
    data = random_rows([9, 128, 1, 30, 4, 4, 77, 12], [3, 1, 4], ids=(0, 200))
    plain, report = AutoModelForSequenceClassification.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    with torch.no_grad():
        rows = [row_logits(plain, data, row) for row in range(3)]
    expected = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-np.inf).numpy()
    for logits in (trial.logits(data), score_saved(tmp_path, data), score_saved(tmp_path, data, forward="stock")):
        np.testing.assert_allclose(logits, expected, atol=1e-5, strict=True)


def test_many_batches_keep_the_order_of_rows_and_report_each_once(backbone):
    folder, done = backbone(num_labels=1), []
    data = dataclasses.replace(
        random_rows(np.random.default_rng(0).integers(1, 129, size=90), [2, 4] * 15), labels=None
    )
    for array in (data.token_ids, data.sequence_starts, data.row_starts):
        array.flags.writeable = False
    logits = score_saved(folder, data, progress=done.append)
    assert len(done) > 2
    assert sum(done) == 30
    plain = AutoModelForSequenceClassification.from_pretrained(folder)
    for row in range(30):
        expected = row_logits(plain, data, row).detach()
        np.testing.assert_allclose(logits[row, : len(expected)], expected, atol=1e-5)


@pytest.mark.parametrize(("outputs", "width"), [(3, 3), (1, 1)])
def test_no_rows(backbone, outputs, width):
    empty = Encoded(np.zeros(0, np.int32), None, np.zeros(1, np.int64), np.zeros(1, np.int64), None)
    assert score_saved(backbone(num_labels=outputs), empty).shape == (0, width)


def test_a_model_without_its_head_is_refused(backbone):
    with pytest.raises(InputError, match=r"lacks weights.*classifier"):
        score_saved(backbone(), keyword_rows())
