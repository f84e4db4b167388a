import numpy as np
import pytest
import torch

from tests.tune_almen.training.samples import keyword_rows, random_rows, tuner


def cpu_error():
    torch.empty(2**60, dtype=torch.uint8)


def cuda_error():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def limit_tokens(trial, most, fail, *, in_backward=False):
    """Fail on more than `most` tokens. In the backward pass, the upper layers have their gradients by then."""

    def hook(module, inputs, hidden):
        if hidden.shape[:-1].numel() > most:
            if not in_backward:
                fail()
            elif hidden.requires_grad:
                hidden.register_hook(lambda gradient: fail())

    trial._model.bert.embeddings.register_forward_hook(hook)
    return trial


@pytest.mark.parametrize("fail", [cpu_error, cuda_error])
@pytest.mark.parametrize("in_backward", [False, True])
@pytest.mark.parametrize("forward", ["packed", "stock"])
def test_smaller_micro_batches_give_the_same_updates(backbone, fail, in_backward, forward):
    data = keyword_rows()
    settings = {"dropout": 0, "adam_epsilon": 1e-3, "class_weights": (1.0, 3.0), "forward": forward}
    roomy, tight = (tuner(backbone(), data, warmup_steps=0, **settings) for _ in "ab")
    limit_tokens(tight, 24, fail, in_backward=in_backward)
    assert tight.train(4).loss == pytest.approx(roomy.train(4).loss, abs=1e-6)
    assert "3 rows at a time" in tight.notes[-1]
    np.testing.assert_allclose(tight.logits(data), roomy.logits(data), atol=1e-5)
    assert in_backward or "scoring" in tight.notes[-1]


def test_the_micro_batch_size_survives_a_checkpoint(backbone, tmp_path):
    data = keyword_rows()
    tight, resumed = limit_tokens(tuner(backbone(), data), 24, cpu_error), tuner(backbone(), data)
    tight.train(2)
    tight.save_checkpoint(tmp_path / "state")
    resumed.load_checkpoint(tmp_path / "state")
    assert resumed.train(6) == tight.train(6)


def test_a_row_that_does_not_fit_names_the_mend(backbone):
    data = random_rows([5, 6, 40])
    trial = limit_tokens(tuner(backbone(), data), 24, cpu_error)
    with pytest.raises(MemoryError, match=r"one row.*smaller backbone or max length"):
        trial.train(1)
    with pytest.raises(MemoryError, match="One text of 40 tokens"):
        trial.logits(data)


def test_a_model_that_does_not_fit_names_the_mend(backbone, monkeypatch):
    monkeypatch.setattr("tune_almen.training.finetuner.build_optimizer", lambda *arguments: cuda_error())
    with pytest.raises(MemoryError, match="with its optimizer does not fit"):
        tuner(backbone(), keyword_rows())


def test_other_errors_are_not_retried(backbone):
    trial = limit_tokens(tuner(backbone(), keyword_rows()), 0, lambda: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="size"):
        trial.train(1)
    assert trial.notes == []
