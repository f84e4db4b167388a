"""A leader and a follower in two plain processes, against one process."""

import ipaddress
import multiprocessing

import numpy as np
import psutil
import pytest
import torch

from almen_runtime.readout.tokenization import tokenize
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.text.words import tag_names
from tests.tiny_models import _tokenizer
from tests.tune_almen.training.followers import team_of_two
from tests.tune_almen.training.samples import COMPARABLE, keyword_rows
from tune_almen.training.finetuner import FineTuner
from tune_almen.training.recipe import Head, Recipe

ROWS = 19
"""In batches of nine, which two cannot share evenly. An epoch's last batch leaves the follower no row."""
RECIPE = {"seed": 1, "learning_rate": 3e-3, "batch_size": 9, "total_steps": 8, "warmup_steps": 1, "precision": "fp32"}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with team_of_two(tmp_path_factory.mktemp("team")) as started:
        yield started


def tagged_rows():
    draw, labels = np.random.default_rng(0), np.empty(ROWS, object)
    labels[:] = [draw.integers(3, size=count) for count in draw.integers(1, 9, ROWS)]
    rows = Split(
        list(map(str, range(ROWS))), [(" ".join(np.take(["a", "dog", "cat"], x)),) for x in labels], None, labels
    )
    task = TaskInfo("custom", "tagging", tag_names(["A"]), "entity-f1", text_columns=("text",))
    return tokenize(rows, task, _tokenizer(token_types=True)).full


def arguments(backbone, kind="classes", **settings):
    data = tagged_rows() if kind == "tags" else keyword_rows(ROWS, choice=kind == "choice")
    head = {"classes": Head(2), "choice": Head(1), "tags": Head(3, level="token")}[kind]
    return backbone(), Recipe(**RECIPE | COMPARABLE | settings), data, np.arange(ROWS), head


@pytest.mark.parametrize(
    "settings",
    [
        {"class_weights": (1.0, 3.0), "head": "probe"},
        {"kind": "choice", "forward": "stock"},
        {"kind": "tags"},
        {"lora_rank": 2},
        {"frozen_layers": 1},
        {"precision": "fp16"},
    ],
    ids=lambda settings: "-".join(map(str, next(iter(settings.items())))),
)
def test_two_workers_train_the_model_that_one_does(team, backbone, settings):
    given = arguments(backbone, **settings)
    one, two, data = FineTuner(*given), team.tuner(*given, device="cpu"), given[2]
    tolerance, before = 2e-3 if "precision" in settings else 1e-5, one.logits(data)
    assert two.train(8).loss == pytest.approx(one.train(8).loss, abs=tolerance)
    np.testing.assert_allclose(two.logits(data), one.logits(data), atol=tolerance)
    assert not np.allclose(before, one.logits(data), atol=10 * tolerance)


def test_in_the_first_epoch_two_workers_select_the_rows_that_one_does(team, backbone):
    """After it they differ, since each remembers the losses of its own rows alone."""
    given = arguments(backbone, selective_backprop=0.9)
    one, two, data = FineTuner(*given), team.tuner(*given, device="cpu"), given[2]
    before = one.logits(data)
    assert two.train(3).loss == pytest.approx(one.train(3).loss, abs=1e-5)
    np.testing.assert_allclose(two.logits(data), one.logits(data), atol=1e-5)
    assert not np.allclose(before, one.logits(data), atol=1e-4)


def test_with_dropout_a_resumed_team_repeats_an_undisturbed_one(team, backbone, tmp_path):
    given = arguments(backbone, dropout=0.2)
    calm = team.tuner(*given, device="cpu")
    calm.train(4)
    calm.save_checkpoint(tmp_path / "state")
    expected = calm.train(8)
    team.clear()
    resumed = team.tuner(*given, device="cpu")
    resumed.load_checkpoint(tmp_path / "state")
    assert resumed.train(8) == expected
    np.testing.assert_array_equal(resumed.logits(given[2]), calm.logits(given[2]))


def test_a_leader_that_runs_out_of_memory_stays_in_step_with_its_follower(team, backbone):
    def limit(module, inputs, hidden):
        if module.training and hidden.shape[:-1].numel() > 16:
            raise torch.OutOfMemoryError("CUDA out of memory")

    given = arguments(backbone)
    one, two = FineTuner(*given), team.tuner(*given, device="cpu")
    two._model.bert.embeddings.register_forward_hook(limit)
    assert two.train(8).loss == pytest.approx(one.train(8).loss, abs=1e-5)
    assert "rows at a time" in two.notes[-1]


def test_a_team_listens_on_loopback_only(team, backbone):
    team.tuner(*arguments(backbone), device="cpu").train(1)
    processes = [psutil.Process(), *(psutil.Process(child.pid) for child in multiprocessing.active_children())]
    links = [link for process in processes for link in process.net_connections("inet") if link.status == "LISTEN"]
    assert len(links) >= 2
    assert all(ipaddress.ip_address(link.laddr.ip.removeprefix("::ffff:")).is_loopback for link in links)
