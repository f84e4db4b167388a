"""What an automatic search has decided. The run stores it, so a resumed search keeps it, and it resolves to a space."""

from dataclasses import astuple
from pathlib import Path
from typing import Any

import tomlkit

from almen_runtime.files.safe_paths import relative_path
from almen_runtime.paths import is_address, user_path
from almen_runtime.readout.long_sequences import Windowing
from search_spaces.schema import SETTINGS, Space
from tune_almen.store.records import validated
from tune_almen.store.run import Run
from tune_almen.store.run_record import AutomaticRecord

_UNDER_RATIO = 3.0
"""Rows of the common class for each of the rare one, when undersampling. Fewer would lose too much of its variety."""


class Decisions(AutomaticRecord):
    @classmethod
    def of(cls, run: Run) -> "Decisions":
        return cls(**vars(validated(AutomaticRecord, run.record["automatic"])))

    @property
    def windowing(self) -> Windowing:
        return Windowing.of(vars(self))

    def keep(self, windowing: Windowing) -> None:
        self.max_length, self.windows, self.pooling = astuple(windowing)

    def space(self, base: Space) -> Space:
        chosen = {"ngram_rows": self.ngram_rows, "probes": self.probes, "backbones": self.backbones}
        return Space.model_validate(base.model_dump(exclude_unset=True, exclude={"candidates"}) | chosen)


def with_defaults(space: Space, **sections: dict[str, Any]) -> Space:
    stated = space.model_dump(exclude_unset=True)
    return Space.model_validate(stated | {name: values | stated.get(name, {}) for name, values in sections.items()})


def with_shared_settings(asked: Space) -> Space:
    """The user's space, with what all automatic searches have in common."""
    search = {"first_seed_only": True, "likeliest_first": False}
    training = {"precision": "fast", "under_ratio": _UNDER_RATIO, "sample_dev": True}
    space = with_defaults(asked, training=training, search=search)
    # It chooses its encoders by their probes, so it cannot do without.
    return space.model_copy(update={"search": space.search.model_copy(update={"quick_members": True})})


def space_toml(space: Space, folder: Path) -> str:
    """A space as a file in `folder`, with no time budget. Its paths are relative to that folder."""

    def relative(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(relative, name))
        if is_address(name):
            return name
        path = user_path(name)
        return relative_path(path, folder) if path.exists() or path.parent.is_file() else name

    stated = space.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    stated["search"].pop("time_budget", None)
    stated["data"] |= {
        key: relative(name) for key, name in stated["data"].items() if SETTINGS["data"][key].metavar in ("FILE", "DIR")
    }
    for table in (*stated["backbones"], *stated["probes"]):
        table["name"] = relative(table["name"])
    heading = "# What the automatic search decided. To repeat it, give this file to --space, with a new --out.\n"
    return heading + tomlkit.dumps(stated)


def continued_by_hand(stored: dict[str, Any]) -> dict[str, Any]:
    """What a command that names settings starts from, in a run that began as an automatic search."""
    search = stored["search"] | {"time_budget": None, "quick_members": False}
    kept = {key: stored[key] for key in ("backbones", "training")}
    return kept | {"search": search, "data": {"folds": stored["data"].get("folds")}}
