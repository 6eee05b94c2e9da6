import json
from pathlib import Path

import pandas as pd
import pytest

from recbias_cli import api

ALGORITHMS = ("--algo", "bpr:epochs=5", "--algo", "item-knn", "--algo", "pop-rank", "--rerank", "exposure")
TRAIN = pd.DataFrame({"user": list("aabbccdd"), "item": list("12131415")})


@pytest.fixture
def lists(files, recbias):
    recbias("recommend", "--dataset", "train.csv", "--algo", "bpr:epochs=5", "--out", ".")
    return ("audit", "--dataset", "train.csv", "--recs", "lists.csv", "--out", "out")


def test_auditing_the_lists_equals_evaluating_the_algorithm(files, recbias):
    with Path("test.csv").open("a") as test:
        test.write("newcomer,1,5\n1,9999,5\n".replace("newcomer", "9999"))
    recbias("recommend", "--dataset", "train.csv", *ALGORITHMS[:4], *ALGORITHMS[6:], "--out", ".")
    pd.read_csv("lists.csv").sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    recbias("audit", "--dataset", "train.csv", "--test", "test.csv", "--recs", "shuffled.csv", "--out", ".")
    recbias("accuracy", "--dataset", "train.csv", "--test", "test.csv", *ALGORITHMS, "--out", ".")
    audited, direct = (pd.read_csv(name, index_col=0) for name in ("audit.csv", "table14_summary.csv"))
    assert audited.index[-2:].tolist() == ["pop-rank", "random"]
    audited = audited.drop(index="random", columns=["users", "new_users"])
    assert audited.shape == (5, 33)
    pd.testing.assert_frame_equal(audited, direct.loc[audited.index, audited.columns])


def test_every_oddity_is_counted_and_said():
    recs = pd.DataFrame({"user": list("aaaabbbcz"), "item": list("339414251"), "rank": [1, 2, 3, 4, 1, 2, 3, 1, 1]})
    result = api.audit(api.Setup(TRAIN, top_n=3), recs={"mine": recs})
    counts = result["audit_checks"].iloc[0].to_dict()
    kinds = (
        "unknown_users",
        "unknown_items",
        "repeated_items",
        "seen_items",
        "short_lists",
        "long_lists",
        "missing_users",
    )
    assert counts == {"algorithm": "mine", "untested_users": 0, "tied_scores": 0, **dict.fromkeys(kinds, 1)}
    assert result["audit"]["avg_popularity"][0] == pytest.approx((1 / 2 + 2 + 1) / 3)  # the unknown item has none
    assert result.findings[-1].count(": 1") == 7


def test_an_unknown_item_keeps_its_place_and_a_missing_user_is_a_miss():
    recs = pd.DataFrame({"user": list("aaa"), "item": list("934"), "rank": [1, 2, 3]})
    setup = api.Setup(TRAIN, test=pd.DataFrame({"user": list("ab"), "item": list("32")}))
    assert api.audit(setup, recs)["audit"]["mrr"][0] == 1 / 4
    assert api.audit(setup, recs, listed_only=True)["audit"]["mrr"][0] == 1 / 2


def test_over_and_under_exposure_by_hand():
    recs = pd.DataFrame({"user": list("bcd"), "item": list("222"), "rank": 1})
    items = api.audit(api.Setup(TRAIN), recs)["audit_items"].drop_duplicates("exposure")
    assert items[["exposure", "item", "recommended", "expected"]].to_numpy().tolist() == [
        ["over", "2", 3, 3 / 8],
        ["under", "1", 0, 1.5],
    ]


def test_a_test_file_needs_no_ratings(lists, recbias):
    recbias(*lists, "--test", "test.csv", "--relevant", "any")
    rated = Path("out/audit.csv").read_text()
    pd.read_csv("test.csv")[["user", "item"]].to_csv("pairs.csv", index=False)
    recbias(*lists, "--test", "pairs.csv")
    assert Path("out/audit.csv").read_text() == rated


def test_limits_apply_to_the_users_models_and_json_is_strict(lists, recbias):
    rows = json.loads(recbias(*lists, "--json").stdout, parse_constant=pytest.fail)["tables"]["audit"]
    gini = rows[0]["gini"]
    assert rows[-1]["gini"] < gini - 0.01 and rows[0]["diversity"] is None
    recbias(*lists, "--fail-if", f"gini>{gini + 0.01}", "--fail-if", f"gini<{gini - 0.01}")
    result = recbias(*lists, "--fail-if", f"gini >= {gini - 0.01}", "--fail-if", "seen_items>0", "--json", status=3)
    assert len(json.loads(result.stdout)["breaches"]) == 1


@pytest.mark.parametrize(
    ("limit", "message"),
    [("gini", "in quotes"), ("giny>1", "'gini'"), ("ndcg_all<0.1", "--test"), ("diversity<1", "no diversity")],
)
def test_a_limit_that_cannot_be_checked_does_not_pass(lists, recbias, limit, message):
    assert message in recbias(*lists, "--fail-if", limit, status=2).stderr


def test_two_releases_with_one_file_name(lists, recbias):
    recbias("recommend", "--dataset", "train.csv", "--algo", "bpr:epochs=5+exposure", "--out", "new")
    for path in ("lists.csv", "new/lists.csv"):
        pd.read_csv(path).drop(columns="algorithm").to_csv(path, index=False)
    assert "new/lists.csv is less biased than lists.csv" in recbias(*lists, "--recs", "new/lists.csv").stdout


def test_ids_survive_the_round_trip_and_formulas_stay_text(recbias):
    ids = ["=1+1", "'=1+1", "@home", "-5", "0123", "123", "NA", 'say "hi", all', "+49", "é"]
    pd.DataFrame({"user": ids, "item": ids}).to_csv("odd.csv", index=False)
    recbias("recommend", "--dataset", "odd.csv", "--algo", "random", "--out", ".")
    written = pd.read_csv("lists.csv", dtype=str, keep_default_na=False)
    assert not written["item"].str.match(r"[=+@]").any()
    result = api.audit(api.Setup("odd.csv"), "lists.csv")
    assert not result["audit_checks"].drop(columns="algorithm").any(axis=None)
    assert result["audit"]["items_recommended"][0] == len(ids)


def test_truncated_lists_do_not_pass_a_limit_on_their_length():
    recs = pd.DataFrame({"user": list("bcd"), "item": list("222"), "rank": 1})
    assert api.audit(api.Setup(TRAIN), recs, fail_if=["short_lists>0"]).breaches


def test_filters_and_a_failing_algorithm_do_not_stop_an_audit(lists, recbias):
    recbias(*lists, "--sample-users", 30, "--algo", "weighted-avg:rate=100", status=1)
    assert pd.read_csv("out/audit_checks.csv")["unknown_users"].tolist() == [170]
