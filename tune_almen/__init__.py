"""Fine-tuning search for text encoders. `tune_almen.search` is the command and the Python entry point."""
