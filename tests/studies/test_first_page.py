"""What the first page says, on synthetic data."""

import re
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.data.groupings import group_by
from recbias_cli.metrics.by_column import COLUMN_METRICS, describe_metric
from recbias_cli.metrics.registry import list_metrics
from recbias_cli.studies.common import wording
from recbias_cli.studies.mitigate.budget import Budget
from tests.support import SMALL_NAME

SHOP = "synthetic:users=600,items=150,ratings=18000"
COLUMNS = {"by": ["supplier", "segment"], "relevant": "any"}


def text_of(summary):
    return " ".join([summary.verdict, *(sentence for block in summary.blocks.values() for sentence in block)])


def clearly_worse(changes, after):
    for row in changes.to_dict("records"):
        rises = abs(row[after]) > abs(row["baseline"])
        is_worse = {"higher": not rises, "lower": rises, "nearer 0": rises}.get(describe_metric(row["metric"]).better)
        if is_worse and (row["change_low"] > 0 or row["change_high"] < 0):
            yield row["metric"], abs(row[after] / row["baseline"]) - 1


def assert_all_are_named(summary, worse):
    costs = " ".join(summary.blocks["What it costs"]).lower()
    for name, change in worse:
        said = re.search(
            rf"{re.escape(wording.metric_in_words(name))} (?:is )?([\d.]+)(% lower|% higher| times)", costs
        )
        assert said, name
        size = {"% lower": -float(said[1]) / 100, "% higher": float(said[1]) / 100, " times": float(said[1]) - 1}
        assert size[said[2]] == pytest.approx(change, abs=0.0051, rel=0.06), name
    assert "bad" in [figure.tone for figure in summary.figures]


@pytest.mark.parametrize(
    ("method", "objective"), [("discount", "gini"), ("exposure", "items_hit"), ("worth", "ndcg_all"), ("gems", "gini")]
)
def test_no_metric_that_a_fix_clearly_worsens_is_missing(method, objective):
    setup = api.Setup(SHOP, "ease", **COLUMNS)
    result = api.mitigate(setup, method=[method], objective=objective, max_loss=0.4, no_guards=True)
    worse = list(clearly_worse(result["chosen_changes"], "chosen"))
    assert worse
    assert_all_are_named(result.summary, worse)


def test_nor_one_that_new_lists_clearly_worsen():
    named = set()
    for models in (["ease", "random"], ["random", "pop-rank"], ["ease", "pop-rank"]):
        result = api.audit(api.Setup(SHOP, models, holdout=0.2, **COLUMNS))
        worse = list(clearly_worse(result["audit_changes"].query("by == ''"), "value"))
        assert_all_are_named(result.summary, worse)
        assert "paired, over the 600 users" in result.summary.notes[0]
        named |= {name for name, _ in worse}
    assert named >= {name for name, metric in list_metrics(tested=True).items() if metric.better != "neither"}


def test_each_metric_has_plain_words_and_no_two_the_same():
    names = [name for name, metric in list_metrics(tested=True).items() if metric.better != "neither"]
    words = [wording.metric_in_words(name) for name in [*names, *(f"{prefix}_unit_price" for prefix in COLUMN_METRICS)]]
    assert len(set(words)) == len(words) and not re.search("gini|ndcg|mrr|_", " ".join(words))


def test_the_counts_are_those_of_the_tables():
    result = api.mitigate(api.Setup(SHOP, "ease", **COLUMNS), max_loss=0.1)
    (old_items, old_hits), (items, hits) = result["chosen"][["items_hit", "hits"]].to_numpy()
    more = round((hits - old_hits) / 600 * 1000)
    assert result.summary.verdict.startswith("Ship this fix")
    assert f"choose {items - old_items:.0f} more different items" in result.summary.verdict
    assert f"a thousand lists get {abs(more)} {'more' if more > 0 else 'fewer'} hits" in result.summary.verdict
    assert [figure.value for figure in result.summary.figures[:2]] == [f"{items:.0f}", f"{hits / 0.6:,.0f}"]
    assert list(result.summary.blocks)[-1] == "Next step" and "users in each of two arms" in text_of(result.summary)
    assert len(result.findings[0]) < 160 and "=" not in result.findings[0]


def test_each_group_and_page_past_its_budget_is_named(monkeypatch):
    monkeypatch.setattr(Budget, "bounds", lambda *_: {"all": 0})  # stands for validation data that misleads
    options = {"method": ["discount"], "objective": "gini", "no_guards": True, "top_n": [4, 10], "accuracy": "mrr"}
    result = api.mitigate(api.Setup(SHOP, "ease", **COLUMNS), **options)
    past, costs = result["chosen_budget"].query("change < -budget"), " ".join(result.summary.blocks["What it costs"])
    for group, rows in past.groupby("group"):
        who = wording.TASTES.get(group, group.replace("segment ", "users whose segment is "))
        if group == "all":
            assert all(f"{-change:.1%} in" in costs for change in rows["change"]) and "on a page of 4" in costs
        else:
            assert f"{who} lose " in costs.lower()
    assert past["group"].nunique() > 5 and result.summary.alarm
    assert [figure.label for figure in result.summary.figures if figure.tone == "bad"][
        -2
    ] == "Prominence of the first hit"


def shop(seed, unlucky=(), users=1500, makers=40):
    """Users choose items at random, and any list has a hit half of the time. `unlucky` makers and towns get less."""
    rng = np.random.default_rng(seed)
    items = pd.DataFrame({"item": range(400), "maker": [f"m{item % makers}" for item in range(400)]})
    people = pd.DataFrame({"user": range(users), "town": [f"t{user % 30}" for user in range(users)]})
    weights = np.where(items["maker"].isin(unlucky), 0.4, 1)
    chosen = np.argsort(rng.random((users, 400)), axis=1)[:, :8]
    keys = rng.exponential(size=(users, 400)) / weights
    np.put_along_axis(keys, chosen, np.inf, axis=1)
    order = np.argsort(keys, axis=1)
    has_hit = rng.random(users) < np.where(people["town"].isin(unlucky), 0.05, 0.5)

    def frame(table):
        return pd.DataFrame({"user": np.repeat(people["user"].to_numpy(), table.shape[1]), "item": table.ravel()})

    test = frame(np.where(has_hit, order[:, 0], order[:, 50])[:, None])
    setup = api.Setup(frame(chosen), test=test, items=items, users=people, by=["maker", "town"])
    return setup, frame(order[:, :5]).assign(rank=np.tile(np.arange(1, 6), users))


def test_among_many_groups_that_are_alike_nobody_loses():
    said = [api.audit(*shop(seed)).summary.blocks["Who loses"] for seed in range(20)]
    assert sum(not sentences[0].startswith("Nobody clearly loses") for sentences in said) <= 2


def test_a_real_gap_is_named():
    items, users = api.audit(*shop(0, unlucky=["m7", "t3"])).summary.blocks["Who loses"]
    assert re.fullmatch(
        r"Items whose maker is m7 make up 2\.\d% of what people choose, but get [01]\.\d% of the showings\.", items
    )
    assert re.fullmatch(r"Users whose town is t3 get lists that are [89]\d% less accurate than other users'\.", users)


def test_a_gap_that_is_sure_but_small_is_not():
    setup, lists = shop(0, users=6000, makers=2)
    lists = lists[(lists["item"] % 2 == 1) | (lists["user"] % 7 > 0)]
    result = api.audit(setup, lists)
    assert 0.44 < result["by_maker"]["exposure_share"][0] < 0.47
    assert result.summary.blocks["Who loses"][0].startswith("Nobody clearly loses")


@pytest.mark.parametrize("paired", [True, False])
def test_who_loses_by_a_change_and_how_it_was_compared(paired):
    setup, old = shop(0, users=3000)
    new = old[(old["item"] % 40 != 7) & ((old["user"] % 30 != 3) | (old["rank"] > 1))]
    if not paired:
        old, new = old[old["user"] < 1500], new[new["user"] >= 1500]
    summary = api.audit(setup, {"new": new}, baseline=old).summary
    losers = " ".join(summary.blocks["Who loses"])
    assert "Users whose town is t3 get lists that are 100% less accurate than before" in losers
    assert re.search(r"Items whose maker is m7 .* get 0% of the showings \(before: 2\.\d%\)\.", losers)
    assert ("paired, over the 3,000 users" if paired else "unpaired: 1,500 of") in summary.notes[0]


@pytest.mark.parametrize(("newcomers", "is_named"), [(10, False), (300, True)])
def test_new_users_are_named_if_they_are_many(newcomers, is_named):
    setup, lists = shop(0)
    test = pd.concat([setup.test, pd.DataFrame({"user": 5000 + np.arange(newcomers), "item": 1})])
    text = text_of(api.audit(api.Setup(setup.dataset, test=test), lists).summary)
    assert ("300 of the 1,800 test users (17%) are new" in text, "They get no list" in text) == (is_named, is_named)


@pytest.mark.parametrize(
    ("column", "cells", "words"),
    [
        ("UnitPrice", np.arange(150) / 2, "items whose unit price is between 0 and 14.5"),
        ("genres", ["cats|war", "war"] * 75, "items whose genres include cats"),
        ("status", ["new"] * 150, "items whose status is new"),
        ("is_organic", ["no", "yes"] * 75, 'items for which "is organic" is no'),
        ("brandID", ["x" * 90] * 150, f"items whose brand ID is {'x' * 37}..."),
    ],
)
def test_a_group_in_words(column, cells, words):
    log = pd.DataFrame({"user": 1, "item": range(150)})
    grouping = group_by(api.load(log, pd.DataFrame({"item": range(150), column: cells})), column)
    assert wording.group_in_words(grouping, grouping.groups.labels[0]) == words


def test_a_failed_gate_says_why_and_a_page_without_a_test_part_claims_no_hits():
    summary = api.audit(api.Setup(SMALL_NAME, ["random", "pop-rank"]), fail_if=["gini>0.6"]).summary
    assert summary.verdict.startswith("Do not ship") and "fewer different items" in summary.verdict
    assert "which is > 0.6" in summary.blocks["Limits that were crossed"][0]
    assert " hit" not in str(asdict(summary))


def test_a_clear_loss_of_hits_is_not_sent_to_an_ab_test_as_if_it_were_a_gain():
    [step] = api.audit(api.Setup(SHOP, ["ease", "random"], holdout=0.2)).summary.blocks["Next step"]
    assert step.startswith("On these figures no A/B test is likely to rule out a loss of over 2% of the hits")


def test_a_loss_past_the_budget_that_may_be_chance_is_no_reason_to_ship(monkeypatch):
    monkeypatch.setattr(Budget, "bounds", lambda *_: {"all": 0})
    setup = api.Setup(SHOP, "ease", relevant="any")
    options = {"method": ["discount"], "objective": "gini", "no_guards": True, "max_group_loss": 1}
    loss = -api.mitigate(setup, **options)["chosen_budget"].query("group == 'all'")["change"].min()
    result = api.mitigate(setup, max_loss=loss - 0.001, **options)
    assert result.summary.verdict.startswith("Test this fix before you ship it: it lost more") and not result.breaches


def with_newcomers():
    """A third of the test users have no history, and choose the bestsellers."""
    train, test = (part.to_frame() for part in api.load(SHOP, liked=3).split())
    best = train["item"].value_counts().index[:8]
    newcomers = pd.DataFrame({"user": [f"n{user}" for user in range(300)]}).merge(best.to_frame(), how="cross")
    return api.Setup(train[["user", "item"]], "pop-rank", test=pd.concat([test, newcomers])[["user", "item"]])


def test_the_default_fix_leaves_the_lists_of_new_users_alone():
    result = api.mitigate(with_newcomers(), max_loss=0.2)
    assert result["chosen"]["items_hit"].is_monotonic_increasing and result.summary.verdict.startswith("Ship")
    assert result["chosen_groups"].query("group == 'new'")["hits"].tolist() == [2400, 2400]
    fix, items = api.Fix.load(result.documents["setting.json"]), result["item_exposure"]["item"][:100].tolist()
    assert fix.rerank(items, range(100, 0, -1)) == items[:10] != fix.rerank(items, range(100, 0, -1), items[-9:])


def test_another_fix_says_what_new_users_lose():
    result = api.mitigate(
        with_newcomers(), method=["exposure"], objective="gini", max_loss=0.6, max_group_loss=0.5, no_guards=True
    )
    before, after = result["chosen_groups"].query("group == 'new'")["hits"]
    assert f"new users get {after:,.0f} hits (before: {before:,.0f})" in text_of(result.summary)
    assert "new users lose by it" in result.summary.verdict


def test_the_stronger_yardstick_stands_beside_a_model():
    setup, lists = shop(0)
    train = setup.dataset.assign(time=1_700_000_000 + np.arange(len(setup.dataset)))
    latest = pd.DataFrame({"user": range(20), "item": 999, "time": 1_800_000_000})
    test = pd.DataFrame({"user": range(20, 1000), "item": 999})
    summary = api.audit(api.Setup(pd.concat([train, latest]), test=test), lists).summary
    assert summary.verdict.startswith("In the 980 lists measured")
    assert summary.verdict.endswith("Showing the latest bestsellers would get more hits.")
    assert summary.figures[1].change == "Latest bestsellers: 1,000"


def test_the_worst_group_is_named_once_and_the_next_by_its_label():
    setup, old = shop(0, users=3000)
    makers = np.where(setup.items["item"] < 100, "big", setup.items["maker"])
    is_kept = ((old["item"] % 40 != 7) | (old["item"] < 100)) & ((old["item"] >= 100) | (old["user"] % 2 == 0))
    setup = api.Setup(setup.dataset, items=setup.items.assign(maker=makers), by="maker")
    [said] = api.audit(setup, {"new": old[is_kept]}, baseline=old).summary.blocks["Who loses"]
    assert said.startswith("Items whose maker is m7 make up") and said.endswith("The group big loses too.")


def test_a_group_that_falls_is_named_though_it_gets_its_due():
    setup, new = shop(0, users=3000)
    old = new.assign(item=new["item"].mask(new["rank"] == 1, 7 + 40 * (new["user"] % 5)))
    losers = api.audit(setup, {"new": new}, baseline=old).summary.blocks["Who loses"]
    assert re.search(r"Items whose maker is m7 fall from 22% of the showings to 2\.\d%\.", " ".join(losers))
