"""Rows in, answers out: the inputs, the models, and the writers of predictions."""
