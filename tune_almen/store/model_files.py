"""Whether a member's model is as it was written. This loads no model."""

import json
from collections.abc import Iterator
from pathlib import Path

from safetensors import SafetensorError, safe_open

from almen_runtime.files.atomic import write_json
from almen_runtime.files.checksums import checksum_of, checksums_of, files_in
from tune_almen.store.records import DamageError, read_json, reading

CHECKSUMS = "checksums.json"
"""Beside `model/`: the CRC-32 of each file in it."""


def write_checksums(model: Path) -> None:
    write_json(model.with_name(CHECKSUMS), checksums_of(model))


def _stored_checksums(model: Path) -> dict[str, int]:
    """Empty for a member of the first release, and where the list itself is damaged."""
    try:
        stored = read_json(model.with_name(CHECKSUMS))
    except DamageError:
        return {}
    return stored if all(type(value) is int for value in stored.values()) else {}


def added_files(model: Path) -> list[Path]:
    """Those that someone else has put there, so far as that can be known."""
    stored = _stored_checksums(model)
    return [path for name, path in files_in(model).items() if stored and name not in stored]


def check_model(model: Path, mend: str) -> None:
    files, stored = files_in(model), _stored_checksums(model)
    for name, checksum in stored.items():
        if name not in files:
            raise DamageError(model / name, None, mend)
        if checksum_of(files[name]) != checksum:
            on_purpose = f"If you changed it on purpose, delete {model.with_name(CHECKSUMS)}."
            raise DamageError(files[name], "it is not as the search wrote it", f"{mend} {on_purpose}")
    for path in _needed(model):
        if not path.is_file():
            raise DamageError(path, None, mend)
    if not stored:
        for path in files.values():
            with reading(path, mend):
                _check_whole(path)


def _needed(model: Path) -> Iterator[Path]:
    if any((model / name).exists() for name in ("linear.safetensors", "vocabulary.safetensors", "encoder")):
        yield model / "linear.safetensors"
        yield model / ("encoder/config.json" if (model / "encoder").exists() else "vocabulary.safetensors")
        return
    for folder in sorted(model.glob("fold-*")) or [model]:
        yield from (folder / "config.json", folder / "tokenizer_config.json")
        if not any(folder.glob("*.index.json")) and not (folder / "pytorch_model.bin").exists():
            yield folder / "model.safetensors"
        if not any(path.suffix in (".txt", ".model") or path.stem == "vocab" for path in folder.iterdir()):
            yield folder / "tokenizer.json"


def _check_whole(path: Path) -> None:
    if path.suffix == ".json":
        json.loads(path.read_bytes())
    elif path.suffix == ".safetensors":
        try:
            with safe_open(path, "numpy"):
                pass
        except SafetensorError as error:
            raise ValueError(error) from None
