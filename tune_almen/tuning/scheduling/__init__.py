"""The driver's decisions: which trial runs next, which is pruned, and how the time is shared."""
