"""Block scores against stock Surprise, fitted on its own Trainset and asked pair by pair."""

import numpy as np
import pytest
import surprise

from recbias_cli.models.fitted import FittedModel
from recbias_cli.models.similarity import Similarities
from recbias_cli.numerics import stream
from recbias_cli.running.algorithms import parse
from tests.support import from_dense, random_table

DATA = from_dense(random_table(0, users=140, items=135, density=0.12))  # more than one tile each way, with many ties


def stock_trainset(data):
    by_user, by_item = ({key: [] for key in range(count)} for count in (data.n_users, data.n_items))
    for user, item, value in zip(data.users.tolist(), data.items.tolist(), data.values.tolist(), strict=True):
        by_user[user].append((item, value))
        by_item[item].append((user, value))
    same = [{key: key for key in side} for side in (by_user, by_item)]
    return surprise.Trainset(by_user, by_item, data.n_users, data.n_items, len(data), data.scale, *same)


def knn(kind, k, name, user_based=True, min_support=3):
    return kind(k=k, sim_options={"name": name, "user_based": user_based, "min_support": min_support}, verbose=False)


def compare(spec, stock, data=DATA):
    fitted = FittedModel(parse(spec).model.instance, data, stream(0))
    trainset, ours = stock_trainset(data), fitted.model.algo
    visits = list(ours.trainset.all_ratings())
    assert sorted(visits) == list(trainset.all_ratings())
    trainset.all_ratings = lambda: iter(visits)  # the same order of descent, and the same start
    stock.random_state = getattr(ours, "random_state", None)
    stock.fit(trainset)
    answers = [stock.predict(user, item, clip=False) for user in range(data.n_users) for item in range(data.n_items)]
    expected = np.array([np.nan if answer.details["was_impossible"] else answer.est for answer in answers])
    return fitted.score(np.arange(data.n_users)).ravel(), expected, answers


@pytest.mark.parametrize(
    ("spec", "stock"),
    [
        ("funk-svd", surprise.SVD(100, 50, False, ((DATA.mean - 1) / 100) ** 0.5, 0.0015)),
        ("svd", surprise.SVD()),
        ("svdpp", surprise.SVDpp()),
        ("nmf", surprise.NMF()),
        ("baseline", surprise.BaselineOnly(verbose=False)),
        ("co-clustering", surprise.CoClustering()),
        ("slope-one:weighted=false", surprise.SlopeOne()),
        ("knn-baseline", surprise.KNNBaseline(verbose=False)),
        ("user-knn:fallback=true", knn(surprise.KNNWithMeans, 100, "pearson")),
        ("item-knn:fallback=true", knn(surprise.KNNWithMeans, 100, "cosine", False)),
        ("user-knn:fallback=true,neighbours=3,min_support=2", knn(surprise.KNNWithMeans, 3, "pearson", True, 2)),
        ("item-knn:fallback=true,neighbours=5,min_support=1", knn(surprise.KNNWithMeans, 5, "cosine", False, 1)),
        ("surprise:KNNBasic:k=4", surprise.KNNBasic(k=4, verbose=False)),
        ("surprise:KNNBasic:min_k=6", surprise.KNNBasic(min_k=6, verbose=False)),
        ("surprise:KNNWithZScore:k=4,sim_options.user_based=false", knn(surprise.KNNWithZScore, 4, "msd", False, 1)),
        ("surprise:SVD:n_factors=5", surprise.SVD(5)),
    ],
)
def test_block_scores_equal_stock_surprise(spec, stock):
    ours, expected, _ = compare(spec, stock)
    np.testing.assert_allclose(ours, expected, atol=2e-5)


def test_by_default_a_knn_without_a_neighbour_has_no_opinion():
    ours, expected, answers = compare("item-knn", knn(surprise.KNNWithMeans, 100, "cosine", False))
    alone = np.array([answer.details["actual_k"] == 0 for answer in answers])
    assert alone.any()
    np.testing.assert_allclose(ours, np.where(alone, np.nan, expected), atol=2e-5)


@pytest.mark.parametrize("measure", ["cosine", "pearson", "msd"])
@pytest.mark.parametrize("by_products", [False, True])
@pytest.mark.parametrize("step", [1, 0.5])
def test_similarities_equal_surprises_to_the_last_bit(measure, by_products, step, monkeypatch):
    monkeypatch.setattr("recbias_cli.models.similarity.SIMD_GAIN", 1000 * by_products)
    data = from_dense(random_table(0, users=140, items=135, density=0.12, step=step))
    stock = getattr(surprise.similarities, measure)(data.n_users, stock_trainset(data).ir, 2)
    ours = Similarities(data.matrix, measure, 2)
    assert ours.by_products == by_products
    np.testing.assert_array_equal(ours[np.arange(data.n_users)], stock)


@pytest.mark.parametrize("factor", [0.1, 1000])
def test_ratings_that_single_precision_would_round_are_not_multiplied(factor):
    assert not Similarities(DATA.matrix * factor, "pearson", 2).by_products


def test_an_all_zero_profile_has_no_cosine():
    data = from_dense([[1, 1], [2, 3]])
    assert Similarities(data.filled(np.array([0.0, 0, 2, 3])), "cosine", 1)[np.array([0])].tolist() == [[1, 0]]


def test_weighted_slope_one_keeps_half_stars():
    table = random_table(1, step=0.5, density=0.25)
    expected = np.full(table.shape, np.nan)
    for user, item in np.ndindex(table.shape):
        votes = [
            table[user, other] + row[item] - row[other]
            for other in np.flatnonzero(table[user])
            for row in table
            if row[item] and row[other]
        ]
        expected[user, item] = np.mean(votes) if votes else np.nan
    ours = FittedModel(parse("slope-one").model.instance, from_dense(table), stream(0)).score(np.arange(len(table)))
    np.testing.assert_allclose(ours, expected, rtol=1e-6)
