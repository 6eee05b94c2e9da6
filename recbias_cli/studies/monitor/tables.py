"""The tables of `monitor`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping, Groups
from recbias_cli.numerics import Array, ratio
from recbias_cli.output.table import Chart, Table
from recbias_cli.studies.monitor.changes import MAIN
from recbias_cli.studies.monitor.measures import MEANS
from recbias_cli.studies.monitor.summed import Summed
from recbias_cli.studies.monitor.traffic import ALL
from recbias_cli.studies.monitor.user_groups import UserGroups
from recbias_cli.threads import in_threads

TREND = "monitor_trend"
COUNTS = ("items_recommended", "tail_items", "hits", "items_hit", "tail_hits")


def _rows(summed: Summed) -> Iterator[tuple[dict[str, str], range]]:
    """Each arm's periods that have a request, and then all of them."""
    traffic = summed.traffic
    for number, arm in enumerate(traffic.arms):
        for period, name in [*enumerate(traffic.periods), (None, ALL)]:
            if traffic.sizes[cells := traffic.cells_of(number, period)].any():
                yield {"arm": arm, "period": name}, cells


def _counts(summed: Summed, slices: pd.DataFrame, users: int) -> dict[str, float]:
    return {
        "requests": int(slices["requests"].sum()) if summed.layout.has_requests else np.nan,
        "users": users if "user" in summed.layout.roles else np.nan,
        "showings": int(slices["showings"].sum()),
        "clicks": int(slices["clicks"].sum()) if summed.has_clicks else np.nan,
    }


def main_table(summed: Summed) -> Table:
    def row(described: tuple[dict[str, str], range]) -> dict[str, object]:
        about, cells = described
        slices = summed.slices_in(cells)
        users = int(summed.traffic.is_user[summed.traffic.units_in(cells)].sum())
        values = summed.values(summed.sums, slices, list(summed.measures))
        return {**about, **_counts(summed, slices, users), **{name: values[name][0] for name in values.columns}}

    frame = pd.DataFrame(in_threads(row, _rows(summed)))
    frame = frame.astype({name: int for name in COUNTS if frame[name].notna().all()})
    shown = ["arm"] * (len(summed.traffic.arms) > 1) + ["period", "requests", "users", "showings", "clicks", *MAIN]
    return Table("monitor", "What was shown and clicked, on all traffic", frame, shown)


def trend_table(main: pd.DataFrame, changes: pd.DataFrame, periods: Sequence[str]) -> Table:
    """What does not grow with traffic is drawn as it is, and the rest as its change at equal traffic."""
    grid = pd.MultiIndex.from_product([main["arm"].unique(), periods], names=["arm", "period"])
    frame = main.set_index(["arm", "period"]).reindex(grid)[[name for name in MAIN if name in MEANS]]
    drawn = list(frame.columns)
    labels = {}
    than = "the control" if main["arm"].nunique() > 1 else "earlier periods"
    for name, words in (("items_recommended", "Items shown"), ("items_hit", "Items clicked")):
        rows = changes[(changes["metric"] == name) & (changes["by"] == "")].set_index(["arm", "period"])
        for ending in ("", "_low", "_high"):
            frame[f"{name}_change{ending}"] = rows[f"change{ending}"].replace(np.inf, np.nan).astype(float)
        drawn.append(f"{name}_change")
        labels[f"{name}_change"] = f"{words} at equal traffic,\nagainst {than}"
    chart = Chart("period", [name for name in drawn if frame[name].notna().any()][:3] or drawn, "arm", labels=labels)
    return Table(TREND, "Over time", frame.reset_index(), chart=chart, printed=False)


def places_table(summed: Summed) -> Table:
    frame = summed.by_place.slices.query("showings > 0").reset_index(drop=True)
    frame["arm"] = np.array(summed.traffic.arms)[frame["arm"]]
    about = "Clicks by position mix attention with relevance, unless the order was random: better items stand first."
    chart = Chart("place", ["click_rate"], "arm")
    frame["click_rate"] = frame["clicks"] / frame["showings"]
    return Table("monitor_places", "Clicks by position", frame, chart=chart, printed=False, about=about)


def item_groups_table(summed: Summed, grouping: Grouping) -> Table:
    groups = grouping.within(summed.data)
    frames = []
    for about, cells in _rows(summed):
        showings, clicks, _, _ = summed.sums.by_item(summed.slices_in(cells))
        frames.append(pd.DataFrame(about | _of_item_groups(groups, showings, clicks if summed.has_clicks else None)))
    frame = pd.concat(frames).sort_values(
        "period", key=lambda periods: periods != ALL, kind="stable", ignore_index=True
    )
    return Table(f"by_{grouping.name}", f"Exposure by {grouping.name}", frame, printed=False)


def _of_item_groups(groups: Groups, showings: Array, clicks: Array | None) -> dict[str, Array]:
    columns = {
        "group": groups.labels,
        "items": groups.sums(np.ones(len(showings))).astype(int),
        "items_shown": groups.sums(showings > 0).astype(int),
        "showings": groups.sums(showings).astype(int),
        "exposure_share": groups.sums(showings) / showings.sum(),
    }
    if clicks is not None:
        columns["clicks"] = groups.sums(clicks).astype(int)
        columns["click_rate"] = ratio(columns["clicks"], columns["showings"])
        columns["items_hit"] = groups.sums(clicks > 0).astype(int)
    return columns


def user_groups_table(summed: Summed, users: UserGroups) -> Table:
    traffic = summed.traffic
    groups = users.slices
    rows = []
    means = [name for name in summed.measures if name in MEANS]
    for number, arm in enumerate(traffic.arms):
        units = traffic.units_in(traffic.cells_of(number))
        counts = users.users_among(units[traffic.is_user[units]])
        for group, slices in groups.items():
            if len(of_arm := slices[slices["cell"] // traffic.n_periods == number]):
                found = summed.values(users.sums, of_arm, means)
                values = {name: found[name][0] for name in means}
                rows.append(
                    {"arm": arm, "period": ALL, "group": group, **_counts(summed, of_arm, counts[group]), **values}
                )
    return Table(f"by_{users.name}", f"Users by {users.name}", pd.DataFrame(rows), printed=False)


def changes_table(changes: pd.DataFrame, summed: Summed) -> Table:
    """The main metrics of each headline come first."""
    has_arms = len(summed.traffic.arms) > 1
    is_headline = changes["period"] == changes["period"].iloc[0]
    is_first = is_headline & changes["metric"].isin(MAIN) & (changes["by"] == "")
    frame = pd.concat([changes[is_first], changes[~is_first]], ignore_index=True)
    title = f"Relative changes from {summed.traffic.arms[0] if has_arms else 'earlier periods'}, with 95% intervals"
    shown = ["arm" if has_arms else "period", "metric", "baseline", "value", "change", "change_low", "change_high"]
    return Table("monitor_changes", title, frame, [*shown, "equal_traffic"], rows_shown=int(is_first.sum()))
