"""The flags that `predict` and an ONNX export's script share."""

from collections.abc import Callable

from ensemble.prediction.writers import WRITERS
from tune_almen.command import add_text_format_flags

Add = Callable[..., object]


def add_reading_flags(add: Add) -> None:
    add("--text", nargs="+", metavar="COL", help="The text columns, if they have other names than in the search.")
    add("--choices", nargs="+", metavar="COL", help="The option columns, if they have other names.")
    add("--id", metavar="COL", help="The id column, if it has another name.")
    add("--header", action="store_true", default=None, help="The file has a header, though the train file had none.")
    add("--no-header", action="store_false", default=None, dest="header", help="The file's first row is data.")
    add_text_format_flags(add)


def add_prediction_flags(add: Add) -> None:
    add("source", metavar="INPUT_FILE", help="Rows with the columns that the search read. Labels are not needed.")
    add("--out", required=True, metavar="FILE", help=f"The file to write. It may end with {', '.join(WRITERS)}.")
    add("--answers", action="store_true", help="Write only id,answer with no header, as official scorers want.")
    add("--confidence", action="store_true", help="Add the probability that each row's whole answer is right.")
    add("--top-k", type=int, metavar="K", help="Add each row's K likeliest labels, with their probabilities.")
    add("--abstain-below", type=float, metavar="P", help="Give no prediction where the confidence is under P.")
    add_reading_flags(add)
