"""Write the tables of docs/reference/settings.md from the settings' declarations: `make docs`."""

import re
from pathlib import Path

from search_spaces.schema import SETTINGS

PAGE = Path(__file__).parent / "reference" / "settings.md"


def table(section: str) -> str:
    lines = ["| Key | Flag | Default | Meaning |", "|---|---|---|---|"]
    for each in SETTINGS[section].values():
        key = f"{each.key} = {str(each.value_of(True)).lower()}" if each.type is bool else each.key
        lines.append(f"| `{key}` | {f'`{each.flag}`' if each.flag else ''} | {each.shown_default} | {each.help} |")
    return "\n".join(lines)


def updated(page: str) -> str:
    """Each table stands under a comment that names its section."""
    return re.sub(r"(<!-- settings: \[(\w*)\] -->\n)(?:\|.*\n)*", lambda found: f"{found[1]}{table(found[2])}\n", page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
