"""The size of an A/B test, against simulated tests on fresh users of a synthetic shop."""

import math

import numpy as np
import pytest
from scipy import stats

from recbias_cli.metrics.registry import METRICS
from recbias_cli.metrics.sample_size import users_to_confirm, users_to_rule_out
from recbias_cli.metrics.shown import Fold, Protocol
from tests.support import from_dense

ITEMS, PLACES, TRIALS = 400, 5, 1000
NARROW, WIDE = 0.03, 0.0245  # how fast a policy's chance of showing an item falls with its number


def visit(rng, shape, decay):
    """Lists of new users and their hits. Each place has its share of the items, and users differ in eagerness."""
    lists = PLACES * np.minimum(rng.geometric(PLACES * decay, (*shape, PLACES)) - 1, ITEMS // PLACES - 2) + np.arange(
        PLACES
    )
    return lists, rng.random(lists.shape) < rng.beta(1, 4, (*shape, 1))


def measured(rng, users, decay):
    lists, hits = visit(rng, (users,), decay)
    train, test = np.zeros((2, users, ITEMS))
    train[:, -1] = test[:, -2] = 1
    np.put_along_axis(test, lists, hits, axis=1)
    return Fold(from_dense(train), from_dense(test), Protocol(PLACES)).shown(lists.astype(np.int32))


def test_so_many_users_rule_out_the_loss_four_times_in_five():
    rng = np.random.default_rng(0)
    before = measured(rng, 5000, NARROW)
    size = round(users_to_rule_out(0.1, before, before))
    old, new = (visit(rng, (TRIALS, size), NARROW)[1].sum(axis=2) for _ in range(2))
    p_values = stats.ttest_ind(new, 0.9 * old, axis=1, equal_var=False, alternative="greater").pvalue
    assert np.mean(p_values < 0.025) == pytest.approx(0.8, abs=0.05)


def test_so_many_users_confirm_more_different_items_about_four_times_in_five():
    rng = np.random.default_rng(0)
    before, after = measured(rng, 16_000, NARROW), measured(rng, 16_000, WIDE)
    size = round(users_to_confirm(METRICS["items_hit"], before, after))

    def items_hit(decay):
        lists, hits = visit(rng, (TRIALS, size), decay)
        return np.array([len(set(arm[found])) for arm, found in zip(lists, hits, strict=True)])

    by_chance = np.quantile(items_hit(NARROW) - items_hit(NARROW), 0.975)
    assert 100 < size < 8000
    assert np.mean(items_hit(WIDE) - items_hit(NARROW) > by_chance) == pytest.approx(0.8, abs=0.12)


def test_for_a_mean_the_drawn_arms_agree_with_the_formula_also_past_the_users_at_hand():
    before = measured(np.random.default_rng(0), 2000, NARROW)
    for emptied in (600, 40):
        worse = before.fold.shown(np.where(np.arange(2000)[:, None] < emptied, -1, before.lists).astype(np.int32))
        expected = users_to_rule_out(0, worse, before)
        assert users_to_confirm(METRICS["hits"], worse, before) == pytest.approx(expected, rel=0.3)
        assert users_to_confirm(METRICS["hits"], before, worse) == users_to_rule_out(0, before, worse) == math.inf
