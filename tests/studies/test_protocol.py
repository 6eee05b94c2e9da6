"""What is measured, and on whom. Expected values are worked out with plain pandas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.studies.common.preparation import prepare
from tests.support import SMALL, SMALL_NAME, frame_of

LOG = frame_of(SMALL).astype(int).assign(time=SMALL.times)
PAIRS = LOG[["user", "item"]]


def ndcg_by_user(lists, test, n=10):
    hits = lists.merge(test[["user", "item"]])
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum()
    ideal = test.groupby("user").size().map(lambda count: (1 / np.log2(np.arange(min(count, n)) + 2)).sum())
    return (gains / ideal).fillna(0)


def test_the_item_file_is_the_catalogue():
    stock = pd.DataFrame({"item": range(1, 1001)})
    lists = pd.DataFrame({"user": 1, "item": [999, 998, SMALL.item_ids[SMALL.by_popularity[0]]], "rank": [1, 2, 3]})
    row = api.audit(api.Setup(LOG, items=stock), lists.astype(int))["audit"].iloc[0]
    assert (row["catalogue_share"], row["tail_share"]) == (3 / 1000, 2 / 3)
    assert row["avg_popularity"] == SMALL.popularity.max() / 3
    assert api.stats(api.Setup(LOG, items=stock))["table03_dataset"][["items", "head_items"]].iloc[0].tolist() == [
        1000,
        30,
    ]


def test_algorithms_are_compared_on_users_with_a_history_and_the_groups_add_up():
    test = PAIRS.sample(frac=0.2, random_state=0)
    train, newcomers = (
        PAIRS.drop(test.index),
        pd.DataFrame({"user": range(1000, 1600), "item": PAIRS["item"].mode()[0]}),
    )
    plain, crowded = (api.Setup(train, ["ease", "pop-rank"], test=one) for one in (test, pd.concat([test, newcomers])))
    result = api.accuracy(crowded)
    pd.testing.assert_frame_equal(result["table14_summary"], api.accuracy(plain)["table14_summary"])
    audit = api.audit(crowded)
    assert audit["audit"][["users", "new_users"]].iloc[0].tolist() == [test["user"].nunique() + 600, 600]

    popularity = train.assign(count=train["item"].map(train["item"].value_counts())).groupby("user")["count"].mean()
    tastes = pd.cut(popularity.rank(), [0, 40, 160, 200], labels=["niche", "diverse", "blockbuster"])
    ndcg = ndcg_by_user(api.recommend(api.Setup(train, "ease"))["lists"], test)
    expected = ndcg.groupby(tastes, observed=True).agg(["size", "mean"]).to_numpy()
    for groups in (result["accuracy_groups"], audit["audit_groups"]):
        np.testing.assert_allclose(groups[["users", "ndcg_all"]][:4], [*expected, [600, 0]])
        assert groups.query("group == 'new' and algorithm == 'pop-rank'")["ndcg_all"].tolist() == [1]


@pytest.mark.parametrize("by", ["random", "time", "user-time"])
def test_a_study_under_each_kind_of_holdout(by):
    train, test = (part.to_frame() for part in api.load(LOG).split(0.25, by))
    lists = api.Recommender("ease").fit(train).recommend()
    measured = api.accuracy(api.Setup(LOG, "ease", holdout=0.25, split=by, relevant="any"))["table04_accuracy"]
    assert measured["ndcg_all"][0] == pytest.approx(
        ndcg_by_user(lists, test)[lambda one: one.index.isin(train["user"])].mean()
    )
    assert prepare(api.Setup(train, test=test))[1].inner_holdout.order == by


def test_validation_follows_time_when_the_test_file_does():
    validation = prepare(api.Setup(LOG.query("time < 0.8"), test=LOG.query("time >= 0.8")))[1].fold(validating=True)
    assert validation.train.times.max() < validation.test.times.min() < validation.test.times.max() < 0.8


def test_a_validation_file_is_chosen_on_and_then_learnt_from():
    train, validation, test = (LOG.query(part) for part in ("time < 0.6", "0.6 <= time < 0.8", "time >= 0.8"))
    result = api.tune(api.Setup(train, "ease", test=test, validation=validation), grid={"lambda": [50]})
    for table, learnt, held in (("tune", train, validation), ("tune_chosen", pd.concat([train, validation]), test)):
        direct = api.accuracy(api.Setup(learnt, "ease:lambda=50", test=held))["table04_accuracy"]
        assert result[table]["ndcg_all"][0] == direct["ndcg_all"][0]


class Noisy:
    """Every fit leans to popular items by another amount."""

    def fit(self, train, rng):
        self.scores = np.log(train.popularity) * rng.uniform(0.5, 1.5) + rng.normal(size=train.n_items)

    def score(self, users):
        return np.tile(self.scores, (len(users), 1))


class Copy(Noisy):
    pass


@pytest.mark.parametrize("split", [{"folds": 3}, {"holdout": 0.2}])
def test_a_model_is_rarely_marked_against_its_own_copy(split):
    marked, data = 0, api.load(PAIRS)
    for seed in range(40):
        result = api.popularity(api.Setup(data, [Noisy, Copy], seed=seed, jobs=1, **split))
        marked += bool(result.tables["table06_popularity"].best) or "cannot be told apart" not in result.findings[1]
    assert marked <= 2


def test_a_real_difference_between_random_models_is_marked_on_a_holdout():
    result = api.accuracy(api.Setup(PAIRS, ["bpr:epochs=20,factors=8", "random"], holdout=0.2))
    assert (0, "ndcg_all") in result.tables["table04_accuracy"].best


def test_longtail_repeats_given_limits_unless_told_to_pass_once():
    def items(**options):
        setup = api.Setup(SMALL_NAME, min_user=22, min_item=25, **options)
        return api.longtail(setup, [0])["table03_dataset"]["min_per_item"][0]

    assert items(one_pass=True) < 25 <= items()


def test_every_caption_states_the_protocol(recbias):
    output = recbias(
        "coverage", "--dataset", SMALL_NAME, "--algo", "pop-rank", "--top-n", 7, "--format", "tex", "--out", "."
    )
    protocol = "(top 7; relevant: test ratings of 5 or more)"
    assert output.stdout.count(protocol) == 2
    assert protocol in Path("table09_gini.tex").read_text()
