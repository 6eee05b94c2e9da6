import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recbias_cli import api
from recbias_cli.metrics.shown import Fold, Protocol
from recbias_cli.models.registry import MODELS
from recbias_cli.running.algorithms import parse
from recbias_cli.studies.compare.search import weighted_ndcg
from recbias_cli.studies.compare.spaces import dial_of, space_of
from tests.support import ROOT, SMALL, SMALL_NAME, frame_of, from_dense

LOG = frame_of(SMALL).drop(columns="rating")
TEST = LOG.sample(frac=0.25, random_state=0)
TRAIN = LOG.drop(TEST.index)
QUICK = {"trials": 6, "no_curves": True}


class Mine:
    """Popularity, with noise."""

    search_space = {"noise": "0.01..100:log"}  # noqa: RUF012
    dial = {"noise": [0, 5, 50]}  # noqa: RUF012

    def __init__(self, noise=200.0):
        if noise < 0:
            raise ValueError("noise is at least 0")
        self.noise = noise

    def fit(self, train, rng):
        self.scores = train.popularity + self.noise * rng.normal(size=(train.n_users, train.n_items))

    def score(self, users):
        return self.scores[users]


def test_another_test_part_changes_no_trial_and_no_setting():
    strangers = pd.DataFrame({"user": ["0", "newcomer"], "item": ["00", "1"]})
    other = pd.concat([TEST.iloc[::2].assign(item=np.roll(TEST["item"][::2], 1)), strangers])
    algorithms = ["ease", "rp3beta", "bpr:epochs=3"]
    first, second = (api.compare(api.Setup(TRAIN, algorithms, test=test), **QUICK) for test in (TEST, other))
    for table in ("compare_trials", "compare_settings"):
        pd.testing.assert_frame_equal(first[table], second[table])
    assert first["compare_settings"]["trials"].tolist() == [6, 6, 6]
    assert (first["compare"]["ndcg_all"] > second["compare"]["ndcg_all"]).all()


def test_the_best_trial_is_judged_as_accuracy_would_at_each_cutoff():
    setup = api.Setup(TRAIN, "ease:alpha=0", test=TEST, rerank=["xquad"])
    result = api.compare(setup, top_n=[5, 20], **QUICK)
    best = result["compare_trials"].sort_values("result").groupby("algorithm").last()["setting"]["ease:alpha=0"]
    settings = result["compare_settings"]["setting"].tolist()
    assert settings[0] == f"ease:alpha=0,{best}" and "alpha" not in best
    for n, rows in result["compare"].groupby("top_n"):
        direct = api.accuracy(api.Setup(TRAIN, settings, test=TEST, top_n=n))["table14_summary"].iloc[:, 1:]
        np.testing.assert_array_equal(rows[direct.columns], direct)
        assert (rows["ndcg_all_sd"] == 0).all()


def test_a_plugin_is_tuned_over_its_space_repeated_and_drawn_along_its_dial():
    result = api.compare(api.Setup(TRAIN, {"Ours": Mine, "Noise": "random"}, test=TEST), trials=6)
    assert float(result["compare_settings"]["setting"][0].partition("=")[2]) < 20
    assert (result["compare"]["ndcg_all_sd"] > 0).all()
    curve = result["tradeoff"].query("algorithm == 'Ours'")
    assert curve["value"].tolist() == [0, 5, 50] and curve["gini"].is_monotonic_decreasing
    assert "Ours is significantly better than 1 and worse than 0" in result.findings[0]


def test_the_tests_are_paired_and_corrected():
    result = api.compare(api.Setup(TRAIN, ["ease", "rp3beta", "pop-rank"], test=TEST), trials=1, metrics=["mrr"])
    lists = {name: api.Recommender(name).fit(TRAIN).recommend() for name in ("ease", "rp3beta")}
    per_user = [api.evaluate(own, TRAIN, TEST, per_user=True)["mrr"] for own in lists.values()]
    expected, ours = stats.ttest_rel(*per_user).pvalue, result["compare_tests"].iloc[0]
    assert (ours["p_value"], ours["p_adjusted"]) == pytest.approx((expected, min(1, 2 * expected)))


def test_hits_weighted_by_popularity_by_hand():
    """The items' counts in both parts are 3, 2 and 1."""
    train, test = from_dense([[1, 0, 0], [1, 0, 0], [0, 1, 0]]), from_dense([[0, 1, 1], [0, 0, 0], [1, 0, 0]])
    run = Fold(train, test, Protocol(top_n=2)).shown(np.array([[1, -1], [1, 2], [2, 0]]))
    assert weighted_ndcg(run) == pytest.approx((1 / 2 + 1 / 3 / np.log2(3)) / (1 / 2 + 1 + 1 / 3))


@pytest.mark.parametrize("name", MODELS)
def test_each_declared_space_is_valid_and_keeps_its_types(name):
    algorithm = parse(name)
    space = space_of(algorithm, {})
    for key, value in space.at(np.full(len(space.ranges), 0.37)).items():
        assert type(value) is type(algorithm.model.parameters[key])


def test_a_file_gives_the_space_and_a_failed_trial_fails_nothing(recbias):
    Path("mine.toml").write_text(
        f'version = 1\nstudy = "compare"\ndataset = ["{SMALL_NAME}", "{SMALL_NAME[:-1]}"]\n'
        'algo = ["Ours=bpr:epochs=2", "pop-rank"]\nno_curves = true\n[space]\nOurs.rate = [1000, 0.05]\n'
    )
    recbias("run", "mine.toml", "--out", ".")
    assert pd.read_csv("compare_settings.csv")["setting"].tolist() == ["bpr:epochs=2,rate=0.05", "pop-rank"] * 2
    assert pd.read_csv("compare.csv")["dataset"].nunique() == 2
    assert "2 fits computed" in recbias("run", "mine.toml", "--out", ".").stderr  # only the failures run again


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--space", "eas.lambda=1,2"], "did you mean 'ease'"),
        (["--space", "ease.lambda=9..1"], "from low to high"),
        (["--space", "ease.lamda=1..9"], "did you mean 'lambda'"),
        (["--dial", "ease.gamma=7"], "at most 2"),
        (["--metrics", "ndcg"], "unknown metric"),
        (["--dataset", "demo", "--dataset", "demo", "--test", "a.csv"], "one --test for each"),
    ],
)
def test_a_slip_is_named_before_any_work(recbias, arguments, message):
    assert message in recbias("compare", "--algo", "ease", "--algo", "bpr", *arguments, status=2).stderr


def test_the_latex_has_the_screens_table_and_compiles(recbias):
    algorithms = ("--algo", "Ours_1 & co=bpr:epochs=2", "--algo", "ease", "--trials", 1, "--top-n", "5,10")
    output = ("--metrics", "mrr,gini", "--format", "tex", "--format", "pdf", "--out", ".")
    screen = recbias("compare", "--dataset", SMALL_NAME, *algorithms, *output).stdout.splitlines()
    latex, frame = Path("compare.tex").read_text(), pd.read_csv("compare.csv")
    assert r"Top N & Algorithm & MRR & Gini \\" in latex
    assert ["Top", "N", "Algorithm", "MRR", "Gini"] in [line.split() for line in screen]
    assert rf"{frame['gini'][0]:.4f} $\pm$ {frame['gini_sd'][0]:.4f}" in latex
    assert rf"\textbf{{{frame['mrr'][:2].max():.4f}" in latex and latex.count(r"\textbf") == 4
    assert b"/MediaBox [ 0 0 239.76 " in Path("tradeoff.pdf").read_bytes()
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex to compile the table")
    body = r"\input{compare}\input{compare_settings}\input{compare_tests}\includegraphics{tradeoff.pdf}"
    page = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    Path("paper.tex").write_text(page)
    assert subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True).returncode == 0


def test_simulate_starts_at_the_accuracy_of_the_split_and_random_finds_least():
    setup = api.Setup(TRAIN, ["ease", "random"], test=TEST)
    rounds = api.simulate(setup, iters=4)["fig07_simulation"].set_index(["algorithm", "iteration"])
    assert rounds["ndcg_all"]["ease", 0] == api.accuracy(setup)["table14_summary"]["ndcg_all"][0]
    found = rounds["held_out_found"]
    assert found["ease", 0] == 0 and found["ease", 4] > 2 * found["random", 4] > 0


def test_a_missing_data_set_names_its_stand_in_and_does_not_take_it(recbias):
    error = recbias("run", ROOT / "experiments" / "yahoo_accuracy.toml", "--skip-missing").stderr
    assert "movietweetings can stand in" in error and not Path("results").exists()


def test_a_stand_in_is_labelled_and_correlated_with_the_published_table(real_data):
    real_data("bookcrossing-subset")
    algorithms = ["pop-rank", "item-avg", "weighted-avg", "rf-rec", "funk-svd"]
    result = api.run(ROOT / "experiments" / "bookcrossing_stand_in.toml", algo=algorithms, holdout=0.2)
    assert result.dataset == "bookcrossing-subset (a stand-in for bookcrossing)"
    rows = result["comparison"].query("metric == 'avg_popularity'")
    ours = result["rank_correlations"].set_index("metric")["correlation"]["avg_popularity"]
    assert ours == pytest.approx(stats.spearmanr(rows["published"], rows["ours"]).statistic)


def test_a_validation_file_is_tuned_on(recbias):
    for name, frame in {"train": TRAIN, "valid": TEST[::2], "test": TEST[1::2]}.items():
        frame.to_csv(f"{name}.csv", index=False)
    files = ("--dataset", "train.csv", "--validation", "valid.csv", "--test", "test.csv")
    recbias("compare", *files, "--algo", "ease", "--trials", 2, "--metrics", "mrr,mrr", "--no-curves", "--out", ".")
    expected = api.evaluate(api.Recommender("ease").fit(TRAIN).recommend(), TRAIN, TEST[::2])["ndcg_all"][0]
    assert pd.read_csv("compare_trials.csv")["result"][0] == pytest.approx(expected, abs=1e-6)


def test_a_plug_in_that_draws_no_random_numbers_is_tested_like_a_built_in():
    def p_values(first):
        setup = api.Setup(TRAIN, {"first": first, "other": "ease"}, test=TEST, jobs=1)
        tests = api.compare(setup, trials=1, seeds=2, no_curves=True, metrics=["ndcg_all", "gini"])["compare_tests"]
        return tests["p_value"].to_numpy()

    np.testing.assert_allclose(own := p_values(Mine(noise=0)), p_values("pop-rank"))
    assert np.isnan(own).tolist() == [False, True]


@pytest.mark.parametrize(
    ("spec", "dial"), [("ease:gamma=0", "lambda"), ("ease:gamma=0.1", "gamma"), ("bpr:ips=1", "ips")]
)
def test_the_curve_follows_a_dial_that_was_turned(spec, dial):
    assert dial_of(parse(spec), {})[0] == dial
