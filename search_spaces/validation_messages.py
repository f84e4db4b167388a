"""Putting the schema's refusals into words that name the key or flag, and the fix."""

import difflib

from pydantic import ValidationError

from almen_runtime.wording import suggestion
from search_spaces.schema import SECTIONS, Backbone, Grid, Space
from search_spaces.values import Range


def _explain_unknown_key(place: list[str]) -> str:
    *parents, key = place
    if not parents:
        valid = list(Space.model_fields)
    elif parents[-1] in Grid.model_fields:
        valid = list(Range.model_fields)
    else:
        valid = list(SECTIONS.get(parents[0], Backbone).model_fields)
    locations = {field: f"under [{name}]" for name, section in SECTIONS.items() for field in section.model_fields}
    locations |= dict.fromkeys(Space.model_fields, "at the top, before any [section]")
    nearest = difflib.get_close_matches(key.lower(), [*valid, *locations], n=1, cutoff=0.7)
    if nearest and nearest[0] not in valid:
        return f"unknown key. Did you mean {nearest[0]!r}? It belongs {locations[nearest[0]]}."
    return f"unknown key.{suggestion(key, valid)}"


def explain(error: ValidationError, origin: str, flags: dict[tuple[str, ...], str]) -> str:
    lines: dict[str, str] = {}
    for problem in error.errors():
        place = [part for part in problem["loc"] if isinstance(part, str) and part not in ("values", "range")]
        if problem["type"] == "extra_forbidden":
            message = _explain_unknown_key(place)
        else:
            message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            message += "." if isinstance(problem["input"], dict) else f" (given: {problem['input']!r})."
        where = flags.get(tuple(place[:2])) or (f"{'.'.join(place)} in {origin}" if place else origin)
        lines.setdefault(where, f"{where}: {message}")
    return "\n".join(lines.values())
