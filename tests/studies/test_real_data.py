"""Against published values and the authors' own framework."""

import pandas as pd
import pytest

from recbias_cli import api
from tests.support import ROOT

PUBLISHED = ROOT / "experiments" / "published"


def test_ml100k_against_recommender101(real_data):
    folder, reference = real_data("ml-100k"), pd.read_csv(PUBLISHED / "recommender101-ml100k-u1.csv", index_col=0)
    setup = api.Setup(folder / "u1.base", list(reference.index), test=folder / "u1.test", jobs=1)
    differences = (api.accuracy(setup)["table14_summary"].set_index("algorithm")[reference.columns] - reference).abs()
    assert (
        differences.loc[["pop-rank", "item-avg", "slope-one"]]
        .drop(columns=["rmse", "mae"])
        .max(axis=None, skipna=False)
        < 0.001
    )
    assert differences["rmse"].count() == 8 and differences["rmse"].max() < 0.02


def test_ml1m_against_table_13(real_data):
    """On one split of a fold's size, for the sake of time."""
    real_data("ml-1m")
    names = [
        "funk-svd",
        "fm-als",
        "fm-mcmc:average=false",
        "item-knn",
        "slope-one",
        "rf-rec",
        "item-avg",
        "pop-rank",
        "bpr",
    ]
    experiment = ROOT / "experiments" / "ml1m_accuracy.toml"
    rows = api.run(experiment, algo=names, holdout=0.25, fits=1)["comparison"]
    allowed = rows["metric"].map(
        {"rmse": 0.006, "precision_ts": 0.012, "recall_ts": 0.012, "ndcg_ts": 0.012, "precision_all": 0.015}
    )
    assert allowed.count() == 43
    assert rows[rows["difference"].abs() > allowed].empty


def test_ml1m_countermeasures_of_2015(real_data):
    real_data("ml-1m")
    setup = api.Setup("ml1m", ["fm-als", "fm-als+pba:lambda=0.01", "bpr", "bpr:omega=1.2"], holdout=0.25, fits=1)
    rows = api.accuracy(setup)["table14_summary"]
    popularity = rows["avg_popularity"]
    assert popularity[1] <= 0.8 * popularity[0] and abs(rows["rmse"][1] - rows["rmse"][0]) < 0.005
    assert popularity[3] <= 0.9 * popularity[2]


@pytest.mark.parametrize(
    ("name", "folder", "size"),
    [("ml1m", "ml-1m", [5289, 2836, 972_471]), ("epinions", "epinions", [5383, 3423, 157_887])],
)
def test_the_2017_experiment(real_data, name, folder, size):
    real_data(folder)
    result = api.longtail(api.Setup(name, fits=1), lambdas=[3, 10])
    assert result["table03_dataset"][["users", "items", "ratings"]].iloc[0].tolist() == size
    rows = result["longtail"].query("penalty == 'score'")
    plain = rows.iloc[0]
    assert ((rows["tail_share"] >= 2 * plain["tail_share"]) & (rows["ndcg_all"] >= 0.99 * plain["ndcg_all"])).any()


@pytest.mark.parametrize(
    ("name", "folder", "algorithm", "gain"),
    [("ml1m", "ml-1m", "bpr:epochs=30", 0.25), ("lastfm", "lastfm-2k", "ease", 1.5)],
)
def test_mitigate_gets_more_items_hit_within_the_budget(real_data, name, folder, algorithm, gain):
    real_data(folder)
    result = api.mitigate(api.Setup(name, algorithm, seed=100))
    changes = result["chosen_changes"].set_index("metric")["change"]
    assert changes["items_hit"] >= gain and changes[["hits", "recall_all", "ndcg_all"]].min() >= -0.02
    assert changes[["avg_popularity", "weighted_gini", "top_blockbusters"]].max() <= 0
    last = result["chosen_places"].query("place > 7").groupby("row")["hits"].sum()
    assert last["chosen"] >= 0.6 * last["baseline"]
