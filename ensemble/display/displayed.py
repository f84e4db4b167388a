"""The ensemble that the Python functions return: its record, with a way to show itself."""

from typing import Self

from ensemble.display.headline import headline
from ensemble.display.remarks import caveats, comparisons, fit_remarks
from ensemble.display.summary import summary
from ensemble.display.tables import members_table, methods_table
from ensemble.record import Ensemble
from tune_almen.notebooks import as_html


class DisplayedEnsemble(Ensemble):
    @classmethod
    def of(cls, record: Ensemble) -> Self:
        return cls(**dict(record))

    def __str__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        remarks = [*comparisons(self), *fit_remarks(self), *caveats(self)]
        return as_html([*headline(self), members_table(self), methods_table(self), *remarks])
