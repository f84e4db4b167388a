"""The flags that `predict` and an ONNX export's script share."""

from collections.abc import Callable

from ..command import add_text_format_flags
from ..rows.roles import ROLES
from .writers import WRITERS

Add = Callable[..., object]


def add_reading_flags(add: Add) -> None:
    for role in ROLES:
        if role.help:
            add(role.flag, nargs="+" if role.several else None, metavar="COL", help=role.help)
    add("--header", action="store_true", default=None, help="The file has a header, though the train file had none.")
    add("--no-header", action="store_false", default=None, dest="header", help="The file's first row is data.")
    add_text_format_flags(add)


def add_prediction_flags(add: Add) -> None:
    add("source", metavar="INPUT_FILE", help="Rows with the columns that the search read. Labels are not needed.")
    add("--out", required=True, metavar="FILE", help=f"The file to write. It may end with {', '.join(WRITERS)}.")
    add("--answers", action="store_true", help="Write only id,answer with no header, as official scorers want.")
    add("--confidence", action="store_true", help="Add the probability that each row's whole answer is right.")
    add("--top-k", type=int, metavar="K", help="Add each row's K likeliest labels, with their probabilities.")
    bound = "Give no prediction where the confidence is under P. It overrules a fitted rule, so 0 answers every row."
    add("--abstain-below", type=float, metavar="P", help=bound)
    add("--novelty", action="store_true", help="Add how unlike train each row is, in standard deviations of dev.")
    add_reading_flags(add)
