"""Searches on a real, private Ray, most of them through the command."""

import ipaddress
import json
import os
import random
import signal
import socket
import uuid
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from almen_runtime.errors import WorkError
from ensemble.predict import predict
from tests.searches import finish, flags, marked_processes, outcome, recorded, start, thorough, wait_for, workers
from tune_almen.store.run import Run
from tune_almen.tuning.local_ray import local_ray
from tune_almen.tuning.planning.hardware import may_have_gpu

SEARCH = "tune_almen.search"


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_the_command_from_search_to_prediction(base, roberta, tmp_path):
    """With relative paths, spaces, non-ASCII names and a long TMPDIR, while its processes and sockets are watched."""
    temporary = tmp_path / ("long " * 30).strip()
    temporary.mkdir()
    (tmp_path / "données 1.csv").write_bytes(base["train"].read_bytes())
    options = base | {"train": "données 1.csv", "backbones": [os.path.relpath(roberta, tmp_path), *base["backbones"]]}
    options |= {"learning_rates": [3e-3, 1e-2, 0.3], "seeds": [1, 2], "max_concurrent": 2}
    mark = uuid.uuid4().hex
    environment = {"TMPDIR": str(temporary), "TEST_MARK": mark}
    process = start(SEARCH, *flags(**options, out="mes résultats", json=True), cwd=tmp_path, env=environment)
    commands, hosts, worker_ids, first_children = set(), set(), set(), set()

    def watch():
        with suppress(psutil.Error):
            worker_ids.update(worker.pid for worker in workers(process))
            children = psutil.Process(process.pid).children(recursive=True)
            if not (tmp_path / "mes résultats").exists():
                first_children.update(each.pid for each in children)
            for each in [psutil.Process(process.pid), *children]:
                commands.update(each.cmdline()[:3])
                hosts.update(end.ip for link in each.net_connections("inet") for end in (link.laddr, link.raddr) if end)
        return process.poll() is not None

    wait_for(watch, seconds=300, pause=0.2)
    out, err = finish(process)
    result = json.loads(out)
    assert len(result["members"]) == 4
    assert result["statuses"]["pruned"] >= 4
    assert "[12/12 trials" in err
    assert "\x1b" not in err
    assert "pid=" not in err
    assert 1 <= len(worker_ids) <= 3
    assert may_have_gpu() or worker_ids & first_children, "workers are to start while the search is planned"
    assert any(word.endswith("raylet") for word in commands)
    assert not any(word.endswith("dashboard.py") for word in commands)
    assert hosts
    assert [host for host in hosts if not is_loopback(host)] == []
    wait_for(lambda: not marked_processes(mark), seconds=20)

    fitted = json.loads(finish(start("ensemble.fit", "mes résultats", "--json", cwd=tmp_path))[0])
    assert fitted["methods"][fitted["chosen"]]["test"] > 0.9
    stored = pd.read_csv(tmp_path / "mes résultats" / "ensemble" / "test_predictions.csv")
    assert predict(tmp_path / "mes résultats", base["test"])["prediction"].tolist() == stored["prediction"].tolist()


@thorough
def test_real_kills_change_no_decision_and_leave_no_process(base, calm, inline, tmp_path):
    options = {"seeds": [1, 2, 3], "learning_rates": [1e-4, 1e-2, 3e-2, 0.3], "epochs": 12}
    expected = calm(**options)
    folder, draw = tmp_path / "run", random.Random(0)
    total = sum(len(trial[3]) for trial in expected[0])
    moments = sorted(draw.sample(range(1, total * 3 // 4, 8), 4))

    def run_until(evaluations):
        mark = uuid.uuid4().hex
        words = flags(**base | options, out=folder, checkpoint_every=0.05)
        process = start(SEARCH, *words, env={"TEST_MARK": mark}, start_new_session=True)
        wait_for(lambda: workers(process), process, pause=0.1)
        now = sum(len(trial.evaluations) for trial in recorded(folder))
        wait_for(lambda: sum(len(trial.evaluations) for trial in recorded(folder)) > max(now, evaluations), process)
        return process, mark

    finish(start("tests.dying_search", *flags(**base | options, out=folder), env={"DIE_AFTER": "1"}), status=-9)
    assert not (folder / "members" / "bert-seed1").exists()
    assert len(Run.open(folder).members()) == 1
    stops = [(os.kill, signal.SIGKILL, -9), (os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130)]
    for moment, (send, number, status) in zip(moments, stops, strict=False):
        process, mark = run_until(moment)
        ray_processes = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, number)
        wait_for(lambda left=ray_processes: not any(map(is_alive, left)), seconds=30, pause=0.1)
        _, err = finish(process, status)
        assert ("The same command continues" in err) == (status == 130)
        wait_for(lambda mark=mark: not marked_processes(mark), seconds=30, pause=0.2)
    process, _ = run_until(moments[-1])
    workers(process)[0].kill()
    assert "died, and it is tried again" in finish(process)[1]
    inline(**options)
    assert outcome(folder) == expected
    assert not Run.open(folder).work_folder.exists()


def test_ray_is_not_started_if_the_dashboard_cannot_be_held_back(monkeypatch):
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray was started"))
    with pytest.raises(WorkError, match="was not started"), local_ray(1):
        pass


def test_a_hub_that_refuses_is_named_with_the_cause(base, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{unused.getsockname()[1]}", "HF_HOME": str(tmp_path / "hub")}
        words = flags(**base | {"backbones": ["org/model"]}, out=tmp_path / "run")
        _, err = finish(start(SEARCH, *words, env=environment), status=2)
    assert "The backbone org/model cannot be downloaded" in err
    assert "refused" in err
    assert not (tmp_path / "run").exists()
