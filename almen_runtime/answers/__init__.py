"""From the logits of members to calibrated answers and their columns."""
