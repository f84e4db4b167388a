"""The one reader of tables, for every command. Cells come back as the text that they are."""

from .grid import is_blank, is_number
from .reader import read_table
from .table import SeveralSplitsError, Table, label_key, label_name, listed, quoted, text_key

__all__ = [
    "SeveralSplitsError",
    "Table",
    "is_blank",
    "is_number",
    "label_key",
    "label_name",
    "listed",
    "quoted",
    "read_table",
    "text_key",
]
