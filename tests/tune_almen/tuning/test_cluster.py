"""Searches on a real Ray cluster of several nodes, on loopback."""

import errno
import os
import random
import shutil
import signal
import socket
from contextlib import ExitStack

import pytest
import ray
from ray import tune

from almen_runtime.errors import InputError, WorkError
from benchmarks.stand_in import stand_in
from tests.searches import finish, flags, outcome, start, thorough, wait_for
from tune_almen.processes import sigterm_interrupts
from tune_almen.search import plan, search
from tune_almen.store.remote import lease
from tune_almen.store.remote.bucket import Bucket
from tune_almen.store.remote.manifests import view
from tune_almen.store.run import Run
from tune_almen.tuning.execution.transfer import RelayedFiles, open_depot
from tune_almen.tuning.local_ray import cluster_ray, guarded_ray, short_temporary_folder
from tune_almen.tuning.planning.cluster import Demand
from tune_almen.tuning.scheduling.dispatcher import Dispatcher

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


def groups(state):
    return sum(group["state"] == state for group in ray.util.placement_group_table().values())


def free_gpus():
    return ray.available_resources().get("GPU", 0)


def read_until(process, words):
    while words not in (line := process.stderr.readline()):
        assert line, f"the search ended before it said {words!r}"


@thorough
def test_a_search_in_a_store_on_a_cluster_that_starts_empty_and_loses_a_node_and_its_driver(
    cluster, base, calm, store, address, tmp_path, monkeypatch
):
    options = {"learning_rates": [3e-3], "epochs": 20, "evaluations": 4, "refit": True}
    asked = base | options | {"out": address, "address": cluster.address}
    driver_only = shutil.copytree(base["train"].parent, tmp_path / "driver only")
    inputs = {name: driver_only / base[name].name for name in ("train", "dev", "test")}
    process = start("tune_almen.search", *flags(**asked | inputs, checkpoint_every=0.3))
    try:
        read_until(process, "The cluster has no node with 1 CPU yet")
        shutil.rmtree(driver_only)
        first = cluster.add_node(num_cpus=1, **NODE)
        wait_for(lambda: list(tmp_path.glob("machine-first/*/*/copy/*/work/trials/*/checkpoint*")), process)
        cluster.remove_node(first, allow_graceful=False)
        read_until(process, "died, and it is tried again")
        wait_for(lambda: any("checkpoint" in name for name in view(Bucket(address))[0]), process, pause=0.2)
    finally:
        process.kill()
        process.communicate()

    cluster.add_node(num_cpus=1, **NODE)
    monkeypatch.setenv("TUNE_ALMEN_CACHE", str(tmp_path / "machine-second"))
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1)
    assert not Run.open(address).finished
    steps, on_report = [], Dispatcher.on_report
    monkeypatch.setattr(Dispatcher, "on_report", lambda *given: steps.append(given[2].step) or on_report(*given))
    search(**asked, notify=print)
    assert steps[0] > 4  # A trial that starts over reports that step first.
    copy = store.copy(address, tmp_path / "copy")
    assert outcome(copy) == calm(**options)
    assert [member.info.kind for member in Run.open(copy).all_members()] == ["refitted"]
    assert not Run.open(copy).work_folder.exists()


def test_gpus_at_a_half_run_two_trials_each_and_a_node_that_was_asked_for_is_used(cluster, base, tmp_path, monkeypatch):
    cluster.add_node(num_cpus=16, num_gpus=1, **NODE)
    monkeypatch.setattr("tune_almen.tuning.execution.tune_loop.Worker", stand_in(0.2))
    options = {name: value for name, value in base.items() if name not in ("max_concurrent", "cpus_per_trial", "test")}
    options |= {"seeds": list(range(6)), "learning_rates": [3e-3], "epochs": 10_000, "gpus_per_trial": 0.5}
    said, seen = [], []

    class Autoscaler(tune.Callback):
        def on_step_end(self, trials, **_):
            running = sum(trial.status == "RUNNING" for trial in trials)
            if running == 2 * (len(seen) + 1) and groups("PENDING") == 6 - running:
                seen.append((len(trials), free_gpus()))
                if running == 4:
                    os.kill(os.getpid(), signal.SIGTERM)
                with sigterm_interrupts():  # A new node puts in a handler of its own, which this takes out again.
                    cluster.add_node(num_cpus=2, num_gpus=1, **NODE)

    with cluster_ray(cluster.address):
        with pytest.raises(KeyboardInterrupt, match="same command continues"):
            search(**options, cpus_per_trial=1, out=tmp_path / "run", callbacks=[Autoscaler()], notify=said.append)
        assert seen == [(2, 0), (4, 0)]
        assert "At once   2, with 1 CPU and 0.5 GPU each" in "".join(said)
        assert "The cluster now has room for 4 trials at once." in said
        wait_for(lambda: free_gpus() == 2 and not groups("PENDING"), pause=0.2)
        demand = Demand({"GPU": 1})
        demand.keep(1)
        wait_for(lambda: groups("CREATED") == 1, pause=0.1)
        demand.keep(1)
        wait_for(lambda: groups("CREATED") == 0, pause=0.1, seconds=10)
        with pytest.raises(InputError, match=r"--cpus-per-trial 17 .* largest node has 16 CPUs.*--wait-for-nodes"):
            plan(out=tmp_path / "other", **base | {"cpus_per_trial": 17})


def test_files_of_several_chunks_arrive_whole_and_an_error_keeps_its_number(cluster, tmp_path):
    content = {"empty": b"", "model/weights": random.Random(0).randbytes(17 * 2**20 + 1)}
    with cluster_ray(cluster.address), open_depot(tmp_path / "run") as depot, ExitStack() as stack:
        files = RelayedFiles(depot, tmp_path / "node", stack)
        for name in ("stale", *content):
            (path := files.folder / "candidate" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.get(name, b"?"))
            if name != "empty":
                files.send(files.folder / "candidate")
        files.fetch(files.folder / "candidate")
        for folder in (tmp_path / "run" / "candidate", files.folder / "candidate"):
            found = {each.relative_to(folder).as_posix(): each for each in folder.rglob("*") if each.is_file()}
            assert {name: each.read_bytes() for name, each in found.items()} == content
        (files.folder / "candidate" / "empty").unlink()
        (files.folder / "candidate" / "empty").mkdir()
        (files.folder / "candidate" / "empty" / "file").touch()
        with pytest.raises(OSError) as raised:  # The driver has a file where the folder would be.
            files.send(files.folder / "candidate" / "empty" / "file")
        assert raised.value.errno == errno.EEXIST
    assert not (tmp_path / "node").exists()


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
