"""When the private Ray starts. `test_on_ray` shows that real workers are started early."""

import importlib
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from search_spaces.loading import load_space
from tune_almen.data.loading import load_task
from tune_almen.tuning.execution import private_ray
from tune_almen.tuning.planning.allocation import Allocation
from tune_almen.tuning.planning.hardware import Machine


@pytest.fixture
def started(monkeypatch, base):
    """A machine of 16 cores, in a program that has not imported torch."""
    rays, private = [], private_ray.PrivateRay()

    @contextmanager
    def local_ray(cpus, gpus, object_bytes, preload=""):
        assert not any(each.is_up for each in rays)
        rays.append(ray := SimpleNamespace(cpus=cpus, gpus=gpus, preloads=bool(preload), is_up=True))
        yield
        ray.is_up = False

    def started(**options):
        space = load_space(train=base["train"], backbones=["a"], **{"learning_rates": [1, 2, 3, 4, 5, 6]} | options)
        private.start_early(space, load_task(None, space.data, notify=print).info)
        return private, rays

    monkeypatch.setattr(private_ray, "sys", SimpleNamespace(modules=set(sys.modules) - {"torch"}))
    monkeypatch.setattr(private_ray, "local_ray", local_ray)
    monkeypatch.setattr(private_ray, "may_have_gpu", lambda: False)
    monkeypatch.setattr(private_ray, "usable_cpus", lambda: 16)
    monkeypatch.setattr(private_ray, "usable_memory", lambda: 2**35)
    monkeypatch.setattr(private_ray, "this_machine", lambda: Machine(16, 1, 2**30))
    yield started
    private.close()
    assert not any(each.is_up for each in rays)


@pytest.mark.parametrize(
    ("options", "workers"),
    [
        ({}, [4]),
        ({"max_concurrent": 3}, [3]),
        ({"cpus_per_trial": 8}, [2]),
        ({"learning_rates": [1]}, [1]),
        ({"cpus_per_trial": 17}, []),
        ({"gpus_per_trial": 1}, []),
        ({"quick_members": True}, [4]),
        ({"track": ["mlflow"]}, [4]),
    ],
    ids=str,
)
def test_no_more_workers_start_early_than_can_be_used(started, options, workers):
    private, rays = started(**options)
    assert [each.cpus for each in rays] == workers
    assert private.machine().memory == (2**35 if workers else 2**30)


@pytest.mark.parametrize("at_once", [1, 4, 7, 16])
def test_all_the_trials_of_the_plan_fit_on_an_early_ray(started, at_once):
    private, rays = started()
    reserved = private.start(Allocation(at_once, 16 // at_once, 0, 1), 1000)
    assert len(rays) == 1
    assert 0 < reserved * at_once <= rays[0].cpus


@pytest.mark.parametrize(
    ("name", "value"), [("may_have_gpu", lambda: True), ("usable_memory", lambda: 2**30), ("sys", sys)]
)
def test_no_early_start_with_a_gpu_little_memory_or_torch_imported(started, monkeypatch, name, value):
    importlib.import_module("torch")
    monkeypatch.setattr(private_ray, name, value)
    assert started()[1] == []


@pytest.mark.parametrize(("gpus", "object_bytes", "is_tight"), [(1, 1000, False), (0, 10**9, False), (0, 1000, True)])
def test_an_early_ray_that_does_not_suit_is_replaced(started, gpus, object_bytes, is_tight):
    private, rays = started()
    assert private.start(Allocation(3, 2, gpus, 1, is_tight), object_bytes) == 2
    assert vars(rays[1]) == {"cpus": 6, "gpus": gpus, "preloads": False, "is_up": True}
