"""The models that follow trends."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.models.fitted import FittedModel
from recbias_cli.numerics import stream
from recbias_cli.running.algorithms import parse
from recbias_cli.running.feedback import Round
from tests.support import SMALL, from_dense

LOG = pd.DataFrame({"user": list("abcd"), "item": ["old", "old", "new", "other"], "timestamp": [1, 2, 900, 2]})


@pytest.mark.parametrize("times", [[1, 2, 2, 900], [1.6e18, 1.7e18, 1.7e18, 1.71e18]])
def test_recency_depends_only_on_the_order(times):
    data = replace(from_dense([[1, 1], [1, 1]]), times=np.array(times, dtype=float))
    assert data.recency(0.25).tolist() == [1 / 8, 1 / 2, 1 / 2, 1]


@pytest.mark.parametrize("times", [None, np.zeros(4)])
def test_without_an_order_nothing_decays(times):
    data = replace(from_dense([[1, 1], [1, 1]]), times=times)
    assert data.untimed and data.recency(0.25).tolist() == [1, 1, 1, 1]


def test_trending_by_hand():
    lists = api.Recommender("trending:half_life=0.25").fit(LOG).recommend(["d"])
    assert lists[["item", "score"]].to_numpy().tolist() == [["new", 1], ["old", 1 / 8 + 1 / 2]]


@pytest.mark.parametrize("algorithm", ["trending", "rp3beta:half_life=0.05"])
@pytest.mark.parametrize(
    ("log", "reason"), [(LOG.drop(columns="timestamp"), "no time column"), (LOG.assign(timestamp=0), "are the same")]
)
def test_they_cannot_run_without_times(algorithm, log, reason):
    with pytest.raises(api.InputError, match=f"cannot run {algorithm}: it needs times, but .*{reason}"):
        api.recommend(api.Setup(log, algorithm))


def test_rp3beta_weighs_each_item_by_its_mean_recency():
    def scores(spec):
        return FittedModel(parse(spec).model.instance, SMALL, stream(0)).score(np.arange(SMALL.n_users))

    ages = 1 - pd.Series(SMALL.times).rank(method="max", pct=True)
    means = (0.5 ** (ages / 0.1)).groupby(SMALL.items).mean().to_numpy()
    plain = scores("rp3beta:neighbours=150")
    np.testing.assert_allclose(scores("rp3beta:neighbours=150,half_life=0.1"), plain * means, rtol=1e-5)


def test_simulated_rounds_are_the_latest_interactions():
    start = replace(from_dense([[1, 0, 0], [0, 1, 0]]), times=np.array([5.0, 7.0]))
    algorithm = parse("trending")
    history = (np.array([1, 2]), np.array([2, 0]))
    task = Round(algorithm.model, [], 10, algorithm=algorithm, last=2, repeat=0, acceptance=1, history=history)
    assert pd.Series(task.ratings(start, 0).times).rank(method="dense").tolist() == [1, 3, 4, 4, 2, 3]
