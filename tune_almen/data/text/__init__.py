"""From a row's cells to token ids: cleaning, templates, tokenization and truncation."""
