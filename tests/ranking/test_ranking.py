import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

from recbias_cli.numerics import stream
from recbias_cli.ranking import yardsticks
from recbias_cli.ranking.base import Chooser, Pool, Training
from recbias_cli.ranking.compiled import COMPILED
from recbias_cli.ranking.pba import Pba
from recbias_cli.ranking.pricing import settled_prices
from recbias_cli.ranking.ranker import Lists, hide_seen, top_n
from recbias_cli.ranking.registry import RERANKERS
from tests.support import from_dense, random_table, seeds

CHOOSERS = [name for name, kind in RERANKERS.items() if issubclass(kind, Chooser)]
N = 4


def pool_of(seed, ties=False):
    """Candidates of which some users have fewer than N, or none."""
    rng, train = np.random.default_rng(seed), from_dense(random_table(seed, items=20))
    scores = rng.uniform(1, 5, (12, 20)).astype(np.float32)
    scores[rng.random(scores.shape) < np.array([1, 0.85, 0.5] + [0] * 9)[:, None]] = np.nan
    hide_seen(scores, train, slice(0, 12))
    return Pool(top_n(scores.round() if ties else scores, 10), train, rated=True)


def reranked(reranker, pool):
    return reranker.fit(Training(pool, N, stream(0))).rerank(pool, N)


def rows(items):
    return [[item for item in row if item >= 0] for row in items.tolist()]


def unit(values):
    low, high = min(values, default=0), max(values, default=0)
    return [(value - low) / (high - low) if high > low else 0 for value in map(float, values)]


def profile(train, user):
    return train.items[train.users == user].tolist()


@given(seeds, st.sampled_from([1, 5, 12, 30, 40]), st.sampled_from([9, 33, 300, 1100]))
def test_the_ranker_equals_a_sort(seed, n, items):
    scores = np.random.default_rng(seed).choice([np.nan, *range(-1, items // 3)], (5, items)).astype(np.float32)
    expected = [sorted(np.flatnonzero(~np.isnan(row)), key=lambda item: (-row[item], item))[:n] for row in scores]
    assert rows(top_n(scores, n).items) == expected


@given(seeds)
def test_yardsticks_hold_distinct_unseen_items(seed):
    train = from_dense(random_table(seed, density=0.6))
    scores = np.tile(train.popularity.astype(np.float32), (12, 1))
    hide_seen(scores, train, slice(0, 12))
    assert (yardsticks.most_popular(train, 6) == top_n(scores, 6).items).all()
    for user, row in enumerate(rows(yardsticks.at_random(train, 6, stream(seed)))):
        assert len(set(row) - set(profile(train, user))) == len(row) == min(6, 15 - train.profile_sizes[user])


@pytest.mark.parametrize("name", CHOOSERS)
@given(seed=seeds, ties=st.booleans())
def test_strength_0_changes_nothing(name, seed, ties):
    pool = pool_of(seed, ties)
    assert (reranked(RERANKERS[name](strength=0), pool).items == pool.lists.items[:, :N]).all()


def greedy(pool, value):
    """For each user, N times the candidate with the highest value(user, item, scaled score, items so far)."""
    lists = []
    for user, items in enumerate(rows(pool.lists.items)):
        score, chosen = dict(zip(items, unit(pool.lists.scores[user, : len(items)].astype(float)), strict=True)), []
        for _ in items[:N]:
            left = [item for item in items if item not in chosen]
            chosen.append(left[np.argmax([round(value(user, item, score[item], chosen), 9) for item in left])])
        lists.append([item for item in items if item in chosen])
    return lists


def reference(name, pool, strength):
    train, candidates = pool.history, rows(pool.lists.items)

    def shares(items, classes):
        return np.bincount(classes[items].astype(int), minlength=3) / max(1, len(items))

    def xquad(user, item, score, chosen):
        wanted, held = (shares(items, train.head)[int(train.head[item])] for items in (profile(train, user), chosen))
        return (1 - strength) * score + strength * wanted * np.prod([1 - held for _ in chosen])  # equation 4

    def calibrated(user, item, score, chosen):
        wanted, held = (shares(items, train.popularity_class) for items in (profile(train, user), [*chosen, item]))
        return (1 - strength) * score - strength * np.nan_to_num(jensenshannon(wanted, held, base=2)) ** 2

    def discount(user, item, score, chosen):
        return score - strength * unit(np.log1p(train.popularity[candidates[user]]))[candidates[user].index(item)]

    def gems(user, item, score, chosen):
        own = train.values[train.items == item]
        loved = (np.sum(own == 5) + 10 * np.mean(train.values == 5)) / (len(own) + 10)
        return (1 - strength) * score + strength * loved * (not train.head[item])

    if name != "exposure":
        return greedy(pool, {"xquad": xquad, "calibrated": calibrated, "discount": discount, "gems": gems}[name])
    price = RERANKERS[name](strength=strength).fit(Training(pool, N, stream(0))).state.per_item["price"]
    return greedy(pool, lambda user, item, score, chosen: (1 - strength) * score - strength * price[item])


@pytest.mark.parametrize("name", CHOOSERS)
@given(seed=seeds, strength=st.sampled_from([0.13, 0.47, 0.91]))
def test_a_re_ranker_equals_its_plain_loop(name, seed, strength):
    pool = pool_of(seed)
    assert rows(reranked(RERANKERS[name](strength=strength), pool).items) == reference(name, pool, strength)


@pytest.mark.parametrize("name", RERANKERS)
@given(seed=seeds)
def test_a_fitted_re_ranker_gives_a_user_the_same_list_alone_as_with_everyone(name, seed):
    pool = pool_of(seed)
    fitted = RERANKERS[name]().fit(Training(pool, N, stream(0)))
    for user, together in enumerate(rows(fitted.rerank(pool, N).items)):
        own = Lists(pool.lists.items[[user]], pool.lists.scores[[user]])
        assert rows(fitted.rerank(Pool(own, pool.history.of_users([user]), rated=True), N).items) == [together]


def test_prices_settle_where_the_showings_call_for_them():
    """Demand that falls in a line, 10 (1 - p), meets the price s / 20 at p = 1/3."""
    prices = settled_prices(lambda prices: 10 * (1 - prices), lambda shown: shown / 20, 2)
    np.testing.assert_allclose(prices, 1 / 3, atol=1e-3)


def test_the_pba_gradient_against_finite_differences():
    scores, pop = np.array([[5, 4.5, 4, 2, 1, 0.5]]), np.random.default_rng(0).random((1, 6))
    x, later = (
        COMPILED.descend(scores, pop, np.array([6]), np.array([0.9]), 3, 0.3, 0.05, steps)[0] for steps in (4, 5)
    )

    def equation_8(x):
        return (np.mean(((scores + x) * pop)[0, :3]) - 0.9) ** 2 + 0.3 * np.sum(x**2)

    expected = [(equation_8(x + shift) - equation_8(x - shift)) / 2e-6 for shift in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(2 * (x - later) / 0.05, expected, atol=1e-8)


@given(seeds)
def test_pba_equals_its_plain_loop(seed):
    pool = pool_of(seed)
    ours, offsets = Pba(lambda_=0.05, steps=80).fit(Training(pool, N, stream(0))).adjust(pool, N)
    train = pool.history
    pop = train.popularity / train.popularity.max()
    for user, items in enumerate(rows(pool.lists.items)):
        scores, x = pool.lists.scores[user, : len(items)], np.zeros(len(items))
        user_bias = np.mean(train.values[train.users == user] * pop[profile(train, user)])
        for _ in range(80 if items else 0):
            listed, step = np.argsort(-(scores + x))[:N], 0.05 * x
            step[listed] += (
                (np.mean((scores + x)[listed] * pop[items][listed]) - user_bias) * pop[items][listed] / len(listed)
            )
            x -= 0.05 * step
        np.testing.assert_allclose(offsets[user, : len(items)], x, atol=1e-9)
        assert rows(pool.lists_of(ours).items)[user] == [items[place] for place in np.argsort(-(scores + x))[:N]]


def test_pba_without_a_step_changes_nothing():
    pool = pool_of(0, ties=True)
    assert (reranked(Pba(steps=0), pool).items == pool.lists.items[:, :N]).all()
