"""The keywords of the functions that read or label new rows. They are the flags of `predict` and `evaluate`."""

from collections.abc import Sequence

from ..paths import Place
from .role_options import RoleOptions


class ReadingOptions(RoleOptions, total=False):
    """How rows are read. What is left out is as in the search."""

    header: bool | None
    """Whether the file's first row names its columns."""
    encoding: str | None
    """The encoding of a text file, such as `cp1250`."""
    separator: str | None
    """The character between the cells of a row, or `tab`."""


class PredictionOptions(ReadingOptions, total=False):
    """How rows are read, and what is added to their predictions."""

    confidence: bool
    """Add the probability that each row's whole answer is right."""
    top_k: int | None
    """Add this many of each row's likeliest labels, with their probabilities."""
    abstain_below: float | None
    """Give no prediction where the confidence is under this. It overrules a fitted rule, so 0 answers every row."""
    novelty: bool
    """Add how unlike train each row is, in standard deviations of dev."""


class LabelOptions(ReadingOptions, total=False):
    """How rows and their labels are read. What is left out is as in the search."""

    label: str | Sequence[str] | None
    """The column of the labels, or one column of 0 and 1 for each."""
    labels_file: Place | None
    """A file with the label of each row, line by line."""
    label_separator: str | None
    """What stands between the labels of a row that has several."""
    drop_labels: str | Sequence[str]
    """Leave out the rows with these labels."""
