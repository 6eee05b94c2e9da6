"""The shortcuts for large data give what scoring everything gives."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbias_cli.data.splits import random_holdout
from recbias_cli.metrics.shown import Fold, Protocol
from recbias_cli.numerics import stream
from recbias_cli.ranking.ranker import top_n
from recbias_cli.running import candidates, shortcuts
from recbias_cli.running.algorithms import parse
from tests.support import SMALL, seeds

SPLIT = random_holdout(SMALL, 0.9, stream(0))  # so that some users and items are only in the test part


@pytest.mark.parametrize("keep_seen", [False, True])
@pytest.mark.parametrize("spec", ["pop-rank", "item-avg", "rp3beta:neighbours=9", "implicit-knn", "bpr:epochs=5"])
def test_candidates_are_the_same(spec, keep_seen, monkeypatch):
    fold, model = Fold(SPLIT.train(), SPLIT.test(), Protocol(keep_seen=keep_seen)), parse(spec).model.instance
    [plain] = candidates.find_candidates(model, fold, stream(0), 30)
    monkeypatch.setattr(candidates, "MOST_CELLS", 100)
    monkeypatch.setattr(candidates, "FEWEST_FOR_AUC", 50)
    [short] = candidates.find_candidates(model, fold, stream(0), 30)
    assert shortcuts.has_shortcut(model) and (short.items == plain.items).all()
    np.testing.assert_allclose(short.scores, plain.scores, atol=1e-5)
    np.testing.assert_allclose(short.test_scores, plain.test_scores, atol=1e-5)
    sampled = ~np.isnan(short.auc)
    assert 30 < sampled.sum() < 80
    np.testing.assert_allclose(short.auc[sampled], plain.auc[sampled])


@given(seeds, st.sampled_from([1, 7, 80]))
def test_the_bound_on_factors_loses_no_item_and_no_tie(seed, n):
    rng = np.random.default_rng(seed)
    users = rng.integers(-2, 3, (20, 3)).astype(np.float32)
    items = (rng.integers(-2, 3, (70, 3)) * rng.choice([1, 1, 1, 9], (70, 1))).astype(np.float32)
    seen = rng.random((20, 70)) < 0.2
    with patch.multiple(shortcuts, USERS=6, ITEMS=4):
        ours = shortcuts.top_of_factors(users, items, (np.append(0, seen.sum(axis=1).cumsum()), seen.nonzero()[1]), n)
    assert (ours.items == top_n(np.where(seen, np.nan, users @ items.T), n).items).all()
