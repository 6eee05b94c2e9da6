"""The items that earn more clicks than their places would give them, or fewer."""

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from recbias_cli.data.ratings import Ratings
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.numerics import Array, ratio
from recbias_cli.studies.monitor.sums import Sums

FEWEST_CLICKS = 5  # that an item has, or should have had, to be named
NOTABLE = 1.25  # times the expected clicks, or that much fewer
GEM = "shown too little"
DUD = "shown too much"


def item_table(by_place: Sums, data: Ratings, has_clicks: bool) -> pd.DataFrame:
    """A row for each item of the catalogue."""
    showings, clicks, _, _ = by_place.by_item(by_place.slices)
    columns = {
        "item": data.item_ids,
        "title": "" if data.titles is None else data.titles,
        "showings": showings.astype(int),
    }
    if not has_clicks:
        return pd.DataFrame(columns)
    places = by_place.slices.groupby("place")[["clicks", "showings"]].transform("sum")
    expected = by_place.by_item(by_place.slices, ratio(places["clicks"].to_numpy(), places["showings"].to_numpy()))[0]
    appeal, low, high = shrunk(clicks, expected)
    is_often_shown = showings > showings[showings > 0].mean()
    verdicts = {
        GEM: (low > 1) & (appeal >= NOTABLE) & (clicks >= FEWEST_CLICKS) & ~is_often_shown,
        DUD: (high < 1) & (appeal <= 1 / NOTABLE) & (expected >= FEWEST_CLICKS) & is_often_shown,
    }
    frame = pd.DataFrame(columns).assign(clicks=clicks.astype(int), expected_clicks=expected)
    frame = frame.assign(appeal=appeal, appeal_low=low, appeal_high=high)
    return frame.assign(verdict=np.select(list(verdicts.values()), list(verdicts), ""))


def shrunk(clicks: Array, expected: Array) -> tuple[Array, Array, Array]:
    """Clicks over expected clicks, drawn towards 1 as far as chance explains them; with a 95% interval.

    The true ratios are taken to follow a gamma distribution of mean 1. Its variance is what the items' spread leaves
    after Poisson's, and each item's ratio is the mean of its posterior. Items with few showings count little in it.
    """
    weights = ratio(1, (1 + expected) ** 2)
    variance = float(ratio(weights @ ((clicks - expected) ** 2 - clicks), weights @ expected**2, otherwise=0))
    prior = 1 / max(variance, 1e-6)
    low, high = (gammaincinv(prior + clicks, end) / (prior + expected) for end in (ALPHA / 2, 1 - ALPHA / 2))
    return (prior + clicks) / (prior + expected), low, high


def notable(items: pd.DataFrame, count: int) -> pd.DataFrame:
    """The clearest hidden gems, and the items that waste the most clicks."""
    gems = items[items["verdict"] == GEM].sort_values("appeal_low", ascending=False, kind="stable")
    duds = items[items["verdict"] == DUD]
    duds = duds.iloc[np.argsort((duds["clicks"] - duds["expected_clicks"]).to_numpy(), kind="stable")]
    return pd.concat([gems.head(count), duds.head(count)], ignore_index=True)
