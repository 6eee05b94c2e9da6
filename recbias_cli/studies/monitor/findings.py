"""What a log says, in plain sentences and on the report's first page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.messages import counted
from recbias_cli.metrics.by_column import describe_metric
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.output.summary import KeyFigure, Summary, Tone
from recbias_cli.studies.common.wording import (
    change_in_words,
    group_in_words,
    listed,
    metric_in_words,
    sentence,
    short,
)
from recbias_cli.studies.monitor.changes import MAIN, is_clear
from recbias_cli.studies.monitor.items import DUD, GEM
from recbias_cli.studies.monitor.samples import Contrast
from recbias_cli.studies.monitor.summed import Summed
from recbias_cli.studies.monitor.tables import TREND
from recbias_cli.studies.monitor.traffic import ALL

WORDS = {
    "click_rate": "the click rate",
    "hits": "the number of clicks",
    "items_hit": "the number of different items clicked",
    "tail_hits": "the number of clicks on less popular items",
    "hit_gini": "the concentration of the clicks",
    "list_overlap": "the overlap between lists",
}
CARDS = {
    "click_rate": "Showings that are clicked",
    "items_recommended": "Different items shown",
    "items_hit": "Different items clicked",
    "tail_share": "Picks that are not popular items",
    "gini": "Concentration, from 0 to 1",
}
MATTERS = 0.1  # the least change of a group, or in one period, that is named
NAMED = 3  # groups, items or periods in a sentence


def first_page(
    summed: Summed, tables: Mapping[str, pd.DataFrame], moved: Mapping[Contrast, pd.DataFrame], every: str
) -> Summary:
    """`tables` are those of the result. The figures are of the last arm, or of the latest period."""
    traffic = summed.traffic
    headlines = [moved[one] for one in summed.headlines]
    overall = [frame[frame["by"] == ""] for frame in headlines]
    total = {str(name): value for name, value in tables["monitor"].iloc[-1].items()}

    def for_each_arm(write: Callable[[pd.DataFrame], Iterator[str]], frames: Sequence[pd.DataFrame]) -> list[str]:
        return [f"{short(one['arm'].iloc[0])}: " * (len(frames) > 1) + text for one in frames for text in write(one)]

    blocks = {"What else to know": for_each_arm(caveats, overall)}
    if moved:
        blocks["When"] = list(when(tables["monitor_changes"], len(traffic.arms) > 1, every))
    blocks["Who gains and who loses"] = for_each_arm(partial(gains_and_losses, groupings=summed.groupings), headlines)
    if "monitor_notable_items" in tables:
        blocks["Items to look at"] = list(about_items(tables["monitor_notable_items"], tables["monitor_items"]))
    beside = f"In {short(traffic.arms[0])}" if len(traffic.arms) > 1 else "Before"
    notes = [f"The figures are those of {short(traffic.arms[-1])}."] * (len(traffic.arms) > 2)
    return Summary(
        summed.layout.source,
        " ".join(verdict(frame, every) for frame in overall) or as_it_is(total, summed.data.n_items),
        key_figures(total, overall[-1] if overall else None, beside),
        blocks=blocks,
        notes=[*notes, *method(summed)],
        chart=TREND if TREND in tables else None,
    )


def about_fault(fault: str, breaks: bool) -> str:
    return f"The experiment is broken, so do not trust its results: {fault}." if breaks else sentence(fault)


def _words(name: str) -> str:
    return WORDS.get(name) or metric_in_words(name)


def _stands_out(changes: pd.DataFrame) -> pd.DataFrame:
    """The changes that are large, and more than chance among so many."""
    return changes[(changes["p_value"] * changes["p_value"].count() < ALPHA) & (changes["change"].abs() >= MATTERS)]


def _is_worse(name: str, change: float) -> bool:
    metric = describe_metric(name)
    return bool((metric.merit(change) if metric else change) < 0)


def _moved(change: float) -> str:
    return "up from nothing" if np.isinf(change) else change_in_words(change)


def subject_of(changes: pd.DataFrame, every: str) -> str:
    """`In fix, against control`."""
    arm, period, against = changes[["arm", "period", "against"]].iloc[0]
    if period == ALL:
        return f"In the arm {short(arm)}, against {short(against)}"
    return f"In the latest {every} ({period}), against the earlier {every}{'s' * (' to ' in against)}"


def verdict(changes: pd.DataFrame, every: str) -> str:
    """`changes` are one contrast's, for all users."""
    main = changes[changes["metric"].isin(MAIN)]
    if main["p_value"].isna().all():
        return f"{subject_of(changes, every)}, there are too few users to tell what changed."
    clear = main[is_clear(main)]
    if clear.empty:
        return f"{subject_of(changes, every)}, no main figure differs beyond chance."
    parts = [
        f"{_words(name)} is {_moved(change)}" for name, change in zip(clear["metric"], clear["change"], strict=True)
    ]
    return f"{subject_of(changes, every)}, {listed(parts[:NAMED])}."


def caveats(changes: pd.DataFrame) -> Iterator[str]:
    """What the verdict leaves out: how far the clicks may have moved, more main figures, and what got worse."""
    for row in changes[(changes["metric"] == "click_rate") & ~is_clear(changes)].to_dict("records"):
        rates = f"{row['value']:.2%} against {row['baseline']:.2%}"
        if np.isnan(row["p_value"]):
            yield f"There are too few clicks or users to compare the click rates, which are {rates}."
        else:
            reach = f"{row['change_low']:+.1%} to {row['change_high']:+.1%}"
            yield f"The click rates, {rates}, do not differ beyond chance: the change may be anywhere from {reach}."
    for name, change in changes[is_clear(changes) & changes["metric"].isin(MAIN)][["metric", "change"]].to_numpy()[
        NAMED:
    ]:
        yield sentence(f"{_words(name)} is {_moved(change)}")
    others = changes[is_clear(changes) & ~changes["metric"].isin(MAIN)]
    worse = [
        f"{_words(name)} ({change:+.1%})"
        for name, change in zip(others["metric"], others["change"], strict=True)
        if _is_worse(name, change)
    ]
    if worse:
        yield f"These got worse beyond chance: {listed(worse, 6)}."


def when(changes: pd.DataFrame, has_arms: bool, every: str) -> Iterator[str]:
    """The periods that stand out in a main metric."""
    periods = changes[(changes["period"] != ALL) & (changes["by"] == "") & changes["metric"].isin(MAIN)]
    periods = periods.assign(number=periods["period"].rank(method="dense"))
    for arm, found in _stands_out(periods).sort_values("period", kind="stable").groupby("arm"):
        if has_arms:
            yield from _when_arms_differ(short(str(arm)), found, periods[periods["arm"] == arm], every)
            continue
        for period, rows in _onsets(found):
            parts = [f"{_words(name)} was {_moved(change)}" for name, change in rows[["metric", "change"]].to_numpy()]
            yield f"In the {every} of {period}, against the {every}s before, {listed(parts)}."


def _onsets(found: pd.DataFrame) -> Sequence[tuple[object, pd.DataFrame]]:
    """The latest few periods in which a change began. One that lasts also stands out in the next periods, but less."""
    before = found.groupby("metric")[["change", "number"]].shift()
    is_smaller = (found["change"] / before["change"]).between(0, 1.2)
    return list(found[~(is_smaller & (found["number"] == before["number"] + 1))].groupby("period"))[-NAMED:]


def _when_arms_differ(arm: str, found: pd.DataFrame, periods: pd.DataFrame, every: str) -> Iterator[str]:
    counts = periods["metric"].value_counts()
    by_metric = {str(name): rows for name, rows in found.groupby("metric", sort=False) if counts[name] > 1}
    if always := [_words(name) for name, rows in by_metric.items() if len(rows) == counts[name]]:
        yield f"The arm {arm} differs from the control in every {every} in {listed(always)}."
    for name, rows in by_metric.items():
        if len(rows) < counts[name]:
            share = f"{len(rows)} of {counted(counts[name], every)}"
            first = rows["period"].iloc[0]
            yield f"In {arm}, the difference in {_words(name)} is clear in {share}, first in that of {first}."


def gains_and_losses(changes: pd.DataFrame, groupings: Sequence[Grouping]) -> Iterator[str]:
    """`changes` are one contrast's."""
    for grouping in groupings:
        rows = changes[changes["by"] == grouping.name]
        found = _stands_out(rows)
        what = "share of the showings" if grouping.of == "item" else "click rate"
        if len(rows) and found.empty:
            yield f"By {grouping.name}, no group's {what} clearly changed by {MATTERS:.0%} or more."
        moved = found["value"] - found["baseline"]
        for verb, chosen in (("fell", moved[moved < 0].sort_values()), ("rose", (-moved[moved > 0]).sort_values())):
            parts = [
                f"{group_in_words(grouping, group)} ({before:.1%} to {after:.1%})"
                for group, before, after in found.loc[chosen.index, ["group", "baseline", "value"]].to_numpy()
            ]
            if parts:
                opening = parts[0].partition(" is ")[0] + " is "  # as in `items whose supplier is`
                parts[1:] = [part.removeprefix(opening) for part in parts[1:]]
                yield f"The {what} {verb} for {listed(parts, NAMED)}."


def about_items(notable: pd.DataFrame, items: pd.DataFrame) -> Iterator[str]:
    openings = {GEM: "Many clicks from few showings", DUD: "Few clicks from many showings"}
    for kind, opening in openings.items():
        parts = [
            f"{short(row['title'] or row['item'])} ({counted(row['clicks'], 'click')}, where its places would give "
            f"{row['expected_clicks']:,.0f})"
            for row in notable[notable["verdict"] == kind].head(NAMED).to_dict("records")
        ]
        if more := int((items["verdict"] == kind).sum()) - len(parts):
            parts.append(f"{more:,} more")
        if parts:
            yield f"{opening}: {listed(parts)}."


def as_it_is(row: Mapping[str, float], n_items: int) -> str:
    """For a row of `monitor.csv`."""
    shown = f"{row['items_recommended']:,.0f} of {counted(n_items, 'item')}"
    words = f"The log shows {shown}, with a Gini index of {row['gini']:.2f}."
    if np.isnan(row["clicks"]):
        return words
    return f"{words} Of the showings, {row['click_rate']:.2%} were clicked, on {row['items_hit']:,.0f} different items."


def key_figures(row: Mapping[str, float], changes: pd.DataFrame | None, beside: str) -> list[KeyFigure]:
    """Of a contrast's changes if there are any, else of a row of `monitor.csv`."""

    def spelt(name: str, value: float) -> str:
        return format(value, {"click_rate": ".2%", "tail_share": ".1%", "gini": ".2f"}.get(name, ",.0f"))

    if changes is None:
        return [
            KeyFigure(label, spelt(name, row[name]), "") for name, label in CARDS.items() if np.isfinite(row[name])
        ][:4]
    figures = []
    for found in changes.assign(clear=is_clear(changes)).to_dict("records"):
        if (name := found["metric"]) in CARDS:
            tone: Tone = "plain" if not found["clear"] else "bad" if _is_worse(name, found["change"]) else "good"
            words = f"{beside}: {spelt(name, found['baseline'])}" + ", at equal traffic" * found["equal_traffic"]
            figures.append(KeyFigure(CARDS[name], spelt(name, found["value"]), words, tone))
    return sorted(figures, key=lambda figure: list(CARDS.values()).index(figure.label))[:4]


def unit_of(summed: Summed) -> str:
    roles = summed.layout.roles
    if summed.layout.has_people:
        return "user" if "user" in roles else "session"
    return "request" if summed.layout.has_requests or summed.layout.has_places else "showing"


def method(summed: Summed) -> Iterator[str]:
    unit = unit_of(summed)
    if summed.headlines:
        fewest = counted(min(summed.contrasts[one] for one in summed.headlines), unit)
        fewest += " or guests" * bool(0 < summed.traffic.is_user.mean() < 1)
        sides = f"{'at least ' * (len(summed.headlines) > 1)}{fewest} on each side"
        sides += ", with equally many requests each" * summed.layout.has_people
        yield f"What grows with traffic, such as the items shown, is compared at equal traffic: {sides}."
        yield f"The intervals treat each {unit} as independent."
    yield from _left_out(summed)
    if not summed.judged_from:
        yield f"Popularity comes from {summed.dataset.name}."
    elif summed.judged_from < summed.traffic.n_periods:
        clicks = counted(len(summed.data), "earlier click")
        start = summed.traffic.periods[summed.judged_from]
        yield f"Popularity comes from the {clicks} before {start}, and is measured from then on; see --dataset."
    else:
        yield "Popularity is not measured: there are no earlier clicks to take it from, and no earlier --dataset."


def _left_out(summed: Summed) -> Iterator[str]:
    traffic = summed.traffic
    if len(traffic.arms) == 1 and 0 < traffic.latest < len(traffic.periods) - 1:
        yield f"The period {traffic.periods[-1]} has too little traffic to be judged yet."
    for contrast in summed.headlines:
        if contrast.days is not None:
            used = np.bincount(traffic.days) > 0
            days = f"{np.count_nonzero(contrast.days & used)} of the {counted(int(used.sum()), 'day')}"
            arm = short(traffic.arms[contrast.arm])
            yield f"The arm {arm} is compared on the {days} on which it had its usual share."
