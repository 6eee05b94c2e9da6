"""A gate cannot be passed by lists that dodge the measurement."""

import pandas as pd
import pytest

from recbias_cli import api
from tests.support import SMALL, frame_of

TRAIN = frame_of(SMALL)
LENIENT = ["gini>1"]
TRICKS = {
    "have no list": lambda lists: lists[lists["user"].isin(SMALL.user_ids[:150])],
    "in neither the data nor --items": lambda lists: lists.assign(
        item=lists["item"].where(lists["rank"] > 2, "advert" + lists["rank"].astype(str))
    ),
    "repeat an item": lambda lists: lists.assign(item=lists.groupby("user")["item"].transform("first")),
    "shorter than --top-n": lambda lists: lists[lists["rank"] < 4],
}


@pytest.fixture
def lists():
    return api.Recommender("ease").fit(TRAIN).recommend()


@pytest.mark.parametrize("reason", TRICKS)
def test_unsound_lists_fail_any_gate_unless_tolerated(reason, lists):
    tricked = TRICKS[reason](lists)
    assert reason in api.audit(api.Setup(TRAIN), tricked, fail_if=LENIENT).breaches[0]
    assert not api.audit(api.Setup(TRAIN), tricked, fail_if=LENIENT, tolerance=1).breaches
    assert not api.audit(api.Setup(TRAIN), tricked).breaches


def test_a_few_faults_pass_and_so_do_new_items_of_the_catalogue(lists):
    assert not api.audit(api.Setup(TRAIN), lists[lists["user"] != SMALL.user_ids[0]], fail_if=LENIENT).breaches
    catalogue = pd.DataFrame({"item": [*SMALL.item_ids, "advert1", "advert2"]})
    promoted = TRICKS["in neither the data nor --items"](lists)
    assert not api.audit(api.Setup(TRAIN, items=catalogue), promoted, fail_if=LENIENT).breaches


def test_every_column_of_the_audit_can_be_gated():
    setup = api.Setup("synthetic:users=200,items=150,ratings=6000", "pop-rank", holdout=0.2, by=["supplier", "segment"])
    columns = api.audit(setup)["audit"].columns[1:]
    assert len(api.audit(setup, fail_if=[f"{column}>-9" for column in columns]).breaches) == len(columns) > 25


def test_listed_only_excuses_missing_lists_and_nothing_else(lists):
    sample = TRICKS["have no list"](lists)
    assert not api.audit(api.Setup(TRAIN), sample, fail_if=LENIENT, listed_only=True).breaches
    assert api.audit(api.Setup(TRAIN), TRICKS["repeat an item"](sample), fail_if=LENIENT, listed_only=True).breaches


@pytest.mark.parametrize(
    "limit",
    ["ndcg_all<-0.02", "ndcg_all<0", "gini>90", "tail_share>=20", "hits<-120%", "short_lists<-1", "gini_by_supplier>2"],
)
def test_a_limit_that_can_never_fire_is_refused(limit, lists):
    with pytest.raises(api.InputError, match="can never fire"):
        api.audit(api.Setup(TRAIN), lists, baseline=lists, fail_if=[limit])


def test_a_negative_limit_holds_for_a_metric_that_can_be_negative(lists):
    assert not api.audit(api.Setup(TRAIN), lists, fail_if=["popularity_lift<-0.5"]).breaches


def test_longer_lists_do_not_beat_a_baseline_by_their_length():
    test = TRAIN.sample(frac=0.2, random_state=0)
    setup = api.Setup(TRAIN.drop(test.index), test=test)
    lists = api.Recommender("ease").fit(setup.dataset).recommend()[["user", "item", "rank"]]
    worse = lists.assign(rank=11 - lists["rank"])
    assert api.audit(setup, worse, baseline=lists.query("rank <= 5"), fail_if=["hits<-5%"]).breaches
    assert not api.audit(setup, lists, baseline=lists.query("rank <= 5"), fail_if=["hits<-1%", "hits>+1%"]).breaches
