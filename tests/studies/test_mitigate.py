import json
from pathlib import Path

import pandas as pd
import pytest

from recbias_cli import api
from tests.support import SMALL_NAME

DATA = ("--dataset", "train.csv")
TESTED = (*DATA, "--test", "test.csv")


def mitigated(test="test.csv", **options):
    return api.mitigate(api.Setup("train.csv", "bpr:epochs=20", test=test, relevant="any", jobs=1), **options)


def test_the_choice_is_the_best_in_the_budget_and_is_refined(files):
    result = mitigated(max_loss=0.05)
    frontier, chosen = result["frontier"], result["chosen"].set_index("row")
    best = frontier[frontier["ndcg_all"] >= 0.95 * frontier["ndcg_all"][0]].nsmallest(1, "gini").iloc[0]
    assert set(frontier["method"]) == {"none", "xquad", "calibrated", "discount", "exposure", "pba", "gems", "omega"}
    assert chosen.loc["chosen", ["method", "strength"]].tolist() == [best["method"], best["strength"]]
    assert frontier[frontier["method"] == "discount"]["strength"].diff().min() < 0.01
    assert (
        chosen["gini_low"]["chosen"]
        < chosen["gini"]["chosen"]
        < chosen["gini_high"]["chosen"]
        < chosen["gini"]["baseline"]
    )


def test_the_test_part_has_no_say_in_the_choice(files):
    pd.testing.assert_frame_equal(mitigated()["frontier"], mitigated(pd.read_csv("test.csv").head(200))["frontier"])


def test_the_reported_rows_equal_a_direct_evaluation(files):
    chosen = mitigated(max_loss=0.1)["chosen"]
    direct = api.accuracy(api.Setup("train.csv", list(chosen["algorithm"]), test="test.csv", relevant="any"))[
        "table14_summary"
    ]
    pd.testing.assert_frame_equal(chosen[["ndcg_all", "gini"]], direct[["ndcg_all", "gini"]])


def test_it_says_when_nothing_helps():
    result = api.mitigate(
        api.Setup(SMALL_NAME, "pop-rank"), max_loss=0.5, objective="avg_popularity", method=["pba"], candidates=11
    )
    assert result["chosen"]["method"][1] == "pba"
    result = api.mitigate(
        api.Setup(SMALL_NAME, "pop-rank"), objective="tail_items", method=["calibrated"], candidates=11, max_loss=0
    )
    assert result.findings[0].startswith("Nothing improves")
    assert result.documents["setting.json"]["rerank"] is None


@pytest.mark.parametrize(("algo", "method"), [("bpr:epochs=20", "exposure"), ("rp3beta", "beta"), ("fm-als", "pba")])
def test_the_setting_gives_the_same_lists_without_test_data(files, recbias, algo, method):
    recbias("mitigate", *TESTED, "--algo", algo, "--method", method, "--max-loss", 0.5, "--out", "fix")
    assert pd.read_csv("fix/chosen.csv")["method"][1] == method
    recbias("recommend", *DATA, "--setting", "fix/setting.json", "--out", "again")
    assert Path("again/lists.csv").read_text() == Path("fix/lists.csv").read_text()
    recbias("recommend", *DATA, "--algo", algo, "--top-n", 100, "--out", "pool")
    recbias(
        "recommend",
        *DATA,
        "--setting",
        "fix/setting.json",
        "--recs",
        "pool/lists.csv",
        "--out",
        "file",
        status=2 * (method == "beta"),
    )
    if method != "beta":
        assert pd.read_csv("file/lists.csv")["item"].equals(pd.read_csv("fix/lists.csv")["item"])


def test_the_users_own_candidates_with_new_users_and_items(files, recbias):
    recbias("recommend", *DATA, "--algo", "bpr:epochs=20", "--top-n", 50, "--out", "pool")
    assert (
        "would replace the input"
        in recbias("mitigate", *TESTED, "--recs", "pool/lists.csv", "--out", "pool", status=2).stderr
    )
    recbias("mitigate", *TESTED, "--recs", "pool/lists.csv", "--max-loss", 0.2, "--out", "fix")
    assert json.loads(Path("fix/setting.json").read_text())["rerank"]
    with Path("pool/lists.csv").open("a") as pool:
        pool.write("bpr:epochs=20,newcomer,novelty,1,1.0\n")
    assert (
        "1 new user, 1 new item"
        in recbias("recommend", *DATA, "--setting", "fix/setting.json", "--recs", "pool/lists.csv", "--out", ".").stderr
    )
    assert pd.read_csv("lists.csv").query("user == 'newcomer'")["item"].tolist() == ["novelty"]


def test_a_setting_of_version_1_still_opens(files):
    stored = {
        "version": 1,
        "algorithm": "pop-rank",
        "rerank": "exposure:strength=0.5,candidates=100",
        "refits": False,
        "rated": False,
        "top_n": 3,
    }
    assert len(api.recommend(api.Setup("train.csv"), setting=stored)["lists"]) == 600
    with pytest.raises(api.InputError, match="version 2"):
        api.recommend(api.Setup("train.csv"), setting=stored | {"version": 2})
