"""What proposes the next work of a search: a grid, Optuna, or the automatic policy."""
