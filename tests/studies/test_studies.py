from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from recbias_cli import api
from recbias_cli.metrics.registry import METRICS
from recbias_cli.numerics import stream
from recbias_cli.running.feedback import Round, unrated_by_popularity
from recbias_cli.studies.common.sweep import pareto_best
from tests.support import SMALL, SMALL_NAME, frame_of, from_dense


def setup(*algo, **options):
    return api.Setup(**{"dataset": SMALL_NAME, "algo": algo, "jobs": 1} | options)


FILES = {
    "stats": "table03_dataset.csv long_tail.csv long_tail.png",
    "recommend": "lists.csv",
    "recommend --user 7": "table01_lists.csv",
    "accuracy": "table04_accuracy.csv table05_overlap.csv table14_summary.csv folds.csv significance.csv",
    "popularity --min-support 30,60": "table06_popularity.csv table07_popularity_filter.csv "
    "table10_rating_variance.csv fig01_by_rating.png fig03_by_popularity.png",
    "coverage": "table08_coverage.csv table09_gini.csv fig05_concentration.png fig17_lorenz.png",
    "simulate --iters 2 --repeats 2": "fig07_simulation.csv fig07_simulation.png",
    "tune --grid factors=2,4": "tune.csv tune.png",
    "pba --lambdas 0.1": "table22_pba.csv fig15_pba.png",
    "longtail --lambdas 3 --min-user 5 --min-item 5": "longtail.csv longtail.png table03_dataset.csv",
    "audit": "audit.csv audit_groups.csv audit_items.csv",
    "mitigate": "frontier.csv frontier.png chosen.csv lists.csv setting.json",
}


@pytest.mark.parametrize("command", FILES)
def test_each_command_writes_its_files_and_fits_the_terminal(recbias, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    output = recbias(*command.split(), "--dataset", SMALL_NAME, "--algo", "fm-als:sweeps=5", "--out", "out").stdout
    assert {*FILES[command].split(), f"manifest_{command.split()[0]}.json"} <= {
        path.name for path in Path("out").iterdir()
    }
    assert "synthetic" in output
    assert max(map(len, output.splitlines())) <= 80


@pytest.mark.parametrize("command", [command for command in FILES if not command.startswith("pba")])
def test_implicit_feedback_through_each_command(recbias, command):
    frame_of(SMALL)[["user", "item"]].to_csv("clicks.csv", index=False)
    recbias(*command.split(), "--dataset", "clicks.csv", "--algo", "bpr:epochs=5", "--out", "out")
    assert Path("out", FILES[command].split()[0]).exists()


def test_defaults_that_cannot_apply_are_left_out_with_a_reason(caplog):
    clicks = setup(dataset=frame_of(SMALL)[["user", "item"]], folds=2)
    assert api.coverage(clicks)["table08_coverage"]["algorithm"].tolist() == [
        "pop-rank",
        "bpr",
        "implicit-bpr",
        "implicit-als",
        "random",
    ]
    assert "implicit feedback" in caplog.text and "--items" in caplog.text
    with pytest.raises(api.InputError, match="koren-mf: it predicts ratings"):
        api.pba(clicks)


def test_significance_follows_from_the_folds():
    result = api.accuracy(setup("item-avg", "fm-als", "weighted-avg", "pop-rank"))
    folds, tests = result["folds"].set_index("algorithm")["rmse"], result["significance"].query("metric == 'rmse'")
    expected = stats.ttest_rel(folds["item-avg"], folds["fm-als"]).pvalue
    assert (len(tests), tests.iloc[0]["p_value"], tests.iloc[0]["p_adjusted"]) == pytest.approx(
        (3, expected, len(METRICS) * expected)
    )
    assert result["table04_accuracy"]["rmse"][0] == pytest.approx(folds["item-avg"].mean())


def test_a_best_value_is_marked_only_if_it_differs_from_all_others():
    assert (0, "ndcg_all") in api.accuracy(setup("pop-rank", "random")).tables["table04_accuracy"].best
    with_twin = api.accuracy(setup("pop-rank", "random", "pop-rank+xquad:strength=0")).tables["table04_accuracy"]
    assert {column for row, column in with_twin.best if row != 1} <= {"auc"}  # which a re-ranked list lacks


def test_the_popularity_filter_cuts_both_lists():
    rows = api.popularity(setup("item-avg"), min_support=[60])["table07_popularity_filter"].set_index("min_support")
    assert rows["avg_popularity"][0] < 60 <= rows["avg_popularity"][60]
    assert rows["recall_ts"][60] < rows["recall_ts"][0]


def test_the_figures_shares_add_up_and_give_the_gini():
    result = api.coverage(setup("pop-rank", "random"))
    np.testing.assert_allclose(result["fig05_concentration"].groupby("algorithm")["share"].sum(), 1)
    areas = [
        integrate.trapezoid(rows["recommendation_share"], rows["item_share"])
        for _, rows in result["fig17_lorenz"].groupby("algorithm")
    ]
    np.testing.assert_allclose(1 - 2 * np.array(areas), result["table09_gini"]["gini"], atol=0.002)
    bins = api.popularity(setup("pop-rank"))["fig03_by_popularity"]["share"]
    assert bins.sum() == pytest.approx(1) and bins.idxmax() == 9


def test_lists_hold_no_seen_item_and_are_never_padded():
    lists = api.recommend(setup("pop-rank", top_n=140))["lists"]
    assert lists.merge(frame_of(SMALL)).empty
    assert lists.groupby("user", sort=False).size().tolist() == np.minimum(140, 150 - SMALL.profile_sizes).tolist()


def test_the_simulation_adds_one_rating_per_user_and_moves_the_gini():
    rows = api.simulate(setup("pop-rank", "random", "pop-rank+exposure:strength=0.9"), iters=5)["fig07_simulation"]
    gini = rows.pivot(index="iteration", columns="algorithm", values="gini")
    assert rows["ratings"].tolist() == [len(SMALL) + 200 * done for done in range(6)] * 3
    assert (gini["pop-rank"].diff()[1:] > 0).all() and (gini["random"].diff()[1:] < 0).all()
    assert gini["pop-rank+exposure:strength=0.9"][5] < gini["pop-rank"][5]


def test_the_simulation_plots_the_binned_gini_of_a_hand_worked_case():
    """The items have 4, 3, 1 and 1 users, then 4, 4, 3 and 2. So bins of two hold 7 and 2, then 8 and 5."""
    log = pd.DataFrame({"user": [1, 1, 1, 2, 2, 3, 3, 4, 4], "item": list("abcabadab")})
    result = api.simulate(setup("pop-rank", dataset=log, top_n=1, gini_bin=2), iters=1)
    figure = result.tables["fig07_simulation"]
    upper, lower = (figure.frame[name].tolist() for name in figure.chart.y)
    assert upper == pytest.approx([(7 - 2) / (2 * 9), (8 - 5) / (2 * 13)])
    assert lower[0] == 3
    assert "bins of 2" in figure.chart.labels[figure.chart.y[0]]
    summary = result["simulation_summary"].iloc[0]
    assert [summary["gini_first"], summary["gini_last"]] == pytest.approx([11 / 36, 7 / 52])


def test_with_no_acceptance_the_algorithm_has_no_effect_and_repeats_differ():
    rows = api.simulate(setup("pop-rank", "random"), iters=3, acceptance=0, repeats=2)["fig07_simulation"]
    assert rows["gini"][:4].tolist() == rows["gini"][4:].tolist()
    assert rows["gini_low"][3] < rows["gini"][3] < rows["gini_high"][3]


def test_a_later_round_keeps_the_earlier_rounds_ratings():
    data, history = from_dense([[5, 0, 0, 0], [1, 0, 0, 0], [2, 3, 4, 4]]), (np.array([1, 2, -1]), np.array([3, 1, -1]))
    first, second = (Round(None, [], 1, None, 5, 0, 1.0, history[:count]).ratings(data, 0) for count in (1, 2))
    assert (len(first), len(second)) == (8, 10)
    assert (second.values[second.find(first.users, first.items)] == first.values).all()


def test_other_choices_follow_popularity_among_the_unrated():
    data, popularity = from_dense([[5, 0, 0], [1, 1, 1]]), np.array([200, 3, 1])
    drawn = unrated_by_popularity(data, np.array([0] * 4000 + [1]), popularity, stream(0))
    assert drawn[-1] == -1
    np.testing.assert_allclose(np.bincount(drawn[:-1]) / 4000, [0, 0.75, 0.25], atol=0.03)


def test_pareto_by_hand():
    frame = pd.DataFrame({"ndcg_all": [0.3, 0.2, 0.2, 0.1, np.nan], "gini": [0.9, 0.5, 0.6, 0.5, 0.1]})
    assert pareto_best(frame, ["ndcg_all", "gini"]).tolist() == [True, True, False, False, False]


def test_a_grid_is_chosen_on_validation_data_and_judged_on_test_data(files):
    def tuned(test):
        grid = {"omega": [0, 2], "strength": ["0.1", "0.9"]}
        return api.tune(setup("bpr:epochs=3+discount", dataset="train.csv", test=test), grid=grid)

    result, strangers = tuned("test.csv"), pd.read_csv("test.csv").head(300).astype({"user": str, "item": str})
    strangers.loc[:20, ["user", "item"]] = [[f"new {row}", f"a {row}"] for row in range(21)]
    pd.testing.assert_frame_equal(result["tune"], tuned(strangers)["tune"])
    assert result["tune"][["omega", "strength"]].to_numpy().tolist() == [[0, 0.1], [0, 0.9], [2, 0.1], [2, 0.9]]
    best = result["tune_chosen"].iloc[0]
    assert result["tune_chosen"]["setting"].tolist() == result["tune"].query("pareto")["setting"].tolist()
    spec = f"bpr:epochs=3,omega={best['omega']}+discount:strength={best['strength']}"
    alone = api.accuracy(setup(spec, dataset="train.csv", test="test.csv", no_cache=True))["table14_summary"]
    assert best["gini"] == alone["gini"][0]


def test_the_published_sweeps(recbias):
    recbias("tune", "--dataset", "synthetic:users=60,items=40,ratings=900", "--folds", 2, "--jobs", 1, "--out", ".")
    assert pd.read_csv("fig09_funk_epochs.csv")["epochs"].max() == 200
    assert pd.read_csv("fig10_fm_lambda.csv")["algorithm"].iloc[-1] == "fm-mcmc:average=false"
    assert pd.read_csv("fig13_bpr_omega.csv")[["omega", "omega_neg"]].max().tolist() == [3, 3]


def test_pba_fits_once_for_all_lambdas_and_moves_the_predictions(recbias):
    assert (
        "4 fits computed"
        in recbias("pba", "--dataset", SMALL_NAME, "--algo", "fm-als", "--lambdas", "0.5,0.01", "--out", ".").stderr
    )
    rows = pd.read_csv("table22_pba.csv")
    assert rows["lambda"].isna().tolist() == [True, False, False]
    assert rows["rmse"].nunique() == 3


def test_a_target_tail_share_is_found_without_the_test_part(files):
    def target(test):
        return api.longtail(setup(dataset="train.csv", test=test, min_user=0, min_item=0), [0], target_tail=0.6)[
            "longtail_target"
        ].iloc[0]

    found = target("test.csv")
    assert found["validation_tail_share"] == pytest.approx(0.6, abs=0.02)
    assert found["lambda"] == target(pd.read_csv("test.csv").head(300))["lambda"] > 0


def test_a_key_that_model_and_re_ranker_share_needs_a_prefix():
    both = api.Setup(SMALL_NAME, {"mine": "fm-als:sweeps=3+pba:steps=50"}, holdout=0.2)
    with pytest.raises(api.InputError, match=r"fm-als\.lambda or pba\.lambda"):
        api.tune(both, grid={"lambda": [1]})
    varied = api.tune(both).facts["algorithms"].values()
    assert {one["parameters"]["lambda"] for one in varied} == {15}
    assert len({one["reranker"]["lambda"] for one in varied}) == 7


def test_one_value_or_an_array_stands_for_a_list():
    assert api.tune(setup("ease"), grid={"lambda": "16"})["tune"]["lambda"].tolist() == [16]
    assert api.pba(setup("item-avg"), lambdas=np.array([0.5]))["table22_pba"]["lambda"][1] == 0.5


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "command", [command for command in FILES if command not in ("audit", "mitigate", "tune --grid factors=2,4")]
)
def test_a_model_without_any_opinion_gets_a_row_of_empty_lists(recbias, command):
    recbias(*command.split(), "--dataset", SMALL_NAME, "--algo", "item-knn:min_support=1000", "--out", "out")
    assert Path("out", FILES[command].split()[0]).exists()
    recbias("report", "out")
