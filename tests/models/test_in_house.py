"""The in-house models against plain loops, their objectives, and hand-worked cases."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from scipy import sparse, stats

from recbias_cli.models import bpr, koren
from recbias_cli.models.algebra import packed_outer, solve_packed, sparse_dot
from recbias_cli.models.ease import invert_in_place
from recbias_cli.models.fitted import FittedModel
from recbias_cli.models.fm import FmParameters
from recbias_cli.models.rank_als import Steps
from recbias_cli.numerics import stream
from recbias_cli.running.algorithms import parse
from tests.support import from_dense, random_table, seeds

TABLE = random_table(3, users=8, items=10)
DATA = from_dense(TABLE)
RATED = TABLE > 0


def scores(spec, data=DATA):
    return FittedModel(parse(spec).model.instance, data, stream(0)).score(np.arange(data.n_users))


def slopes(objective, point, step=1e-5):
    """Central finite differences."""
    shifts = np.eye(point.size).reshape(-1, *point.shape) * step
    return np.array([objective(point + shift) - objective(point - shift) for shift in shifts]).reshape(point.shape) / (
        2 * step
    )


@given(seeds)
def test_the_shared_algebra_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    table, vectors, right = random_table(seed, density=0.7), rng.normal(size=(15, 4)), rng.normal(size=(12, 4))
    packed = sparse_dot(sparse.csr_array(table), packed_outer(vectors))
    expected = [
        np.linalg.solve(vectors.T * row @ vectors + np.eye(4), own) for row, own in zip(table, right, strict=True)
    ]
    np.testing.assert_allclose(solve_packed(packed, np.ones(4), right), expected, atol=1e-9)


def test_gibbs_draws_have_the_inverse_matrix_as_covariance():
    noise = np.random.default_rng(0).standard_normal((200_000, 2))
    draws = solve_packed(np.tile([2.0, 1, 3], (len(noise), 1)), np.zeros(2), np.zeros_like(noise), noise)
    np.testing.assert_allclose(np.cov(draws.T), np.linalg.inv([[2, 1], [1, 3]]), atol=0.01)


def test_weighted_average_equals_a_plain_loop():
    user_weight, item_weight = np.full(8, 0.5), np.full(10, 0.5)
    of_user, of_item = TABLE.sum(axis=1) / RATED.sum(axis=1), TABLE.sum(axis=0) / RATED.sum(axis=0)
    for user, item in np.tile(np.argwhere(RATED)[stream(0).permutation(len(DATA))], (20, 1)):
        error = TABLE[user, item] - user_weight[user] * of_user[user] - item_weight[item] * of_item[item]
        user_weight[user] += 0.002 * (error - 0.08 * user_weight[user])
        item_weight[item] += 0.002 * (error - 0.08 * item_weight[item])
    np.testing.assert_allclose(
        scores("weighted-avg"), (user_weight * of_user)[:, None] + item_weight * of_item, rtol=1e-6
    )


def test_rf_rec_by_hand():
    # The user gave 5, 5, 2 (mean 4): weights 1, 2, 1, 2, 3. The last item has one 2: weights 1, 3, 1, 1, 1.
    assert scores("rf-rec:rate=0", from_dense([[5, 5, 2]]))[0, 2] == pytest.approx(0.6 * 31 / 9 + 0.4 * 19 / 7)


def test_a_koren_step_follows_the_gradient_of_its_squared_error():
    rng, rate = np.random.default_rng(0), 1e-3
    start, (centred, residuals) = rng.normal(0, 0.5, (3, 4, 2)), rng.normal(size=(2, 4))

    def loss(qxy):
        p = (residuals[:, None] * qxy[1] + qxy[2]).sum(axis=0) / 2
        return np.sum((centred - qxy[0] @ p) ** 2) / 2 + 0.3 * np.sum(qxy**2) / 2

    moved, single = start.astype(np.float32), np.float32
    profile = np.array([0]), np.array([0, 4], np.int32), np.arange(4, dtype=np.int32)
    koren._epoch(*profile, centred, single(residuals), np.zeros(1), np.zeros(4), moved, single(rate), single(0.3))
    np.testing.assert_allclose((start - moved) / rate, slopes(loss, start), atol=0.01)


def test_fm_als_ends_at_a_minimum_and_knows_its_error():
    state = FmParameters(DATA, 2, 0.3, stream(0))

    def errors(users, items):
        fitted = DATA.mean + state.intercept + users[:, :1] + items[:, 0] + users[:, 1:] @ items[:, 1:].T
        return (TABLE - fitted)[RATED]

    def loss(both):
        return np.sum(errors(both[:8], both[8:]) ** 2) + 0.7 * np.sum(both**2)

    state.sweep(np.full(3, 0.7), np.zeros(3), 2.0, stream(1))
    assert state.squared_error == pytest.approx(np.sum(errors(*state.sides) ** 2), rel=1e-5)
    for _ in range(1000):
        state.sweep(np.full(3, 0.7), np.zeros(3))
    assert np.abs(slopes(loss, np.vstack(state.sides))).max() < 1e-3
    assert abs(errors(*state.sides).mean()) < 1e-5


def test_bpr_steps_equal_a_plain_loop():
    rng = np.random.default_rng(0)
    p, q = rng.normal(0, 0.3, (2, 3, 16))
    triples, bias = np.array([[0, 1, 0], [1, 2, 0], [2, 0, 1]], dtype=np.uint32), np.zeros(3)
    ours = [np.float32(part) for part in (p, q, bias)]
    bpr._climb(triples, *ours, np.float32([0.1, 0.2, 0.05]), (0,), None, None)
    for u, i, j in triples.T:
        weight = 1 / (1 + np.exp(bias[i] - bias[j] + p[u] @ (q[i] - q[j])))
        p[u], q[i], q[j], bias[i], bias[j] = (
            p[u] + 0.1 * (weight * (q[i] - q[j]) - 0.2 * p[u]),
            q[i] + 0.1 * (weight * p[u] - 0.2 * q[i]),
            q[j] + 0.1 * (-weight * p[u] - 0.05 * q[j]),
            bias[i] + 0.1 * (weight - 0.2 * bias[i]),
            bias[j] + 0.1 * (-weight - 0.05 * bias[j]),
        )
    for mine, expected in zip(ours, (p, q, bias), strict=True):
        np.testing.assert_allclose(mine, expected, atol=1e-6)


def test_a_weighted_pda_step_is_the_gradient_of_its_loss():
    vectors, weights, scales = np.random.default_rng(1).normal(0, 0.4, (3, 16)), [2.5, 0.4], [0.3, 0.8]

    def objective(user, liked, other):
        """Equation 9 of Zhang et al. 2021, weighted as in Saito 2020."""
        scores = [np.exp(x) if x <= 0 else x + 1 for x in (user @ liked, user @ other)]
        return -weights[0] * np.log1p(np.exp(scores[1] * scales[1] - scores[0] * scales[0]))

    for start in (vectors, vectors * [[-1], [1], [1]]):
        p, q, triple = np.float32(start[:1]), np.float32(start[1:]), np.uint32([[0], [0], [1]])
        bpr._climb(triple, p, q, np.float32([0, 0]), np.float32([1, 0, 0]), (0,), *np.float32([weights, scales]))
        shifts = 1e-6 * np.eye(48).reshape(48, 3, 16)
        gradient = [(objective(*(start + shift)) - objective(*(start - shift))) / 2e-6 for shift in shifts]
        np.testing.assert_allclose((np.vstack([p, q]) - start).ravel(), gradient, atol=1e-5)


def test_propensity_weights_by_hand():
    """Popularity 3, 1, 1. The users' mean weights are 2/3, 2/3 and 1/3."""
    data = from_dense([[1, 1, 0], [1, 0, 1], [1, 0, 0]])
    np.testing.assert_allclose(bpr.Bpr(ips=1, ips_cap=1.5).step_weights(data), [0.6, 1.5, 1.5])


def test_pda_gives_popularity_back_to_the_scores_of_pd():
    pd_scores, adjusted = (scores(f"bpr:epochs=5,pda=0.2,pda_keep={keep}") for keep in (0, 0.3))
    shares = RATED.sum(axis=0) / RATED.sum(axis=0).max()
    np.testing.assert_allclose(adjusted, np.where(pd_scores > 0, pd_scores + 1, np.exp(pd_scores)) * shares**0.3, 1e-5)


def test_implicit_knn_sums_cosines():
    cosines = RATED.T.astype(float) @ RATED / np.sqrt(np.outer(RATED.sum(axis=0), RATED.sum(axis=0)))
    expected = RATED @ cosines / RATED.sum(axis=0) ** 0.3
    np.testing.assert_allclose(np.nan_to_num(scores("implicit-knn:gamma=0.3")), expected, rtol=1e-5)


@pytest.mark.parametrize("heavy_users", [0, 1, 2])
def test_rp3beta_keeps_each_items_best_weights_beside_users_who_have_everything(heavy_users):
    x = np.random.default_rng(0).random((60, 900)) < 0.006
    x[:heavy_users] = np.random.default_rng(1).random((heavy_users, 900)) < 0.9
    x = x[x.any(axis=1)][:, x.any(axis=0)].astype(float)
    n, d = x.sum(axis=0), x.sum(axis=1)
    weights = (x / n).T @ (x / d[:, None]) / n**0.5 * (1 - np.eye(len(n)))
    ours = FittedModel(parse("rp3beta:neighbours=4").model.instance, from_dense(x), stream(0)).model.weights.toarray()
    np.testing.assert_allclose(np.sort(ours)[:, -4:], np.sort(weights)[:, -4:])
    np.testing.assert_allclose(ours[ours > 0], weights[ours > 0])


@pytest.mark.parametrize("omegas", [(0, 0), (1.2, 0), (0.5, 2.5)])
def test_the_sampler_draws_as_equation_3_says(omegas):
    table = random_table(5, users=6, items=30)
    table[0] = 3  # this user has no other item to draw
    data = from_dense(table)
    sampler, ascending = bpr.Sampler(data, *omegas), np.argsort(data.popularity, kind="stable")
    users, *drawn = sampler.draw(300_000, stream(0))
    assert users.min() == 1
    assert stats.chisquare(np.bincount(users)[1:]).pvalue > 1e-4
    for user in range(1, 6):
        lists = ascending[table[user, ascending] > 0], ascending[table[user, ascending] == 0][::-1]
        for items, places, omega in zip(lists, drawn, omegas, strict=True):
            counts = np.bincount(ascending[places[users == user]], minlength=30)[items]
            edges = np.arange(len(items) + 1)
            chances = np.diff(stats.norm.cdf(edges, scale=len(items) / omega) if omega else edges)
            assert counts.sum() == np.sum(users == user)
            assert stats.chisquare(counts, counts.sum() * chances / chances.sum()).pvalue > 1e-4


@pytest.mark.parametrize("penalty", [{}, {"score": 3.0}, {"lapdq": 3.0}])
def test_rank_als_steps_against_finite_differences(penalty):
    head, same = DATA.head, DATA.head[:, None] == DATA.head

    def objective(p, q):
        predicted = p @ q.T
        errors, gaps = predicted - TABLE, predicted[:, head, None] - predicted[:, None, ~head]
        total = np.sum(RATED[:, :, None] * (errors[:, :, None] - errors[:, None, :]) ** 2)
        total += penalty.get("score", 0) / 10 * RATED.sum(axis=1) @ (gaps**2).sum(axis=(1, 2))
        return total + penalty.get("lapdq", 0) * np.trace(q.T @ (np.diag(same.sum(axis=1)) - same) @ q)

    steps, q = Steps(DATA, **penalty), np.random.default_rng(0).normal(size=(10, 3))
    p = steps.users(q)
    assert np.abs(slopes(lambda p: objective(p, q), p)).max() < 1e-4
    for item, moved in enumerate(steps.items(p, q)):
        only_this = np.where(np.arange(10)[:, None] == item, moved, q)
        assert np.abs(slopes(lambda q: objective(p, q), only_this)[item]).max() < 1e-4


def test_ease_solves_a_ridge_regression_per_item():
    weights = np.zeros((10, 10))
    for item in range(10):
        others = np.delete(RATED, item, axis=1).astype(float)
        weights[np.arange(10) != item, item] = np.linalg.solve(
            others.T @ others + 2 * np.eye(9), others.T @ RATED[:, item]
        )
    np.testing.assert_allclose(scores("ease:lambda=2"), RATED @ weights, atol=1e-6)


def test_rp3beta_is_a_three_step_walk():
    to_items, to_users = (RATED / RATED.sum(axis=1, keepdims=True)) ** 0.8, (RATED / RATED.sum(axis=0)).T ** 0.8
    weights = to_users @ to_items / RATED.sum(axis=0) ** 0.5 * (1 - np.eye(10))
    np.testing.assert_allclose(np.nan_to_num(scores("rp3beta:alpha=0.8")), to_items @ weights, rtol=1e-5)


def test_content_by_hand():
    data = replace(
        from_dense([[5, 5, 1, 0, 0], [0, 0, 0, 3, 3]]), texts=np.array(["war", "love", "cats", "war", ""], object)
    )
    np.testing.assert_allclose(scores("content", data)[0], [0.5**0.5, 0.5**0.5, 0, 0.5**0.5, np.nan], rtol=1e-6)


@pytest.mark.parametrize("shape", [(12, 15), (15, 12)])
@pytest.mark.parametrize("alpha", [0, -0.3])
def test_normalised_ease_follows_its_equations_with_more_users_or_more_items(shape, alpha, monkeypatch):
    monkeypatch.setattr("recbias_cli.models.ease.TILE", 5)
    x = (random_table(0, *shape) > 0).astype(float)
    n, d = x.sum(axis=0), x.sum(axis=1)
    p = np.linalg.inv(x.T @ np.diag(d**-0.4) @ x + np.diag(2 + n * 0.2 / 0.8))
    weights = np.diag(n**alpha) @ (np.eye(len(p)) - p / np.diag(p)) @ np.diag(n**-0.5)
    model = parse(f"ease:lambda=2,alpha={alpha},beta=0.4,gamma=0.5,dropout=0.2").model.instance
    np.testing.assert_allclose(
        FittedModel(model, from_dense(x), stream(0)).score(np.arange(len(x))), x @ weights, atol=1e-5
    )


@pytest.mark.parametrize("tile", [3, 7, 100])  # by the sweep operator, and by LAPACK with several tiles and with one
def test_a_matrix_is_inverted_from_its_lower_triangle(tile, monkeypatch):
    monkeypatch.setattr("recbias_cli.models.ease.TILE", tile)
    root = np.random.default_rng(0).normal(size=(40, 60))
    lower = np.tril(root @ root.T)
    invert_in_place(lower)
    np.testing.assert_allclose(lower, np.linalg.inv(root @ root.T), atol=1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        invert_in_place(-np.eye(40))
