"""What we rely on beyond Ray's public API. None of these tests starts Ray."""

import inspect
import ipaddress
import os
from pathlib import Path
from unittest.mock import Mock

import pytest
import ray
from ray._private import ray_constants, services
from ray._private.node import Node
from ray.tune.execution import class_cache
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial

from tune_almen.tuning import ray_internals
from tune_almen.tuning.environment import environment
from tune_almen.tuning.local_ray import guarded_ray


def test_the_dashboard_process_has_one_way_to_start_and_the_guard_closes_it(monkeypatch):
    monkeypatch.setattr(services, "start_api_server", lambda *_, **__: pytest.fail("the dashboard was started"))
    original, call = Node.start_api_server, "services.start_api_server("
    assert inspect.getsource(Node).count(call) == inspect.getsource(original).count(call) == 1
    with guarded_ray():
        assert Node.start_api_server(None, include_dashboard=False, raise_on_failure=False) is None
    assert Node.start_api_server is original


def test_a_ray_that_was_imported_before_the_guard_takes_a_loopback_address(monkeypatch):
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr("ray._private.worker._global_node", None)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda _: pytest.fail("it asked the network"))
    with guarded_ray():
        assert ipaddress.ip_address(services.get_node_ip_address()).is_loopback
        assert os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] == "0"
    assert ray_constants.ENABLE_RAY_CLUSTER is True


def test_tune_can_be_kept_from_giving_trials_an_environment_of_their_own(monkeypatch):
    monkeypatch.setattr(ray, "remote", lambda runtime_env: lambda _: runtime_env["env_vars"])
    assert class_cache._ActorClassCache().get(object)
    with ray_internals.trials_in_running_processes():
        assert class_cache._ActorClassCache().get(object) == {}


def test_ray_knows_our_arguments_and_settings(tmp_path):
    arguments = ray_internals.init_arguments(tmp_path, "module")
    assert all(f'"{name}"' in inspect.getsource(ray.init) for name in arguments)
    raylet = Path(services.RAYLET_EXECUTABLE).read_bytes()
    assert all(name.encode() in raylet for name in arguments["_system_config"])


def test_a_trial_knows_its_actor():
    trial = Trial("unregistered", stub=True)
    trial.set_ray_actor(actor := Mock())
    assert ray_internals.actor_of(trial) is actor


def test_the_controller_stops_its_actors_when_it_cleans_up():
    controller, done = object.__new__(TuneController), []
    controller._cleanup_trials = lambda: done.append("actors")
    controller.end_experiment_callbacks = lambda: None
    ray_internals.stop_actors(controller)
    assert done == ["actors"]


def test_the_environment_is_put_back_whole(monkeypatch):
    monkeypatch.setenv("KEPT", "before")
    before = dict(os.environ)
    with pytest.raises(KeyboardInterrupt), environment({"KEPT": "inside", "OURS": "1"}):
        assert (os.environ["KEPT"], os.environ["OURS"]) == ("inside", "1")
        os.environ["SET_BY_RAY"] = "1"
        raise KeyboardInterrupt
    assert dict(os.environ) == before
