"""Lists and test files as other tools write them. All samples are synthetic."""

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.reading.recs import read_recs
from recbias_cli.reading.shapes import Known
from tests.support import SMALL, frame_of

LOG = frame_of(SMALL)[["user", "item"]].astype(int)
TEST = LOG.sample(frac=0.2, random_state=0)
TRAIN = LOG.drop(TEST.index)
AUDIT = ("audit", "--dataset", "train.csv", "--out", "out")


@pytest.fixture(scope="module")
def lists():
    made = api.recommend(api.Setup(TRAIN, "ease", no_cache=True))["lists"]
    return made[["user", "item", "rank"]].astype(int).assign(score=1 / made["rank"])


@pytest.fixture(autouse=True)
def clean_files(isolated):
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)


def audited(recs, test="test.csv", **options):
    return api.audit(api.Setup("train.csv", test=test, **options), {"mine": recs})["audit"]


def per_user(lists, column="item"):
    return lists.groupby("user")[column].agg(list)


def across(lists):
    return lists.pivot(index="user", columns="rank", values="item")


def records(lists):
    return lists.groupby("user")[["item", "score"]].apply(lambda rows: rows[::-1].to_dict("records"))


BARE = {"index": False, "header": False}
LAYOUTS = {
    "row numbers": lambda lists: lists.to_csv("mine"),
    "TREC": lambda lists: lists.assign(q="Q0", tag="t")[["user", "q", "item", "rank", "score", "tag"]].to_csv(
        "mine", sep=" ", **BARE
    ),
    "Elliot": lambda lists: lists[["user", "item"]].assign(s=400 - 7 * lists["rank"]).to_csv("mine", sep="\t", **BARE),
    "large scores": lambda lists: lists.drop(columns="rank").assign(score=lists["score"] + 1.7e9)[::-1].to_csv("mine"),
    "distances": lambda lists: (
        lists[["user", "item"]].assign(distance=lists["rank"] / 20).sample(frac=1, random_state=0).to_csv("mine")
    ),
    "predicted ratings": lambda lists: lists[["user", "item"]].assign(rating=5 * lists["score"])[::-1].to_csv("mine"),
    "an outcome beside the rank": lambda lists: (
        lists.drop(columns="score").assign(clicks=lists["item"] % 2).to_csv("mine")
    ),
    "across, indexed": lambda lists: across(lists).add_prefix("item").sample(frac=1, random_state=0).to_parquet("mine"),
    "tied scores": lambda lists: lists.drop(columns="rank").assign(score=1.0).to_csv("mine"),
    "in a cell": lambda lists: (
        per_user(lists).map(lambda own: " ".join(map(str, own))).rename("prediction").to_csv("mine")
    ),
    "in a cell, no header": lambda lists: (
        per_user(lists).map(lambda own: " ".join(map(str, own))).to_csv("mine", header=False)
    ),
    "a Python list": lambda lists: per_user(lists).map(lambda own: list(map(str, own))).to_csv("mine"),
    "an R vector": lambda lists: per_user(lists).map(lambda own: f"c{tuple(own)}").rename("recs").to_csv("mine"),
    "a NumPy array": lambda lists: per_user(lists).map(np.array).rename("recs").to_csv("mine"),
    "pairs": lambda lists: per_user(lists).map(lambda own: [(item, 0.5) for item in own]).rename("recs").to_csv("mine"),
    "lists in two cells": lambda lists: lists[::-1].groupby("user")[["item", "score"]].agg(list).to_csv("mine"),
    "beside a history": lambda lists: pd.DataFrame({"history": per_user(TRAIN), "recs": per_user(lists)}).to_parquet(
        "mine"
    ),
    "masked items": lambda lists: pd.concat([lists.drop(columns="rank"), TRAIN.assign(score=-np.inf)]).to_csv("mine"),
    "across, sorted as text": lambda lists: across(lists).add_prefix("rec_").sort_index(axis=1).to_csv("mine"),
    "across, with row numbers": lambda lists: across(lists).reset_index().to_csv("mine"),
    "across": lambda lists: across(lists).to_csv("mine"),
    "across, named": lambda lists: across(lists).add_prefix("rec_").to_csv("mine"),
    "across, no header": lambda lists: across(lists).to_csv("mine", header=False),
    "records": lambda lists: records(lists).to_frame("recommendations").to_parquet("mine"),
    "two lists": lambda lists: pd.DataFrame(
        {"items": per_user(lists[::-1]), "scores": per_user(lists[::-1], "score")}
    ).to_parquet("mine"),
    "JSON Lines": lambda lists: records(lists).reset_index(name="items").to_json("mine", orient="records", lines=True),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_lists_read_the_same_in_every_layout(lists, layout):
    LAYOUTS[layout](lists)
    pd.testing.assert_frame_equal(audited("mine"), audited(lists))


def test_trec_judgements_hold_the_relevant_pairs(lists):
    judged = pd.concat([TEST.assign(grade=2), lists[["user", "item"]][::7].assign(grade=0)])
    judged = judged.drop_duplicates(["user", "item"])
    judged.assign(zero=0)[["user", "zero", "item", "grade"]].to_csv("qrels", sep=" ", **BARE)
    pd.testing.assert_frame_equal(audited(lists, "qrels"), audited(lists))


def test_row_numbers_are_not_taken_for_the_users_of_lists(lists):
    pd.DataFrame(across(lists).to_numpy()).to_csv("mine")
    with pytest.raises(api.InputError, match="counts the rows"):
        audited("mine")


def test_one_test_item_for_each_user_needs_no_header(lists):
    last = TEST.groupby("user").last()
    last.to_csv("last", header=False)
    pd.testing.assert_frame_equal(audited(lists, "last"), audited(lists, last))


def with_test(test, **options):
    return lambda lists: (lists.to_csv("mine.csv"), test.to_csv("test.csv", **options))


def saved(change, **options):
    return lambda lists: change(lists).to_csv("mine.csv", **options)


def pairs(lists):
    return lists[["user", "item"]]


IN_ORDER = "--recs-columns rank=,score="
QUESTIONS = {
    "unusual names": (saved(lambda lists: lists.set_axis([*"ab", "rank", "score"], axis=1)), "--recs-columns a,b,rank"),
    "no order": (saved(pairs), IN_ORDER),
    "an unusual score": (
        saved(lambda lists: pairs(lists).assign(fit=lists["score"])[::-1]),
        "--recs-columns score=fit",
    ),
    "a cost": (saved(lambda lists: pairs(lists).assign(cost=-lists["score"])[::-1]), "--recs-columns distance=cost"),
    "clicks": (saved(lambda lists: pairs(lists).assign(clicked=lists["item"] % 2)), IN_ORDER),
    "true ratings": (saved(lambda lists: pairs(lists).assign(rating=lists["item"] % 9 / 2)), IN_ORDER),
    "judgements": (saved(lambda lists: pairs(lists).assign(relevance=lists["item"] % 2)), IN_ORDER),
    "revenue": (saved(lambda lists: pairs(lists).assign(value=lists["item"] * 0.99)), IN_ORDER),
    "a similarity called distance": (
        saved(lambda lists: pairs(lists).assign(distance=lists["score"])),
        "--recs-columns score=distance",
    ),
    "row numbers": (saved(lambda lists: lists, header=False), "--recs-columns 2,3,4"),
    "item first": (saved(lambda lists: lists[["item", "user", "score"]], **BARE), "--recs-columns 2,1,,3"),
    "counting down": (saved(lambda lists: pairs(lists).assign(s=11 - lists["rank"]), **BARE), "--recs-columns 1,2,,3"),
    "bare distances": (
        saved(lambda lists: pairs(lists).assign(d=-lists["score"]), **BARE),
        "--recs-columns distance=3",
    ),
    "bare clicks": (saved(lambda lists: pairs(lists).assign(c=lists["item"] % 2), **BARE), "--recs-columns 1,2"),
    "a test file's row numbers": (with_test(TEST, header=False), "--test-columns 2,3"),
    "a test file's item first": (with_test(TEST[["item", "user"]], **BARE), "--test-columns 2,1"),
    "a test file's names": (with_test(TEST.set_axis(["a", "b"], axis=1)), "--test-columns a,b"),
}


@pytest.mark.parametrize("kind", QUESTIONS)
def test_a_question_shows_the_columns_and_its_answer_reads_the_file(recbias, lists, kind):
    expected = audited(lists)["ndcg_all"][0]
    write, answer = QUESTIONS[kind]
    write(lists)
    arguments = (*AUDIT, "--test", "test.csv", "--recs", "mine.csv")
    question = recbias(*arguments, status=2).stderr
    assert "(such as '" in question and answer.split()[0] in question
    recbias(*arguments, *answer.split())
    assert pd.read_csv("out/audit.csv")["ndcg_all"][0] == pytest.approx(expected, abs=1e-6)


def again(lists, share=1):
    """A second list for that share of the users."""
    return lists[lists["user"] <= 200 * share].assign(item=lambda rows: rows["item"] % 150 + 1)


SEVERAL = {
    "ranks": lambda lists: pd.concat([lists, again(lists)]).drop(columns="score"),
    "ranks of a few users": lambda lists: pd.concat([lists, again(lists, 0.01)]).drop(columns="score"),
    "ranks with other scores": lambda lists: pd.concat([lists, again(lists, 0.01).assign(score=0.123)]),
    "the same list twice": lambda lists: pd.concat([lists, lists[:10]]),
    "request ids": lambda lists: pd.concat([lists.assign(request_id=1), again(lists, 0.01).assign(request_id=2)]).drop(
        columns="rank"
    ),
    "days": lambda lists: pd.concat([lists.assign(day="mo"), lists.assign(day="tu")]).drop(columns="rank"),
    "cells": lambda lists: pd.concat([per_user(lists), per_user(again(lists, 0.01))]).to_frame("items"),
    "a model for each list": lambda lists: lists.assign(model=lists["user"] + 1000),
}


@pytest.mark.parametrize("kind", SEVERAL)
def test_several_lists_for_a_user_are_sent_to_monitor(lists, kind):
    with pytest.raises(api.InputError, match=r"several lists per user.*recbias monitor --log PATH.*model=NAME$"):
        audited(SEVERAL[kind](lists))


@pytest.mark.parametrize("columns", [["rank"], ["rank", "score"]])
def test_tied_ranks_are_one_list(lists, columns):
    tied = lists.assign(rank=lists["rank"].replace(3, 2), score=lists["score"].replace(1 / 3, 1 / 2))
    pd.testing.assert_frame_equal(audited(tied[["user", "item", *columns]]), audited(lists))


@pytest.mark.parametrize(
    "padding",
    [{"item": -1, "score": -3.4028235e38}, {"item": -1, "score": np.nan}, {"item": np.nan}, {"score": -3.4028235e38}],
    ids=str,
)
def test_padding_is_dropped_and_counted(lists, padding, caplog):
    short = (lists["user"] % 3 == 0) & (lists["rank"] > 7)
    pd.concat([lists[~short], lists[short].assign(**padding)]).drop(columns="rank").to_csv("mine")
    pd.testing.assert_frame_equal(audited("mine"), audited(lists[~short]))
    assert f"left out {short.sum()} rows" in caplog.text


ITEMS = np.arange(1, 41).astype(str).astype(object)
NEIGHBOURS = pd.DataFrame([(one, (one + 3 * rank) % 40 + 1, rank) for one in range(1, 41) for rank in range(1, 8)])


def neighbours(*names):
    return NEIGHBOURS.set_axis(names, axis=1)


def by_anchor(key):
    return neighbours(key, "other", "rank").pivot(index=key, columns="rank", values="other")


BY_ITEM = {
    "long": neighbours("item_id", "similar_item_id", "rank")[::-1],
    "listed first": neighbours("product_id", "related_product_id", "rank").iloc[:, ::-1],
    "seed": neighbours("seed", "item", "distance"),
    "source": neighbours("source_item", "recommended_item", "position"),
    "wide": by_anchor("item").add_prefix("similar_").reset_index(),
    "wide, numbered": by_anchor("anchor").reset_index(),
    "in a cell": by_anchor("item_id").astype(str).agg(" ".join, axis=1).reset_index(name="similar_items"),
}


@pytest.mark.parametrize("layout", BY_ITEM)
def test_lists_of_similar_items(layout):
    BY_ITEM[layout].to_csv("mine.csv", index=False)
    with pytest.raises(api.InputError, match="recbias audit --anchor item"):
        read_recs("mine.csv", Known(ITEMS, ITEMS))
    [recs] = read_recs("mine.csv", Known(np.array(["ann"]), ITEMS), anchor="item")
    assert np.column_stack([recs.user_ids[recs.users], recs.item_ids[recs.items]]).tolist() == (
        NEIGHBOURS[[0, 1]].astype(str).to_numpy().tolist()
    )


def test_an_anchor_can_be_named_but_not_as_the_user():
    [recs] = read_recs(neighbours("a", "b", "rank"), Known(ITEMS[:1], ITEMS), "anchor=a,item=b", anchor="item")
    assert recs.item_ids[recs.items[:2]].tolist() == ["5", "8"]
    with pytest.raises(api.InputError, match="keyed by an item"):
        read_recs(neighbours("a", "b", "rank"), Known(ITEMS[:1], ITEMS))
    with pytest.raises(api.InputError, match=r"holds items, not users.*--anchor item"):
        read_recs(BY_ITEM["long"], Known(ITEMS, ITEMS), "user=similar_item_id")


def test_the_data_sets_column_names_count_for_its_other_files(lists):
    expected, own = audited(lists), {"user": "who", "item": "what"}
    TRAIN.rename(columns=own).to_csv("train.csv")
    TEST.rename(columns=own).to_csv("test.csv")
    for recs in (lists, lists.rename(columns=own)):
        pd.testing.assert_frame_equal(audited(recs, columns="who,what"), expected)


def test_ties_are_counted(lists):
    tied = lists.drop(columns="rank").assign(score=(lists["rank"] <= 3).astype(float))
    assert api.audit(api.Setup(TRAIN), tied)["audit_checks"]["tied_scores"][0] == 8 * 200


def test_large_scores_keep_their_gaps():
    pool = api.recommend(api.Setup(TRAIN, "ease", top_n=40))["lists"].drop(columns="rank").astype({"score": float})
    setup = api.Setup(TRAIN, rerank=["discount"])
    small, large = (api.recommend(setup, recs=pool.assign(score=pool["score"] + more))["lists"] for more in (0, 1e6))
    assert small["item"].equals(large["item"])


def test_internal_ids_are_called_out_and_fail_the_gate(recbias, lists):
    internal = {item: number for number, item in enumerate(TEST["item"].unique(), 1)}
    lists.assign(item=lists["item"].map(internal)).dropna().to_csv("mixed.csv")
    arguments = (*AUDIT, "--test", "test.csv", "--fail-if", "gini>0.999", "--recs")
    assert "id mix-up" in recbias(*arguments, "mixed.csv", status=3).stdout
    for algorithm in ("ease", "pop-rank"):  # these hold many seen items too, but for a reason
        api.recommend(api.Setup(TRAIN, algorithm, seen="keep"))["lists"].to_csv("unfiltered.csv")
        assert "mix-up" not in recbias(*arguments, "unfiltered.csv").output


@pytest.mark.parametrize("order", [["user", "place"], ["item"]])
def test_ranks_that_were_counted_from_the_lowest_score_are_a_question(lists, order):
    reversed_ranks = lists.assign(place=lists["rank"], rank=lists.groupby("user")["score"].rank())
    reversed_ranks.sort_values(order).drop(columns="place").to_csv("mine")
    with pytest.raises(api.InputError, match="rank= if more is better"):
        audited("mine")
    told = audited("mine", recs_columns="rank=")
    pd.testing.assert_frame_equal(told, audited(lists))
    pd.testing.assert_frame_equal(audited(lists.assign(score=lists["rank"] / 20)), audited(lists))


def test_ranks_in_a_dictionary_are_not_taken_for_scores(lists):
    ranks = {user: dict(zip(rows["item"], rows["rank"], strict=True)) for user, rows in lists.groupby("user")}
    with pytest.raises(api.InputError, match="distance=score if less is"):
        audited(ranks)


@pytest.mark.parametrize("flags", [(1, 0), (True, False), ("t", "f"), ("Y", "N"), (1, -1)])
def test_a_flag_that_only_the_test_file_has_is_a_question(lists, flags):
    negatives = lists[["user", "item"]].merge(LOG, how="left", indicator=True).query("_merge == 'left_only'")
    labelled = pd.concat([TEST.assign(y_true=flags[0]), negatives[["user", "item"]].assign(y_true=flags[1])])
    labelled.to_csv("labelled.csv", index=False)
    with pytest.raises(api.InputError, match="--test-columns value=y_true if it does"):
        audited(lists, "labelled.csv")
    pd.testing.assert_frame_equal(audited(lists, "labelled.csv", test_columns="value=y_true"), audited(lists))


@pytest.mark.parametrize("name", ["clicked", "is_positive"])
def test_negatives_are_not_relevant_where_the_data_has_ratings(lists, name):
    rated = TRAIN.assign(rating=1 + TRAIN.index % 5)
    negatives = lists[["user", "item"]].merge(LOG, how="left", indicator=True).query("_merge == 'left_only'")
    labelled = pd.concat([TEST.assign(**{name: 1}), negatives[["user", "item"]].assign(**{name: 0})])
    if name == "is_positive":
        with pytest.raises(api.InputError, match="value=is_positive if it does"):
            api.audit(api.Setup(rated, test=labelled), lists)
    columns = None if name == "clicked" else f"value={name}"
    found = api.audit(api.Setup(rated, test=labelled, test_columns=columns), lists)["audit"]
    pd.testing.assert_frame_equal(found, api.audit(api.Setup(rated, test=TEST), lists)["audit"])


def test_a_flag_beside_a_test_files_values(lists):
    flagged = TEST.assign(is_positive=TEST.index % 2)
    with pytest.raises(api.InputError, match="value=is_positive if it does, or --test-columns value=count to"):
        audited(lists, flagged.assign(count=1))
    pd.testing.assert_frame_equal(audited(lists, flagged.assign(relevant=1)), audited(lists))
