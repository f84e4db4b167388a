"""The entities that a file's tags or character spans mark."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from almen_runtime.tables.conll import TAG


class Entity(NamedTuple):
    start: int
    stop: int
    label: str


def entities_in_tags(tags: Sequence[str], each_alone: bool = False) -> list[Entity]:
    """In words, from IOB1, IOB2, BIOES, BILOU or bare types, read as conlleval and seqeval read them.

    With `each_alone`, as for parts of speech, like tags side by side are not joined.
    """
    entities: list[Entity] = []
    is_open = False
    for at, tag in enumerate(tags):
        if tag == "O":
            is_open = False
            continue
        has_prefix = TAG.fullmatch(tag) and not (each_alone and len(tag) == 1)
        prefix, label = (tag[0], tag[2:] or "entity") if has_prefix else ("S" if each_alone else "I", tag)
        if is_open and prefix in "IEL" and entities[-1].label == label:
            entities[-1] = entities[-1]._replace(stop=at + 1)
        else:
            entities.append(Entity(at, at + 1, label))
        is_open = prefix in "BI"
    return entities


def stated_span(item: Any) -> Entity | None:
    """In characters, from `[start, end, label]` or from an object as annotation tools write it."""
    if isinstance(item, dict):
        start, stop, label = (
            next((item[key] for key in keys if key in item), None)
            for keys in (
                ("start", "start_offset", "begin", "start_char"),
                ("end", "end_offset", "end_char"),
                ("label", "labels", "type", "entity", "entity_group", "tag"),
            )
        )
        item = [start, stop, label[0] if isinstance(label, list) and len(label) == 1 else label]
    match item:
        case [int(start), int(stop), str() | int() as label]:
            return Entity(start, stop, str(label).strip())
    return None
