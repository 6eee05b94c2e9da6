"""Hits, attention and the table by place, against plain pandas."""

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from tests.support import SMALL, frame_of

LOG = frame_of(SMALL)
TEST = LOG.sample(frac=0.25, random_state=0)
TRAIN = LOG.drop(TEST.index)
POPULARITY = TRAIN["item"].value_counts()
ITEMS = pd.DataFrame({"item": SMALL.item_ids, "maker": [f"m{number % 7}" for number in range(SMALL.n_items)]})


@pytest.fixture(scope="module")
def lists():
    lists = api.Recommender("ease").fit(TRAIN).recommend(top_n=4)
    lists = lists[lists["user"].isin(TEST["user"])].merge(TEST, how="left")
    return lists.assign(hit=lists["rating"].notna(), popularity=lists["item"].map(POPULARITY))


def measured(lists, **options):
    return api.evaluate(lists[["user", "item", "rank"]], TRAIN, TEST, 4, items=ITEMS, relevant="any", **options)


def gini(counts):
    counts = np.array(counts)
    return np.abs(counts[:, None] - counts).mean() / counts.mean() / 2


def test_hits_over_items_and_groups(lists):
    hits = lists.query("hit").merge(ITEMS)
    row = measured(lists, metrics=["hits", "items_hit", "hit_gini_by_maker"]).iloc[0]
    assert row.tolist() == pytest.approx([4, len(hits), hits["item"].nunique(), gini(hits["maker"].value_counts())])
    groups = measured(lists, by="maker").set_index("group")
    assert groups["hits"].to_dict() == hits["maker"].value_counts().to_dict()
    assert groups["items_hit"].to_dict() == hits.groupby("maker")["item"].nunique().to_dict()


@pytest.mark.parametrize("attention", ["1, 0.5,0.1,0,9", [1, 0.5, 0.1, 0], np.array([10, 5, 1, 0])])
def test_your_own_attention(lists, attention):
    weights = lists["rank"].map({1: 1, 2: 0.5, 3: 0.1, 4: 0})
    row = measured(lists, attention=attention).iloc[0]
    assert row["weighted_popularity"] == pytest.approx(np.average(lists["popularity"], weights=weights))
    assert row["weighted_gini"] == pytest.approx(
        gini(weights.groupby(lists["item"]).sum().reindex(ITEMS["item"]).fillna(0))
    )


def test_flat_attention_weighs_nothing(lists):
    row = measured(lists, attention="Flat").iloc[0]
    weighted = row[["weighted_gini", "weighted_tail_share", "weighted_popularity"]]
    assert weighted.tolist() == pytest.approx(row[["gini", "tail_share", "avg_popularity"]].tolist())


@pytest.mark.parametrize("attention", ["steep", "1,0.5", "1,-1,1,1", "0,0,0,0", "1,nan,1,1", "", []])
def test_a_curve_that_cannot_be_used_is_refused(lists, attention):
    with pytest.raises(api.InputError, match="--attention"):
        measured(lists, attention=attention)


def test_the_table_by_place_in_each_interface(lists):
    expected = lists.assign(blockbuster=lists["item"] == POPULARITY.idxmax()).groupby("rank")
    ours = measured(lists, per_place=True).drop(columns="top_n")
    np.testing.assert_allclose(
        ours[["hit_rate", "avg_popularity", "blockbuster_share"]], expected[["hit", "popularity", "blockbuster"]].mean()
    )
    setup = api.Setup(TRAIN, "ease", test=TEST, relevant="any", top_n=4)
    for table in (api.audit(setup)["audit_places"], api.accuracy(setup)["accuracy_places"]):
        pd.testing.assert_frame_equal(table.drop(columns="algorithm"), ours, check_dtype=False)
