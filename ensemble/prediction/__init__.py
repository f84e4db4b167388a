"""Labelling new rows: the predictor, the back end that runs models, and the writers of its output."""
