"""The readout of multiple choice: a sequence for each option, with the context before it."""

from collections.abc import Iterator

from ..arrays import Array
from ..rows.roles import Roles
from ..rows.split import Split
from ..text.truncation import TokenizedRows, shared_tokens_first
from .base import Readout, Sequences


class OptionReadout(Readout):
    def placeholders(self, roles: Roles) -> tuple[str, ...]:
        return ("context", "option") if roles.text_columns else ("option",)

    def sequences(self, split: Split) -> Iterator[Sequences]:
        for texts, options in zip(split.texts, split.choices or (), strict=True):
            context = (" ".join(filter(None, texts)),) if texts else ()
            yield [(*context, option) for option in options]

    def truncation_ranks(self, rows: TokenizedRows) -> Array:
        return shared_tokens_first(rows)
