"""Stored settings give the lists that they gave when they were written. Never rewrite their synthetic data."""

import json
from pathlib import Path

import pandas as pd
import pytest

from recbias_cli import api, serving

HERE = Path(__file__).parent
REQUESTS = json.loads((HERE / "stored_v2" / "requests.json").read_text())
CASES = [
    case | {"setting": f"{folder}/{case['setting']}"}
    for folder in ("stored_v2", "stored_v3")
    for case in json.loads((HERE / folder / "lists.json").read_text())
]

stored_cases = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['setting']}-{case['top_n']}")


@stored_cases
@pytest.mark.parametrize("kind", [api.Fix, serving.Fix])
def test_each_request_gets_its_stored_list(case, kind):
    fix = kind.load(HERE / f"{case['setting']}.json")
    assert [" ".join(fix.rerank(**request, top_n=case["top_n"])) for request in REQUESTS] == case["lists"]


def as_files():
    requests = pd.DataFrame(REQUESTS).rename(columns={"items": "item", "scores": "score"}).reset_index(names="user")
    log = requests[["user", "history"]].explode("history").dropna().rename(columns={"history": "item"})
    return log, requests[["user", "item", "score"]].explode(["item", "score"]).astype({"score": float})


@stored_cases
def test_a_file_of_candidates_gets_the_stored_lists(case):
    log, candidates = as_files()
    setup = api.Setup(log, top_n=case["top_n"], items=candidates[["item"]].drop_duplicates())
    lists = api.recommend(setup, recs=candidates, setting=HERE / f"{case['setting']}.json")["lists"]
    assert lists.groupby("user")["item"].agg(" ".join).tolist() == case["lists"]


@pytest.mark.parametrize(
    "case", json.loads((HERE / "lists_of_0.1.0.json").read_text()), ids=lambda case: case["setting"]["rerank"]
)
def test_a_setting_of_version_1_gives_the_lists_of_its_release(case):
    log, candidates = as_files()
    candidates = candidates[candidates["item"].isin(log["item"]) & candidates["user"].isin(log["user"])]
    lists = api.recommend(api.Setup(log), recs=candidates.drop_duplicates(["user", "score"]), setting=case["setting"])[
        "lists"
    ]
    assert lists.groupby("user")["item"].agg(" ".join).tolist() == case["lists"]
