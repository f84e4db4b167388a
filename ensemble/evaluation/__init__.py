"""Judging methods on dev: cross-validation, the choice of one, and bootstrap intervals."""
