import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli.models.registry import DEFAULT, MODELS
from recbias_cli.output.figures import _for_the_screen, draw
from recbias_cli.output.formats import as_csv, as_latex, as_markdown
from recbias_cli.output.style import fillings, looks
from recbias_cli.output.table import Chart, Table
from recbias_cli.output.terminal import show_table
from tests.support import SMALL_NAME


def table_of(text, **more):
    return Table("t", "T", pd.DataFrame({"algorithm": [text, "b"], "gini": [0.5, np.nan]}), **more)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1"])
def test_a_formula_stays_text_in_a_spreadsheet(text):
    assert pd.read_csv(io.BytesIO(as_csv(table_of(text))))["algorithm"][0] == f"'{text}"


def test_csv_numbers():
    frame = pd.DataFrame(
        {"item": ["-5", "a;=b"], "gini": [-0.5, np.nan], "p": [3e-9, 0], "score": np.float32([1, 1 / 3])}
    )
    assert (
        as_csv(Table("t", "T", frame)).decode()
        == 'item,gini,p,score\n-5,-0.500000,3.0000e-09,1.0\n"a;=b",,0.000000,0.33333334\n'
    )


def test_latex_and_markdown_escape_text_and_mark_the_best():
    table = table_of(r"\input{x} 5% a_b | <b>", best=frozenset({(0, "gini")}))
    assert (
        r"\textbackslash{}input\{x\} 5\% a\_b \textbar{} \textless{}b\textgreater{} & \textbf{0.5000} \\"
        in as_latex(table, "")
    )
    assert r"| \\input{x} 5% a_b \| \<b\> | **0.5000** |" in as_markdown(table, "")


def test_the_terminal_gets_no_control_codes_and_a_wide_table_is_cut(monkeypatch):
    assert "\x1b" not in show_table(table_of("\x1b[2J"))
    monkeypatch.setenv("COLUMNS", "40")
    frame = pd.DataFrame({"algorithm": ["a", "b"], **{f"column_{number}": [0.1, 0.2] for number in range(8)}})
    text = show_table(Table("t", "T", frame))
    assert max(map(len, text.splitlines())) <= 40
    assert (text.count("Algorithm"), text.count("0.1000")) == (3, 8)


def test_an_algorithm_keeps_its_look_and_shares_it_with_no_other():
    together = looks([*MODELS, "mine", "theirs"])
    assert all(looks([name])[name] == together[name] for name in MODELS)
    assert len({(look["color"], look["marker"]) for look in together.values()}) == len(together)
    assert len({str(look) for look in looks(DEFAULT).values()}) == 17


@pytest.mark.parametrize("kind", ["lines", "points", "rows", "bars"])
def test_a_figure_in_each_format_with_a_name_that_looks_like_maths(kind):
    frame = pd.DataFrame({"algorithm": r"_a $\oops$", "step": [1, 2], "gini": [0.5, 0.7]})
    files = draw(Table("t", "T", frame, chart=Chart("step", ["gini"], kind=kind)), "synthetic", ["png", "svg", "pdf"])
    assert (files["png"][:4], files["pdf"][:4]) == (b"\x89PNG", b"%PDF")
    assert all(text in files["svg"] for text in (b"oops", b"Step", b"Gini", b"synthetic"))


def test_the_manifest_says_how_the_run_was_made(recbias):
    recbias("coverage", "--dataset", SMALL_NAME, "--algo", "fm-als:sweeps=2", "--seed", 7, "--out", ".")
    manifest = json.loads(Path("manifest_coverage.json").read_text())
    assert (manifest["version"], manifest["seed"], len(manifest["data"]["sha256"])) == (1, 7, 64)
    assert manifest["algorithms"]["fm-als:sweeps=2"]["parameters"] == {
        "factors": 8,
        "sweeps": 2,
        "spread": 0.3,
        "lambda": 15,
    }
    assert manifest["protocol"]["split"] == "4-fold cross-validation" and "numpy" in manifest["libraries"]


def test_a_rerun_renews_earlier_formats_but_not_an_edited_file(recbias):
    recbias("coverage", "--dataset", SMALL_NAME, "--algo", "pop-rank", "--format", "tex", "--out", ".")
    Path("table09_gini.tex").write_text("mine")
    recbias("coverage", "--dataset", SMALL_NAME, "--algo", "item-avg", "--out", ".")
    assert "item-avg" in Path("table08_coverage.tex").read_text()
    assert Path("table09_gini.tex").read_text() == "mine"


def test_counts_are_whole_and_a_row_of_changes_has_one_unit():
    values = {"baseline": [2050.0, 7.0, 0.25], "chosen": [2100.0, 0.0, 0.5], "change_low": [0.341, -1, 0]}
    frame = pd.DataFrame({"metric": ["hits", "tail_hits", "gini"], **values, "change_high": [3.6, 0, 0]})
    rows = [line.split()[-4:] for line in show_table(Table("t", "T", frame)).splitlines()[3:]]
    assert rows == [
        ["2050", "2100", "+34.1%", "+360.0%"],
        ["7", "0", "-100.0%", "+0.0%"],
        ["0.2500", "0.5000", "+0.0%", "+0.0%"],
    ]


def test_no_block_of_a_wide_table_is_empty_or_has_one_column_alone(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    frame = pd.DataFrame({"group": ["a", "b"], **{f"column_{number}": [0.1, 0.2] for number in range(4)}})
    assert "Too small" not in show_table(Table("t", "T", frame.assign(too_small=False)))
    blocks = show_table(Table("t", "T", frame.assign(too_small=[True, False]))).split("\n\n")
    assert [block.count("0.1000") for block in blocks] == [3, 1] and "yes" in blocks[1]


def test_categories_get_bars_and_no_line():
    frame = pd.DataFrame({"algorithm": [*"aabb"], "group": ["niche", "new"] * 2, "gini": [0.2, np.nan, 0.4, 0.1]})
    chart = Chart("group", ["gini"], kind="bars")
    [axes] = _for_the_screen(chart, frame, looks(["a", "b"]), "T").axes
    assert not axes.lines and [label.get_text() for label in axes.get_xticklabels()] == ["niche", "new"]
    bars = [(round(bar.get_center()[0]), bar.get_height()) for bar in axes.patches]
    assert bars == [(0, 0.2), (0, 0.4), (1, 0.1)]
    assert len({str(filling) for filling in fillings(looks(list(MODELS))).values()}) == len(MODELS)
