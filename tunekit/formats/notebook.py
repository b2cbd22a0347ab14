"""Rows for notebooks: as an HTML table, which needs no extra, and as a pandas DataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

from tunekit.errors import needs_extra

if TYPE_CHECKING:
    import pandas


def html_table(
    caption: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    notes: Sequence[str] = (),
    lists: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """Everything in it stays text; the classes keep Jupyter from reading dollar signs as mathematics."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(str(c))}</{tag}>' for c in cells) + "</tr>"

    table = "".join([line("th", header), *(line("td", row) for row in rows)])
    above, *below = (f"<p>{escape(text)}</p>" for text in (caption, *notes))
    for title, items in (lists or {}).items():
        bullets = "".join(f"<li>{escape(item)}</li>" for item in items)
        below += [f"<p>{escape(title)}:</p><ul>{bullets}</ul>"] if items else []
    return f'<div class="tex2jax_ignore mathjax_ignore">{above}<table>{table}</table>{"".join(below)}</div>'


def dataframe(rows: Iterable[tuple[Mapping[str, object], Mapping[str, object]]], prefix: str) -> "pandas.DataFrame":
    """Each row is the user's named values, and tunekit's own columns. A name that both have gets the prefix."""
    with needs_extra("report", "a DataFrame"):
        import pandas

    rows = list(rows)
    named, own = pandas.DataFrame([row[0] for row in rows]), pandas.DataFrame([row[1] for row in rows])
    return named.rename(columns={name: prefix + name for name in own.columns}).join(own)
