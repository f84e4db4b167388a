"""Copies of a model for other people: without the data and the local paths that lay beside it."""

import json
import re
import shutil
from collections.abc import Container
from pathlib import Path, PureWindowsPath

from almen_runtime.files.atomic import PARTIAL_PREFIX, write_text

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?")
_NO_PART_OF_A_MODEL = (
    *("*.csv", "*.tsv", "*.jsonl", "*.parquet", "*.arrow", "*.xlsx", "*.log", "*.pkl", "*.pt", "*.pth"),
    *("README.md", "training_args.bin", "trainer_state.json", "*predict*.*", f"{PARTIAL_PREFIX}*"),
)
"""A probe holds its backbone's whole folder, with what an earlier training left there. A card may quote rows."""


def public_name(backbone: str, from_hub: Container[str] | None) -> str:
    """A Hub name as it is, and of a path only the end: the rest says more about its author than about the model.

    A relative path looks like a Hub name, so `from_hub` has those that its run knows as such. An export has no run.
    """
    is_from_hub = _HUB_NAME.fullmatch(backbone) if from_hub is None else backbone in from_hub
    return backbone if is_from_hub else PureWindowsPath(backbone).name


def copy_model(model: Path, place: Path) -> None:
    shutil.copytree(model, place, ignore=shutil.ignore_patterns(*_NO_PART_OF_A_MODEL))
    for path in [*place.rglob("config.json"), *place.rglob("tokenizer_config.json")]:
        stored = json.loads(path.read_bytes())
        # Where transformers notes the folder that it loaded from.
        kept = {key: value for key, value in stored.items() if not key.endswith(("name_or_path", "_file"))}
        if kept != stored:
            write_text(path, json.dumps(kept, indent=2))
