"""Names cut to fit a figure."""

import textwrap
from collections.abc import Iterable
from os.path import commonprefix


def short_names(names: Iterable[str], most: int) -> list[str]:
    """Labels of at most `most` characters, which differ as the names do."""
    whole = ["".join(character if character.isprintable() else " " for character in name) for name in names]
    plain = [_short(name, most) for name in whole]
    labels = []
    for name, label in zip(whole, plain, strict=True):
        alike = [other for other, its_label in zip(whole, plain, strict=True) if its_label == label]
        if len(alike) > 1:
            shared = len(commonprefix(alike))  # noqa: RUF071 (these are not paths)
            start = _short(name[:shared], most // 2)
            label = start + _short(name[shared:], most - len(start))
        labels.append(label)
    if len(set(labels)) < len(labels):
        return [f"{number}: {_short(name, most - 4)}" for number, name in enumerate(whole, 1)]
    return labels


def two_line_names(names: Iterable[str], width: int) -> list[str]:
    labels = []
    for label in short_names(names, 2 * width):
        lines = textwrap.wrap(label, width)
        labels.append("\n".join(lines if len(lines) <= 2 else [label[:width], label[width:]]))
    return labels


def _short(text: str, most: int) -> str:
    """Both ends stay, since names tend to differ at the end."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"
