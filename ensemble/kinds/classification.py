"""Ensembles of classifiers."""

from ensemble.kinds.base import EnsembleKind


class Classification(EnsembleKind):
    job = "gives a row one of its labels"
