"""The ways to combine members' logits, and to calibrate the result."""
