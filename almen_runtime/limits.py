"""The largest input that is accepted. docs/reference/data.md lists the same numbers."""

ROWS = 5_000_000
COLUMNS = 5_000
CELL_CHARACTERS = 1_000_000
FILE_BYTES = 2 * 1024**3
CLASSES = 1_000
ENTITY_TYPES = 100
OPTIONS = 100
FEATURES = 100
NESTING = 50
"""Levels of lists and objects in a row of JSON."""
