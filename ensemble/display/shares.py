"""The members' shares of the answer as they are shown, or their weights where the shares cannot be known."""

from dataclasses import dataclass
from typing import Self

from ensemble.members.shares import shares_of
from ensemble.record import Ensemble

_OF_SHARES = "A share is how much of the variation in the combined outputs on dev comes from that member."
_OF_WEIGHTS = (
    "These are weights, not shares of the answer: the members' dev logits are not at hand. "
    "A member whose logits are small needs more weight."
)


@dataclass(frozen=True)
class ShownShares:
    heading: str
    note: str
    values: dict[str, float]
    """By member, from the largest."""
    form: str

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        if (shares := shares_of(ensemble)) is None:
            return cls("weight", _OF_WEIGHTS, _from_largest(ensemble.result.weights), "{:.3f}")
        return cls("share", _OF_SHARES, _from_largest(shares), "{:.1%}")

    def cell(self, member: str) -> str:
        return self.form.format(self.values[member])


def _from_largest(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda item: -item[1]))
