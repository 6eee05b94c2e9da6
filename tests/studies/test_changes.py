"""Two sets of lists are compared on the users that both have, or unpaired."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recbias_cli import api

TRAIN, TEST = api.load("synthetic:users=600,items=150,ratings=18000", liked=3).split()
SETUP = api.Setup(TRAIN, test=TEST, by=["supplier", "segment"])


@pytest.fixture(scope="module")
def lists():
    frame = api.Recommender("ease").fit(TRAIN).recommend()
    return frame.assign(number=frame["user"].astype(int))


def some(lists, kept):
    return lists[kept].drop(columns="number")


def overall(result):
    return result["audit_changes"].query("group == 'all'").set_index("metric")


@pytest.mark.parametrize("listed_only", [False, True])
@pytest.mark.parametrize("lacking", ["recs", "baseline"])
def test_the_same_lists_are_unchanged_whoever_is_missing(lists, lacking, listed_only):
    sets = dict.fromkeys(["recs", "baseline"], some(lists, lists["number"] >= 0))
    sets[lacking] = some(lists, lists["number"] % 5 > 0)
    result = api.audit(SETUP, **sets, listed_only=listed_only, fail_if=["ndcg_all<-2%", "hits>2%"], tolerance=1)
    changes = result["audit_changes"]
    assert (changes["change"].dropna() == 0).all() and changes["paired"].all()
    assert not result.breaches
    tested = set(TEST.to_frame()["user"]) & set(lists["user"])
    both = len(tested & set(sets[lacking]["user"]))
    assert changes["users"].unique().tolist() == [both]
    assert f"over the {both} users with a list in both. Left out: {len(tested) - both} with" in result.findings[-1]
    assert any("count as misses" in finding for finding in result.findings) != listed_only


def test_a_worse_model_fails_against_a_baseline_that_lacks_users(lists):
    worse = lists.assign(rank=11 - lists["rank"]).drop(columns=["score", "number"])
    kept = lists["number"] % 4 > 0
    result = api.audit(SETUP, worse, baseline=some(lists, kept), fail_if=["ndcg_all<-2%"])
    assert (
        result["audit"]["ndcg_all"][1] > result["audit"]["ndcg_all"][0]
    )  # with the baseline's missing lists as misses
    old, new = (api.evaluate(one[kept], TRAIN, TEST)["ndcg_all"][0] for one in (lists.drop(columns="number"), worse))
    assert overall(result)["change"]["ndcg_all"] == pytest.approx(new / old - 1)
    assert len(result.breaches) == 1


def test_another_order_changes_nothing_that_ignores_the_order(lists):
    same = some(lists, lists["number"] >= 0)
    changes = overall(api.audit(SETUP, same.assign(rank=11 - same["rank"]).drop(columns="score"), baseline=same))
    assert (changes.loc[["novelty", "avg_popularity", "diversity"], ["change_low", "change_high"]] == 0).all(axis=None)


def test_arms_of_one_model_are_measured_on_their_users_and_do_not_differ(lists):
    arms = {"a": some(lists, lists["number"] % 5 > 0), "b": some(lists, lists["number"] % 5 == 0)}
    result = api.audit(SETUP, arms, listed_only=True)
    changes = overall(result)
    per_user = api.evaluate(lists.drop(columns="number"), TRAIN, TEST, per_user=True)
    a, b = (per_user[per_user["user"].isin(arm["user"])] for arm in arms.values())
    assert result["audit"]["ndcg_all"][:2].tolist() == pytest.approx([a["ndcg_all"].mean(), b["ndcg_all"].mean()])
    row = changes.loc["ndcg_all"]
    assert [row["baseline"], row["value"]] == pytest.approx([a["ndcg_all"].mean(), b["ndcg_all"].mean()])
    assert changes["change"]["hits"] == pytest.approx(b["precision_all"].mean() / a["precision_all"].mean() - 1)
    error = np.hypot(*(stats.sem(arm["ndcg_all"]) for arm in (a, b))) / row["baseline"]
    assert row["change_high"] - row["change"] == pytest.approx(2 * error, rel=0.4)
    at_equal_traffic = changes.loc[["ndcg_all", "hits", "items_recommended", "gini", "items_hit"]]
    assert ((at_equal_traffic["change_low"] < 0) & (at_equal_traffic["change_high"] > 0)).all()
    assert f"unpaired: {len(a)} of a and {len(b)} of b" in result.findings[-1]

    assert not changes["paired"].any()
    assert result["by_segment"].query("algorithm == 'b'")["users"].sum() == len(b)


def test_two_users_are_too_few_to_tell():
    history = TRAIN.to_frame()
    two = history[history["user"].isin(history["user"].unique()[:2])]
    popular = history["item"].value_counts()
    with_seen = pd.concat([two.groupby("user").head(3), two.groupby("user").head(1).assign(item=popular.index[0])])
    with_seen = with_seen[["user", "item"]].drop_duplicates().sort_values("user", kind="stable")
    rare = pd.DataFrame({"user": two["user"].unique()}).merge(pd.DataFrame({"item": popular.index[-4:]}), how="cross")
    ranked = [one.assign(rank=one.groupby("user").cumcount() + 1) for one in (with_seen, rare)]
    result = api.audit(api.Setup(TRAIN), ranked[0], baseline=ranked[1])
    said = " ".join([*result.findings, result.summary.verdict])
    assert "too few users to tell whether" in said
    assert "mix-up" not in said and "as biased as" not in said
    assert result["audit_changes"]["change_low"].isna().all()
