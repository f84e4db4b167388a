import json
from pathlib import Path

import pytest


def stored_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def assert_keeps(now, released, where="", ignore=()):
    """Every value that the release gave is still there. New keys may stand beside them."""
    if isinstance(released, dict):
        for key in released.keys() - set(ignore):
            assert key in now, f"{where}.{key} is gone"
            assert_keeps(now[key], released[key], f"{where}.{key}", ignore)
    elif isinstance(released, list):
        assert len(now) == len(released), where
        for index, (one, other) in enumerate(zip(now, released, strict=True)):
            assert_keeps(one, other, f"{where}[{index}]", ignore)
    else:
        assert now == (pytest.approx(released, abs=1e-5) if isinstance(released, float) else released), where
