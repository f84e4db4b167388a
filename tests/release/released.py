import json
from pathlib import Path

import pytest


def only_release(commit):
    """Marks tests that need what this release stored, and an earlier one could not."""
    return pytest.mark.parametrize("release", [f"release-{commit}"], indirect=True)


def stored_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def assert_keeps(now, released, where="", ignore=(), within=1e-5):
    """Every value that the release gave is still there. New keys may stand beside them."""
    if isinstance(released, dict):
        for key in released.keys() - set(ignore):
            assert key in now, f"{where}.{key} is gone"
            assert_keeps(now[key], released[key], f"{where}.{key}", ignore, within)
    elif isinstance(released, list):
        assert len(now) == len(released), where
        for index, (one, other) in enumerate(zip(now, released, strict=True)):
            assert_keeps(one, other, f"{where}[{index}]", ignore, within)
    else:
        assert now == (pytest.approx(released, abs=within) if isinstance(released, float) else released), where


def stored_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
