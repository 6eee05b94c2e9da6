import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.studies.mitigate.budget import Budget
from tests.support import SMALL, SMALL_NAME, frame_of

DATA = ("--dataset", "train.csv")
TESTED = (*DATA, "--test", "test.csv", "--relevant", "any")


def mitigated(test="test.csv", **options):
    return api.mitigate(api.Setup("train.csv", "bpr:epochs=20", test=test, relevant="any", jobs=1), **options)


def test_the_choice_is_the_best_whose_bounds_keep_the_budget(files):
    result = mitigated(max_loss=0.2, method="all")
    frontier, chosen = result["frontier"], result["chosen"].set_index("row")
    own, allowed = (
        frontier.iloc[0],
        frontier.query("loss_bound <= 0.2 and group_loss_bound <= 0.4 and broken_guards == ''"),
    )
    assert set(frontier["method"]) >= {"none", "omega", *RERANKERS}
    assert frontier.query("chosen")["items_hit"].item() == allowed["items_hit"].max() > own["items_hit"]
    for name in ("hits", "recall_all", "ndcg_all"):
        assert (frontier["loss_bound"] >= 1 - frontier[name] / own[name]).all()
    for name in ("avg_popularity", "weighted_gini", "top_blockbusters"):
        assert (frontier["broken_guards"].str.contains(name) == (frontier[name] > own[name])).all()
    assert frontier[frontier["method"] == "discount"]["strength"].diff().min() < 0.01
    assert chosen["items_hit"]["chosen"] > chosen["items_hit"]["baseline"]
    assert "got worse" in result.findings[-1]


def test_by_default_it_tries_the_forms_of_worth_and_shows_three_rows(files):
    result = mitigated(max_loss=0.2)
    assert set(result["frontier"]["form"]) == {"none", "worth", "worth:order=blended", "worth:order=kept"}
    rows = result["alternatives"].set_index("row")
    assert rows.index.tolist() == ["baseline", "ranking", "chosen"]
    assert rows["strength"]["ranking"] == 0 and rows["ndcg_all"].idxmax() == "ranking"
    assert "--objective ndcg_all --no-guards" in " ".join(result.findings)
    kept = mitigated(max_loss=0.2, objective="ndcg_all", no_guards=True)["chosen"]
    assert kept["ndcg_all"][1] == pytest.approx(rows["ndcg_all"]["ranking"], rel=0.05)


def test_a_method_that_leans_to_popular_items_needs_no_guards(files):
    Path("own_hits.py").write_text(
        "class Hits:\n    def __init__(self, strength=0.5):\n        self.depth = 10 + int(40 * strength)\n"
        "    def fit(self, train, rng):\n        self.popularity = train.popularity\n"
        "    def rerank(self, items, scores, history, n):\n"
        "        return sorted(items[: self.depth], key=lambda item: -self.popularity[item])[:n]\n"
    )
    options = {"method": ["own_hits:Hits"], "objective": "hits", "max_loss": 0.5}
    guarded = mitigated(**options)
    assert guarded["chosen"]["method"][1] == "none" and "--no-guards allows it" in guarded.findings[1]
    assert mitigated(**options, no_guards=True)["chosen"]["method"][1] == "own_hits:Hits"


def test_filler_in_the_last_places_is_not_chosen(files):
    Path("own_filler.py").write_text(
        "class Filler:\n    candidates = 120\n    def __init__(self, strength=0.5):\n        pass\n"
        "    def rerank(self, items, scores, history, n):\n        return [*items[: n - 3], *items[-3:]]\n"
    )
    frontier = mitigated(method=["own_filler:Filler"], objective="gini", max_loss=0.5)["frontier"]
    assert frontier["within_budget"].all() and frontier["chosen"][0]
    assert frontier["broken_guards"][1:].str.contains("last_places").all()


@pytest.mark.parametrize("method", ["worth", "discount"])
def test_each_page_keeps_the_budget_and_the_first_places_can_stay(files, method):
    result = mitigated(max_loss=0.3, top_n=[24, 4, 10], keep_top=2, method=[method], objective="gini")
    assert result["chosen"]["method"][1] == method
    own = api.Recommender("bpr:epochs=20").fit("train.csv").recommend(top_n=24)
    same = result["lists"]["item"] == own["item"]
    assert same[own["rank"] <= 2].all() and not same[own["rank"] == 3].all()
    measured = api.evaluate({"old": own, "new": result["lists"]}, "train.csv", "test.csv", [4, 10, 24], relevant="any")
    expected = measured.melt(["algorithm", "top_n"], ["hits", "recall_all", "ndcg_all"], "metric")
    expected = expected.pivot(index=["top_n", "metric"], columns="algorithm", values="value")
    ours = result["chosen_budget"].query("group == 'all'").set_index(["top_n", "metric"]).sort_index()
    np.testing.assert_allclose(ours[["baseline", "chosen"]], expected[["old", "new"]])
    again = api.recommend(api.Setup("train.csv"), setting=result.documents["setting.json"])
    pd.testing.assert_frame_equal(again["lists"], result["lists"])


def test_a_loss_on_a_short_page_alone_is_past_the_budget(files):
    Path("own_turn.py").write_text(
        "class Turn:\n    def __init__(self, strength=0.5):\n        pass\n"
        "    def rerank(self, items, scores, history, n):\n        return items[:24][::-1][:n]\n"
    )
    frontiers = [mitigated(method=["own_turn:Turn"], max_loss=0.3, top_n=pages)["frontier"] for pages in (24, [4, 24])]
    assert frontiers[0]["hits"].nunique() == frontiers[1]["hits"].nunique() == 1
    assert frontiers[0]["within_budget"][1] and not frontiers[1]["within_budget"][1]


@pytest.mark.long
def test_the_bound_holds_19_times_in_20_with_little_data():
    """The synthetic shop of the guide, drawn afresh each time."""
    losses, gains = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        users = rng.integers(500, size=15_000)
        log = pd.DataFrame({"user": users, "item": users % 5 + 5 * rng.geometric(0.03, size=15_000)}).drop_duplicates()
        candidates = api.Recommender("ease").fit(log[:10_500]).recommend(top_n=50)
        result = api.mitigate(api.Setup(log[:10_500], test=log[10_500:], seed=seed), recs=candidates, max_loss=0.1)
        changes = result["chosen_changes"].set_index("metric")["change"]
        losses.append(-changes[["hits", "recall_all", "ndcg_all"]].min())
        gains.append(changes["items_hit"])
    assert np.count_nonzero(np.array(losses) > 0.1) <= 1 and np.median(gains) > 0.05


def test_the_test_part_has_no_say_in_the_choice(files):
    other = pd.concat([pd.read_csv("test.csv").head(200), pd.DataFrame({"user": ["x"], "item": "y", "rating": 5})])
    pd.testing.assert_frame_equal(
        mitigated(method=["worth"])["frontier"], mitigated(other, method=["worth"])["frontier"]
    )


@pytest.mark.parametrize("method", ["worth", "exposure", "omega"])
def test_the_reported_rows_equal_a_direct_evaluation(files, method):
    chosen = mitigated(max_loss=0.5, method=[method], objective="gini")["chosen"]
    direct = api.accuracy(api.Setup("train.csv", list(chosen["algorithm"]), test="test.csv", relevant="any", fits=1))
    assert chosen["method"][1] == method
    pd.testing.assert_frame_equal(chosen[["ndcg_all", "gini"]], direct["table14_summary"][["ndcg_all", "gini"]])


def test_the_groups_equal_plain_means(files):
    result = mitigated(max_loss=0.3, method=["discount"], accuracy="recall_all")
    train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    found = result["lists"].astype({"user": int, "item": int}).merge(test).groupby("user").size()
    recall = (found / test.groupby("user").size()).fillna(0)
    tastes = train.assign(count=train["item"].map(train["item"].value_counts())).groupby("user")["count"].mean().rank()
    expected = recall.groupby(pd.cut(tastes, [0, 40, 160, 200]), observed=True).mean()
    np.testing.assert_allclose(result["chosen_groups"].query("row == 'chosen'")["recall_all"], expected)


def test_it_says_when_nothing_helps_and_advises_only_what_can_help():
    def first_finding(**setup):
        result = api.mitigate(api.Setup(SMALL_NAME, "ease", **setup), method=["discount"], max_loss=0)
        assert result.documents["setting.json"]["rerank"] is None and result.findings[0].startswith("Nothing improves")
        return result.findings[0]

    assert "--relevant any" in first_finding() and "--relevant any" not in first_finding(relevant="any")


@pytest.mark.parametrize(
    ("limits", "loser"),
    [(("--max-group-loss", 1), "it loses"), (("--max-loss", 0.9, "--max-group-loss", 0.02), "the group")],
)
def test_a_fix_that_clearly_breaks_a_budget_on_test_data_is_said_first(files, recbias, monkeypatch, limits, loser):
    monkeypatch.setattr(Budget, "bounds", lambda *_: {"all": 0})  # stands for validation data that misleads
    arguments = ("--algo", "ease", "--method", "discount", "--objective", "gini", "--no-guards", *limits, "--json")
    first = json.loads(recbias("mitigate", *TESTED, *arguments, status=3).stdout)["findings"][0]
    assert first.startswith("Do not ship") and loser in first
    assert json.loads(next(Path("results").glob("*/setting.rejected.json")).read_text())["chosen"]["rejected"]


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
    result = mitigated(max_loss=0.5, method=["own_fix:Skip"], objective="avg_popularity", keep_top=1)
    again = api.recommend(api.Setup("train.csv"), setting=result.documents["setting.json"])
    assert result["chosen"]["method"][1] == "own_fix:Skip" and again["lists"]["item"].equals(result["lists"]["item"])


def test_the_findings_name_the_change_for_each_budgeted_group():
    setup = api.Setup("synthetic:users=600,items=150,ratings=18000", "ease", relevant="any", by=["segment"])
    result = api.mitigate(setup, max_loss=0.2, method=["discount"])
    [finding] = [finding for finding in result.findings if finding.startswith("By segment")]
    table = result["by_segment"].query("not too_small")
    before, after = (rows.set_index("group")["ndcg_all"] for _, rows in table.groupby("algorithm", sort=False))
    assert len(before) > 1
    assert all(f"{change:+.1%} for {group}" in finding for group, change in (after / before - 1).items())
    assert {"niche", *("segment " + before.index)} <= set(result["chosen_budget"]["group"])
    assert result["methods"]["chosen"].tolist() == [True, False]
