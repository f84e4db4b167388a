"""Trials on two GPUs. Ray hands out GPUs that are only counted, so the same code trains in two workers on CPUs."""

import os
import signal
from contextlib import suppress

import numpy as np
import psutil
import pytest
import torch
from ray import tune

from almen_runtime.errors import InputError
from search_spaces.schema import Resources
from tests.searches import thorough
from tests.tune_almen.tuning.test_hardware import GB, LARGE, SMALL, shares
from tests.tune_almen.tuning.test_on_ray import is_loopback
from tune_almen.search import search
from tune_almen.store.run import Run
from tune_almen.tuning.planning.allocation import allocate
from tune_almen.tuning.planning.hardware import Machine

EXACT = {"dropout": [0], "space": {"training": {"adam_epsilon": 1e-3}}, "precision": "fp32"}


def test_a_trial_gets_several_cards_of_one_machine():
    assert shares([Machine(16, 4, 64 * GB, 16 * GB)], gpus_per_trial=2) == (2, 4, 2)
    assert shares([Machine(16, 3, 64 * GB), Machine(16, 1, 64 * GB)], gpus_per_trial=2) == (1, 4, 2)
    allocation = allocate([Machine(2, 2, 64 * GB)], Resources(gpus_per_trial=2), {"model": SMALL}, 1)
    assert (allocation.workers, allocation.memory) == (2, 2 * SMALL.on_host(gpu=True))
    with pytest.raises(InputError, match=r"largest node has 8 CPUs and 1 GPU\. A trial's GPUs must be in one machine"):
        shares([Machine(8, 1, 64 * GB)] * 2, gpus_per_trial=2)
    with pytest.raises(InputError, match="Give a whole number"):
        shares([Machine(8, 2, 64 * GB)], gpus_per_trial=1.5)
    with pytest.raises(InputError, match=r"1 of a card is 4\.0 GB\. Use a smaller backbone"):
        shares([Machine(8, 2, 64 * GB, 4 * GB)], LARGE, gpus_per_trial=2)


@pytest.fixture
def on_two(base, monkeypatch, tmp_path):
    if torch.cuda.is_available():
        pytest.skip("real cards would give other numbers than the CPU")
    monkeypatch.setattr("tune_almen.tuning.execution.private_ray.this_machine", lambda: Machine(2, 2, 8 * GB))

    def run(**options):
        return search(out=tmp_path / "run", notify=run.said.append, gpus_per_trial=2, **base | EXACT | options)

    run.said = []
    return run


def assert_alike(run, expected):
    trials, members = expected
    assert [(each.name, each.status, each.step) for each in run.trials()] == [each[:3] for each in trials]
    for trial, (*_, evaluations) in zip(run.trials(), trials, strict=True):
        assert [each.loss for each in trial.evaluations] == pytest.approx([each.loss for each in evaluations], abs=1e-3)
    for member in run.members():
        test = member.logits("test").values
        np.testing.assert_allclose(test.ravel(), np.frombuffer(members[member.info.name][2], test.dtype), atol=1e-2)


def ray_processes(title):
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [child] if " ".join(child.cmdline()).startswith(title) else []
    return found


@thorough
def test_pruning_folds_and_a_refit_give_what_one_worker_does_on_loopback_alone(on_two, calm):
    options = {"learning_rates": [3e-3, 1e-5, 1e-4], "dev": None, "folds": 2, "refit": True}
    hosts, followers = set(), set()

    class Watcher(tune.Callback):
        def on_trial_result(self, result, **_):
            followers.update(each.pid for each in ray_processes("ray::_Follower"))
            for process in [psutil.Process(result["pid"]), *ray_processes("ray::_Follower")]:
                links = process.net_connections("inet")
                hosts.update(end.ip for link in links for end in (link.laddr, link.raddr) if end)

    run = on_two(**options, callbacks=[Watcher()])
    assert_alike(run, calm(**EXACT | options))
    assert "pruned" in {trial.status for trial in run.trials()}
    assert [member.info.kind for member in run.all_members()] == ["refitted"]
    assert len(followers) == 1
    assert hosts and all(map(is_loopback, hosts))


@thorough
def test_a_killed_follower_a_killed_leader_and_an_interruption_change_nothing(on_two, calm, tmp_path):
    options = {"learning_rates": [3e-3], "epochs": 6, "evaluations": 6}
    followers = []

    class Killer(tune.Callback):
        def on_trial_result(self, result, **_):
            followers.append(len(ray_processes("ray::_Follower")))
            if result["training_iteration"] == 1:
                ray_processes("ray::_Follower")[0].kill()
            elif result["training_iteration"] == 2:
                os.kill(result["pid"], signal.SIGKILL)
            elif result["training_iteration"] == 4:
                os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        on_two(**options, checkpoint_every=0.01, callbacks=[Killer()])
    assert sum("died, and it is tried again" in line for line in on_two.said) == 2
    assert set(followers) == {1}
    assert list(Run.open(tmp_path / "run").work_folder.rglob("checkpoint*"))
    assert_alike(on_two(**options), calm(**EXACT | options))
