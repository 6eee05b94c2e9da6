"""Chance raises no alarm, and a real change does."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbias_cli import api
from recbias_cli.studies.monitor.samples import equal_traffic
from tests.monitor.logs import DAY, MONDAY, impressions

ALARM = ["items_recommended<-20%"]
ITEMS = pd.DataFrame({"item": range(300), "supplier": ["big"] * 60 + ["small"] * 240})


def in_fix(requests):
    return requests["variant"] == "fix"


def called_different(result):
    changes = result["monitor_changes"]
    changes = changes[changes["period"] == changes["period"][0]].set_index("metric")
    assert changes["change_low"].notna().all()
    return (changes["change_low"] > 0) | (changes["change_high"] < 0)


@pytest.mark.long
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_200_arms_of_one_model_differ_in_about_one_of_twenty_at_most(share):
    history = api.load(impressions(999).query("click == 1")[["user", "item"]])
    logs = (impressions(seed, 1000, share).drop(columns="timestamp") for seed in range(200))
    calls = pd.DataFrame(
        [called_different(api.monitor(api.Setup(history, jobs=1), log, arm="variant")) for log in logs]
    )
    assert calls.shape == (200, 19)
    assert calls.sum().max() <= 18  # 5% of 200 is 10, and is past 18 in 1 of 170 tries
    assert calls.mean().mean() <= 0.05


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_narrower_arm_is_caught_and_a_smaller_one_is_not(share):
    for seed in range(5):
        same, narrow = (
            api.monitor(log=impressions(seed, 1000, share, narrow=rule), arm="variant", fail_if=ALARM)
            for rule in (None, in_fix)
        )
        assert not same.breaches
        assert "the arm fix: items_recommended" in narrow.breaches[0]
        assert "different items shown is" in narrow.findings[0] and narrow.summary.alarm


def test_a_short_week_raises_no_alarm_and_a_narrow_one_does():
    for seed in range(5):
        result = api.monitor(log=impressions(seed, 600, days=22), fail_if=["items_recommended<-1%", "gini>1%"])
        shown = result["monitor"]["items_recommended"]
        assert shown[3] < 0.7 * shown[2] and not result.breaches
    log = impressions(0, 1000, days=35, narrow=lambda requests: requests["timestamp"] >= MONDAY + 21 * DAY)
    result = api.monitor(api.Setup(items=ITEMS, by="supplier"), log, fail_if=ALARM)
    assert result.breaches[0].startswith("the period 2026-02-02: items_recommended")
    said = " ".join(result.findings)
    [onset] = [one for one in result.summary.blocks["When"] if "items shown" in one]
    assert onset.startswith("In the week of 2026-01-26")
    assert "fell for items whose supplier is small" in said and "rose for items whose supplier is big" in said


def test_a_limit_needs_a_change_that_is_both_large_and_clear(recbias):
    impressions(1, narrow=in_fix).to_csv("log.csv", index=False)
    run = ("monitor", "--log", "log.csv", "--arm", "variant", "--out", "out", "--fail-if")
    assert "Limit crossed by the arm fix" in recbias(*run, "items_recommended<-20%", status=3).stderr
    changes = pd.read_csv("out/monitor_changes.csv").query("period == 'all'").set_index("metric")
    recbias(*run, f"items_recommended<{100 * changes['change']['items_recommended'] - 1}%")
    assert changes["change_low"]["click_rate"] < 0 < changes["change_high"]["click_rate"]
    recbias(*run, "click_rate<100%")
    recbias(*run, "items_recommended<61", status=3)
    recbias(*run, "items_recommended>61")  # the control has no limit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fail_if": "gini>5%", "every": "month"}, "two arms"),
        ({"fail_if": "giny>0.5"}, "'gini'"),
        ({"fail_if": "clicks<-5%"}, "equal traffic"),
        ({"arm": "variant", "control": "contol"}, "'control'"),
        ({"arm": "variant", "shares": "50"}, "each arm"),
        ({"arm": "variant", "shares": "control=50,fixx=50"}, "'fix'"),
        ({"fail_if": "click_rate>5"}, "0.05"),
        ({"arm": "user"}, "names no arm"),
        ({"shares": "50,50"}, "need --arm"),
    ],
)
def test_what_cannot_be_checked_is_refused(options, message):
    with pytest.raises(api.InputError, match=message):
        api.monitor(log=impressions(0), **options)


def test_the_control_is_named_else_called_control_else_the_largest():
    log = impressions(0, share=0.8)
    renamed = log.replace({"variant": {"control": "a", "fix": "b"}})
    runs = [(log, None), (log, "fix"), (renamed, None)]
    found = [api.monitor(log=one, arm="variant", control=name)["monitor_changes"]["against"][0] for one, name in runs]
    assert found == ["control", "fix", "b"]


@pytest.mark.parametrize("shares", ["control=90,fix=10", "0.9,0.1", "90/10", {"fix": 1, "control": 9}])
def test_arms_of_other_sizes_than_planned_are_called_out_first(shares):
    sound, broken = (
        api.monitor(log=impressions(0, 1000, share), arm="variant", shares=shares, fail_if="gini>1")
        for share in (0.1, 0.2)
    )
    assert "broken" not in " ".join(sound.findings) and not sound.breaches
    assert broken.findings[0].startswith("The experiment is broken") and "in place of 10.0%" in broken.findings[0]
    assert broken.breaches and broken.summary.verdict.startswith("The experiment is broken")


def test_users_in_two_arms_are_called_out_first():
    log = impressions(0)
    strays = log["user"].isin(log["user"][log.groupby("user")["request"].transform("nunique") > 1].unique()[:20])
    moved = strays & (log["request"] == log.groupby("user")["request"].transform("min"))
    log.loc[moved, "variant"] = log["variant"][moved].map({"fix": "control", "control": "fix"})
    result = api.monitor(log=log, arm="variant")
    assert result.findings[0].endswith("20 users (5.0%) are in more than one arm.")
    assert result["monitor_arms"]["in_other_arms"].tolist() == [20, 20]


def test_a_few_users_give_no_interval_and_no_alarm():
    result = api.monitor(log=impressions(0, 40, 0.2, narrow=in_fix), arm="variant", fail_if=ALARM)
    assert result["monitor_changes"]["change_low"].isna().all() and not result.breaches
    assert "too few users to tell" in result.findings[0]


@given(st.lists(st.lists(st.integers(1, 6), min_size=1, max_size=12), min_size=2, max_size=4))
def test_sides_at_equal_traffic_have_equally_many_users_with_equally_many_requests(activities):
    sides = [np.repeat(np.arange(len(counts)), counts) for counts in activities]
    kept = equal_traffic(sides)
    profiles = [sorted(np.unique(side[rows], return_counts=True)[1]) for side, rows in zip(sides, kept, strict=True)]
    assert all(profile == profiles[0] for profile in profiles)
    assert len(profiles[0]) == min(map(len, activities))
    assert all(len(set(rows)) == len(rows) for rows in kept)


@pytest.mark.parametrize("early_share", [0, 0.1])
def test_an_arm_that_starts_late_or_small_is_compared_on_the_same_days(early_share):
    log = impressions(0, 3000)
    is_late = log["timestamp"] >= MONDAY + 10 * DAY
    log = log.assign(click=log["click"] * (~is_late | (log["request"] % 2 == 0)))  # a quiet season, for both arms
    log = log[is_late | ~in_fix(log) | (log["user"] % 10 < 10 * early_share)]
    users = pd.DataFrame({"user": range(3000), "plan": "paid"})
    result = api.monitor(api.Setup(users=users, by="plan"), log, arm="variant", fail_if="click_rate<-5%")
    rates = log[is_late[log.index]].groupby("variant")["click"].mean()
    changes = result["monitor_changes"].query("period == 'all' and metric == 'click_rate'")
    assert changes["change"].tolist() == pytest.approx([rates["fix"] / rates["control"] - 1] * 2)
    assert not result.breaches and "compared on the 11 of the 21 days" in " ".join(result.findings)


def test_a_request_just_after_midnight_neither_stops_nor_raises_the_alarm():
    healthy, narrow = (
        impressions(0, 1000, narrow=rule) for rule in (None, lambda rows: rows["timestamp"] >= MONDAY + 14 * DAY)
    )
    slivers = [
        healthy[:5].assign(request=-number, timestamp=MONDAY + day * DAY, click=1) for number, day in ((2, -1), (3, 21))
    ]
    limits = [*ALARM, "gini>0.9"]
    assert "2026-01-19: items" in api.monitor(log=pd.concat([narrow, *slivers]), fail_if=limits).breaches[0]
    result = api.monitor(log=pd.concat([healthy, *slivers]), fail_if=limits)
    assert not result.breaches and "earlier clicks before 2026-01-12" in result.findings[-1]


def test_a_week_whose_traffic_has_collapsed_raises_the_alarm():
    log = impressions(0, 1000)
    log = log[(log["timestamp"] < MONDAY + 14 * DAY) | (log["request"] % 50 == 0)]
    [breach] = api.monitor(log=log, fail_if="requests<500").breaches
    assert "2026-01-19: requests" in breach


def test_a_control_that_is_only_the_largest_arm_is_named(caplog):
    log = impressions(0, share=0.7)
    api.monitor(log=log, arm="variant")
    assert "The control is" not in caplog.text
    api.monitor(log=log.replace({"variant": {"control": "old"}}), arm="variant")
    assert "The control is 'fix'" in caplog.text


@pytest.mark.parametrize("guest", [None, -1])
def test_guests_do_not_break_an_experiment(guest):
    for seed in range(5):
        log = impressions(seed, visits=30)
        log["user"] = log["user"].astype("Int64").where(log["user"] % 2 == 0, guest)
        result = api.monitor(log=log, arm="variant", shares="50,50", fail_if="gini>1")
        assert not result.breaches and result["monitor_arms"]["units"].sum() == 200


@pytest.mark.parametrize("shares", [None, "control=50,fix=50"])
def test_an_arm_without_traffic_is_a_broken_experiment(shares):
    result = api.monitor(log=impressions(0, share=0), arm="variant", shares=shares, fail_if="click_rate<-5%")
    assert "broken" in result.breaches[0]


@pytest.mark.parametrize("names", [(0, 1), (False, True)])
def test_arms_may_be_numbers_or_flags(names):
    log = impressions(0, share=0.7)
    log["variant"] = in_fix(log).astype(type(names[0]))
    result = api.monitor(log=log, arm="variant", control=names[0], shares=dict(zip(names, (3, 7), strict=True)))
    assert result["monitor_arms"]["planned_share"].tolist() == [0.3, 0.7]
