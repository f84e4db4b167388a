"""Learning curves on public tasks, the prior that is fitted to them, and a replay of the automatic search."""
