from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.studies.mitigate import budget
from tests.support import SMALL, SMALL_NAME, frame_of

DATA = ("--dataset", "train.csv")
TESTED = (*DATA, "--test", "test.csv", "--relevant", "any")


def mitigated(test="test.csv", **options):
    return api.mitigate(api.Setup("train.csv", "bpr:epochs=20", test=test, relevant="any", jobs=1), **options)


def test_the_choice_is_the_best_whose_bounds_keep_the_budget(files):
    result = mitigated(max_loss=0.1)
    frontier, chosen = result["frontier"], result["chosen"].set_index("row")
    allowed = frontier.query("loss_bound <= 0.1 and group_loss_bound <= 0.2 and keeps_tail")
    assert set(frontier["method"]) >= {
        "none",
        "xquad",
        "calibrated",
        "discount",
        "exposure",
        "pba",
        "gems",
        "worth",
        "omega",
    }
    assert frontier.query("chosen")["gini"].item() == allowed["gini"].min()
    assert (frontier["loss_bound"] >= frontier["loss"]).all() and (
        allowed["tail_recall"] >= frontier["tail_recall"][0]
    ).all()
    assert frontier[frontier["method"] == "discount"]["strength"].diff().min() < 0.01
    assert chosen["gini_low"]["chosen"] < chosen["gini"]["chosen"] < chosen["gini"]["baseline"]
    assert "got worse" in result.findings[-1]


def test_the_test_part_has_no_say_in_the_choice(files):
    other = pd.concat([pd.read_csv("test.csv").head(200), pd.DataFrame({"user": ["x"], "item": "y", "rating": 5})])
    pd.testing.assert_frame_equal(
        mitigated(method=["worth"])["frontier"], mitigated(other, method=["worth"])["frontier"]
    )


@pytest.mark.parametrize("method", ["worth", "exposure", "omega"])
def test_the_reported_rows_equal_a_direct_evaluation(files, method):
    chosen = mitigated(max_loss=0.5, method=[method])["chosen"]
    direct = api.accuracy(api.Setup("train.csv", list(chosen["algorithm"]), test="test.csv", relevant="any", fits=1))
    assert chosen["method"][1] == method
    pd.testing.assert_frame_equal(chosen[["ndcg_all", "gini"]], direct["table14_summary"][["ndcg_all", "gini"]])


def test_the_groups_equal_plain_means(files):
    result = mitigated(max_loss=0.3, method=["discount"], accuracy="recall_all")
    train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    found = result["lists"].astype({"user": int, "item": int}).merge(test).groupby("user").size()
    recall = (found / test.groupby("user").size()).fillna(0)
    tastes = train.assign(count=train["item"].map(train["item"].value_counts())).groupby("user")["count"].mean().rank()
    expected = recall.groupby(pd.cut(tastes, [0, 40, 160, 200])).mean()
    np.testing.assert_allclose(result["chosen_groups"].query("row == 'chosen'")["recall_all"], expected)


def test_it_says_when_nothing_helps_and_advises_only_what_can_help():
    def first_finding(**setup):
        result = api.mitigate(api.Setup(SMALL_NAME, "ease", **setup), method=["discount"], max_loss=0)
        assert result.documents["setting.json"]["rerank"] is None and result.findings[0].startswith("Nothing improves")
        return result.findings[0]

    assert "--relevant any" in first_finding() and "--relevant any" not in first_finding(relevant="any")


def test_a_fix_that_clearly_breaks_the_budget_on_test_data_is_said_first(files, recbias, monkeypatch):
    monkeypatch.setattr(budget, "WHOLE", -1000)  # stands for validation data that misleads
    arguments = ("--algo", "ease", "--method", "discount", "--max-group-loss", 1, "--json")
    assert '"findings": ["Do not ship' in recbias("mitigate", *TESTED, *arguments, status=3).stdout


def test_the_lists_hold_nothing_that_the_user_has_and_follow_from_the_setting():
    log = frame_of(SMALL)
    result = api.mitigate(api.Setup(log, "ease", relevant="any"), max_loss=0.3, method=["worth"])
    assert len(result["lists"]) == 2000 and result["lists"].merge(log).empty
    again = api.recommend(api.Setup(log), setting=result.documents["setting.json"])
    pd.testing.assert_frame_equal(again["lists"], result["lists"])


def test_the_models_own_dial_is_a_setting_too(files, recbias):
    recbias("mitigate", *TESTED, "--algo", "rp3beta", "--method", "beta", "--max-loss", 0.5, "--out", "fix")
    recbias("recommend", *DATA, "--setting", "fix/setting.json", "--out", "again")
    assert "beta=" in Path("fix/lists.csv").read_text() == Path("again/lists.csv").read_text()
    recbias("recommend", *DATA, "--setting", "fix/setting.json", "--recs", "again/lists.csv", status=2)


@pytest.mark.parametrize("validated", [False, True])
def test_with_the_users_own_candidates_the_figures_are_those_of_an_audit(files, recbias, validated):
    recbias("recommend", *DATA, "--algo", "bpr:epochs=20", "--top-n", 50, "--out", "pool")
    assert (
        "replace the input"
        in recbias("mitigate", *TESTED, "--recs", "pool/lists.csv", "--out", "pool", status=2).stderr
    )
    test = pd.read_csv("test.csv")
    setup = api.Setup(
        "train.csv", test=test[::2] if validated else test, relevant="any", validation=test[1::2] if validated else None
    )
    result = api.mitigate(setup, recs="pool/lists.csv", max_loss=0.3)
    audit, chosen = api.audit(setup, {"old": "pool/lists.csv", "new": result["lists"]})["audit"], result["chosen"]
    assert chosen["gini"].tolist() == audit["gini"][:2].tolist() and audit["gini"][1] < audit["gini"][0]
    assert chosen["ndcg_all"][0] == pytest.approx(audit["ndcg_all"][0])
    assert chosen["ndcg_all_low"][1] < audit["ndcg_all"][1] < chosen["ndcg_all_high"][1]
    assert validated or result["frontier"]["ndcg_all"][0] == pytest.approx(audit["ndcg_all"][0])


def test_a_plug_in_with_a_strength_competes(files):
    Path("own_fix.py").write_text(
        "class Skip:\n    def __init__(self, strength=0.5):\n        self.skip = int(20 * strength)\n"
        "    def rerank(self, items, scores, history, n):\n        return items[self.skip:][:n]\n"
    )
    result = mitigated(max_loss=0.5, method=["own_fix:Skip"], objective="avg_popularity")
    again = api.recommend(api.Setup("train.csv"), setting=result.documents["setting.json"])
    assert result["chosen"]["method"][1] == "own_fix:Skip" and again["lists"]["item"].equals(result["lists"]["item"])


def test_with_many_users_only_the_winner_on_a_sample_is_swept_on_all(monkeypatch):
    monkeypatch.setattr("recbias_cli.studies.mitigate.search.MOST_USERS", 100)
    monkeypatch.setattr("recbias_cli.studies.mitigate.search.SCREENED_USERS", 80)
    setup = api.Setup("synthetic:users=600,items=150,ratings=18000", "ease", relevant="any")
    result = api.mitigate(setup, max_loss=0.1, candidates=40)
    [form] = set(result["frontier"]["form"]) - {"none"}
    assert f"{form} did best on 80 of the users" in result.facts["notes"][0]
    alone = api.mitigate(setup, max_loss=0.1, candidates=40, method=[form.partition(":")[0]])["frontier"]
    both = result["frontier"].merge(alone, on="setting")
    assert len(both) > 5 and both["gini_x"].equals(both["gini_y"])


def test_the_findings_name_the_change_for_each_budgeted_group():
    setup = api.Setup("synthetic:users=600,items=150,ratings=18000", "ease", relevant="any", by=["segment"])
    result = api.mitigate(setup, max_loss=0.2, method=["discount"])
    [finding] = [finding for finding in result.findings if finding.startswith("By segment")]
    table = result["by_segment"].query("not too_small")
    before, after = (rows.set_index("group")["ndcg_all"] for _, rows in table.groupby("algorithm", sort=False))
    assert len(before) > 1
    assert all(f"{change:+.1%} for {group}" in finding for group, change in (after / before - 1).items())
    assert result["methods"]["chosen"].tolist() == [True, False]
