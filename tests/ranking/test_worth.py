from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.linear_model import PoissonRegressor

from recbias_cli import api
from recbias_cli.messages import ModelError
from recbias_cli.numerics import stream
from recbias_cli.ranking.base import Pool, Training
from recbias_cli.ranking.market import Market
from recbias_cli.ranking.ranker import Lists, discounts
from recbias_cli.ranking.valuation import Sample
from recbias_cli.ranking.worth import Worth
from tests.support import SMALL_NAME, from_dense, random_table, seeds


@given(seeds, st.integers(1, 4))
def test_a_list_is_the_best_of_all_possible_ones(seed, n):
    rng, train = np.random.default_rng(seed), from_dense(random_table(seed))
    items = np.array([rng.permutation(15)[:6] for _ in range(12)], dtype=np.int32)
    pool, prices = Pool(Lists(items, -np.sort(rng.random((12, 6)))), train), rng.choice([0, 0.1, 0.3, 0.7], 16)
    market = Market(pool, rng.random((12, 6)).astype(np.float32), Worth()._facts(pool), n)
    for user, chosen in enumerate(market.places(prices, np.ones(3))):

        def total(places, user=user):
            return market.values[user, list(places)] @ discounts(n) - prices[items[user, list(places)]].sum()

        assert total(chosen) == pytest.approx(max(map(total, permutations(range(6), n))))


def test_the_regression_agrees_with_scikit_learns():
    rng = np.random.default_rng(0)
    features = rng.uniform(-1, 1, (200_000, 2))
    hits = rng.random(len(features)) < np.exp(-2 - features[:, 0] + 0.5 * features.prod(axis=1))
    valuation = Sample(np.zeros(len(hits)), features, hits * 1.0, np.ones(len(hits))).regress(2)
    x, y = ((features - features.mean(axis=0)) / features.std(axis=0)).T
    theirs = PoissonRegressor(alpha=0).fit(np.column_stack([x, y, x * x, x * y, y * y]), hits)
    np.testing.assert_allclose(valuation.weights[np.triu_indices(3)], [theirs.intercept_, *theirs.coef_], atol=0.01)


def summary(*rerank):
    return api.accuracy(api.Setup(SMALL_NAME, "ease", rerank=rerank, holdout=0.2, relevant="any"))["table14_summary"]


@pytest.mark.parametrize(
    ("goal", "sign"), [("gini", -1), ("tail_share", 1), ("items_recommended", 1), ("avg_popularity", -1)]
)
def test_more_strength_serves_the_goal(goal, sign):
    values = summary(*(f"worth:goal={goal},strength={strength}" for strength in (0, 0.3, 1)))[goal][1:]
    assert (sign * np.diff(values) >= 0).all() and values[1] != values[3]


@pytest.mark.parametrize("spec", ["worth:order=kept,strength=0", "worth:niche=off,diverse=off,blockbuster=off"])
def test_settings_that_leave_the_lists_alone(spec):
    rows = summary(spec)[["ndcg_all", "gini"]]
    assert rows.iloc[0].equals(rows.iloc[1])


def test_it_works_without_evidence_and_in_a_simulation():
    pool = Pool(Lists(np.arange(10, dtype=np.int32)[None], -np.arange(10.0)[None]), from_dense([[0] * 10 + [1]]))
    assert Worth(strength=0).fit(Training(pool, 3, stream(0))).rerank(pool, 3).items.tolist() == [[0, 1, 2]]
    rows = api.simulate(api.Setup(SMALL_NAME, "ease", rerank=["worth:strength=1"]), iters=3)["simulation_summary"]
    assert rows["gini_last"][1] < rows["gini_last"][0]


@given(seeds)
def test_long_lists_equal_the_best_assignment_of_candidates_to_places(seed):
    rng, train = np.random.default_rng(seed), from_dense(random_table(seed, items=60))
    items = np.array([rng.permutation(60)[:50] for _ in range(12)], dtype=np.int32)
    pool, prices = Pool(Lists(items, -np.sort(rng.random((12, 50)))), train), rng.random(61).round(1)
    market = Market(pool, rng.random((12, 50)).round(1).astype(np.float32), Worth()._facts(pool), 15)
    for user, chosen in enumerate(market.places(prices, np.ones(3))):
        gains = np.outer(market.values[user], discounts(15)) - prices[items[user], None]
        assert len(set(chosen)) == 15
        assert gains[chosen, np.arange(15)].sum() == pytest.approx(gains[linear_sum_assignment(gains, True)].sum())


def test_groups_are_missed_only_where_they_would_be_priced():
    pool = Pool(Lists(np.arange(10, dtype=np.int32)[None], -np.arange(10.0)[None]), from_dense([[0] * 10 + [1]]))
    training = Training(pool, 3, stream(0))
    assert Worth(strength=0, over="groups").fit(training).rerank(pool, 3).items.tolist() == [[0, 1, 2]]
    with pytest.raises(ModelError, match="no groups to price"):
        Worth(over="groups").fit(training)
