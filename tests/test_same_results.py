"""A result is the same from the cache, from Python and from the command line, and alone and in a batch."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.output.formats import as_csv
from recbias_cli.parameters import flag
from tests.support import SMALL, frame_of, tables_in

CHANGES = {
    "items": "items.csv",
    "seen": "keep",
    "seed": 3,
    "head": 0.5,
    "top_n": 5,
    "relevant": 4.0,
    "min_item": 12,
    "liked": 3.0,
    "split": "random",
    "attention": "flat",
    "rerank": "exposure:candidates=130",
}
PAIRS = [pair for pair in itertools.combinations(CHANGES, 2) if set(pair) != {"liked", "relevant"}]
STUDIES = {
    "audit": {"algo": "ease+worth"},
    "accuracy": {"algo": "bpr:epochs=3+pba", "fits": 1},
    "mitigate": {"algo": "rp3beta"},
    "recommend": {"algo": "implicit-als:factors=8+worth:candidates=30"},
}


def drawn(seed, count):
    """Some pairs of options, each with a study."""
    rng = random.Random(seed)
    cases = zip(itertools.cycle(STUDIES), rng.sample(PAIRS, len(PAIRS)))
    return [(study, *pair) for study, pair in cases if "rerank" not in pair or study != "mitigate"][:count]


@pytest.fixture(autouse=True)
def log():
    """Synthetic, with times and repeats. The test file has users and items of its own."""
    rows = frame_of(SMALL).sample(frac=1, random_state=0)
    rows = pd.concat([rows, rows[:300].assign(rating=4)]).sample(frac=1, random_state=1)
    rows["timestamp"] = 1_700_000_000 + np.arange(len(rows))
    train = rows[:5000]
    train[~train["item"].isin(SMALL.item_ids[:3]) & (train["user"] != SMALL.user_ids[0])].to_csv(
        "train.csv", index=False
    )
    rows[5000:].to_csv("test.csv", index=False)
    pd.DataFrame({"item": SMALL.item_ids}).to_csv("items.csv", index=False)


def options(study, *names):
    found = {"dataset": "train.csv", "test": "test.csv", **STUDIES[study], **{name: CHANGES[name] for name in names}}
    return found | {"algo": [found["algo"], "ease"]} if "rerank" in names else found


def tables(study, given):
    result = getattr(api, study)(api.Setup(**given))
    return {f"{name}.csv": as_csv(table) for name, table in result.tables.items()}


@pytest.mark.parametrize(
    ("study", "first", "second"), [("audit", "items", "top_n"), ("audit", "top_n", "items"), *drawn(1, 16)]
)
def test_a_cached_result_equals_a_fresh_one(study, first, second):
    tables(study, options(study, first))
    tables(study, options(study))
    for names in ([second], [first, second]):
        assert tables(study, options(study, *names)) == tables(study, options(study, *names) | {"no_cache": True})


@pytest.mark.parametrize(("study", "first", "second"), drawn(2, 12))
def test_python_equals_the_command_line(study, first, second, recbias):
    given = options(study, first, second) | {"no_cache": True}
    typed = [word for name, values in given.items() for value in np.atleast_1d(values) for word in (flag(name), value)]
    recbias(study, *typed[:-1], "--out", "out")
    expected = tables_in("out")
    assert tables(study, given) == expected

    of_data = {name: given.pop(name) for name in ("items", "head", "min_item", "liked") if name in given}
    of_data |= {"seen": given.get("seen", "drop")}
    frames = {"dataset": api.load(pd.read_csv("train.csv", dtype={"user": str, "item": str}), **of_data)}
    assert tables(study, given | frames | {"test": pd.read_csv("test.csv")}) == expected


@pytest.mark.parametrize(
    ("model", "reranker", "seen", "top_n"),
    random.Random(3).sample(
        list(
            itertools.product(
                ["bpr:epochs=5", "funk-svd", "ease"], ["", "+pba", "+worth", "+exposure"], ["drop", "keep"], [4, 10]
            )
        ),
        14,
    ),
)
def test_a_list_is_the_same_alone_in_a_batch_and_from_the_command_line(model, reranker, seen, top_n, recbias):
    recbias(
        "recommend",
        "--dataset",
        "train.csv",
        "--algo",
        model + reranker,
        "--seen",
        seen,
        "--top-n",
        top_n,
        "--out",
        ".",
    )
    written = pd.read_csv("lists.csv", dtype={"user": str, "item": str})
    recommender = api.Recommender(model + reranker, seen=seen).fit("train.csv")
    alone = pd.concat([recommender.recommend([user], top_n) for user in written["user"].unique()], ignore_index=True)
    pd.testing.assert_frame_equal(alone, recommender.recommend(top_n=top_n), check_exact=True)
    pd.testing.assert_frame_equal(alone, written.drop(columns="algorithm"), check_dtype=False)
