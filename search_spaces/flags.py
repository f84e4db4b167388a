"""A setting as a flag of a command."""

from collections.abc import Callable

from search_spaces.settings import Setting


def add_option(add: Callable[..., object], option: Setting) -> None:
    """`add` is a parser's `add_argument`."""
    text = option.help.replace("`", "")
    if option.type is bool:
        add(str(option.flag), action="store_const", const=True, help=text)
        return
    metavar = option.metavar or {int: "N", float: "X", str: "NAME"}[option.type]
    text += f" (default: {option.shown_default})" if option.shown_default else ""
    nargs = "+" if option.several else None
    add(str(option.flag), dest=option.keyword, type=option.type, nargs=nargs, metavar=metavar, help=text)
