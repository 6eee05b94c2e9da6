"""Each contrast's changes, with intervals that treat the user as the unit."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.by_column import FEWEST
from recbias_cli.metrics.intervals import PARTS, fieller_change
from recbias_cli.metrics.tally import Tally
from recbias_cli.numerics import Array, mean_of, ratio
from recbias_cli.studies.monitor.measures import MEANS, is_of_clicks
from recbias_cli.studies.monitor.samples import Contrast
from recbias_cli.studies.monitor.summed import Summed
from recbias_cli.studies.monitor.traffic import ALL, Traffic
from recbias_cli.studies.monitor.user_groups import UserGroups
from recbias_cli.threads import in_threads

MAIN = ["click_rate", "items_recommended", "items_hit", "gini", "tail_share"]
FEWEST_CLICKS = 10  # on one side, at equal traffic, for an interval
INTERVAL = ["change_low", "change_high", "p_value"]
COLUMNS = [
    "arm",
    "period",
    "against",
    "by",
    "group",
    "metric",
    "baseline",
    "value",
    "change",
    *INTERVAL,
    "equal_traffic",
]


def changes(summed: Summed) -> dict[Contrast, pd.DataFrame]:
    """The headlines come first, and have rows for each group too."""
    found = _overall(summed)
    for contrast in summed.headlines:
        groups = [_share_changes(summed, contrast, one) for one in summed.groupings if one.of == "item"]
        groups += [_click_changes(summed, contrast, one) for one in summed.of_users if summed.has_clicks]
        found[contrast] = pd.concat([found[contrast], *groups], ignore_index=True)
    return {contrast: found[contrast] for contrast in [*summed.headlines, *found]}


def is_clear(changes: pd.DataFrame) -> "pd.Series[bool]":
    return (changes["change_low"] > 0) | (changes["change_high"] < 0)


def _overall(summed: Summed) -> dict[Contrast, pd.DataFrame]:
    names = [name for name in dict.fromkeys([*MAIN, *summed.measures]) if summed.can_measure(name)]
    means = [name for name in names if name in MEANS]
    others = [name for name in names if name not in MEANS]

    @cache
    def on_all_traffic(numbers: tuple[int, ...]) -> pd.DataFrame:
        return summed.values(summed.sums, summed.sums.slices.loc[list(numbers)], means, jackknife=True)

    def side(contrast: Contrast, cells: range) -> Array:
        slices = contrast.among(summed.sums.slices, cells)
        at_equal_traffic = summed.values(summed.sums, _kept_by(contrast, slices), others, jackknife=True)
        return pd.concat([on_all_traffic(tuple(slices.index)), at_equal_traffic], axis=1)[names].to_numpy()

    def of(contrast: Contrast) -> pd.DataFrame:
        table = _compared([side(contrast, cells) for cells in contrast.sides])
        table = table.assign(by="", group=ALL, metric=names, equal_traffic=[name not in MEANS for name in names])
        clicks = table.set_index("metric")[["baseline", "value"]].max(axis=1)
        is_rare = [
            is_of_clicks(name) and clicks["tail_hits" if name == "tail_hits" else "hits"] < FEWEST_CLICKS
            for name in names
        ]
        table.loc[np.array(is_rare) | (summed.contrasts[contrast] < FEWEST), INTERVAL] = np.nan
        return _labelled(table.dropna(subset=["baseline", "value"]), contrast, summed.traffic)

    return dict(zip(summed.contrasts, in_threads(of, summed.contrasts), strict=True))


def _kept_by(contrast: Contrast, slices: pd.DataFrame) -> pd.DataFrame:
    return slices[slices["mark"] & (1 << contrast.bit) > 0]


def _share_changes(summed: Summed, contrast: Contrast, grouping: Grouping) -> pd.DataFrame:
    """Of each group of items' share of the showings."""
    groups = grouping.within(summed.data)

    def shares(tally: Tally) -> Array:
        return ratio(groups.sums(tally.exposure), tally.exposure.sum())

    slices = [contrast.among(summed.sums.slices, cells) for cells in contrast.sides]
    table = _compared([summed.replicates(summed.sums, one, shares, jackknife=True) for one in slices])
    showings = table[["baseline", "value"]].max(axis=1) * min(one["showings"].sum() for one in slices)
    table.loc[(showings < FEWEST) | (summed.contrasts[contrast] < FEWEST), INTERVAL] = np.nan
    table = table.assign(by=grouping.name, group=groups.labels, metric="exposure_share", equal_traffic=False)
    return _labelled(table[showings > 0], contrast, summed.traffic)


def _click_changes(summed: Summed, contrast: Contrast, users: UserGroups) -> pd.DataFrame:
    """Of the click rate of each group of users."""
    groups = users.slices
    sides = []
    showings = []
    parts = []
    for cells in contrast.sides:
        slices = [contrast.among(one, cells) for one in groups.values()]
        shown, clicked = (
            np.column_stack([np.bincount(one["part"], one[name], PARTS) for one in slices])
            for name in ("showings", "clicks")
        )
        sides.append(ratio(_without_each(clicked), _without_each(shown)))
        showings.append(shown.sum(axis=0))
        parts.append(np.count_nonzero(shown, axis=0))
    table = _compared(sides)
    expected = table[["baseline", "value"]].max(axis=1) * np.min(showings, axis=0)
    has_few_users = np.min(parts, axis=0) < 0.75 * PARTS  # 30 users fill about 16 of the parts
    table.loc[(expected < FEWEST_CLICKS) | has_few_users, INTERVAL] = np.nan
    table = table.assign(by=users.name, group=list(groups), metric="click_rate", equal_traffic=False)
    return _labelled(table.dropna(subset=["baseline", "value"]), contrast, summed.traffic)


def _without_each(parts: Array) -> Array:
    return np.vstack([parts.sum(axis=0), parts.sum(axis=0) - parts])


def _compared(sides: Sequence[Array]) -> pd.DataFrame:
    """The first side against the mean of the others."""
    return pd.DataFrame(fieller_change(mean_of(np.array(sides[1:]), axis=0), sides[0]))


def _labelled(table: pd.DataFrame, contrast: Contrast, traffic: Traffic) -> pd.DataFrame:
    period = ALL if contrast.period is None else traffic.periods[contrast.period]
    against = traffic.arms[0]
    if len(traffic.arms) == 1:
        against = " to ".join(dict.fromkeys(traffic.periods[contrast.sides[at].start] for at in (1, -1)))
    return table.assign(arm=traffic.arms[contrast.arm], period=period, against=against)[COLUMNS]
