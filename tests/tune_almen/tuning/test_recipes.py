"""The SLURM script, with stand-ins for SLURM's commands, and both recipes' words against the real parsers."""

import os
import shlex
import signal
import socket
import subprocess
import sys

import pytest
import yaml

from tests.searches import ROOT, wait_for
from tune_almen.search import build_parser

RECIPES = ROOT / "docs" / "recipes"
COMMANDS = {
    "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "ray": 'echo "$RAY_AUTH_TOKEN $*" >> ray.txt; sleep 1',
    "scontrol": 'echo "$*" >> scontrol.txt',
    "python": f'exec {shlex.quote(sys.executable)} "$@"',
    "tune-almen": """trap 'exit 130' TERM; echo "${RAY_AUTH_TOKEN:--} $*" > search.txt
        until [ -e finish ]; do sleep 0.05; done; exit 1""",
}


@pytest.fixture
def sbatch(tmp_path):
    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(nodes, job=7):
        slurm = {"SLURM_JOB_NUM_NODES": nodes, "SLURM_JOB_ID": job, "SLURM_CPUS_PER_TASK": 8, "SLURM_GPUS_ON_NODE": 4}
        slurm |= {"SLURM_MEM_PER_NODE": 500, "SLURMD_NODENAME": "127.0.0.1"}
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        words = ["bash", RECIPES / "slurm.sh", "--space", "demo"]
        process = subprocess.Popen(words, cwd=tmp_path, env=environment | {k: str(v) for k, v in slurm.items()})
        wait_for(lambda: (tmp_path / "search.txt").exists() and (tmp_path / "search.txt").read_text(), process)
        return process

    return run


def test_a_job_whose_time_is_up_stops_its_search_and_is_requeued(sbatch, tmp_path):
    process = sbatch(nodes=1)
    process.send_signal(signal.SIGUSR1)
    process.wait(20)
    assert (tmp_path / "scontrol.txt").read_text() == "requeue 7\n"
    assert (tmp_path / "search.txt").read_text() == "- search --space demo\n"


def test_several_nodes_share_a_token_and_a_failed_search_is_not_requeued(sbatch, tmp_path):
    from ray.scripts.scripts import start

    with socket.socket() as head:
        port = next(port for port in range(20000, 30000) if _binds(head, port))
        head.listen()
        process = sbatch(nodes=3, job=port - 20000)
    wait_for(lambda: (tmp_path / "ray.txt").exists() and len((tmp_path / "ray.txt").read_text().splitlines()) == 2)
    (tmp_path / "finish").touch()
    assert process.wait(20) == 1
    assert not (tmp_path / "scontrol.txt").exists()
    token, _, *words = (tmp_path / "search.txt").read_text().split()
    assert (len(token), build_parser().parse_args(words).address) == (64, f"127.0.0.1:{port}")
    nodes = [line.split() for line in (tmp_path / "ray.txt").read_text().splitlines()]
    assert [node[:2] for node in nodes] == [[token, "start"]] * 2
    # This parses the words, and starts nothing.
    other, first = sorted((start.make_context("start", node[2:]).params for node in nodes), key=lambda p: p["head"])
    assert (first["port"], first["num_gpus"], other["address"]) == (port, 4, f"127.0.0.1:{port}")
    for node in (first, other):
        assert 300 * 2**20 < node["memory"] + node["object_store_memory"] < 500 * 2**20


def _binds(server, port):
    try:
        server.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


def test_the_ray_job_runs_a_valid_command_on_the_pinned_ray():
    spec = yaml.safe_load((RECIPES / "rayjob.yaml").read_text())["spec"]
    assert build_parser().parse_args(shlex.split(spec["entrypoint"])[2:]).address == "auto"
    assert f"ray[tune]=={spec['rayClusterSpec']['rayVersion']}\n" in (ROOT / "requirements.txt").read_text()
