from dataclasses import replace
from math import log2

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import roc_auc_score

from recbias_cli.data.ratings import Head
from recbias_cli.metrics.accuracy import block_auc
from recbias_cli.metrics.bias import overlap
from recbias_cli.metrics.concentration import binned_gini, gini_index
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.intervals import estimate
from recbias_cli.metrics.registry import METRICS, select
from recbias_cli.metrics.shown import Fold, Predictions, Protocol, ShownLists
from recbias_cli.metrics.significance import bonferroni, paired_t_test
from recbias_cli.ranking.ranker import top_n
from tests.support import SMALL, from_dense, random_table, seeds

# Popularity 3, 2, 1, 1, 1: the head is item 0, and the three classes are {0}, {1, 2, 3} and {4}.
TRAIN = from_dense([[5, 3, 0, 0, 0], [4, 0, 2, 0, 0], [3, 0, 0, 0, 0], [0, 5, 0, 4, 1]])
TEST = from_dense([[0, 0, 5, 2, 5], [0, 3, 0, 0, 0], [0] * 5, [5, 0, 0, 0, 0]])
LISTS = np.array([[3, 2], [1, -1], [0, 2]])  # of users 0, 1 and 3
SCORES = np.array([4, 7, np.nan, 2, 5])  # of the five test ratings
WORDS = np.array(["war", "love", "war", "cats", "dogs"], dtype=object)
DISCOUNT = 1 / log2(3)
BY_HAND = {
    "rmse": ((1 + 9 + (5 - 27 / 8) ** 2 + 1 + 0) / 5) ** 0.5,
    "mae": (1 + 3 + (5 - 27 / 8) + 1 + 0) / 5,
    "prediction_coverage": 4 / 5,
    "precision_ts": (1 / 2 + 1) / 2,
    "recall_ts": (1 / 2 + 1) / 2,
    "f1_ts": (1 / 2 + 1) / 2,
    "ndcg_ts": ((4 + 32 * DISCOUNT) / (32 + 32 * DISCOUNT) + 1 + 1) / 3,
    "precision_all": 1 / 2,
    "recall_all": (1 / 2 + 1) / 2,
    "f1_all": (1 / 2 + 2 / 3) / 2,
    "ndcg_all": (DISCOUNT / (1 + DISCOUNT) + 1) / 2,
    "mrr": (1 / 2 + 1) / 2,
    "head_recall": 1,
    "tail_recall": 1 / 2,
    "avg_popularity": (1 + 2 + 2) / 3,
    "avg_rating": (3 + 4 + 3) / 3,
    "rating_variance": (0 + 1 + 1 / 3) / 3,
    "items_recommended": 4,
    "catalogue_share": 4 / 5,
    "gini": (-2 + 0 + 2 + 8) / 25,
    "gini_binned": (0 + 0 + 6) / 15,
    "diversity": 1 / ((0 + 1) / 2),
    "tail_share": (1 + 1 + 1 / 2) / 3,
    "tail_items": 3,
    "list_overlap": (0 + 1 + 0) / 3 / (5 / 3),
    "ilbu": (1 + 0) / 2,
    "entropy": -(3 * 0.2 * log2(0.2) + 0.4 * log2(0.4)),
    "novelty": (2 + 1 + (log2(4 / 3) + 2) / 2) / 3,
    "popularity_lift": 5 / (5 / 2 + 2 + 4 / 3) - 1,
    "upd": (2 * jensenshannon([1, 1, 0], [0, 1, 0], 2) ** 2 + jensenshannon([0, 2, 1], [1, 1, 0], 2) ** 2) / 3,
    "pop_rsp": (1 - 4 / 7) / (1 + 4 / 7),
    "pop_reo": (1 - 1 / 2) / (1 + 1 / 2),
    "hits": 2,
    "items_hit": 2,
    "tail_hits": 1,
    "hit_gini": (2 + 4) / 10,
    "weighted_gini": (-2 + 0 + 2 + 8 * DISCOUNT) / (5 * (3 + 2 * DISCOUNT)),
    "weighted_tail_share": (1 + 1 + DISCOUNT / (1 + DISCOUNT)) / 3,
    "weighted_popularity": (1 + 2 + (3 + DISCOUNT) / (1 + DISCOUNT)) / 3,
    "top_blockbusters": (0 + 0 + 1 / 2) / 3,
}


@pytest.mark.parametrize("name", sorted(set(METRICS) - {"auc"}))
def test_each_metric_on_a_case_worked_by_hand(name):
    fold = Fold(replace(TRAIN, texts=WORDS), TEST, Protocol(top_n=2, relevant=5, gini_bin=2))
    shown = ShownLists(fold, fold.tested_users, LISTS, Predictions(SCORES, True, np.ones(5, dtype=bool)))
    assert evaluate(shown, select([name])).means[name] == pytest.approx(BY_HAND[name])


@given(seeds)
def test_list_accuracy_agrees_with_trec_eval(seed):
    test = from_dense(random_table(seed))
    lists = top_n(np.random.default_rng(seed).random((12, 15), dtype=np.float32), 5).items
    lists[0, 2:] = -1
    shown = ShownLists(Fold(SMALL, test, Protocol(5, 4)), np.arange(12), lists)
    ours = evaluate(shown, select(["ndcg_all", "precision_all", "recall_all", "mrr"])).values
    relevant = {
        str(user): {str(item): 1 for item in test.items[(test.users == user) & (test.values >= 4)]}
        for user in range(12)
    }
    ranked = {
        str(user): {str(item): -float(rank) for rank, item in enumerate(row) if item >= 0}
        for user, row in enumerate(lists)
    }
    judge = pytrec_eval.RelevanceEvaluator(
        {user: items for user, items in relevant.items() if items}, {"ndcg_cut.5", "P.5", "recall.5", "recip_rank"}
    )
    theirs = judge.evaluate(ranked)
    for mine, name in zip(ours.values(), ("ndcg_cut_5", "P_5", "recall_5", "recip_rank"), strict=True):
        np.testing.assert_allclose(mine, [theirs.get(str(user), {}).get(name, np.nan) for user in range(12)])


@given(seeds)
def test_auc_agrees_with_scikit_learn(seed):
    table = random_table(seed)
    scores = np.random.default_rng(seed).choice([np.nan, 0, 1, 2, 3], table.shape).astype(np.float32)
    for area, row, wanted in zip(block_auc(scores, from_dense(table), slice(0, 12)), scores, table > 0, strict=True):
        known = ~np.isnan(row)
        expected = roc_auc_score(wanted[known], row[known]) if len(set(wanted[known])) == 2 else np.nan
        assert area == pytest.approx(expected, nan_ok=True)


@given(st.lists(st.integers(0, 50), min_size=1).filter(any))
def test_gini_is_half_the_relative_mean_difference(counts):
    counts = np.array(counts)
    assert gini_index(counts) == pytest.approx(np.abs(counts[:, None] - counts).mean() / counts.mean() / 2)


def test_binned_gini_tops_out_as_the_papers_tables_do():
    counts = np.eye(963)[0]
    assert binned_gini(counts, Protocol()) == pytest.approx(1 - 1 / 49)
    assert binned_gini(counts, Protocol(gini_normalise=True)) == pytest.approx(1)


def test_overlap_by_hand():
    assert overlap(LISTS, np.array([[2, 3], [1, 4], [1, 4]]), 5) == (1 + 0.5 + 0) / 3


def test_user_groups_are_fifths_by_the_profiles_popularity():
    fold = Fold(SMALL, SMALL, Protocol())
    assert np.bincount(fold.groups).tolist() == [40, 120, 40]
    assert (np.diff(fold.groups[np.argsort(fold.train.profile_popularity)]) >= 0).all()


def test_equal_users_share_a_group():
    table = [[0, 1, 0], [0, 0, 1], *[[1, 0, 0]] * 8, [0, 0, 0]]
    assert Fold(from_dense(table), TEST, Protocol()).groups.tolist() == [0, 0, *[1] * 8, 3]


@pytest.mark.parametrize(("rule", "size"), [(Head(0.4), 2), (Head(0.625, True), 2), (Head(0.7, True), 3)])
def test_the_head_by_items_or_by_interactions(rule, size):
    assert replace(TRAIN, head_rule=rule).head.tolist() == [True] * size + [False] * (5 - size)


def test_a_shift_that_comes_from_the_fit_is_not_significant():
    first, second = np.random.default_rng(0).normal(size=(2, 5000))
    assert paired_t_test(first + 0.3, second) < 1e-9
    assert paired_t_test(first + 0.3, second, by_fit=np.array([1.0, -0.5, 0.4])) > 0.3


@given(seeds)
def test_the_t_test_agrees_with_scipy(seed):
    first, second = np.random.default_rng(seed).normal(size=(2, 9))
    first[0] = np.nan
    assert paired_t_test(first, second) == pytest.approx(stats.ttest_rel(first[1:], second[1:]).pvalue)


def test_bonferroni_counts_only_the_tests_that_were_made():
    np.testing.assert_allclose(bonferroni(np.array([0.01, 0.6, np.nan])), [0.02, 1, np.nan])


def test_intervals_cover_the_truth_19_times_in_20():
    rng, fold, covered = np.random.default_rng(0), Fold(SMALL, SMALL, Protocol(1)), []
    for seed in range(300):
        found = estimate(fold.shown(rng.integers(150, size=(200, 1))), select(["avg_popularity"]), seed)
        covered.append(found.low.item() < SMALL.popularity.mean() < found.high.item())
    assert np.mean(covered) == pytest.approx(0.95, abs=0.035)
