"""A result as a notebook shows it."""

import base64
from collections.abc import Iterable
from html import escape

import pandas as pd

from recbias_cli.output.cells import cells_of, with_content
from recbias_cli.output.figures import draw
from recbias_cli.output.labels import label_of
from recbias_cli.output.table import Table


def as_html(study: str, dataset: str, sentences: Iterable[str], tables: Iterable[Table]) -> str:
    items = "".join(f"<li>{escape(text)}</li>" for text in sentences)
    parts = [f"<h3>{escape(study)} on {escape(dataset)}</h3>", f"<ul>{items}</ul>"]
    for table in tables:
        if table.printed and len(table.frame):
            parts += [f"<h4>{escape(table.caption)}: <code>{escape(table.name)}</code></h4>", _grid(table)]
        if table.chart and len(table.frame):
            picture = base64.b64encode(draw(table, dataset, ["png"])["png"]).decode()
            parts.append(f'<img alt="{escape(table.caption)}" src="data:image/png;base64,{picture}">')
    return "\n".join(parts)


def _grid(table: Table) -> str:
    frame = table.frame.head(table.rows_shown)
    names = with_content(frame, table.shown).columns
    return pd.DataFrame({label_of(name): cells_of(frame, name) for name in names}).to_html(index=False)
