"""One whole fit (`pipeline`), and its scores (`results`)."""
