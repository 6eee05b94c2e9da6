"""The report in a browser, on synthetic data."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.studies.mitigate.budget import Budget
from tests.support import SMALL, SMALL_NAME

pytestmark = pytest.mark.slow

SHOP = "synthetic:users=600,items=150,ratings=18000"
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


def opened(page, *results):
    for result in results:
        api.save(result, "out")
    page.goto(api.report("out", title=HOSTILE).resolve().as_uri())


def assert_fits_a_phone_and_one_sheet(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.evaluate("document.querySelector('main').remove()")
    assert re.findall(rb"/Count (\d+)", page.pdf(format="A4")) == [b"1"]


@pytest.mark.parametrize(
    ("options", "verdict", "step"),
    [
        ({"max_loss": 0.1}, "Ship this fix", "users in each of two arms"),
        ({"method": ["discount"], "objective": "gini", "no_guards": True}, "Do not ship this fix", "do not put"),
        ({"method": ["discount"], "max_loss": 0}, "Keep the lists as they are", "nothing to put to an A/B test"),
    ],
    ids=["helps", "overruns", "nothing helps"],
)
def test_the_page_of_a_fix(page, monkeypatch, options, verdict, step):
    if overruns := verdict.startswith("Do not"):
        monkeypatch.setattr(Budget, "bounds", lambda *_: {"all": 0})  # stands for validation data that misleads
    is_fixed = not verdict.startswith("Keep")
    items = pd.DataFrame({"item": api.load(SHOP).interactions.item_ids}).assign(title=lambda f: HOSTILE + f["item"])
    setup = api.Setup(SHOP, "ease", items=items, by=["supplier", "segment", "genre", "region"], relevant="any")
    result = api.mitigate(setup, **options)
    opened(page, api.audit(replace(setup, holdout=0.2)), result)

    first = page.locator("#summary")
    assert first.locator("h1").inner_text() == HOSTILE and page.evaluate("window.hacked") is None
    assert first.locator(".verdict").inner_text().startswith(verdict)
    assert first.locator(".verdict.alarm").count() == overruns
    assert not re.search(r"ndcg|gini|_|strength|\bnan\b", first.inner_text(), re.IGNORECASE)
    headings = first.locator("h2").all_inner_texts()
    assert headings[1] == ("What it costs" if is_fixed else "Why there is no fix") and "Who loses" in headings
    assert headings[-1] == "Next step" and step in first.locator("> :last-child").inner_text()
    lost = first.locator(".figures .bad span").all_inner_texts()
    assert bool(lost) == is_fixed and ({"Hits in 1,000 lists", "Recall", "Accuracy"} <= set(lost)) == overruns

    fix, examples = page.locator("#part-2"), result["examples"]
    assert page.locator(".split").all_inner_texts() == ["Split: a random 20% holdout."] * 2
    assert fix.locator(".example").count() == 6 + is_fixed
    lines = fix.locator(".example li").all_inner_texts()
    assert [line.removesuffix(" new").removesuffix(" hit") for line in lines] == examples["title"].tolist()
    assert fix.locator(".example mark").all_inner_texts() == (examples["title"][examples["hit"]] + " hit").tolist()
    funnel = fix.locator("[aria-label^='From the catalogue to a hit: items by supplier'] tbody tr")
    assert funnel.count() == len(result["funnel_by_supplier"])
    changes = fix.locator("[aria-label^='Before and after, by segment']")
    assert changes.locator("td:first-child").all_text_contents() == result["changes_by_segment"]["group"].tolist()

    links = page.eval_on_selector_all("a[href$='.csv']", "links => links.map(link => link.href)")
    assert {Path(url2pathname(urlparse(link).path)) for link in links} == set(Path("out").resolve().glob("*.csv"))
    for table in page.locator(".table").all():
        assert table.locator("th").all_text_contents() == table.locator("dt").all_text_contents()
    assert_fits_a_phone_and_one_sheet(page)


def test_any_group_can_be_found_and_sorted_to_by_keyboard(page):
    items = pd.DataFrame({"item": range(1000), "maker": [f"m{number}" for number in range(999)] + [HOSTILE + " last"]})
    result = api.audit(api.Setup(SMALL_NAME, "ease", items=items, by=["maker"]))
    opened(page, result)
    table = page.locator(".table", has=page.locator("[aria-label^='Exposure by maker']"))
    groups = table.locator("tbody td:nth-child(2)")
    assert groups.count() == 300 and "m98" in groups.all_inner_texts() and "m998" not in groups.all_inner_texts()

    table.get_by_role("searchbox").focus()
    page.keyboard.type("M998")
    assert groups.all_inner_texts() == ["m998"] * 4 and table.get_by_role("status").inner_text() == "4 of 4000 rows."
    table.get_by_role("searchbox").fill("m9")
    assert groups.all_inner_texts()[:5] == [*["m9"] * 4, "m90"]
    table.get_by_role("searchbox").fill("last")
    assert groups.all_inner_texts() == [HOSTILE + " last"] * 4 and page.evaluate("window.hacked") is None

    table.get_by_role("searchbox").fill("")
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "Showings":
            break
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert groups.first.inner_text() == result["by_maker"].nlargest(1, "showings")["group"].item()
    table.locator("summary").focus()
    page.keyboard.press("Enter")
    assert "under 30 users or choices" in table.locator("dl").inner_text()


@pytest.mark.parametrize("repeats", [1, 2, 3])
def test_a_first_page_with_much_to_say_still_fits(page, repeats):
    name = "a model with a very long name " * 3
    setup = api.Setup(
        SHOP, {"ease": "ease", name: "pop-rank"}, holdout=0.2, by=["supplier", "segment", "genre", "region"]
    )
    result = api.audit(setup, fail_if=["gini>0.1", "hits<9999"])
    blocks = {title: list(block) * repeats for title, block in result.summary.blocks.items()}
    opened(page, replace(result, summary=replace(result.summary, blocks=blocks)))
    assert_fits_a_phone_and_one_sheet(page)
