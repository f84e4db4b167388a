"""The code that an ONNX export carries: a copy of the runtime, and a script that starts it."""

import shutil
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import almen_runtime
from almen_runtime.files.atomic import write_text
from almen_runtime.text.cleaning_steps import cleaning_steps

_FOR_CLEANING = {"emoji": "emoji", "lemmas": "simplemma"}


def write_code(folder: Path, cleanings: Iterable[str]) -> None:
    folder.mkdir(exist_ok=True)
    shutil.copyfile(Path(__file__).with_name("predict_script.py"), folder / "predict.py")
    runtime = Path(almen_runtime.__file__).parent
    for module in runtime.rglob("*.py"):
        copy = folder / "runtime" / module.relative_to(runtime)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(module, copy)
    write_text(folder / "requirements.txt", _requirements(cleanings))


def _requirements(cleanings: Iterable[str]) -> str:
    """The lemmas and the names of emoji are those that the models learnt, so their versions are exact."""
    steps = {step for cleaning in cleanings for step in cleaning_steps(cleaning)}
    exact = [f"{name}=={metadata.version(name)}" for step, name in _FOR_CLEANING.items() if step in steps]
    made_with = {name: ".".join(metadata.version(name).split(".")[:2]) for name in ("onnxruntime", "tokenizers")}
    lines = [
        "numpy>=2.2,<3",
        *(f"{name}>={version},<{int(version.partition('.')[0]) + 1}" for name, version in made_with.items()),
        *exact,
        "# Only for text files that are not UTF-8. Parquet also needs pyarrow, and xlsx openpyxl.",
        "charset-normalizer>=3.4,<4",
    ]
    return "\n".join(lines) + "\n"
