"""Scoring a fitted ensemble on new labelled rows."""
