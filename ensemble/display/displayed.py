"""The ensemble that the Python functions return: its record, with a way to show itself."""

from typing import Self

from ensemble.display.headline import headline
from ensemble.display.summary import members_table, methods_table, summary
from ensemble.record import Ensemble
from tune_almen.notebooks import as_html


class DisplayedEnsemble(Ensemble):
    @classmethod
    def of(cls, record: Ensemble) -> Self:
        return cls(**dict(record))

    def __str__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        return as_html([*headline(self), members_table(self), methods_table(self)])
