"""What is known of a column that the models read beside the text."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

FeatureType = Literal["number", "category", "boolean", "date", "text"]


@dataclass(frozen=True)
class Feature:
    """All of it is learnt from the train rows."""

    name: str
    type: FeatureType
    example: str = ""
    """A cell of its form, for messages and the server's schema."""
    quantiles: tuple[float, ...] = ()
    """Evenly spaced, from the least value to the greatest: of numbers, of dates in days, or of the lengths of texts."""
    categories: tuple[str, ...] = ()
    """As `label_key` writes them, the commonest first. All others count as one."""
    decimal_comma: bool = False
    """Whether `1,200` is a little over one."""
    unit: str = ""
    """The word that may follow a number."""
    day_first: bool = False
    """Whether `01/02/2024` is in February."""
    is_written: bool = True
    """Whether it is written into the text of a fine-tuned encoder, which has no room for very many. A further
    text is not, since it joins the row's own."""
    tells_rows_apart: bool = True
    """Whether a known text with another value here is a new row, and no overlap."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"quantiles": list(self.quantiles), "categories": list(self.categories)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Feature":
        return replace(cls(**stored), quantiles=tuple(stored["quantiles"]), categories=tuple(stored["categories"]))
