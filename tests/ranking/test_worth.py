from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from recbias_cli import api, serving
from recbias_cli.data.splits import random_holdout
from recbias_cli.messages import ModelError
from recbias_cli.numerics import stream
from recbias_cli.ranking import affinity, chances
from recbias_cli.ranking.base import Evidence, Pool, Training
from recbias_cli.ranking.features import facts_of
from recbias_cli.ranking.offers import Offers
from recbias_cli.ranking.ranker import Lists, hide_seen, top_n
from recbias_cli.ranking.worth import Worth
from recbias_cli.studies.mitigate.sweep import TasteLimit
from tests.support import SMALL, SMALL_NAME, from_dense, random_table, seeds

SPLIT = random_holdout(SMALL, 0.25, stream(0))


def noise_pool():
    """The candidates of a model that knows nothing."""
    scores = stream(1).random((SMALL.n_users, SMALL.n_items), dtype=np.float32)
    hide_seen(scores, SPLIT.train(), slice(0, SMALL.n_users))
    return Pool(top_n(scores, 60), SPLIT.train())


@given(seeds, st.integers(1, 40))
def test_a_list_is_sorted_by_chance_times_weight(seed, n):
    rng = np.random.default_rng(seed)
    items = np.array([rng.permutation(60)[:40] for _ in range(6)], dtype=np.int32)
    found, weights = rng.random((6, 40), dtype=np.float32).round(1), rng.choice([0.5, 1, 2], (3, 61))
    items[0, 3:], found[0, 3:] = -1, np.nan
    lists = Offers(items, found, np.arange(6) % 3).lists(weights, np.array([1, 1, np.nan]), n)
    for user, row in enumerate(lists.tolist()):
        chance = {item: own for item, own in zip(items[user], found[user], strict=True) if item >= 0}
        by_worth = sorted(chance, key=lambda item: -chance[item] * weights[user % 3, item])
        assert [item for item in row if item >= 0] == (list(chance) if user % 3 == 2 else by_worth)[:n]


def test_the_regression_agrees_with_scikit_learns(monkeypatch):
    monkeypatch.setattr(chances, "PRODUCTS_RIDGE", 1)
    rng = np.random.default_rng(0)
    a, b = features = rng.uniform(-1, 1, (2, 100_000))
    hits, counts = rng.random(len(a)) < 1 / (1 + np.exp(2 + a - a * b)), rng.uniform(0.5, 2, len(a))
    ours = serving.quadratic(list(features), **vars(chances.logistic(list(features), hits, counts)))
    design = np.column_stack([a, b, a * a, a * b, b * b])
    theirs = LogisticRegression(C=1e6, tol=1e-8).fit(design, hits, counts).decision_function(design)
    np.testing.assert_allclose(ours, theirs, atol=0.02)


def test_a_users_own_hits_do_not_flatter_their_cross_fitted_chances():
    pool, test = noise_pool(), SPLIT.test()
    without = test.select((test.users != 0) | (np.arange(len(test)) == 0))
    worth = Worth(strength=0)
    trainings = [Training(pool, 10, stream(0), Evidence(pool, own)) for own in (test, without)]
    first, second = (worth.trials(training)(worth)(60).places for training in trainings)
    assert (first[::3] == second[::3]).all() and (first != second).any()


@given(seeds)
def test_neighbours_equal_a_plain_loop_and_need_three_users(seed):
    rated = random_table(seed, users=25) > 0
    expected = np.zeros((16, 16))
    for first, second in combinations(range(15), 2):
        both = rated[:, first] & rated[:, second]
        if both.sum() >= 3:
            sizes = np.sqrt((rated[:, first].sum() + 1) * (rated[:, second].sum() + 1))
            expected[first, second] = expected[second, first] = np.sum(rated[both].sum(axis=1) ** -0.5) / sizes
    nearest, closeness = affinity.neighbours(from_dense(rated))
    ours = np.zeros((16, 16))
    np.put_along_axis(ours, nearest, closeness, axis=1)
    np.testing.assert_allclose(ours, 16 * expected / expected[expected > 0].mean(), atol=0.501)
    assert ((ours > 0) == (expected > 0)).all()


def test_vectors_point_as_the_singular_vectors_do_and_rare_items_have_none():
    rng = np.random.default_rng(0)
    rated = rng.random((400, 17)) < np.where(np.arange(400)[:, None] % 4 == np.arange(17) % 4, 0.8, 0.05)
    rated[:, 16] = np.arange(400) < 2
    scaled = rated / np.sqrt(np.maximum(1, rated.sum(axis=1, keepdims=True)) * (rated.sum(axis=0) + 1))
    theirs = np.linalg.svd(scaled[:, :16])[2][:4].T
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
    ours = affinity.vectors(from_dense(rated)) / 127
    np.testing.assert_allclose(ours[:16] @ ours[:16].T, theirs @ theirs.T, atol=0.02)
    assert not ours[16:].any()


def test_affinities_equal_dense_products():
    pool = noise_pool()
    train, items = pool.history, pool.lists.items
    (nearest, closeness), vectors = affinity.neighbours(train), affinity.vectors(train)
    table, owned = np.zeros((len(nearest),) * 2), np.pad(train.pattern.toarray(), ((0, 0), (0, 1)))
    np.put_along_axis(table, nearest, closeness, axis=1)
    tastes = owned @ vectors
    expected = [owned @ table, owned @ table.T, tastes / np.linalg.norm(tastes, axis=1, keepdims=True) @ vectors.T]
    arguments = items, train.indptr, train.items, nearest, closeness, vectors, 2.0**14
    ours = affinity.affinities(*arguments)
    assert (ours == serving.Loops().affinities(*arguments)).all()
    ours[2] /= 2**14
    np.testing.assert_allclose(ours, np.take_along_axis(np.array(expected), items[None], axis=2), atol=0.05)


def test_of_two_equally_popular_items_the_recent_one_trends():
    train = replace(from_dense(np.ones((4, 2))), times=np.array([1.0, 9] * 4))
    old, recent, _ = facts_of(train, False).per_item["trend"]
    assert old < 0 < recent


def test_better_ranking_leans_no_further_to_popular_items_unless_it_may():
    pool = noise_pool()
    training, train = Training(pool, 10, stream(0), Evidence(pool, SPLIT.test())), pool.history
    held, free = (Worth(strength=0.1, restrained=one).fit(training).rerank(pool, 10).items for one in (True, False))
    for statistic, places in ((train.popularity, 10), (train.blockbusters, 3)):
        own, with_restraint, without = (statistic[lists[:, :places]].sum() for lists in (pool.lists.items, held, free))
        assert with_restraint <= own < without


def test_an_item_that_nobody_wants_gains_nothing_from_being_rare():
    """Item 2 is as rare as item 1, but far down every user's candidates."""
    items, found = np.tile(np.arange(3, dtype=np.int32), (50, 1)), np.tile(np.float32([0.2, 0.1, 0.0001]), (50, 1))
    found[5:, 1] = 0.001
    offers, worth = Offers(items, found, np.ones(50, dtype=int)), Worth(strength=3, restrained=False)
    pool = Pool(Lists(items, found), from_dense(np.ones((50, 3))))
    lists = offers.lists(worth._weights(Training(pool, 1, stream(0)), offers), worth.strengths, 1)
    assert lists.ravel().tolist() == [1] * 5 + [0] * 45


def test_a_tastes_limit_is_found_where_its_bound_meets_the_budget():
    limit = TasteLimit(0.04)
    for strength in (0, 1, 4, 4, 4, 4, 4):
        own = limit.below(strength)
        limit.record(own, 0.04 * own - 0.06)
    assert limit.is_found and 2.1 < limit.below(10) <= 2.5


def test_a_taste_that_loses_at_once_is_left_alone_and_tried_again_later():
    limit = TasteLimit(0.04)
    assert not limit.record(limit.below(0), 0.1)
    assert (limit.below(0), limit.below(1)) == ("off", 1)


def summary(*rerank):
    return api.accuracy(api.Setup(SMALL_NAME, "ease", rerank=rerank, holdout=0.2, relevant="any"))["table14_summary"]


@pytest.mark.parametrize(
    ("goal", "sign"),
    [
        ("items_hit", 1),
        ("hit_gini", -1),
        ("gini", -1),
        ("tail_share", 1),
        ("items_recommended", 1),
        ("avg_popularity", -1),
    ],
)
def test_more_strength_serves_the_goal(goal, sign):
    values = summary(*(f"worth:goal={goal},strength={strength}" for strength in (0, 1, 3)))[goal][1:]
    assert (sign * np.diff(values) >= 0).all() and values[1] != values[3]


@pytest.mark.parametrize("spec", ["worth:order=kept,strength=0", "worth:niche=off,diverse=off,blockbuster=off"])
def test_settings_that_leave_the_lists_alone(spec):
    rows = summary(spec)[["ndcg_all", "gini"]]
    assert rows.iloc[0].equals(rows.iloc[1])


def test_it_works_without_evidence_and_in_a_simulation():
    pool = Pool(Lists(np.arange(10, dtype=np.int32)[None], -np.arange(10.0)[None]), from_dense([[0] * 10 + [1]]))
    assert Worth(strength=0).fit(Training(pool, 3, stream(0))).rerank(pool, 3).items.tolist() == [[0, 1, 2]]
    rows = api.simulate(api.Setup(SMALL_NAME, "ease", rerank=["worth:strength=2"]), iters=3)["simulation_summary"]
    assert rows["gini_last"][1] < rows["gini_last"][0]


def test_groups_are_missed_only_where_they_would_be_weighed():
    pool = Pool(Lists(np.arange(10, dtype=np.int32)[None], -np.arange(10.0)[None]), from_dense([[0] * 10 + [1]]))
    training = Training(pool, 3, stream(0))
    assert Worth(strength=0, over="groups").fit(training).rerank(pool, 3).items.tolist() == [[0, 1, 2]]
    with pytest.raises(ModelError, match="no groups to weigh"):
        Worth(over="groups").fit(training)


def test_the_active_users_are_the_same_share_of_a_grown_user_base():
    pool = noise_pool()
    earlier, relevant = pool.of_users(np.arange(100)), SPLIT.test().of_users(np.arange(100))
    evidence = Evidence(earlier, relevant.select(relevant.users < 25))
    assert Worth().fit(Training(pool, 10, stream(0), evidence)).state.numbers["active_users"] == pytest.approx(50)
