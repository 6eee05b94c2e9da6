import inspect
import typing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse

from recbias_cli import api
from tests.support import SMALL, SMALL_NAME, frame_of

LOG = frame_of(SMALL).astype(int)
TEST = LOG.sample(frac=0.2, random_state=0)
TRAIN = LOG.drop(TEST.index)


@pytest.fixture(scope="module")
def lists():
    return api.Recommender("ease").fit(TRAIN).recommend(top_n=20)


def test_evaluate_gives_what_a_study_gives_at_each_cut_off(lists):
    table = api.evaluate(lists, TRAIN, TEST, top_n=[5, 20]).set_index("top_n")
    for top_n, row in table.iterrows():
        direct = api.accuracy(api.Setup(TRAIN, "ease", test=TEST, top_n=top_n))["table14_summary"].iloc[0]
        np.testing.assert_allclose(row, direct[table.columns].astype(float))


def test_per_user_values_merge_with_the_users_frame_and_average_to_the_total(lists):
    rows = api.evaluate(lists, TRAIN, TEST, per_user=True)
    assert len(rows.merge(TEST[["user"]].drop_duplicates())) == TEST["user"].nunique()
    assert rows["ndcg_all"].mean() == pytest.approx(api.evaluate(lists, TRAIN, TEST)["ndcg_all"][0])
    assert "gini" not in rows


def test_datasets_matrices_and_arrays_give_the_same(lists):
    def matrix(frame):
        return sparse.csr_array((frame["rating"], (frame["user"] - 1, frame["item"] - 1)), shape=(200, 150))

    expected, array = api.evaluate(lists, TRAIN, TEST), lists["item"].to_numpy().reshape(200, 20) - 1
    pd.testing.assert_frame_equal(api.evaluate(lists, api.load(TRAIN), api.load(TEST)), expected)
    pd.testing.assert_frame_equal(api.evaluate(array, matrix(TRAIN), matrix(TEST)), expected)
    with pytest.raises(api.InputError, match="first row is user 0"):
        api.evaluate(array + 1, TRAIN, TEST)
    assert api.evaluate({"a": lists, "b": lists}, TRAIN)["algorithm"].tolist() == ["a", "b"]


def test_the_catalogue_counts_in_evaluate(lists):
    table = api.evaluate(lists, TRAIN, top_n=20, metrics="catalogue_share", items=pd.DataFrame({"item": range(1, 301)}))
    assert table.to_dict("records") == [{"top_n": 20, "catalogue_share": lists["item"].nunique() / 300}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["ndcg"]}, "did you mean 'ndcg_all'"),
        ({"metrics": ["rmse"]}, "a model's scores"),
        ({"metrics": ["gini"], "per_user": True}, "no value per user"),
        ({"top_n": [0]}, "at least 1"),
        ({"haed": 0.1}, "did you mean 'head'"),
    ],
)
def test_a_slip_in_evaluate_is_named(lists, options, message):
    with pytest.raises(api.InputError, match=message):
        api.evaluate(lists, TRAIN, TEST, **options)


@pytest.mark.parametrize("spec", ["bpr:epochs=5", "ease+xquad", "rp3beta+exposure"])
def test_a_recommender_gives_the_lists_of_the_study_with_the_users_own_ids(spec):
    study = api.recommend(api.Setup(TRAIN, spec))["lists"].drop(columns="algorithm")
    model = api.Recommender(spec).fit(TRAIN)
    pd.testing.assert_frame_equal(model.recommend(), study)
    assert model.recommend([9, 3])["item"].tolist() == [
        *study.query("user == 9")["item"],
        *study.query("user == 3")["item"],
    ]
    assert study.merge(TRAIN).empty and not study.merge(TEST).empty


def test_a_result_is_a_mapping_and_shows_itself_in_a_notebook():
    result = api.accuracy(api.Setup(SMALL_NAME, {"<b>mine": "pop-rank"}))
    assert "folds" in result and dict(result).keys() == result.tables.keys() and result.get("absent") is None
    page = result._repr_html_()
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page and "data:image/png" in page


RERANKER = """
class Rarest:
    candidates = 30
    def __init__(self, keep=0):
        self.keep = keep
    def fit(self, train, rng):
        self.popularity = train.popularity
    def rerank(self, items, scores, history, n):
        assert not set(items) & set(history)
        return [*items[:self.keep], *sorted(items[self.keep:], key=self.popularity.__getitem__)][:n]

class Inventive(Rarest):
    def rerank(self, items, scores, history, n):
        return history[:n]
"""


def test_a_re_ranker_plugs_in_as_a_model_does(recbias):
    Path("own_rerankers.py").write_text(RERANKER)
    specs = ["own_rerankers:Rarest", "own_rerankers:Rarest:keep=10", "own_rerankers:Inventive"]
    result = api.accuracy(api.Setup(SMALL_NAME, "ease", rerank=specs))
    popularity = result["table14_summary"]["avg_popularity"]
    assert popularity[1] < popularity[0] == popularity[2]
    assert "not among the candidates" in result.failures["ease+own_rerankers:Inventive"]
    as_object = api.accuracy(api.Setup(SMALL_NAME, "ease", rerank=[__import__("own_rerankers").Rarest()]))
    assert as_object["table14_summary"]["avg_popularity"][1] == popularity[1]
    for study in ("simulate --iters 1", "tune --grid keep=2,5"):
        recbias(*study.split(), "--dataset", SMALL_NAME, "--algo", "ease+own_rerankers:Rarest")


def test_a_fitted_model_is_not_fitted_again_in_silence(caplog):
    model = AlternatingLeastSquares(4, iterations=1)
    api.recommend(api.Setup(SMALL_NAME, model))
    assert "already fitted" not in caplog.text
    model.fit(sparse.csr_matrix(SMALL.pattern), show_progress=False)
    api.recommend(api.Setup(SMALL_NAME, model))
    assert "already fitted" in caplog.text


@pytest.mark.parametrize("name", [name for name in api.__all__ if not name.endswith(("Error", "Ratings"))])
def test_everything_public_is_typed_and_has_an_example(name):
    public = getattr(api, name)
    methods = [one for key, one in vars(public).items() if inspect.isfunction(one) and not key.startswith("_")]
    for part in [public, *methods]:
        assert ">>>" in part.__doc__ or name == "Dataset"
        assert typing.Any not in typing.get_type_hints(part).values()
