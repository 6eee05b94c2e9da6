"""The parts of the report's first page, from a model's lists and any earlier ones.

A frame of `changes` has a row for each metric, by name: `baseline`, `value`, and the change with its interval.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import counted
from recbias_cli.metrics.registry import METRICS, Metric
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.numerics import Array, ratio
from recbias_cli.output.summary import KeyFigure, Tone
from recbias_cli.studies.common.wording import change_in_words, listed, metric_in_words, percent, sentence

COSTS = "What it costs"  # the titles of two blocks
NEW_USERS = "New users"
TERMS = (
    "A hit is a recommended item that its user went on to choose. Recall is the share of a user's choices that their "
    "list held. Accuracy runs from 0 to 1, and is 1 if each list starts with its user's choices."
)
LABELS = {
    "items_hit": "Different items chosen",
    "hits": "Hits in 1,000 lists",
    "items_recommended": "Different items shown",
    "catalogue_share": "Catalogue that is shown",
    "tail_share": "Picks that are not popular items",
    "list_overlap": "Picks that two users share",
}
MINUS = "\N{MINUS SIGN}"  # unlike a hyphen, it stays on one line with its number
IN_A_SENTENCE = 4  # metrics
MANY_NEW_USERS = 0.05  # of the test users


def key_figures(
    names: Sequence[str], now: Mapping[str, float], other: Mapping[str, float], beside: str
) -> list[KeyFigure]:
    """`beside` says what `other` is."""
    return [
        KeyFigure(_label(name), _value(now[name], METRICS[name]), f"{beside}: {_value(other[name], METRICS[name])}")
        for name in names
        if np.isfinite(now.get(name, np.nan))
    ]


def changed_figures(
    names: Sequence[str], changes: pd.DataFrame, metrics: Mapping[str, Metric], lists: int
) -> list[KeyFigure]:
    """Those that are named, and the largest other cost. Only a change beyond chance is marked as good or bad."""
    names = [name for name in names if name in metrics and pd.notna(changes["value"][name])]
    figures = []
    for name in [*names, *[name for name in worsened(changes, metrics) if name not in names][:1]]:
        row = changes.loc[name]
        metric = metrics[name]
        scale = 1000 / lists if name == "hits" else 1
        old, new = (_value(scale * changes[side][name], metric) for side in ("baseline", "value"))
        tone = tone_of(changes, name, metric)
        has_interval = bool(np.isfinite([row["change_low"], row["change_high"]]).all() and row["change"])
        words = "Within chance. " * (has_interval and tone == "plain") + f"Before: {old}."
        if has_interval and metric.bounds[0] >= 0:  # a share of a negative number says little
            likely = f"(likely {row['change_low']:+.1%} to {row['change_high']:+.1%})"
            words += f" Change: {row['change']:+.1%} {likely}."
            if name not in names:  # its unit may mean nothing to the reader
                words = f"From {old} to {new} {likely}."
                new = f"{row['change']:+.1%}"
        figures.append(KeyFigure(_label(name), new.replace("-", MINUS), words.replace("-", MINUS), tone))
    return figures


def tone_of(changes: pd.DataFrame, name: str, metric: Metric) -> Tone:
    """A change from 0 has no relative interval. It counts if it is a loss, so that no cost goes unsaid."""
    old, new, low, high = (changes[column][name] for column in ("baseline", "value", "change_low", "change_high"))
    gain = metric.merit(new) - metric.merit(old)
    is_clear = low > 0 or high < 0
    if metric.better == "neither":
        return "plain"
    if gain < 0 and (is_clear or old == 0):
        return "bad"
    return "good" if gain > 0 and is_clear else "plain"


def moved(changes: pd.DataFrame, names: Sequence[str]) -> str:
    """As in `precision is 18% lower and recall 19% lower`."""
    parts: list[str] = []
    for name in names:
        old = abs(changes["baseline"][name])
        new = abs(changes["value"][name])
        words = change_in_words(new / old - 1) if old else "up from 0" if new else "unchanged"
        parts.append(f"{metric_in_words(name)} {'is ' * (not parts)}{words}")
    return listed(parts)


def worsened(changes: pd.DataFrame, metrics: Mapping[str, Metric]) -> list[str]:
    """Every metric that got worse by more than chance, the largest change first."""
    names = [name for name, metric in metrics.items() if tone_of(changes, name, metric) == "bad"]
    sizes = np.abs(ratio(changes["value"][names].abs().to_numpy(), changes["baseline"][names].abs().to_numpy(), 1) - 1)
    return [names[place] for place in np.argsort(-sizes, kind="stable")]


def costs(changes: pd.DataFrame, metrics: Mapping[str, Metric]) -> Iterator[str]:
    """All of those, a few of one kind to a sentence."""
    names = worsened(changes, metrics)
    for kind in ("accuracy", "bias"):
        related = [name for name in names if metrics[name].kind == kind]
        for start in range(0, len(related), IN_A_SENTENCE):
            yield sentence(moved(changes, related[start : start + IN_A_SENTENCE]))
    if changes["change_low"].notna().any():
        yield f"{'Nothing else' if names else 'Nothing'} that was measured got worse by more than chance."


def in_counts(changes: pd.DataFrame, lists: int) -> str:
    """As in `people choose 188 more different items, and a thousand lists get 5 fewer hits`."""

    def more(name: str, noun: str, scale: float = 1) -> str:
        count = round(scale * (changes["value"][name] - changes["baseline"][name]))
        if not count:
            return f"as many {noun}s"
        return counted(abs(count), f"{'more' if count > 0 else 'fewer'} {noun}")

    if "hits" not in changes.index:
        return f"the lists show {more('items_recommended', 'different item')}"
    hits = more("hits", "hit", 1000 / lists)
    return f"people choose {more('items_hit', 'different item')} from their lists, and a thousand lists get {hits}"


def new_users(shown: ShownLists, lists: Array, label: str) -> list[str]:
    """If many test users have no history. `lists` has a row for every user."""
    tested = shown.fold.tested_users
    new = tested[shown.train.profile_sizes[tested] == 0]
    if not len(new) or len(new) < MANY_NEW_USERS * len(tested):
        return []
    unlisted = np.count_nonzero(shown.fold.shown(lists, new).lengths == 0)
    share = percent(len(new) / len(tested))
    text = f"{len(new):,} of the {len(tested):,} test users ({share}) are new, and the figures above leave them out."
    if unlisted:
        who = "They" if unlisted == len(new) else f"{unlisted:,} of them"
        text += f" {who} get no list from {label}, so they need another, such as the latest bestsellers."
    return [text]


def exposure_bars(train: Ratings, showings: Mapping[str, Array]) -> tuple[list[str], dict[str, list[float]]]:
    """Three bands of items, and their shares of people's own choices and of each set of showings."""
    head = int(train.head.sum())
    top = min(head, int(train.blockbusters.sum()))
    bands = [
        f"The {top:,} most popular" if top != 1 else "The most popular item",
        f"The next {head - top:,} popular",
        f"The other {train.n_items - head:,} items",
    ]
    bars = {}
    for label, counts in {"What people choose": train.popularity, **showings}.items():
        first, popular = (counts[train.by_popularity[:size]].sum() for size in (top, head))
        bars[label] = ratio([first, popular - first, counts.sum() - popular], counts.sum(), otherwise=0).tolist()
    return bands, bars


def concentration(shown: ShownLists, label: str) -> str:
    """How narrow the lists are."""
    exposure = np.sort(shown.exposure)[::-1]
    half = int(np.searchsorted(np.cumsum(exposure), exposure.sum() / 2)) + 1
    never = np.count_nonzero(exposure == 0)
    rest = f"never shows {never:,} of them" if never else "shows every one"
    lists = f"In the {counted(len(shown.lists), 'list')} measured"
    return f"{lists}, {label} gives half of all recommendations to {half:,} of {len(exposure):,} items, and {rest}."


def _label(name: str) -> str:
    return LABELS.get(name) or metric_in_words(name).removeprefix("the ").capitalize()


def _value(value: float, metric: Metric) -> str:
    if metric.unit == "share":
        return f"{value:.1%}"
    return f"{value:,.0f}" if metric.unit in ("hits", "items") or abs(value) >= 100 else f"{value:.3f}"
