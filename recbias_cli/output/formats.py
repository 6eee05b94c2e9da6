"""A table as CSV, Parquet, LaTeX or Markdown. In each, the user's text stays text."""

import io
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.output.cells import cells_of, is_numeric, printable, with_content
from recbias_cli.output.labels import label_of
from recbias_cli.output.table import Table
from recbias_cli.reading.formulas import guarded
from recbias_cli.threads import in_threads

LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"},
}
ODD = r"""^[^\pL\pN]|[",;\t\r\n]"""  # text that may need a guard or quotes
ROWS_AT_A_TIME = 20_000  # so that a long file is in memory only once
PIECES_HELD = 8
MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def as_csv(table: Table) -> bytes:
    header = ",".join(map(_csv_text, table.frame.columns)) + "\n"
    if table.frame.empty:
        return header.encode()
    *columns, last = in_threads(_csv_cells, (column for _, column in table.frame.items()))
    last = pa.DictionaryArray.from_arrays(last.indices, pc.binary_join_element_wise(last.dictionary, "", "\n"))

    def rows_from(start: int) -> Any:
        cells = (column[start : start + ROWS_AT_A_TIME].dictionary_decode() for column in (*columns, last))
        lines = pc.binary_join_element_wise(*cells, ",")
        return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]

    content = io.BytesIO()
    starts = range(0, len(last), ROWS_AT_A_TIME)
    content.write(header.encode())
    for first in range(0, len(starts), PIECES_HELD):
        content.writelines(in_threads(rows_from, starts[first : first + PIECES_HELD]))
    return content.getvalue()


def as_parquet(table: Table) -> bytes:
    return table.frame.to_parquet(index=False)


def has_guarded_ids(table: Table) -> bool:
    """Whether the CSV spells an id otherwise than the data does."""
    ids = (_texts(table.frame[column].unique()) for column in ("user", "item") if column in table.frame)
    odd = (name for texts in ids for name in texts.filter(pc.match_substring_regex(texts, ODD)).to_pylist())
    return any(guarded(name) != name for name in odd)


def _texts(values: Any) -> Any:
    return pa.table({"texts": pd.Series(values).astype("str")})["texts"].cast(pa.string()).combine_chunks()


def _csv_cells(column: "pd.Series[Any]") -> Any:
    """As an Arrow dictionary, so that each different value is spelt once."""
    codes, distinct = pd.factorize(column)
    if column.name == "score" and column.dtype.kind == "f":  # every digit, so that it reads back the same
        texts = pa.array(distinct.to_numpy(dtype=str(column.dtype))).cast(pa.string())
        texts = pc.if_else(pc.ascii_is_decimal(texts), pc.binary_join_element_wise(texts, "0", "."), texts)
    elif column.dtype.kind == "f":
        spelt = [
            f"{value + 0:.6f}" if abs(value) >= 1e-4 or not value else f"{value:.4e}" for value in distinct.tolist()
        ]
        texts = pa.array(spelt, pa.string())
    else:
        odd = pc.match_substring_regex(texts := _texts(distinct), ODD)
        texts = pc.replace_with_mask(texts, odd, pa.array(map(_csv_text, texts.filter(odd).to_pylist()), pa.string()))
    with_empty = pa.concat_arrays([texts, pa.array([""])])
    return pa.DictionaryArray.from_arrays(np.where(codes < 0, len(texts), codes), with_empty)


def _csv_text(cell: object) -> str:
    text = guarded(str(cell))
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _typeset(table: Table, escape: Callable[[str], str], bold: str) -> tuple[list[list[str]], list[bool]]:
    """The header and the rows, and which columns are numbers."""
    frame = with_content(table.frame, table.shown)
    columns = [
        [
            escape(label_of(name)),
            *(
                bold % cell if (row, name) in table.best else escape(cell)
                for row, cell in enumerate(cells_of(table.frame, name))
            ),
        ]
        for name in frame.columns
    ]
    return [list(row) for row in zip(*columns, strict=True)] or [[]], [
        is_numeric(frame[name]) for name in frame.columns
    ]


def _caption(table: Table, dataset: str) -> str:
    return printable(f"{table.caption}, {dataset}." + (f" Bold: {table.best_means}." if table.best else ""))


def as_latex(table: Table, dataset: str) -> str:
    def escape(text: str) -> str:
        return "".join(LATEX.get(character, character) for character in text)

    rows, numeric = _typeset(table, escape, r"\textbf{%s}")
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    if blocks := [key for key in ("dataset", "top_n") if key in (table.shown or ())]:  # a rule between them
        starts = table.frame[blocks].ne(table.frame[blocks].shift()).any(axis=1).to_numpy()
        body = [rf"\midrule {line}" if row and starts[row] else line for row, line in enumerate(body)]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(_caption(table, dataset))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric) or 'l'}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_markdown(table: Table, dataset: str) -> str:
    return f"{_markdown_text(_caption(table, dataset))}\n\n{markdown_grid(table)}"


def markdown_grid(table: Table) -> str:
    (header, *body), numeric = _typeset(table, _markdown_text, "**%s**")
    return "".join(
        f"| {' | '.join(row)} |\n" for row in [header, ["--:" if right else "---" for right in numeric], *body]
    )


def _markdown_text(text: str) -> str:
    return MARKDOWN.sub(r"\\\g<0>", text)


TEXT_FORMATS = {"tex": as_latex, "md": as_markdown}
