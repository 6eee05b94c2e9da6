"""Lists and test files as other tools write them. All samples are synthetic."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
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
    "tied scores": lambda lists: lists.drop(columns="rank").assign(score=1.0).to_csv("mine"),
    "in a cell": lambda lists: (
        per_user(lists).map(lambda own: " ".join(map(str, own))).rename("prediction").to_csv("mine")
    ),
    "in a cell, no header": lambda lists: (
        per_user(lists).map(lambda own: " ".join(map(str, own))).to_csv("mine", header=False)
    ),
    "a Python list": lambda lists: per_user(lists).map(lambda own: list(map(str, own))).to_csv("mine"),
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


@pytest.mark.parametrize(
    "write",
    [
        lambda lists: lists.set_axis(["who", "what", "rank", "score"], axis=1).to_csv("mine.csv"),
        lambda lists: lists[["user", "item"]].to_csv("mine.csv"),
        lambda lists: lists.drop(columns="rank").rename(columns={"score": "fit"})[::-1].to_csv("mine.csv"),
        lambda lists: lists.to_csv("mine.csv", header=False),
        lambda lists: lists[["user", "item"]].assign(rating=lists["item"] % 5, fit=lists["score"]).to_csv("mine.csv"),
        lambda lists: (
            pd.concat([lists.assign(day="mo"), lists.assign(day="tu")]).drop(columns="rank").to_csv("mine.csv")
        ),
        lambda lists: lists[["item", "user", "score"]].to_csv("mine.csv", **BARE),
        lambda lists: lists[["user", "item"]].assign(s=11 - lists["rank"]).to_csv("mine.csv", **BARE),
        lambda lists: (lists.to_csv("mine.csv"), TEST.to_csv("test.csv", header=False)),
        lambda lists: (lists.to_csv("mine.csv"), TEST[["item", "user"]].to_csv("test.csv", **BARE)),
        lambda lists: (lists.to_csv("mine.csv"), TEST.set_axis(["a", "b"], axis=1).to_csv("test.csv")),
    ],
)
def test_the_advice_of_a_refusal_works_for_that_file(recbias, lists, write):
    expected = audited(lists)["ndcg_all"][0]
    write(lists)
    arguments = (*AUDIT, "--test", "test.csv", "--recs", "mine.csv")
    advice = re.search(r"--\w+-columns \S*[^\s,.;]", recbias(*arguments, status=2).stderr)[0]
    recbias(*arguments, *shlex.split(advice))
    assert pd.read_csv("out/audit.csv")["ndcg_all"][0] == pytest.approx(expected, abs=1e-6)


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
