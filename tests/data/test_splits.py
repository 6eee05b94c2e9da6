from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbias_cli.data import splits
from recbias_cli.data.filters import keep_active, sample_users
from recbias_cli.messages import InputError
from recbias_cli.numerics import stream
from tests.support import SMALL, from_dense, random_table, seeds, triples


@given(seeds, st.integers(2, 6))
def test_folds_share_out_each_users_ratings_evenly(seed, folds):
    data = from_dense(random_table(seed))
    split = splits.cross_validation(data, folds, stream(seed))
    sizes = np.array([split.test(fold).profile_sizes for fold in range(folds)])
    assert (sizes.sum(axis=0) == data.profile_sizes).all()
    assert np.ptp(sizes, axis=0).max() <= 1
    assert sorted(triples(split.train(1)) + triples(split.test(1))) == sorted(triples(data))


def test_a_random_holdout_takes_its_share_of_each_user():
    test = splits.random_holdout(SMALL, 0.2, stream(0)).test()
    assert np.abs(test.profile_sizes - 0.2 * SMALL.profile_sizes).max() < 1


def test_time_holdouts_never_train_on_the_future():
    split = splits.time_holdout(SMALL, 0.2)
    assert split.train().times.max() < split.test().times.min()
    assert len(split.test()) == pytest.approx(0.2 * len(SMALL), abs=1)
    split = splits.user_time_holdout(SMALL, 0.2, stream(0))
    train, test = split.train(), split.test()
    assert all(train.times[train.users == user].max() < test.times[test.users == user].min() for user in range(200))


def test_a_test_file_may_bring_new_ids_but_no_training_pair(caplog):
    train, test = from_dense([[5, 0], [0, 3]]), from_dense([[5, 4, 2]])
    split = splits.given_test(train, test, "test.csv")
    assert triples(split.train()) == triples(train)
    assert triples(split.test()) == [("0", "1", 4), ("0", "2", 2)]
    assert "left out 1 pair" in caplog.text
    with pytest.raises(InputError, match="every pair"):
        splits.given_test(train, train, "test.csv")


def test_the_filter_repeats_unless_told_to_pass_once():
    data = from_dense([[1, 1, 0], [1, 1, 0], [0, 1, 1]])
    assert (len(keep_active(data, 2, 2, one_pass=True)), len(keep_active(data, 2, 2))) == (5, 4)
    assert sample_users(data, 2, stream(0)).n_users == 2


@pytest.mark.parametrize(
    ("low", "high", "step", "lowest"), [(1, 5, 1, 5), (0.5, 5, 0.5, 4.5), (1, 10, 1, 9), (1, 13, 1, 11)]
)
def test_the_top_fifth_of_a_scale(low, high, step, lowest):
    assert replace(SMALL, levels=np.arange(low, high + step, step)).top_fifth == lowest
