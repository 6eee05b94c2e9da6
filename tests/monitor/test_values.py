"""The figures of a log, against plain pandas and against an audit of the same lists."""

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.datasets.synthetic import Synthetic
from tests.monitor.logs import DAY, MONDAY, impressions

LOG = impressions(0)
ITEMS = pd.DataFrame({"item": range(320), "supplier": [f"s{item % 7}" for item in range(320)]})
USERS = pd.DataFrame({"user": range(390), "plan": [("free", "paid", "free|paid")[user % 3] for user in range(390)]})


def gini(counts, size):
    counts = np.append(counts, np.zeros(size - len(counts)))
    return np.abs(counts[:, None] - counts).sum() / (2 * size * counts.sum())


def weeks(log):
    return pd.to_datetime(log["timestamp"], unit="s").dt.to_period("W").dt.start_time.dt.strftime("%Y-%m-%d")


def test_every_row_equals_plain_pandas():
    result = api.monitor(api.Setup(items=ITEMS, by="supplier"), LOG, arm="variant")
    table = result["monitor"].set_index(["arm", "period"])
    log = LOG.assign(period=weeks(LOG)).merge(ITEMS)
    popularity = log[log["period"] == "2026-01-05"].groupby("item")["click"].sum()
    groups = pd.concat([log, log.assign(period="all", week=log["period"])]).groupby(["variant", "period"])
    assert len(table) == len(groups) == 8
    for key, rows in groups:
        clicked = rows[rows["click"] == 1]
        later = rows[weeks(rows) > "2026-01-05"]
        attention = 1 / np.log2(rows["position"] + 1)
        expected = {
            "requests": rows["request"].nunique(),
            "users": rows["user"].nunique(),
            "showings": len(rows),
            "clicks": len(clicked),
            "click_rate": rows["click"].mean(),
            "items_recommended": rows["item"].nunique(),
            "catalogue_share": rows["item"].nunique() / 320,
            "gini": gini(rows["item"].value_counts(), 320),
            "weighted_gini": gini(attention.groupby(rows["item"]).sum(), 320),
            "items_hit": clicked["item"].nunique(),
            "hit_gini": gini(clicked["item"].value_counts(), 320),
            "gini_by_supplier": gini(rows["supplier"].value_counts(), 7),
            "avg_popularity": later["item"].map(popularity).fillna(0).mean(),
        }
        assert table.loc[key, list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)
        found = result["by_supplier"].set_index(["arm", "period", "group"]).sort_index().loc[key]
        assert found["clicks"].to_dict() == rows.groupby("supplier")["click"].sum().to_dict()
    places = result["monitor_places"].set_index(["arm", "place"])["click_rate"]
    assert places.tolist() == pytest.approx(LOG.groupby(["variant", "position"])["click"].mean().tolist())


def test_a_log_of_everyones_lists_measures_as_an_audit_of_them():
    train, test = api.load("synthetic:users=200,items=150,ratings=6000", liked=1).split()
    lists = api.Recommender("ease").fit(train).recommend(test.to_frame()["user"].unique())
    clicks = lists.merge(test.to_frame())[["user", "item"]]
    audited = api.audit(api.Setup(train, test=test, by="supplier"), lists)["audit"].iloc[0]
    logged = api.monitor(api.Setup(train, by="supplier"), lists.assign(request=lists["user"]), clicks=clicks)
    row = logged["monitor"].iloc[0]
    shared = [name for name in row.index if name in audited.index]
    assert len(shared) == 22
    assert row[shared].tolist() == pytest.approx(audited[shared].tolist())


def test_groups_of_users_equal_plain_pandas():
    result = api.monitor(api.Setup(users=USERS, by="plan"), LOG, arm="variant")
    log = LOG.merge(USERS, how="left").fillna("(none)")
    log = log.assign(plan=log["plan"].str.split("|")).explode("plan")
    expected = log.groupby(["variant", "plan"]).agg(
        users=("user", "nunique"), requests=("request", "nunique"), click_rate=("click", "mean")
    )
    found = result["by_plan"].set_index(["arm", "group"]).sort_index()
    np.testing.assert_allclose(found[expected.columns], expected)
    changes = result["monitor_changes"].query("by == 'plan'").set_index("group")
    rates = expected["click_rate"]
    assert changes["change"]["paid"] == pytest.approx(rates["fix", "paid"] / rates["control", "paid"] - 1)
    assert changes["change_low"].isna().to_dict() == {"free": False, "paid": False, "(none)": True}


def test_popularity_comes_from_no_later_click_or_rating():
    later = LOG["timestamp"] >= MONDAY + 7 * DAY
    changed = LOG.assign(click=LOG["click"].mask(later, LOG["item"] % 2))
    first, second = (api.monitor(log=log) for log in (LOG, changed))
    pd.testing.assert_series_equal(first["monitor"]["avg_popularity"], second["monitor"]["avg_popularity"])
    assert "earlier clicks before 2026-01-12" in first.findings[-1]

    past = pd.DataFrame({"user": [1, 2, 2], "item": [0, 0, 1], "timestamp": MONDAY - np.arange(1, 4)})
    future = pd.DataFrame({"user": [3, 4], "item": 1, "timestamp": MONDAY + 9 * DAY})
    result = api.monitor(api.Setup(pd.concat([past, future])), LOG)
    assert result["monitor"]["avg_popularity"].iloc[-1] == pytest.approx(LOG["item"].map({0: 2, 1: 1}).fillna(0).mean())
    assert result.findings[-1] == "Popularity comes from DataFrame."


@pytest.mark.parametrize(
    ("every", "periods"),
    [
        ("day", ["2026-01-31", "2026-02-01", "2026-02-02"]),
        ("week", ["2026-01-26", "2026-02-02"]),
        ("month", ["2026-01", "2026-02"]),
    ],
)
def test_periods_by_hand(every, periods):
    times = ["2026-01-31 23:59:59", "2026-02-01 00:00:01", "2026-02-02 00:30+01:00", "2026-02-02"]
    log = pd.DataFrame({"request": [1, 1, 2, 3], "time": times, "item": list("abab")})
    table = api.monitor(log=log, every=every)["monitor"]
    assert table["period"].tolist() == [*periods, "all"]
    assert table["requests"][:-1].sum() == table["requests"].iloc[-1] == 3


def test_a_gem_needs_more_than_luck_or_a_good_place():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"item": rng.integers(200, size=100_000).astype(str), "position": rng.integers(1, 11, 100_000)})
    appeal = rng.gamma(25, 1 / 25, 200)[log["item"].astype(int)]
    planted = {"gem": (300, 8, 5), "on top": (300, 1, 1), "dud": (3000, 2, 0.2), "lucky": (3, 5, 0)}
    for item, (count, position, factor) in planted.items():
        log = pd.concat([log, pd.DataFrame({"item": [item] * count, "position": position})], ignore_index=True)
        appeal = np.append(appeal, [factor] * count)
    log["click"] = rng.random(len(log)) < appeal * 0.3 / log["position"]
    log.loc[len(log) - 1, "click"] = True
    result = api.monitor(log=log)
    items = result["monitor_items"].set_index("item")
    assert items["verdict"][list(planted)].tolist() == ["shown too little", "", "shown too much", ""]
    assert items["appeal"]["lucky"] < 1.2
    assert items["expected_clicks"]["on top"] == pytest.approx(300 * log["click"][log["position"] == 1].mean())
    assert result["monitor_notable_items"].drop_duplicates("verdict")["item"].tolist() == ["gem", "dud"]


def test_ranklens(real_data):
    result = api.monitor(log=real_data("ranklens") / "impressions.tsv.gz")
    row = result["monitor"].iloc[-1]
    counts = ["requests", "users", "showings", "clicks", "items_recommended", "items_hit"]
    assert row[counts].tolist() == [9800, 2145, 235_200, 46_125, 2520, 2494]
    assert row[["gini", "hit_gini"]].tolist() == pytest.approx([0.3200, 0.4945], abs=5e-5)
    assert result["monitor_places"]["click_rate"][[0, 9]].tolist() == pytest.approx([0.248, 0.196], abs=5e-4)


def test_open_bandit(real_data):
    result = api.monitor(log=real_data("open-bandit") / "impressions.tsv.gz", arm="policy")
    rows = result["monitor"].query("period == 'all'")
    assert rows[["arm", "showings", "clicks"]].to_numpy().tolist() == [["bts", 30_000, 157], ["random", 30_000, 130]]
    assert rows["gini"].tolist() == pytest.approx([0.6709, 0.2072], abs=5e-5)
    assert rows[["users", "requests"]].isna().all(axis=None)
    changes = result["monitor_changes"].query("period == 'all'").set_index("metric")
    assert changes["change_low"]["click_rate"] < 0 < changes["change_high"]["click_rate"]
    assert changes["change_high"]["gini"] < -0.6


def test_the_demos_clicks_follow_the_tastes_behind_its_ratings():
    data, chance_of = Synthetic(300, 100, 6000).generate_with_truth()
    users, items = np.divmod(np.arange(data.n_users * data.n_items), data.n_items)
    chances = chance_of(data.user_ids[users], data.item_ids[items])
    assert not chances[data.pairs].any() and (np.bincount(users, chances) < 1).all()
    loved = np.bincount(data.items[data.values == 5], minlength=data.n_items)
    assert np.corrcoef(np.bincount(items, chances), loved)[0, 1] > 0.7
