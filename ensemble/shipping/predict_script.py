"""Label rows with the ensemble in this folder. It needs what requirements.txt names, and nothing else.

python predict.py new.csv --out predictions.csv

from predict import load
load().predict(["A fine film."])  # A dict for each row. Keep what `load` gives, for it holds the models.
"""

import importlib
import importlib.util
import sys
import zlib
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).resolve().parent


def _runtime() -> Any:
    """The code in `runtime/`, under a name of its own, so that several exports can share a process."""
    name = f"tune_almen_export_{zlib.crc32(bytes(_FOLDER)):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, _FOLDER / "runtime" / "__init__.py")
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        return importlib.import_module(f"{name}.standalone")
    except ModuleNotFoundError as error:
        is_ours = str(error.name).startswith(name)
        mend = "Copy the whole export" if is_ours else f"Run: pip install -r {_FOLDER / 'requirements.txt'}"
        raise ImportError(f"{_FOLDER / 'runtime' if is_ours else error.name} is missing. {mend}") from None


def load() -> Any:
    """The ensemble, with its models in memory. It has `predict(rows)` and `write(file, out)`."""
    return _runtime().StandalonePredictor(_FOLDER)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Error: This needs Python 3.11 or newer.")
    try:
        runtime = _runtime()
    except ImportError as error:
        sys.exit(f"Error: {error}")
    sys.exit(runtime.main(_FOLDER))
