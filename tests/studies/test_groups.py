"""Who gets what: --by, against plain pandas."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recbias_cli import api
from recbias_cli.data.groupings import group_by
from tests.support import SMALL, frame_of

LOG = frame_of(SMALL)
TEST = LOG.sample(frac=0.25, random_state=0)
TRAIN = LOG.drop(TEST.index)
RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame(
    {
        "item": SMALL.item_ids,
        "Supplier": RNG.choice(["Acme, Inc.", "Bolt", "Cog"], SMALL.n_items),
        "genres": RNG.choice(["war|love", "love", "cats|war", ""], SMALL.n_items),
        "price": RNG.uniform(1, 100, SMALL.n_items).round(2),
    }
)
USERS = pd.DataFrame(
    {"user": SMALL.user_ids, "plan": ["trial"] * 5 + ["free"] * 100 + ["paid"] * (SMALL.n_users - 105)}
)
SETUP = {"test": TEST, "items": ITEMS, "users": USERS, "relevant": "any"}


def lists_of(algorithm):
    """Of the users who are measured."""
    lists = api.Recommender(algorithm).fit(TRAIN).recommend()
    return lists[lists["user"].isin(TEST["user"])]


def ndcg_per_user(lists, relevant):
    hits = lists.merge(relevant[["user", "item"]])
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum()
    ideal = relevant.groupby("user").size().map(lambda count: sum(1 / np.log2(np.arange(min(count, 10)) + 2)))
    return (gains / ideal).fillna(0)


def rows_of(result, table, algorithm="mine"):
    return result[table].query("algorithm == @algorithm").set_index("group")


@pytest.mark.parametrize("column", ["Supplier", "genres"])
def test_exposure_by_an_item_column(column):
    lists = lists_of("ease")
    result = api.audit(api.Setup(TRAIN, by=[column.lower()], **SETUP), {"mine": lists})
    groups = ITEMS.assign(group=ITEMS[column].str.split("|")).explode("group").query("group != ''")[["item", "group"]]
    shown = lists.assign(weight=1 / np.log2(lists["rank"] + 1))
    expected = pd.DataFrame(
        {
            "items": groups.groupby("group").size(),
            "interaction_share": TRAIN.merge(groups).groupby("group").size() / len(TRAIN),
            "showings": shown.merge(groups).groupby("group").size(),
            "exposure_share": shown.merge(groups).groupby("group").size() / len(shown),
            "weighted_exposure_share": shown.merge(groups).groupby("group")["weight"].sum() / shown["weight"].sum(),
            "recall": shown.merge(TEST).merge(groups).groupby("group").size()
            / TEST.merge(groups).groupby("group").size(),
        }
    )
    np.testing.assert_allclose(rows_of(result, f"by_{column.lower()}").loc[expected.index, expected.columns], expected)
    showings, audit = expected["showings"].to_numpy(), result["audit"].iloc[0]
    gini = np.abs(showings[:, None] - showings).mean() / showings.mean() / 2
    assert (audit[f"gini_by_{column.lower()}"], audit[f"coverage_by_{column.lower()}"]) == (pytest.approx(gini), 1)


def test_accuracy_by_a_user_column():
    lists = lists_of("ease")
    result = api.audit(api.Setup(TRAIN, by=["plan"], **SETUP), {"mine": lists})
    ours, plans = rows_of(result, "by_plan"), ndcg_per_user(lists, TEST).groupby(USERS.set_index("user")["plan"])
    for plan, values in plans:
        expected = values.mean(), *stats.ttest_1samp(values, 0).confidence_interval(), len(values)
        found = ours.loc[plan, ["ndcg_all", "ndcg_all_low", "ndcg_all_high", "users"]].tolist()
        assert found == pytest.approx([values.mean(), np.nan, np.nan, 5] if plan == "trial" else expected, nan_ok=True)
    assert ours["too_small"].to_dict() == {"free": False, "paid": False, "trial": True}
    assert result["audit"]["gap_by_plan"][0] == pytest.approx(abs(plans.mean()["free"] - plans.mean()["paid"]))
    in_python = api.evaluate(lists, TRAIN, by="plan", **SETUP).set_index("group")
    pd.testing.assert_frame_equal(in_python[ours.columns[1:]], ours[ours.columns[1:]])


def test_numbers_are_binned_into_equal_parts():
    bins = rows_of(api.audit(api.Setup(TRAIN, "pop-rank", items=ITEMS, by=["price:3"])), "by_price", "pop-rank")
    assert len(bins) == 3 and np.ptp(bins["items"]) <= 1
    for label, count in bins["items"].items():
        assert ITEMS["price"].between(*map(float, label.split(" to "))).sum() == count


def test_every_item_and_every_user_can_be_joined():
    lists = lists_of("ease")
    result = api.audit(api.Setup(TRAIN, **SETUP), {"mine": lists})
    showings = result["item_exposure"].set_index("item")["showings"]
    assert showings[showings > 0].to_dict() == lists["item"].value_counts().to_dict() and len(showings) == len(ITEMS)
    ours = result["user_metrics"].set_index("user")["ndcg_all"]
    assert ours.to_dict() == pytest.approx(ndcg_per_user(lists, TEST).to_dict())


def test_an_unknown_column_is_named_with_those_that_exist():
    with pytest.raises(api.RecbiasError, match="Supplier"):
        api.audit(api.Setup(TRAIN, "pop-rank", items=ITEMS, by=["suplier"]))


def test_changes_from_a_baseline_are_paired_and_it_is_not_gated():
    old, new = lists_of("random"), lists_of("ease")
    setup = api.Setup(TRAIN, by=["plan", "supplier"], **SETUP)
    result = api.audit(setup, {"mine": new}, baseline=old, fail_if=["ndcg_all<-2%", "tail_share>+0%"])
    assert not result.breaches
    changes = result["audit_changes"].set_index(["by", "group", "metric"]).sort_index()
    before, after = (ndcg_per_user(lists, TEST).groupby(USERS.set_index("user")["plan"]).mean() for lists in (old, new))
    paid = changes.loc["plan", "paid", "ndcg_all"]
    assert paid["change_low"] < paid["change"] == pytest.approx(after["paid"] / before["paid"] - 1)
    bolt = ITEMS["item"][ITEMS["Supplier"] == "Bolt"]
    counts = [lists["item"].isin(bolt).sum() for lists in (old, new)]
    assert changes.loc[("supplier", "Bolt", "showings"), ["baseline", "value"]].tolist() == counts
    worse = api.audit(setup, {"mine": old}, baseline=new, fail_if=["ndcg_all<-2%"]).breaches
    assert len(worse) == 1 and worse[0].startswith("mine: ndcg_all goes from")


def test_floors_are_met_and_served_per_request():
    items = ITEMS.assign(maker=np.arange(len(ITEMS)) // 3)
    candidates = api.Recommender("ease").fit(TRAIN).recommend(top_n=100).astype({"score": float})
    setup = api.Setup(TRAIN, **SETUP | {"items": items.astype({"maker": str}).assign(maker=lambda f: "m" + f["maker"])})
    result = api.mitigate(setup, recs=candidates, min_showings=["maker=4"], method=["gems"], max_loss=0.3)
    counted = result["lists"].merge(items).groupby("maker").size().reindex(items["maker"].unique(), fill_value=0)
    table = result["min_showings"].set_index("group")
    assert table["showings"].to_dict() == counted.add_prefix("m").to_dict()
    assert (table["baseline"] < 4).sum() > 10 and (table["showings"] >= 4).all()
    fix, histories = api.Fix.load(result.documents["setting.json"]), TRAIN.groupby("user")["item"].agg(list)
    served = {user: fix.rerank(own["item"], own["score"], histories[user]) for user, own in candidates.groupby("user")}
    assert served == result["lists"].groupby("user")["item"].agg(list).to_dict()


def test_floors_that_cannot_be_reached_are_named_with_the_remedy():
    items = ITEMS.assign(maker=[f"m{number}" for number in range(len(ITEMS))])
    setup, options = api.Setup(TRAIN, **SETUP | {"items": items}), {"method": ["gems"], "min_showings": ["maker=8"]}
    shallow, deep = (api.Recommender("ease").fit(TRAIN).recommend(top_n=depth) for depth in (12, 120))
    assert "Export more than 12 candidates" in " ".join(api.mitigate(setup, recs=shallow, **options).findings)
    assert "They do not fit the budget" in " ".join(api.mitigate(setup, recs=deep, max_loss=0.001, **options).findings)
    too_many = api.mitigate(setup, recs=deep, max_loss=0.001, **options | {"min_showings": ["maker=20"]})
    assert set(too_many["min_showings"]["short_for"]) - {"", "too few candidates"} == {"too few places"}


def test_ml1m_by_director_gender_and_age(real_data):
    folder, directors = real_data("ml-1m"), real_data("ml-1m-directors") / "movie_directors.dat"
    train, test = api.load("ml1m").split(seed=1)
    lists = api.Recommender("bpr:epochs=10").fit(train).recommend().astype({"user": int, "item": int})
    users = pd.read_csv(folder / "users.dat", sep="::", engine="python", usecols=[0, 1, 2], header=None)
    users.columns = ["user", "gender", "age"]
    setup = api.Setup(train, test=test, items=directors, users=users, by=["director", "gender", "age"])
    result = api.audit(setup, {"mine": lists})
    movies = pd.read_csv(directors, sep="\t", encoding="latin-1").rename(columns={"movieID": "item"})
    showings = rows_of(result, "by_director").drop("(none)", errors="ignore").query("showings > 0")["showings"]
    assert showings.to_dict() == lists.merge(movies).groupby("directorID").size().to_dict()
    ndcg = ndcg_per_user(lists, test.to_frame().astype({"user": int, "item": int}).query("rating == 5"))
    for column in ("gender", "age"):
        expected = ndcg.groupby(users.set_index("user")[column].astype(str)).mean()
        assert rows_of(result, f"by_{column}")["ndcg_all"].to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize("objective", ["gap_by_plan", "gini_by_supplier", "coverage_by_genres", "hit_gini_by_supplier"])
def test_a_columns_metric_can_be_the_objective_on_the_users_own_candidates(objective):
    candidates = api.Recommender("ease").fit(TRAIN).recommend(top_n=40)
    setup = api.Setup(TRAIN, by=["plan"], **SETUP)
    result = api.mitigate(setup, recs=candidates, objective=objective, method=["worth", "gems"], max_loss=0.5)
    frontier, sign = result["frontier"], -1 if objective.startswith("coverage") else 1
    allowed = frontier.query("within_budget and broken_guards == ''")[objective]
    assert sign * frontier.query("chosen")[objective].item() == min(sign * allowed)
    assert np.isfinite(result["chosen"][objective]).all()


def test_a_catalogue_with_columns_that_are_mostly_empty_keeps_its_header():
    ITEMS[["item", "Supplier"]].assign(sale="", colour=["red"] + [""] * (len(ITEMS) - 1)).to_csv(
        "items.csv", index=False
    )
    result = api.audit(api.Setup(TRAIN, "pop-rank", items="items.csv", by=["supplier"]))
    assert rows_of(result, "by_supplier", "pop-rank")["items"].to_dict() == ITEMS["Supplier"].value_counts().to_dict()


def test_floors_on_an_empty_column_are_an_error():
    with pytest.raises(api.InputError, match="no item of the data has a value"):
        api.mitigate(api.Setup(TRAIN, "pop-rank", items=ITEMS.assign(sale="")), min_showings=["sale=3"])


def test_spellings_of_one_group_count_together():
    untidy = USERS.assign(plan=["TRIAL", "trial.", *USERS["plan"][2:]])
    clean, typed = (api.evaluate(lists_of("ease"), TRAIN, TEST, users=users, by="plan") for users in (USERS, untidy))
    pd.testing.assert_frame_equal(clean, typed)


def test_numbers_in_labels_are_ordered_by_value():
    items = pd.DataFrame({"item": SMALL.item_ids, "maker": [f"s{number % 12}" for number in range(SMALL.n_items)]})
    assert group_by(api.load(TRAIN, items), "maker").groups.labels[:12].tolist() == [f"s{n}" for n in range(12)]


def grouped(column):
    groups = group_by(api.load(TRAIN, items=ITEMS.assign(fact=column)), "fact").within(SMALL)
    return dict(zip(groups.labels, groups.members.sum(axis=0), strict=True))


@pytest.mark.parametrize(("column", "gap"), [("price", "NA"), ("price", "\\N"), ("Supplier", "NULL")])
def test_a_mark_for_a_gap_is_no_group(column, gap):
    cells = ITEMS[column].astype(str)
    assert grouped(cells.mask(ITEMS.index < 40, gap)) == grouped(cells.mask(ITEMS.index < 40, ""))


def test_records_in_a_cell_count_by_their_names():
    genres = ITEMS["genres"].str.split("|").map(lambda names: [{"id": 1, "name": name} for name in names if name])
    assert grouped(genres.map(json.dumps)) == grouped(genres.map(str)) == grouped(ITEMS["genres"])


def test_a_dot_that_may_mark_thousands_is_a_question():
    with pytest.raises(api.InputError, match="decimal or thousands"):
        grouped([f"{price:,}".replace(",", ".") for price in range(900, 900 + len(ITEMS))])
