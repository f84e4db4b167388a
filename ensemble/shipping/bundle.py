"""The code that an ONNX export carries: copies of the very modules that predict here."""

import ast
import re
import shutil
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from search_spaces.cleaning_steps import cleaning_steps
from tune_almen.store.files import write_text

_ROOT = Path(__file__).absolute().parents[2]
_OURS = "search_spaces|tune_almen|ensemble"
_FOR_CLEANING = {"emoji": "emoji", "lemmas": "simplemma"}


def write_code(folder: Path, cleanings: Iterable[str]) -> None:
    """The one change is that imports of our packages become relative, so that they never meet an installed copy."""
    shutil.copyfile(Path(__file__).with_name("predict_script.py"), folder / "predict.py")
    write_text(folder / "runtime" / "__init__.py", '"""The modules of tune-almen that predict.py runs."""\n')
    for path in carried_files():
        dots, source = "." * len(path.parts), (_ROOT / path).read_text(encoding="utf-8")
        (copy := folder / "runtime" / path).parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(re.sub(rf"(?m)^( *from )(?=({_OURS})[. ])", rf"\1{dots}", source), encoding="utf-8")
    write_text(folder / "requirements.txt", _requirements(cleanings))


def carried_files() -> list[Path]:
    """All of ours that `standalone` imports as it starts."""
    found: set[Path] = set()
    waiting = ["ensemble.shipping.standalone"]
    while waiting:
        parts = waiting.pop().split(".")
        for place in (Path(*parts[:count]) for count in range(1, len(parts) + 1)):
            for path in {place / "__init__.py", place.with_suffix(".py")} - found:
                if (_ROOT / path).is_file():
                    found.add(path)
                    waiting += _imports(_ROOT / path)
    return sorted(found)


def _imports(path: Path) -> Iterator[str]:
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.ImportFrom) and re.match(rf"({_OURS})\b", statement.module or ""):
            yield from (f"{statement.module}.{each.name}" for each in statement.names if each.name.islower())
            yield str(statement.module)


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
