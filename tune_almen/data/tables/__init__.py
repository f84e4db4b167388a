"""The one reader of tables, for every command. Cells come back as the text that they are."""

from tune_almen.data.tables.reader import read_table
from tune_almen.data.tables.table import Table, label_key

__all__ = ["Table", "label_key", "read_table"]
