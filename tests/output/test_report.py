import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.output.summary import Summary
from tests.support import ROOT, SMALL, SMALL_NAME

HOSTILE = "<script>window.hacked = 1</script>"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            viewport={"width": 390, "height": 800}
        )


@pytest.mark.slow
def test_the_report_in_a_browser(page):
    items = pd.DataFrame({"item": SMALL.item_ids, "title": HOSTILE})
    setup = api.Setup(SMALL_NAME, {"pop-rank": "pop-rank", HOSTILE: "item-avg", "random": "random"}, items=items)
    for study in (api.accuracy, api.audit):
        api.save(study(setup), "out")
    problems, requests = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))
    address = api.report("out").resolve().as_uri()
    page.goto(address)

    assert "Findings" in page.locator("h2").all_inner_texts()
    assert page.locator("td", has_text=HOSTILE).count() > 20 and page.evaluate("window.hacked") is None
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    table = page.locator("[aria-label^='Accuracy, popularity and coverage'] table")
    orders = []
    for _ in range(2):
        table.get_by_text("Popularity", exact=True).click()
        orders.append(table.locator("tbody td:first-child").all_inner_texts())
    expected = pd.read_csv("out/table14_summary.csv").sort_values("avg_popularity")["algorithm"].tolist()
    assert orders == [expected, expected[::-1]]
    assert (problems, [url for url in requests if not url.startswith("data:")]) == ([], [address])


@pytest.mark.slow
@pytest.mark.parametrize("max_loss", [0, 0.3])
def test_the_summary_prints_on_one_page_and_fits_a_phone(page, max_loss):
    setup = api.Setup(SMALL_NAME, "ease", by=["supplier", "segment", "genre", "region"], relevant="any")
    api.save(api.mitigate(setup, method=["gems"], max_loss=max_loss), "out")
    page.goto(api.report("out", title=HOSTILE).resolve().as_uri())
    assert page.locator("h1").inner_text() == HOSTILE
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not re.search(r"ndcg|gini|_|strength", page.locator("#summary").inner_text(), re.IGNORECASE)
    page.evaluate("document.querySelector('main').remove()")
    assert re.findall(rb"/Count (\d+)", page.pdf(format="A4")) == [b"1"]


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
    assert "Nothing" not in first and "The model pop-rank gives half" in rest
