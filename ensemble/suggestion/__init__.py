"""Choosing the rows that are most worth labelling next."""
