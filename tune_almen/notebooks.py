"""Tables and sentences as a notebook shows them."""

from collections.abc import Iterable
from html import escape

from tune_almen.formatting import TextTable

# Jupyter would read what stands between two dollar signs as a formula.
_PLAIN = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


def as_html(parts: Iterable[TextTable | str]) -> str:
    """Nothing in them is taken for markup."""
    return _PLAIN.format("".join(f"<p>{escape(part)}</p>" if isinstance(part, str) else _table(part) for part in parts))


def _table(table: TextTable) -> str:
    if not table.rows:
        return ""
    sides = ["right" if is_numeric else "left" for is_numeric in table.numeric]

    def row(cells: list[str], tag: str) -> str:
        parts = (f'<{tag} style="text-align:{side}">{escape(c)}</{tag}>' for c, side in zip(cells, sides, strict=True))
        return f"<tr>{''.join(parts)}</tr>"

    heading, *rows = table.cells()
    body = "".join(row(cells, "td") for cells in rows)
    return f"<p><b>{escape(table.title)}</b></p><table><thead>{row(heading, 'th')}</thead><tbody>{body}</tbody></table>"
