import os

import pytest

from benchmarks import gpu_check
from benchmarks.gpu_use import busy_samples, busy_share
from tests.searches import thorough, wait_for

QUICK = ["grid", "fit", "predict", "export"]


@pytest.mark.parametrize(
    "paths", [QUICK, pytest.param([name for name in gpu_check.PATHS if name not in QUICK], marks=thorough)]
)
def test_its_paths_run_on_this_machine(paths, capsys):
    gpu_check.main(["--paths", *paths])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    outcomes = {words[0]: words[3] for words in lines if words and words[0] in paths}
    assert list(outcomes) == paths
    assert {name for name in paths if outcomes[name] != "ok"} <= {"gpu-tests", "two-gpus"}


def test_a_path_that_fails_is_named_and_the_others_go_on(monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "local_ray", lambda *_: gpu_check.environment({}))
    monkeypatch.setattr(gpu_check, "PATHS", {"bad": lambda _: gpu_check.require(False, "why"), "good": lambda _: None})
    with pytest.raises(SystemExit, match=r"Failed: bad\."):
        gpu_check.main([])
    out, err = capsys.readouterr()
    assert "FAILED\ngood" in out and "RuntimeError: why" in err


@pytest.mark.skipif(os.name == "nt", reason="its stand-in for nvidia-smi is a shell script")
def test_the_busy_share_is_the_mean_of_the_cards(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\n[ "$3" = --id=a,b ] && echo 30 && echo 70\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with busy_samples(["a", "b"]) as samples:
        wait_for(lambda: samples, seconds=10)
    assert (busy_share(samples), busy_share([])) == ("50%", "n/a")
