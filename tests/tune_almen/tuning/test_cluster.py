"""Searches on a real Ray cluster of several nodes, on loopback."""

import os
import shutil
import signal
import socket
import sys
from contextlib import contextmanager

import pytest
from ray import tune

from benchmarks.stand_in import stand_in
from search_spaces.errors import InputError, WorkError
from tests.searches import finish, flags, outcome, start, wait_for
from tune_almen.search import plan, search
from tune_almen.store.remote import lease
from tune_almen.store.run import Run
from tune_almen.tuning.local_ray import cluster_ray, guarded_ray, short_temporary_folder
from tune_almen.tuning.planning.cluster import Demand

NODE = {"memory": 8 * 2**30, "object_store_memory": 100 * 2**20}


@pytest.fixture(scope="module")
def head():
    """It runs no trials."""
    with guarded_ray(), short_temporary_folder() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", str(folder))
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **NODE})
        try:
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture
def cluster(head):
    yield head
    for node in list(head.worker_nodes):
        head.remove_node(node, allow_graceful=True)


def waiting_groups():
    return sum(group["state"] == "PENDING" for group in sys.modules["ray"].util.placement_group_table().values())


def read_until(process, words):
    while words not in (line := process.stderr.readline()):
        assert line, f"the search ended before it said {words!r}"


def test_a_search_in_a_store_on_a_cluster_that_starts_empty_grows_and_loses_a_node_and_its_driver(
    cluster, base, calm, store, address, tmp_path, monkeypatch
):
    options = {"seeds": [1, 2], "learning_rates": [3e-3], "epochs": 60, "evaluations": 6, "refit": True}
    driver_only = shutil.copytree(base["train"].parent, tmp_path / "driver only")
    inputs = {name: driver_only / base[name].name for name in ("train", "dev", "test")} | {"max_concurrent": 2}
    asked = base | options | inputs | {"out": address, "address": cluster.address}
    process = start("tune_almen.search", *flags(**asked, checkpoint_every=0.2))

    @contextmanager
    def paused_with_a_checkpoint_of(trial):
        """Its workers wait for it, so the tiny trials cannot end meanwhile."""
        wait_for(lambda: list(tmp_path.glob(f"machine-first/*/*/copy/*/work/trials/{trial}/checkpoint*")), process)
        process.send_signal(signal.SIGSTOP)
        yield
        process.send_signal(signal.SIGCONT)

    try:
        read_until(process, "The cluster has no node with 1 CPU yet")
        first = cluster.add_node(num_cpus=1, **NODE)
        read_until(process, "At once   1")
        with paused_with_a_checkpoint_of("bert-seed1-*"):
            cluster.add_node(num_cpus=1, **NODE)
        read_until(process, "room for 2 trials")
        cluster.remove_node(first, allow_graceful=False)
        read_until(process, "died, and it is tried again")
        wait_for(lambda: len(store.contents(f"{address}/trials")) == 2, process, pause=0.2)
        wait_for(lambda: any("checkpoint" in name for name in store.contents(f"{address}/work")), process, pause=0.2)
    finally:
        process.kill()
        process.communicate()

    monkeypatch.setenv("TUNE_ALMEN_CACHE", str(tmp_path / "machine-second"))
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1)
    assert not Run.open(address).finished
    steps = []

    class Watch(tune.Callback):
        def on_trial_result(self, trial, result, **_):
            steps.append((str(trial), result["step"]))

    search(**asked, callbacks=[Watch()], notify=print)
    assert ("bert-seed1-lr3e-3-len32", 100) not in steps
    copy = store.copy(address, tmp_path / "copy")
    assert outcome(copy) == calm(**options)
    assert [member.info.kind for member in Run.open(copy).all_members()] == ["refitted"] * 2
    assert not Run.open(copy).work_folder.exists()


def test_two_gpus_at_a_half_run_exactly_four_trials_and_ask_for_more_nodes(cluster, base, tmp_path, monkeypatch):
    cluster.add_node(num_cpus=16, num_gpus=2, **NODE | {"memory": 16 * 2**30})
    monkeypatch.setattr("tune_almen.tuning.execution.tune_loop.Worker", stand_in(0.2))
    options = {name: value for name, value in base.items() if name not in ("max_concurrent", "test")}
    options |= {"seeds": list(range(6)), "learning_rates": [3e-3], "epochs": 10_000, "gpus_per_trial": 0.5}
    said, seen = [], {}

    class StopAtFour(tune.Callback):
        def on_step_end(self, trials, **_):
            if sum(trial.status == "RUNNING" for trial in trials) >= 4 and waiting_groups():
                seen.update(sys.modules["ray"].available_resources(), trials=len(trials), waiting=waiting_groups())
                os.kill(os.getpid(), signal.SIGTERM)

    with cluster_ray(cluster.address):
        with pytest.raises(KeyboardInterrupt, match="same command continues"):
            search(**options, out=tmp_path / "run", callbacks=[StopAtFour()], notify=said.append)
        assert (seen["trials"], seen["waiting"], seen.get("GPU", 0)) == (4, 2, 0)
        assert "At once   4, with 1 CPU and 0.5 GPU each" in "".join(said)
        wait_for(lambda: sys.modules["ray"].available_resources().get("GPU") == 2 and not waiting_groups(), pause=0.2)
        demand = Demand({"GPU": 1})
        demand.keep(1)
        wait_for(lambda: sys.modules["ray"].available_resources().get("GPU") == 1, pause=0.1)
        demand.keep(1)
        wait_for(lambda: sys.modules["ray"].available_resources().get("GPU") == 2, pause=0.1)
        with pytest.raises(InputError, match=r"--cpus-per-trial 17 .* largest node has 16 CPUs.*--wait-for-nodes"):
            plan(out=tmp_path / "other", **base | {"cpus_per_trial": 17})


def test_a_cluster_that_starts_no_node(cluster, base, tmp_path):
    with pytest.raises(InputError, match="no node with a CPU yet"):
        plan(out=tmp_path / "run", address=cluster.address, **base)
    with pytest.raises(WorkError, match="No node with 1 CPU and a GPU joined the cluster in 1 s"):
        search(out=tmp_path / "run", address=cluster.address, gpus_per_trial=1, wait_for_nodes="1s", **base)
    assert not (tmp_path / "run").exists()


def test_a_wrong_token(cluster, base, tmp_path):
    words = flags(**base, out=tmp_path / "run", address=cluster.address)
    _, err = finish(start("tune_almen.search", *words, env={"RAY_AUTH_TOKEN": "0" * 64}), status=2)
    assert "refuses this machine's token" in err


def test_an_address_that_does_not_answer(base, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"No Ray cluster answers at 127\.0\.0\.1"):
            plan(out=tmp_path / "run", address=f"127.0.0.1:{unused.getsockname()[1]}", **base)
