import html
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.output.meanings import meaning_of
from recbias_cli.output.summary import Summary
from tests.support import ROOT, SMALL_NAME


def test_an_edited_table_is_shown_apart_and_a_damaged_manifest_passed_over(recbias):
    recbias("coverage", "--dataset", SMALL_NAME, "--algo", "pop-rank", "--out", "out")
    Path("out/table09_gini.csv").write_text("algorithm,gini\nmine,0.25\n")
    Path("out/manifest_tune.json").write_text("{")
    assert "manifest_tune.json, which is damaged" in recbias("report", "out").stderr
    assert "mine" in Path("out/report.html").read_text().partition("<h2>Other tables")[2]


def test_an_empty_folder_and_a_newer_format(recbias):
    assert "holds no results" in recbias("report", ".", status=2).stderr
    Path("manifest_stats.json").write_text(json.dumps({"version": 2}))
    assert "newer recbias" in recbias("report", ".", status=2).stderr


@pytest.mark.parametrize("name", ["stored_v1", "stored_0.1.0", "stored_0.2.0"])
def test_a_folder_of_an_earlier_release_opens_whole(name):
    """The stored folders are frozen: they stand for what users have on their disks."""
    shutil.copytree(ROOT / "tests" / "output" / name, "old")
    page = html.unescape(api.report("old").read_text())
    assert "Other tables" not in page
    assert all(f'href="{path.name}"' in page for path in Path("old").glob("*.csv"))
    assert page.count("<img ") == len(list(Path("old").glob("*.png")))
    for manifest in (json.loads(path.read_text()) for path in Path("old").glob("manifest_*.json")):
        assert all(finding in page for finding in manifest["findings"])
        assert ("summary" in manifest) == (name == "stored_0.2.0")
        if summary := manifest.get("summary"):
            figures = [figure[key] for figure in summary["figures"] for key in ("label", "value", "change")]
            texts = [summary["verdict"], summary["fix"], *summary["losers"], *summary["bands"], *figures]
            where = page.partition("<main>")[0] if manifest["study"] == "mitigate" else page
            assert all(text in where for text in texts)


def test_a_summary_names_the_figure_for_the_first_page_and_an_alarm_comes_first():
    setup = api.Setup(SMALL_NAME, "pop-rank")
    api.save(api.audit(setup), "out")
    blocks = {"What changed": ["Less.", "More."], "Nothing": []}
    summary = Summary("shop", "It fell.", blocks=blocks, chart="long_tail", alarm=True)
    api.save(replace(api.stats(setup), summary=summary), "out")
    first, _, rest = api.report("out").read_text().partition("<main>")
    assert all(text in first for text in ("It fell.", "<h2>What changed", "<li>More.", '<img alt="The long tail"'))
    assert "Nothing" not in first and "lists measured, pop-rank gives half" in rest


def test_every_column_of_every_study_has_a_meaning():
    setup = api.Setup(SMALL_NAME, "ease", by=["supplier", "segment"], holdout=0.2)
    results = [
        api.audit(replace(setup, algo=["ease", "pop-rank"])),
        api.mitigate(setup, max_loss=0.3, min_showings=["supplier=2"], method=["discount"]),
        api.mitigate(setup, max_loss=0.3, portable=True),
        api.accuracy(replace(setup, by=())),
    ]
    results.append(api.refresh(api.Setup(SMALL_NAME), results[2].documents["setting.json"]))
    columns = {name for result in results for frame in result.values() for name in frame}
    for path in (ROOT / "experiments" / "results").glob("*/*/*.csv"):
        columns |= set(pd.read_csv(path, nrows=0))
    assert [name for name in columns if not meaning_of(name)] == [] and not meaning_of("my_notes")


def test_a_fix_leads_and_takes_the_losers_of_an_audit_by_other_columns():
    shop = "synthetic:users=600,items=150,ratings=18000"
    audit = api.audit(api.Setup(shop, "ease", holdout=0.2, by=["supplier"]))
    fix = api.mitigate(api.Setup(shop, "ease"), method=["discount"], max_loss=0.3)
    for result in (fix, audit):
        api.save(result, "out/a b#")
    first, _, rest = html.unescape(api.report("out").read_text()).partition("<main>")
    assert fix.summary.verdict in first and audit.summary.verdict in rest
    assert "Items whose supplier is" in first.partition("Who loses without the fix")[2].partition("Next step")[0]
    assert 'href="a%20b%23/audit.csv"' in rest
    api.save(api.audit(api.Setup(shop, "ease"), fail_if=["gini>0.1"]), "out/a b#")
    first = html.unescape(api.report("out").read_text()).partition("<main>")[0]
    assert first.index("do not pass the release checks") < first.index(fix.summary.verdict)
