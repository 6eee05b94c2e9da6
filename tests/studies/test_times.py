"""What the studies do with a log that has times."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.datasets import loading
from tests.support import SMALL_NAME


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


COUNTING = "implicit-knn:counts=true"  # so that the handling of repeats shows
BY_TIME = "a holdout of the latest 20%"
AT_RANDOM = "a random 20% holdout"


def audited(data, **options):
    return api.audit(api.Setup(data, COUNTING, holdout=0.2, **options))


def mitigated(data, **options):
    return api.mitigate(api.Setup(data, COUNTING, **options), method=["discount"])


def split_of(result):
    return result.facts["protocol"]["split"]


def notes(result):
    return " ".join(result.facts["notes"])


def assert_same(result, other):
    assert (result.facts["data"], result.findings) == (other.facts["data"], other.findings)
    assert result.documents == other.documents
    for name in result:
        pd.testing.assert_frame_equal(result[name], other[name], check_exact=True)


@pytest.mark.parametrize("study", [audited, mitigated])
@pytest.mark.parametrize("seen", ["drop", "keep"])
def test_an_own_log_is_split_by_time_unless_told_otherwise(study, seen):
    default = study(LOG, seen=seen)
    assert split_of(default) == BY_TIME and "--split random" in notes(default)
    told = study(LOG, seen=seen, split="time")
    assert_same(default, told)
    random = study(LOG, seen=seen, split="random")
    assert split_of(random) == AT_RANDOM and "Splitting" not in notes(told) + notes(random)


def test_the_users_measured_are_those_of_the_latest_fifth():
    latest = PAIRS[PAIRS["timestamp"] > PAIRS["timestamp"].quantile(0.8, interpolation="lower")]
    assert audited(LOG)["audit"]["users"][0] == latest["user"].nunique()


@pytest.mark.parametrize(
    ("times", "reason"),
    [
        (0, "are the same"),
        (np.where(LOG.index % 2, "01/02/2024", "03/04/2024"), "day or month first"),
        (LOG["timestamp"].mask(LOG.index == 5), "is not a time"),
        (LOG["timestamp"].clip(upper=1000), "too many times are equal"),
        (LOG["user"] // 10 * 10_000 + LOG.index % 2 * (LOG["user"] < 10), "no user with a history"),
    ],
)
@pytest.mark.parametrize("loaded", [False, True])
def test_unusable_times_give_the_random_split_and_a_reason(times, reason, loaded):
    log = LOG.assign(timestamp=times)
    data = api.load(log, seen="keep") if loaded else log
    default = audited(data, min_item=3)
    assert "Splitting at random" in notes(default) and reason in notes(default)
    assert_same(default, audited(data, min_item=3, split="random"))


def test_times_that_allow_no_validation_part_matter_only_where_one_is_needed():
    log = LOG.assign(timestamp=(LOG.index >= 3600).astype(int))
    assert split_of(audited(log)) == BY_TIME
    assert split_of(audited(log, rerank=["worth"])) == AT_RANDOM
    assert_same(mitigated(log), mitigated(log, split="random"))


def test_a_log_is_read_once_even_if_its_times_will_not_do(monkeypatch):
    reads = []
    read_log = loading.read_log
    monkeypatch.setattr(loading, "read_log", lambda *given: reads.append(given) or read_log(*given))
    audited(LOG.assign(timestamp=LOG["timestamp"].clip(upper=1000)))
    assert len(reads) == 1


def test_what_keeps_its_split():
    for data in (SMALL_NAME, api.load(SMALL_NAME), LOG.drop(columns="timestamp")):
        result = audited(data)
        assert split_of(result) == AT_RANDOM and "Splitting" not in notes(result)
    assert split_of(audited(api.load(LOG))) == BY_TIME
    for split in (None, "random"):
        assert split_of(api.audit(api.Setup(LOG, "pop-rank", split=split))) == "no test part"
        assert split_of(api.coverage(api.Setup(LOG, "pop-rank", split=split, holdout=0.2))) == AT_RANDOM
        assert split_of(api.coverage(api.Setup(LOG, "pop-rank", split=split, folds=2))) == "2-fold cross-validation"


def test_a_report_shows_studies_of_one_log_however_they_split_it(recbias):
    LOG.to_csv("log.csv", index=False)
    recbias("stats", "--dataset", "log.csv", "--out", "out")
    arguments = ("--dataset", "log.csv", "--algo", "pop-rank", "--holdout", 0.2, "--quiet", "--out", "out")
    assert "--split random" in recbias("audit", *arguments).stderr
    recbias("report", "out")
    assert "table03_dataset.csv" in Path("out/report.html").read_text()
