"""A fix over time: its periods, its refresh, and its portable form. In the synthetic log, new items arrive."""

import json
import sqlite3
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api

DAY, START = 86_400, 1_704_067_200  # 2024-01-01


def drifting_log():
    rng = np.random.default_rng(0)
    users, days = rng.integers(1500, size=45_000), np.sort(rng.integers(100, size=45_000))
    newest = np.where(rng.random(len(days)) < 0.3, days // 3 + 30, 30)
    items = users % 5 + 5 * np.abs(newest - rng.geometric(0.12, len(days)))
    return pd.DataFrame({"user": users, "item": items, "timestamp": START + DAY * days}).drop_duplicates(
        ["user", "item"]
    )


LOG = drifting_log()
ITEMS = pd.DataFrame({"item": LOG["item"].unique()}).assign(maker=lambda rows: "m" + (rows["item"] // 20).astype(str))


def between(first, last):
    return LOG[LOG["timestamp"].between(START + DAY * first, START + DAY * last)]


@cache
def candidates(last_day):
    return api.Recommender("ease").fit(between(0, last_day)).recommend(top_n=50).astype({"score": float})


@cache
def mitigated(**options):
    setup = api.Setup(between(0, 49), test=between(50, 69), items=ITEMS)
    return api.mitigate(setup, recs=candidates(49), **{"max_loss": 0.2} | options)


def refreshed(setting, last_day):
    return api.refresh(api.Setup(between(0, last_day), items=ITEMS), setting, candidates(last_day))


def served(setting, last_day):
    return api.recommend(api.Setup(between(0, last_day)), recs=candidates(last_day), setting=setting)["lists"]


def test_a_later_test_file_is_learnt_from_chosen_on_and_judged_in_turn():
    result = mitigated()
    periods = result["chosen_periods"]
    assert periods["period"].tolist() == ["validation", "test 1", "test 2", "test 3", "test 4"]
    assert periods["from"][0] > "2024-02-20" and (periods["from"][1:].to_numpy() > periods["to"][:-1].to_numpy()).all()
    days = pd.to_datetime(LOG["timestamp"], unit="s").dt.strftime("%Y-%m-%d")
    for _, row in periods[1:].iterrows():
        chosen = LOG[days.between(row["from"], row["to"])][["user", "item"]]
        before, after = (len(lists.merge(chosen)) for lists in (candidates(49).query("rank <= 10"), result["lists"]))
        assert (row["hits"], row["hits_change"]) == (before, pytest.approx(after / before - 1))
    assert periods["hits"][1:].sum() == result["chosen"]["hits"][0]
    assert result["alternatives"]["row"].iloc[-1] == "trending"
    assert result.documents["setting.json"]["data"]["date"] == "2024-02-19"


def test_the_last_period_has_no_say_in_the_choice():
    test = between(50, 69).copy()
    last = test["timestamp"] > START + DAY * 64
    test.loc[last, "item"] += 1000
    other = api.mitigate(api.Setup(between(0, 49), test=test, items=ITEMS), recs=candidates(49), max_loss=0.2)
    columns = ["setting", "hits", "loss_bound", "chosen"]
    pd.testing.assert_frame_equal(other["frontier"][columns], mitigated()["frontier"][columns])


def test_new_items_among_the_candidates_keep_their_places_in_every_trial(monkeypatch):
    """These candidates are from a later day, and are worked on a few users at a time."""
    monkeypatch.setattr("recbias_cli.ranking.base.PART", 2000)
    recent = api.Recommender("rp3beta", half_life=0.05).fit(between(0, 69)).recommend(top_n=50)
    result = api.mitigate(api.Setup(between(0, 49), test=between(70, 99)), recs=recent, max_loss=0.2)
    frontier, own = result["frontier"], recent.query("rank <= 10")
    assert frontier["loss_bound"][0] == 0 and result["chosen"]["method"][1] == "worth"
    new = [
        rows[~rows["item"].isin(between(0, 49)["item"])][["user", "item", "rank"]] for rows in (own, result["lists"])
    ]
    assert len(new[0]) > 100 and new[0].to_numpy().tolist() == new[1].to_numpy().tolist()


def test_split_random_divides_the_users_instead():
    setup = api.Setup(between(0, 49), test=between(50, 69), split="random")
    assert "chosen_periods" not in api.mitigate(setup, recs=candidates(49), max_loss=0.2)


FORMS = [{}, {"portable": True}, {"method": "exposure"}, {"objective": "gini_by_maker"}, {"min_showings": "maker=40"}]


@pytest.mark.parametrize("options", FORMS, ids=str)
def test_a_refresh_on_the_same_data_changes_nothing_and_on_later_data_learns_the_new_items(options):
    setting = mitigated(**options).documents["setting.json"]
    assert setting["rerank"]
    same = refreshed(setting, 49)
    pd.testing.assert_frame_equal(served(same.documents["setting.json"], 49), served(setting, 49))
    assert same["refresh"].loc[0, ["places_changed", "new_items", "newer_interactions"]].tolist() == [0, 0, 0]

    later = refreshed(setting, 59)
    row, document = later["refresh"].iloc[0], json.loads(json.dumps(later.documents["setting.json"]))
    assert row["new_items"] == len(set(between(0, 59)["item"]) - set(between(0, 49)["item"])) > 0
    assert row["newer_interactions"] == pytest.approx(len(between(50, 59)) / len(between(0, 49)))
    kept = served(setting, 59).merge(served(document, 59), on=["user", "item"])
    assert row["places_changed"] == pytest.approx(1 - len(kept) / len(served(setting, 59))) and len(kept)
    assert (document["rerank"], document["chosen"]) == (setting["rerank"], setting["chosen"])
    assert document["data"]["date"] == "2024-02-29" and ("fix.sql" in later.documents) == ("portable" in options)


def test_a_refresh_says_when_to_mitigate_again():
    setting = mitigated().documents["setting.json"]
    assert refreshed(setting, 51).findings[-1].startswith("There is no need to run mitigate again")
    assert refreshed(refreshed(setting, 70).documents["setting.json"], 99).findings[0].startswith("Run mitigate again")


def test_a_refresh_refuses_what_would_give_wrong_weights():
    setting = mitigated().documents["setting.json"]
    with pytest.raises(api.InputError, match="everyone's candidates"):
        api.refresh(api.Setup(between(0, 59)), setting, candidates(59).head(1000))
    with pytest.raises(api.InputError, match="everyone's candidates"):
        exposure = mitigated(method="exposure").documents["setting.json"]
        api.refresh(api.Setup(between(0, 59)), exposure, candidates(59).head(1000))
    with pytest.raises(api.InputError, match="ends before"):
        refreshed(setting, 30)
    with pytest.raises(api.InputError, match="--recs"):
        api.refresh(api.Setup(between(0, 59)), setting)
    with pytest.raises(api.InputError, match="run mitigate again"):
        refreshed({"version": 2}, 59)


def test_a_refresh_keeps_the_head_and_follows_another_unit_of_time():
    setup = api.Setup(between(0, 49), test=between(50, 69), head="interactions:0.3")
    setting = api.mitigate(setup, recs=candidates(49), max_loss=0.2, objective="tail_share").documents["setting.json"]
    log = between(0, 49).assign(timestamp=lambda rows: 1000 * rows["timestamp"])
    row = api.refresh(api.Setup(log), setting, candidates(49))["refresh"].iloc[0]
    assert setting["rerank"] and row[["places_changed", "newer_interactions"]].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"rejected": True}, "not to ship"), ({"replaced": np.nan}, "damaged"), ({"latest": "May"}, "damaged")],
)
def test_a_refresh_does_not_launder_a_setting(change, message):
    setting = mitigated().documents["setting.json"]
    with pytest.raises(api.InputError, match=message):
        refreshed(setting | {"chosen": setting["chosen"] | change}, 59)


def test_sql_is_refreshed_even_without_a_fix_and_named_when_it_is_stale(caplog):
    nothing = mitigated(portable=True, max_loss=0)
    assert "fix.sql" in refreshed(nothing.documents["setting.json"], 59).documents
    api.save(nothing, "fix")
    api.save(mitigated(), "fix")
    assert "are an earlier fix" in caplog.text


def test_the_command_takes_the_setting_by_position(recbias):
    api.save(mitigated(), "fix")
    between(0, 59).to_csv("log.csv", index=False)
    candidates(59).to_csv("today.csv", index=False)
    for _ in range(2):
        recbias("refresh", "fix/setting.json", "--dataset", "log.csv", "--recs", "today.csv", "--out", "live")
    expected = refreshed(mitigated().documents["setting.json"], 59).documents["setting.json"]
    pd.testing.assert_frame_equal(served("live/setting.json", 59), served(expected, 59))


@pytest.mark.parametrize("options", [{}, {"keep_top": 2, "top_n": (4, 12)}, {"max_loss": 0}], ids=str)
def test_the_sql_gives_the_same_lists_on_sqlite(options):
    """The candidates are from a later day, so the fix does not know all of them."""
    result = mitigated(portable=True, **options)
    api.save(result, "fix")
    assert (result["chosen"]["method"][1] == "portable") == ("max_loss" not in options)
    assert "full" in result["alternatives"]["row"].tolist() and "being portable costs" in " ".join(result.findings)
    database = sqlite3.connect(":memory:")
    candidates(79).set_axis(["user_id", "item_id", "model_rank", "score"], axis=1).to_sql("candidates", database)
    for name in ("rank_factors", "item_factors"):
        pd.read_csv(f"fix/{name}.csv").to_sql(name, database)
    by_sql = database.execute(Path("fix/fix.sql").read_text()).fetchall()
    database.close()
    ours = served("fix/setting.json", 79)
    assert by_sql == list(ours[["user", "item", "rank"]].itertuples(index=False, name=None))
    assert not set(ours["item"]) <= set(between(0, 49)["item"])
