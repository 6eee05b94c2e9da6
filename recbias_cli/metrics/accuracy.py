"""How right the predictions and the lists are."""

from functools import partial

import numpy as np

from recbias_cli import serving
from recbias_cli.data.ratings import Ratings
from recbias_cli.metrics.registry import metric
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.numerics import Array, kernel, ratio

accuracy_metric = partial(metric, kind="accuracy")


def _errors(shown: ShownLists) -> Array | None:
    if shown.predictions is None or not shown.predictions.are_ratings or not shown.fold.rated:
        return None
    scores = np.nan_to_num(shown.predictions.scores.astype(float), nan=shown.train.mean)
    return np.asarray(np.clip(scores, *shown.train.scale) - shown.fold.test.values)[shown.measured_tests]


def _discounts(shown: ShownLists) -> Array:
    return serving.discounts(shown.fold.protocol.top_n)


def _test_hits(shown: ShownLists) -> tuple[Array, Array] | None:
    """Each TS list's hits and length."""
    if shown.test_lists is None:
        return None
    lowest = -np.inf if shown.fold.protocol.relevant is None else shown.fold.protocol.relevant
    return (shown.test_lists >= lowest).sum(axis=1), (~np.isnan(shown.test_lists)).sum(axis=1)


def _if_any_relevant(shown: ShownLists, values: Array) -> Array:
    return np.where(np.isnan(shown.relevant_counts), np.nan, values)


@accuracy_metric("RMSE", "lower", "rating points", "model")
def rmse(shown: ShownLists) -> float | None:
    """Root mean squared error over all test ratings. Scores are clipped; an unscorable pair gets the mean."""
    return None if (errors := _errors(shown)) is None else float(np.sqrt(np.mean(errors**2)))


@accuracy_metric("MAE", "lower", "rating points", "model")
def mae(shown: ShownLists) -> float | None:
    """Mean absolute error over the same ratings."""
    return None if (errors := _errors(shown)) is None else float(np.mean(np.abs(errors)))


@accuracy_metric("Scored pairs", "higher", "share", "model")
def prediction_coverage(shown: ShownLists) -> float | None:
    """The share of test ratings that the model could score."""
    return (
        None if shown.predictions is None else float(np.mean(~np.isnan(shown.predictions.scores[shown.measured_tests])))
    )


@accuracy_metric("Precision (TS)", "higher", "share", "model")
def precision_ts(shown: ShownLists) -> Array | None:
    """Relevant share of the top N when only the user's test items are ranked (the TS list)."""
    return None if (counts := _test_hits(shown)) is None else _if_any_relevant(shown, ratio(*counts, otherwise=0))


@accuracy_metric("Recall (TS)", "higher", "share", "model")
def recall_ts(shown: ShownLists) -> Array | None:
    """The share of a user's relevant test items that are in the TS list."""
    return None if (counts := _test_hits(shown)) is None else counts[0] / shown.relevant_counts


@accuracy_metric("F1 (TS)", "higher", "0-1", "model")
def f1_ts(shown: ShownLists) -> Array | None:
    """The harmonic mean of each user's precision_ts and recall_ts."""
    return None if (counts := _test_hits(shown)) is None else 2 * counts[0] / (counts[1] + shown.relevant_counts)


@accuracy_metric("nDCG (TS)", "higher", "0-1", "model")
def ndcg_ts(shown: ShownLists) -> Array | None:
    """The 2015 paper's nDCG: the TS list, with gain 2^rating, over all test users."""
    if shown.test_lists is None:
        return None
    ideal = shown.ordered_test_ratings(shown.fold.test.values)
    gains = (
        np.nan_to_num(np.exp2(ratings - ideal[:, :1])) @ _discounts(shown) for ratings in (shown.test_lists, ideal)
    )
    return ratio(*gains)


@accuracy_metric("Precision", "higher", "share", "test")
def precision_all(shown: ShownLists) -> Array:
    """Relevant share of the top N when all unseen items are ranked (the All list)."""
    return _if_any_relevant(shown, shown.hits.sum(axis=1) / shown.fold.protocol.top_n)


@accuracy_metric("Recall", "higher", "share", "test")
def recall_all(shown: ShownLists) -> Array:
    """The share of a user's relevant test items that are in the All list."""
    return np.asarray(shown.hits.sum(axis=1) / shown.relevant_counts)


@accuracy_metric("F1", "higher", "0-1", "test")
def f1_all(shown: ShownLists) -> Array:
    """The harmonic mean of each user's precision_all and recall_all."""
    return np.asarray(2 * shown.hits.sum(axis=1) / (shown.fold.protocol.top_n + shown.relevant_counts))


@accuracy_metric("nDCG", "higher", "0-1", "test")
def ndcg_all(shown: ShownLists) -> Array:
    """Ranking quality of the All list: gain 1 for a relevant item, discounted by log2(rank + 1)."""
    discounts = _discounts(shown)
    ideal = (np.arange(len(discounts)) < shown.relevant_counts[:, None]) @ discounts
    return ratio(shown.hits @ discounts, ideal)


@accuracy_metric("MRR", "higher", "0-1", "test")
def mrr(shown: ShownLists) -> Array:
    """1 / the rank of the first relevant item in the All list; 0 without one."""
    return _if_any_relevant(shown, shown.hits.any(axis=1) / (shown.hits.argmax(axis=1) + 1))


def _recall_among(shown: ShownLists, kept: Array) -> Array:
    relevant = shown.fold.relevant
    wanted = np.bincount(relevant.users[kept[relevant.items]], minlength=relevant.n_users)[shown.users]
    return ratio((shown.hits & kept[shown.lists]).sum(axis=1), wanted)


@accuracy_metric("Head recall", "higher", "share", "test")
def head_recall(shown: ShownLists) -> Array:
    """The share of a user's relevant test items in the head that are in the All list."""
    return _recall_among(shown, shown.train.head)


@accuracy_metric("Tail recall", "higher", "share", "test")
def tail_recall(shown: ShownLists) -> Array:
    """The same for their relevant test items in the tail."""
    return _recall_among(shown, ~shown.train.head)


@accuracy_metric("AUC", "higher", "probability", "model")
def auc(shown: ShownLists) -> Array | None:
    """The chance that a relevant item outscores another candidate. Empty after a re-ranker."""
    return None if shown.predictions is None or shown.predictions.auc is None else shown.predictions.auc[shown.users]


def block_auc(scores: Array, relevant: Ratings, block: slice) -> Array:
    """AUC for a block of consecutive users, over the items whose score is not NaN."""
    if scores.shape != (block.stop - block.start, relevant.n_items):
        raise ValueError("the scores are not those of this block")
    return _auc(scores, relevant.indptr[block.start : block.stop + 1], relevant.items)


@kernel
def _auc(scores: Array, indptr: Array, items: Array) -> Array:
    areas = np.full(len(scores), np.nan)
    for user in range(len(scores)):
        row = scores[user]
        wanted = candidates = half_wins = 0
        for item in items[indptr[user] : indptr[user + 1]]:
            item_score = row[item]
            if not np.isnan(item_score):
                wanted = wanted + 1
                wins = np.int32(0)
                for other in range(len(row)):
                    wins = np.int32(wins + (row[other] < item_score) + (row[other] <= item_score))
                half_wins += int(wins)
        for other in range(len(row) if wanted else 0):
            candidates += not np.isnan(row[other])
        if 0 < wanted < candidates:  # the relevant items share wanted^2 half wins among themselves
            areas[user] = (half_wins - wanted**2) / (2 * wanted * (candidates - wanted))
    return areas
