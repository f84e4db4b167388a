"""Templates, and how a row becomes the text that a tokenizer reads."""

from collections.abc import Iterator
from string import Formatter

from ..errors import InputError
from ..rows.split import Split
from ..rows.task_info import TaskInfo
from .kinds import readout_of


def check_template(template: str | None, info: TaskInfo) -> None:
    """A template must use each part of the task's rows, and nothing else. None and "" mean no template."""
    if not template:
        return
    names = readout_of(info).placeholders(info)
    advice = f"For this task, use {' and '.join(f'{{{name}}}' for name in names)}. Write a literal brace twice."
    try:
        fields = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    except ValueError:
        raise InputError(f"The template {template!r} has an unmatched brace. {advice}") from None
    for name, spec, conversion in fields:
        if name not in names or spec or conversion:
            written = f"{name}{f'!{conversion}' if conversion else ''}{f':{spec}' if spec else ''}"
            raise InputError(f"The template {template!r} has the unknown placeholder {{{written}}}. {advice}")
    for name in names:
        if all(name != field[0] for field in fields):
            raise InputError(f"The template {template!r} lacks {{{name}}}. {advice}")


def render(split: Split, info: TaskInfo, template: str | None) -> Iterator[list[tuple[str, ...]]]:
    """For each row, its sequences. A sequence is one text, or a pair for the tokenizer to join."""
    names = readout_of(info).placeholders(info)
    for sequences in readout_of(info).sequences(split):
        if template:
            sequences = [(template.format_map(dict(zip(names, parts, strict=True))),) for parts in sequences]
        yield sequences
