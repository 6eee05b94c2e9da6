"""What the studies do with a log that has times."""

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api


def shop(seed=0):
    """Purchases with repeats. The bestsellers change twice, and the last ones reach from training into the test."""
    rng = np.random.default_rng(seed)
    times = np.arange(4000)
    items = 20 * np.digitize(times, [1700, 2900]) + rng.geometric(0.15, len(times))
    return pd.DataFrame({"user": rng.integers(300, size=len(times)), "item": items, "timestamp": times})


LOG = shop()
PAIRS = LOG.drop_duplicates(["user", "item"])
TRAIN = PAIRS[PAIRS["timestamp"] < 3200]
TEST = PAIRS[PAIRS["timestamp"] >= 3200]


def verdicts(result):
    return [finding for finding in result.findings if "yardstick trending" in finding]


@pytest.mark.parametrize("seen", ["drop", "keep"])
def test_the_yardstick_trending_equals_the_model_and_pandas(seen):
    weights = 0.5 ** ((1 - TRAIN["timestamp"].rank(pct=True)) / 0.02)
    order = weights.groupby(TRAIN["item"]).sum().sort_values(ascending=False).index
    lists = pd.DataFrame({"user": TRAIN["user"].unique()}).merge(order.to_frame(), how="cross")
    if seen == "drop":
        lists = lists.merge(TRAIN, how="left").query("timestamp.isna()")[["user", "item"]]
    lists = lists.assign(rank=lists.groupby("user").cumcount() + 1).query("rank <= 10")
    result = api.audit(api.Setup(TRAIN, "trending", test=TEST, seen=seen), recs={"mine": lists})
    rows = result["audit"].set_index("algorithm")
    assert rows.index.tolist() == ["mine", "trending", "trending (yardstick)", "pop-rank", "random"]
    assert len(rows.iloc[:3].drop_duplicates()) == 1
    assert all("does not clearly differ" in finding for finding in verdicts(result))


def test_a_finding_says_who_beats_trending():
    oracle = TEST[["user", "item"]].assign(rank=TEST.groupby("user").cumcount() + 1)
    result = api.audit(api.Setup(TRAIN, "pop-rank", test=TEST), recs={"oracle": oracle})
    ndcg = result["audit"].set_index("algorithm")["ndcg_all"]
    first, second = verdicts(result)
    assert "oracle beats" in first and first.endswith(f"1.000 against {ndcg['trending']:.3f}.")
    assert "pop-rank loses to" in second


def test_trending_needs_times_for_a_row_and_a_test_part_for_a_finding():
    untested = api.audit(api.Setup(TRAIN, "ease"))
    assert untested["audit"]["algorithm"].tolist() == ["ease", "trending", "pop-rank", "random"]
    untimed = api.audit(api.Setup(TRAIN.assign(timestamp=0), "ease", test=TEST))
    assert untimed["audit"]["algorithm"].tolist() == ["ease", "pop-rank", "random"]
    assert not verdicts(untested) and not verdicts(untimed)
