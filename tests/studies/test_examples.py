"""Real lists, the funnel and the changes by group, against plain pandas."""

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from tests.support import SMALL, frame_of

LOG = frame_of(SMALL).assign(user=lambda log: "customer" + log["user"])
TEST = LOG.sample(frac=0.25, random_state=0)
TRAIN = LOG.drop(TEST.index)
ITEMS = pd.DataFrame({"item": SMALL.item_ids, "title": "Title " + SMALL.item_ids})
ITEMS["maker"] = [f"m{number % 4}" for number in range(len(ITEMS))]


def lists_of(algorithm, top_n=10):
    return api.Recommender(algorithm).fit(TRAIN).recommend(top_n=top_n)


def setup(items=ITEMS, test=TEST, **options):
    return api.Setup(TRAIN, test=test, items=items, relevant="any", **options)


def users_of(examples, lists, name):
    """Each example's user, found by their list."""
    owners = {tuple(items): user for user, items in lists.groupby("user")["item"]}
    return [owners[tuple(items)] for _, items in examples.query("list == @name").groupby("example")["item"]]


def test_the_examples_are_real_follow_their_rule_and_name_no_user():
    old, new = lists_of("ease"), lists_of("ease+discount:strength=0.6")
    result = api.audit(setup(), {"new": new}, baseline=old)
    examples = result["examples"]
    users = users_of(examples, new, "after")
    assert users == users_of(examples, old, "before") and len(set(users)) == 7
    assert "customer" not in examples.to_csv() and (examples["title"] == "Title " + examples["item"]).all()

    rows = examples.assign(user=[users[number - 1] for number in examples["example"]])
    history = rows.query("list == 'history'")
    assert len(history.merge(TRAIN)) == len(history) == 35
    chosen = set(zip(TEST["user"], TEST["item"], strict=True))
    assert rows["hit"].tolist() == [pair in chosen for pair in zip(rows["user"], rows["item"], strict=True)]
    assert rows["hit"].any()

    measured = result["user_metrics"].query("algorithm == 'new'").set_index("user")
    kept = old.merge(new, on=["user", "item"]).groupby("user").size().reindex(measured.index, fill_value=0)
    assert kept[users[-1]] == kept.min() and examples["chosen_as"].iloc[-1] == "changed most"
    for taste, members in measured.groupby("group", observed=True):
        distances = (members["history"] - members["history"].median()).abs().drop(users[-1], errors="ignore")
        typical = rows["user"][(rows["taste"] == taste) & (rows["chosen_as"] == "typical")].unique()
        assert sorted(distances[typical]) == sorted(distances)[:2]


def test_the_hits_have_no_say_in_who_is_an_example():
    lists = lists_of("ease")
    other_hits = lists.query("rank == 3").merge(TEST[["user"]].drop_duplicates())[["user", "item"]].assign(rating=5)
    first, second = (api.audit(setup(test=test), lists)["examples"] for test in (TEST, other_hits))
    assert first["item"].equals(second["item"]) and not first["hit"].equals(second["hit"])


def test_with_times_the_history_is_the_latest():
    timed = TRAIN.assign(timestamp=1_700_000_000 + np.random.default_rng(0).permutation(len(TRAIN)))
    lists = lists_of("ease")
    examples = api.audit(api.Setup(timed), lists)["examples"]
    user = users_of(examples, lists, "recommended")[0]
    latest = timed[timed["user"] == user].nlargest(5, "timestamp")["item"].tolist()
    assert examples.query("example == 1 and list == 'history'")["item"].tolist() == latest


def test_the_examples_of_a_fix_are_the_lists_that_it_serves():
    result = api.mitigate(setup(algo="ease"), method=["discount"], objective="gini", max_loss=0.3)
    examples = result["examples"]
    assert users_of(examples, result["lists"], "after") == users_of(examples, lists_of("ease"), "before")


@pytest.mark.parametrize("study", ["audit", "mitigate"])
def test_a_funnel_names_the_step_where_each_group_is_lost(study):
    unseen = pd.DataFrame({"item": [f"x{number}" for number in range(20)], "title": "", "maker": "fresh"})
    items = pd.concat([ITEMS, unseen]).replace({"maker": {"m0": "absent", "m1": "buried", "m2": "unwanted"}})
    pool = lists_of("ease", 120).merge(items[["item", "maker"]]).query("maker != 'absent'")
    pool = pool.assign(score=pool["score"] - 100 * (pool["maker"] == "buried"))[["user", "item", "score"]]
    test = TEST.merge(items).query("maker != 'unwanted'")[list(TEST)]
    options = {"method": ["discount"], "max_loss": 0} if study == "mitigate" else {}
    result = getattr(api, study)(setup(items, test, by=["maker"]), recs=pool, **options)

    shown = pool[pool["user"].isin(test["user"])].sort_values("score", ascending=False).groupby("user").head(10)
    steps = {"items": items, "items_with_history": TRAIN, "candidate_items": pool}
    steps |= {"items_shown": shown, "items_hit": shown.merge(test)}
    funnel = result["funnel_by_maker"].set_index("group")
    for column, rows in steps.items():
        assert funnel[column].to_dict() == items["item"].isin(rows["item"]).groupby(items["maker"]).sum().to_dict()
    lost = {"fresh": "history", "absent": "candidates", "buried": "shown", "unwanted": "hit", "m3": ""}
    assert funnel["lost_at"].to_dict() == lost
    findings = " ".join(result.findings)
    assert "items whose maker is absent are lost before any re-ranker can help: none of their 38" in findings
    assert "items whose maker is buried are lost in the ranking" in findings


def test_a_group_that_thins_out_is_lost_and_short_lists_tell_nothing_of_candidates():
    rare = ITEMS["item"][ITEMS["maker"] == "m0"][2:]
    lists = lists_of("random", 40)
    lists = lists[~lists["item"].isin(rare)].groupby("user").head(10)[["user", "item", "score"]]
    funnel = api.audit(setup(by=["maker"]), lists)["funnel_by_maker"]
    assert funnel["lost_at"].tolist() == ["shown", "", "", ""] and funnel["items_shown"][0] == 2
    assert funnel["candidate_items"].isna().all()


def test_an_algorithms_candidates_are_its_best_100_whatever_the_cache_holds():
    data = "synthetic:users=100,items=400,ratings=2000"
    best = api.Recommender("pop-rank").fit(data).recommend(top_n=100)["item"].nunique()
    for top_n in (10, 300):
        api.recommend(api.Setup(data, "pop-rank", top_n=top_n))
        funnel = api.audit(api.Setup(data, "pop-rank", by=["supplier"]))["funnel_by_supplier"]
        assert funnel["candidate_items"].sum() == best < 200


def test_a_group_has_its_values_before_and_after_in_one_row():
    users = pd.DataFrame({"user": LOG["user"].unique()}).assign(plan=lambda frame: ["free", "paid"] * 100)
    shared = {"algo": "ease", "users": users, "by": ["plan", "maker"]}
    fix = api.mitigate(setup(**shared), method=["discount"], objective="gini", max_loss=0.3)
    audit = api.audit(setup(**shared | {"algo": ()}), {"new": fix["lists"]}, baseline=lists_of("ease"))
    for result in (fix, audit):
        for by, name in [("plan", "ndcg_all"), ("plan", "tail_share"), ("maker", "showings"), ("maker", "hits")]:
            before, after, *_ = (
                rows[name].to_numpy() for _, rows in result[f"by_{by}"].groupby("algorithm", sort=False)
            )
            wide = result[f"changes_by_{by}"]
            np.testing.assert_allclose(wide[[f"{name}_before", f"{name}_after"]].T, [before, after])
            if name != "hits":
                np.testing.assert_allclose(wide[f"{name}_change"], after / before - 1)
        assert result["changes_by_taste"]["group"].tolist() == ["niche", "diverse", "blockbuster"]
