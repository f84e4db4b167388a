"""An ensemble in words: the terminal's tables and the model card."""
