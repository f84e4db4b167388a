"""Searches on a real Ray cluster of two nodes, on loopback."""

import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from search_spaces.errors import InputError
from tests.searches import finish, flags, outcome, recorded, start, wait_for
from tune_almen.search import plan
from tune_almen.store.run import Run
from tune_almen.tuning.local_ray import cluster_ray, guarded_ray, short_temporary_folder
from tune_almen.tuning.planning.cluster import check_nodes, cluster_machines

NODE = {"memory": 8 * 2**30, "object_store_memory": 100 * 2**20}


@pytest.fixture
def cluster(monkeypatch):
    """A head that runs no trials."""
    with guarded_ray(), short_temporary_folder() as folder:
        monkeypatch.setenv("RAY_TMPDIR", str(folder))
        from ray.cluster_utils import Cluster

        head = {"num_cpus": 0, "include_dashboard": False, **NODE}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            yield cluster
        finally:
            cluster.shutdown()


def running(folder):
    return [trial for trial in recorded(folder) if trial.status == "running"]


def test_a_search_survives_the_loss_of_a_node(cluster, base, inline, tmp_path):
    options = {"seeds": [1, 2], "learning_rates": [3e-3], "epochs": 40, "evals_per_epoch": 1}
    expected = outcome(inline(out=tmp_path / "calm", **options).folder)[1]
    nodes = [cluster.add_node(num_cpus=1, **NODE) for _ in range(2)]
    driver_only = tmp_path / "driver only"
    shutil.copytree(base["train"].parent, driver_only)
    inputs = {name: driver_only / base[name].name for name in ("train", "dev", "test")}
    inputs |= {"backbones": [driver_only / "bert"], "max_concurrent": 2}
    folder = tmp_path / "run"
    words = flags(**base | options | inputs, out=folder, address=cluster.address, checkpoint_every=0.2)
    process = start("tune_almen.search", *words)
    wait_for(lambda: running(folder), process)
    shutil.rmtree(driver_only)
    wait_for(lambda: len([trial for trial in running(folder) if trial.evaluations]) == 2, process)
    cluster.remove_node(nodes[0], allow_graceful=False)
    assert "died, and it is tried again" in finish(process)[1]
    assert {name: found[1:] for name, found in outcome(folder)[1].items()} == {n: f[1:] for n, f in expected.items()}
    assert not Run.open(folder).work_folder.exists()


def test_two_gpus_at_a_half_run_exactly_four_trials_at_once(cluster, base, tmp_path):
    cluster.add_node(num_cpus=16, num_gpus=2, **NODE | {"memory": 16 * 2**30})
    options = {name: value for name, value in base.items() if name != "max_concurrent"}
    options |= {"seeds": list(range(6)), "learning_rates": [3e-3], "epochs": 10_000, "gpus_per_trial": 0.5}
    process = start("tune_almen.search", *flags(**options, out=tmp_path / "run", address=cluster.address))
    try:
        wait_for(lambda: sum(trial.step > 20 for trial in running(tmp_path / "run")) >= 4, process, 240, pause=0.2)
        assert len(recorded(tmp_path / "run")) == 4
        with cluster_ray(cluster.address):
            assert sys.modules["ray"].available_resources().get("GPU", 0) == 0
    finally:
        process.terminate()
    assert "At once   4, with 1 CPU and 0.5 GPU each" in finish(process, 130)[1]


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="it needs a path that means another folder in each process")
def test_nodes_are_checked_before_training(cluster, base, tmp_path):
    cluster.add_node(num_cpus=1, **NODE)
    with pytest.raises(InputError, match="--gpus-per-trial 1 was asked for, but the largest node has 1 CPU and 0 GPUs"):
        plan(out=tmp_path / "run", address=cluster.address, gpus_per_trial=1, **base)
    handle = os.open(tmp_path, os.O_RDONLY)
    try:
        with cluster_ray(cluster.address):
            check_nodes(cluster_machines(), tmp_path / "run")
            with pytest.raises(InputError, match=r"The node .* cannot see"):
                check_nodes(cluster_machines(), Path(f"/proc/self/fd/{handle}/run"))
    finally:
        os.close(handle)


def test_an_address_that_does_not_answer(base, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"No Ray cluster answers at 127\.0\.0\.1"):
            plan(out=tmp_path / "run", address=f"127.0.0.1:{unused.getsockname()[1]}", **base)
