from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from tests.support import SMALL_NAME

SOURCE = """
import numpy as np
import surprise

class Popular:
    def __init__(self, sign=1):
        self.sign = sign
    def fit(self, train, rng):
        print("chatter")
        self.scores = self.sign * train.popularity
        train.values[:] = 0  # must not reach the evaluation
    def score(self, users):
        return np.broadcast_to(self.scores, (len(users), len(self.scores)))

class Dialled(Popular):
    dial = {"sign": [0.5, -1]}

class Keeper:
    dial = {"skip": [1, 2]}
    def __init__(self, skip=0):
        self.skip = skip
    def rerank(self, items, scores, history, n):
        return items[int(self.skip) :][:n]

class Misshapen(Popular):
    def score(self, users):
        return self.scores

class Silent(Popular):
    def score(self, users):
        return super().score(users) * np.nan

class ItemMeans(surprise.AlgoBase):
    def estimate(self, u, i):
        ratings = self.trainset.ir[i]
        return sum(rating for _, rating in ratings) / len(ratings)
"""


@pytest.fixture
def module(request):
    name = f"mine_{abs(hash(request.node.name))}"
    Path(f"{name}.py").write_text(SOURCE)
    return name


@pytest.mark.parametrize(("own", "built_in"), [("Popular", "pop-rank"), ("ItemMeans", "item-avg")])
def test_a_plug_in_measures_like_its_built_in_twin_in_worker_processes(module, recbias, own, built_in):
    recbias(
        "accuracy", "--dataset", SMALL_NAME, "--algo", f"{module}:{own}", "--algo", built_in, "--jobs", 2, "--out", "."
    )
    rows = pd.read_csv("table14_summary.csv", index_col=0)
    np.testing.assert_allclose(rows.iloc[0], rows.iloc[1])


def test_an_edited_plug_in_is_never_served_from_the_cache(module, recbias):
    for _ in range(2):
        result = recbias("coverage", "--dataset", SMALL_NAME, "--algo", f"{module}:Popular")
    assert "4 fits computed, 0 taken" in result.stderr
    assert "chatter" not in result.stdout


@pytest.mark.parametrize(
    "study",
    [
        "recommend",
        "popularity",
        "simulate --iters 2",
        "tune --grid sign=1,-1",
        "audit",
        "mitigate",
        "longtail --min-user 0 --min-item 0 --lambdas 1",
    ],
)
def test_a_plug_in_in_every_study(module, recbias, study):
    recbias(*study.split(), "--dataset", SMALL_NAME, "--algo", f"{module}:Popular:sign=1", "--out", "out")
    assert any(f"{module}:Popular" in path.read_text() for path in Path("out").glob("*.csv"))


@pytest.mark.parametrize(
    "spec", ["implicit.als:AlternatingLeastSquares:factors=4", "implicit.cpu.lmf:LogisticMatrixFactorization:factors=4"]
)
def test_implicit_factor_models_repeat_and_beat_chance(spec):
    first, second = (
        api.accuracy(api.Setup(SMALL_NAME, [spec, "random"], folds=2))["table04_accuracy"] for _ in range(2)
    )
    pd.testing.assert_frame_equal(first, second)
    assert first["auc"][0] > first["auc"][1] + 0.05


@pytest.mark.parametrize(
    ("name", "fault"), [("Misshapen", "score() returned shape"), ("Silent", "found no unseen item")]
)
def test_a_broken_plug_in_is_named_and_the_rest_is_written(module, recbias, name, fault):
    result = recbias(
        "coverage",
        "--dataset",
        SMALL_NAME,
        "--algo",
        f"{module}:{name}",
        "--algo",
        "pop-rank",
        "--out",
        ".",
        status=1,
    )
    assert f"{name} {fault}" in result.stderr
    assert pd.read_csv("table08_coverage.csv")["algorithm"].tolist() == ["pop-rank"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("absent:Model", "cannot import absent"),
        ("{}:Populr", "'Popular'"),
        ("{}:Popular:size=1", "size"),
        ("pathlib:Path", "not a class with fit"),
    ],
)
def test_a_plug_in_that_cannot_be_built(module, recbias, spec, message):
    assert message in recbias("accuracy", "--algo", spec.format(module), status=2).stderr


def test_a_plug_ins_dial_is_turned_by_every_study_that_turns_one(module):
    setup = api.Setup(SMALL_NAME, f"{module}:Dialled")
    assert api.compare(setup, trials=1, seeds=1)["tradeoff"]["value"].tolist() == [0.5, -1]
    assert api.tune(setup)["tune"]["sign"].tolist() == [1, 0.5, -1]
    tried = api.mitigate(setup, method=["sign"])["frontier"].query("method == 'sign'")
    assert {0.5, -1} < set(tried["strength"])


def test_so_is_that_of_a_re_ranker(module):
    assert api.tune(api.Setup(SMALL_NAME, f"ease+{module}:Keeper"))["tune"][f"{module}:Keeper.skip"].tolist() == [
        0,
        1,
        2,
    ]
    tried = api.mitigate(api.Setup(SMALL_NAME, "ease"), method=[f"{module}:Keeper"], max_loss=0.9)["frontier"]
    assert tried["strength"].dropna().tolist() == [1, 2]
