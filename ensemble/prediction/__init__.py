"""Labelling new rows: the predictor, and its back ends for torch and for a Ray cluster."""
