"""The columns beside the text, before any training: their types, which may be used, and what they would add."""
