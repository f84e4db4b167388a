"""Label new rows with a fitted ensemble."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.predict")

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ensemble.prediction.predictor import Predictor
from ensemble.prediction.writers import WRITERS
from search_spaces.paths import Place
from tune_almen.command import Notify, add_text_format_flags, exit_status, say

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Predictor", "main", "predict"]


def predict(
    ensemble: Place, source: Any, *, device: str | None = None, notify: Notify = say, **options: Any
) -> "pd.DataFrame":
    """`Predictor.predict` for a single call, with one model in memory at a time. `options` are the command's flags."""
    return Predictor.load(ensemble, device=device, keep_models=False, notify=notify).predict(source, **options)


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.predict") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    add = parser.add_argument
    add("ensemble", metavar="RUN", help="A run with a fitted ensemble, an export, or the --out folder of a fit.")
    add("source", metavar="INPUT_FILE", help="Rows with the columns that the search read. Labels are not needed.")
    add("--out", required=True, metavar="FILE", help=f"The file to write. It may end with {', '.join(WRITERS)}.")
    add("--answers", action="store_true", help="Write only id,answer with no header, as official scorers want.")
    add("--text", nargs="+", metavar="COL", help="The text columns, if they have other names than in the search.")
    add("--choices", nargs="+", metavar="COL", help="The option columns, if they have other names.")
    add("--id", metavar="COL", help="The id column, if it has another name.")
    add("--header", action="store_true", default=None, help="The file has a header, though the train file had none.")
    add("--no-header", action="store_false", default=None, dest="header", help="The file's first row is data.")
    add("--device", metavar="NAME", help="Where the models run, such as cpu or cuda:1. (default: a GPU, if any)")
    add_text_format_flags(add)
    flags = vars(parser.parse_args(argv))
    return exit_status(lambda: say(f"Wrote {len(predict(**flags)):,} predictions to {flags['out']}"))
