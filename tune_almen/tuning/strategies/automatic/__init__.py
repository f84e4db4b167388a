"""A search that chooses its own encoders, lengths and settings, to fit the data and the minutes given."""
