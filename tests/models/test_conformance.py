"""What every algorithm in the registry must do."""

from dataclasses import replace

import numpy as np
import pytest

from recbias_cli.messages import ModelError
from recbias_cli.models.fitted import FittedModel
from recbias_cli.models.registry import MODELS
from recbias_cli.numerics import stream
from recbias_cli.parameters import parameters
from recbias_cli.running.algorithms import parse
from tests.support import SMALL, from_dense

USERS = np.arange(SMALL.n_users)
TINY = SMALL.select(np.flatnonzero(SMALL.users < 50))
# Without these, the parameter has nothing to act on.
NEEDED_FIRST = {
    ("bpr", "ips_cap"): {"ips": 2},
    ("rank-als", "penalty"): {"lambda": 5},
    ("knn-baseline", "fallback"): {"min_support": 5},
}
KNOWS_TASTE = sorted(
    set(MODELS) - {"pop-rank", "item-avg", "weighted-avg", "rf-rec", "slope-one", "baseline", "random", "trending"}
)


def scores(name, data=SMALL, seed=0, **values):
    return FittedModel(parse(name).varied(values).model.instance, data, stream(seed)).score(np.arange(data.n_users))


@pytest.mark.parametrize("name", MODELS)
def test_a_seed_decides_the_scores_and_a_block_does_not(name):
    fitted = FittedModel(MODELS[name](), SMALL, stream(0))
    block = fitted.score(USERS)
    assert (block.dtype, block.shape) == (np.float32, (SMALL.n_users, SMALL.n_items))
    np.testing.assert_array_equal(block, scores(name))
    expected = block[[150, 3]]
    block[:] = 0  # the caller owns the block
    np.testing.assert_allclose(fitted.score(np.array([150, 3])), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_says_truly_whether_the_seed_matters(name):
    brief = dict.fromkeys({"epochs", "sweeps"} & set(parameters(MODELS[name])), 2)  # a long fit may forget its start
    alike = np.array_equal(scores(name, TINY, 0, **brief), scores(name, TINY, 1, **brief), equal_nan=True)
    assert MODELS[name].is_random != alike


@pytest.mark.parametrize("name", MODELS)
def test_empty_profiles_get_no_opinion_and_change_nothing(name):
    holed = SMALL.select((SMALL.users != 3) & (SMALL.items != 7))
    block = scores(name, holed)
    assert np.isnan(block[:, 7]).all()
    assert np.isnan(block[3]).all() == MODELS[name].personal
    np.testing.assert_allclose(np.delete(np.delete(block, 3, 0), 7, 1), scores(name, holed.compact()), atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("table", [[[5]], [[3, 3], [3, 3]], [[1, 0, 0], [0, 5, 0], [2, 2, 2]]])
def test_degenerate_data(name, table):
    data = from_dense(table)
    data = replace(data, texts=np.array(["war film"] * data.n_items, dtype=object))
    assert scores(name, data).shape == np.shape(table)


@pytest.mark.parametrize("name", KNOWS_TASTE)
def test_planted_tastes_are_found(name):
    """Two camps mostly choose, and always prefer, their own half of the items."""
    rng = np.random.default_rng(0)
    own = np.arange(300)[:, None] % 2 == np.arange(60) % 2
    rated = rng.random(own.shape) < np.where(own, 0.7, 0.25)
    data = from_dense(rated * (np.where(own, 4, 1) + rng.integers(2, size=own.shape)))
    data = replace(data, texts=np.array(["space robots", "love letters"] * 30, dtype=object))
    # The cosine of raw ratings barely tells the camps apart, so item-knn must not take every item as a neighbour.
    fewer = {
        "item-knn": {"neighbours": 10},
        "implicit-als": {"factors": 2},
        "bpr": {"factors": 2},
        "rank-als": {"factors": 2},
    }
    block = np.nan_to_num(scores(name, data, **fewer.get(name, {})), nan=-9)
    best = np.where(rated, -np.inf, block).argmax(axis=1)
    assert own[np.arange(300), best].mean() > 0.9


@pytest.mark.parametrize("name", sorted(set(MODELS) - {*KNOWS_TASTE, "random"}))
def test_planted_quality_is_found(name):
    rng, quality = np.random.default_rng(0), np.linspace(1, 5, 30)
    data = from_dense(
        (rng.random((200, 30)) < quality / 6) * np.clip(np.round(rng.normal(quality, 0.5, (200, 30))), 1, 5)
    )
    assert np.corrcoef(scores(name, data).mean(axis=0), quality)[0, 1] > 0.95


@pytest.mark.parametrize(("name", "key"), [(name, key) for name, kind in MODELS.items() for key in parameters(kind)])
def test_every_parameter_matters(name, key):
    parameter, first = parameters(MODELS[name])[key], NEEDED_FIRST.get((name, key), {})
    if parameter.choices:
        other = next(choice for choice in parameter.choices if choice != parameter.default)
    else:
        other = {bool: not parameter.default, int: 2, float: 0.5 * (parameter.default or 1.5)}[parameter.type]
    other = 1 if (name, key) in {("co-clustering", "epochs"), ("baseline", "epochs"), ("bpr", "ips_cap")} else other
    data = replace(TINY, levels=None) if key == "counts" else TINY
    assert not np.array_equal(scores(name, data, **first), scores(name, data, **first, **{key: other}), equal_nan=True)


@pytest.mark.parametrize("name", ["funk-svd", "koren-mf", "weighted-avg", "bpr", "implicit-bpr"])
def test_divergence_is_an_error_and_not_a_score(name):
    with pytest.raises(ModelError, match="diverged"):
        scores(name, rate=1000)
