"""`make generate`: write the typed keywords and the settings' reference from the declarations of settings and roles."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from almen_runtime.rows.roles import ROLES
from search_spaces.schema import OPTIONS, SETTINGS, TUNING_OPTIONS
from search_spaces.settings import Setting

ROOT = Path(__file__).parent.parent
SETTINGS_PAGE = ROOT / "docs" / "reference" / "settings.md"
LINE_LENGTH = 120

SEARCH_HEAD = '''"""The keywords of a search. `make generate` writes this file from `schema`: change a setting there."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from almen_runtime.keywords import Name, OneOrMore, Rows
from almen_runtime.paths import Place


class TuningOptions(TypedDict, total=False):
    """How models are searched for and trained, and where. A keyword that is None counts as left out."""

'''
SEARCH_MIDDLE = '''

class SearchOptions(TuningOptions, total=False):
    """Every flag of a search: the rows, the encoders and what is kept, besides the `TuningOptions`."""

'''
ROLES_HEAD = '''"""The keywords that name columns. `make generate` writes this file from `rows.roles`."""

from typing import TypedDict

from ..keywords import Name, OneOrMore


class RoleOptions(TypedDict, total=False):
    """Which columns of new rows have which role."""

'''


def _one_value(setting: Setting) -> str:
    """The type of what a caller gives, which is wider than that of the value in a checked space."""
    if setting.choices:
        listed = ", ".join(map(repr, setting.choices)).replace("'", '"')
        return f"Literal[{listed}]"
    if setting.keyword in ("train", "dev", "test"):
        return "Rows"
    if setting.keyword == "backbones":
        return "Place | Mapping[str, Any]"
    if setting.metavar in ("FILE", "DIR", "MODEL", "RUN"):
        return "Place"
    if setting.metavar in ("COL", "LABEL"):
        return "Name"
    if setting.metavar == "TIME":
        return "str | float"
    return setting.type.__name__


def _annotation(setting: Setting) -> str:
    annotation = _one_value(setting)
    if setting.several and annotation != "Rows":  # A list of them is rows too.
        annotation = f"OneOrMore[{annotation}]"
    if setting.takes_range:
        annotation += " | Mapping[str, float]"
    return annotation


def _keyword(name: str, annotation: str, text: str) -> str:
    docstring = textwrap.fill(
        f'"""{text}"""', LINE_LENGTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    return f"    {name}: {annotation} | None\n{docstring}\n"


def _keywords(settings: Iterable[Setting]) -> str:
    source = ""
    for setting in settings:
        text = setting.help
        if setting.shown_default:
            text += f" Default: {setting.shown_default}."
        source += _keyword(setting.keyword, _annotation(setting), text)
    return source


def search_options() -> str:
    others = [setting for name, setting in OPTIONS.items() if name not in TUNING_OPTIONS]
    return SEARCH_HEAD + _keywords(TUNING_OPTIONS.values()) + SEARCH_MIDDLE + _keywords(others)


def role_options() -> str:
    source = ROLES_HEAD
    for role in ROLES:
        if role.help:
            source += _keyword(role.name, "OneOrMore[Name]" if role.several else "Name", role.help)
    return source


def _table(section: str) -> str:
    lines = ["| Key | Flag | Default | Meaning |", "|---|---|---|---|"]
    for each in SETTINGS[section].values():
        key = f"{each.key} = {str(each.value_of(True)).lower()}" if each.type is bool else each.key
        flag = f"`{each.flag}`" if each.flag else ""
        lines.append(f"| `{key}` | {flag} | {each.shown_default} | {each.help} |")
    return "\n".join(lines)


def settings_page() -> str:
    """Each table stands under a comment that names its section. The rest of the page is written by hand."""
    page = SETTINGS_PAGE.read_text(encoding="utf-8")
    return re.sub(r"(<!-- settings: \[(\w*)\] -->\n)(?:\|.*\n)*", lambda found: f"{found[1]}{_table(found[2])}\n", page)


GENERATED = {
    ROOT / "search_spaces" / "options.py": search_options,
    ROOT / "almen_runtime" / "prediction" / "role_options.py": role_options,
    SETTINGS_PAGE: settings_page,
}

if __name__ == "__main__":
    for path, content in GENERATED.items():
        path.write_text(content(), encoding="utf-8")
