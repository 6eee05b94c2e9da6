"""The parts of the report's first page, from a model's lists and any earlier ones."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.data.ratings import Ratings
from recbias_cli.metrics.by_column import FEWEST, group_means
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import METRICS, select
from recbias_cli.metrics.run import NEW, Run
from recbias_cli.numerics import Array, mean_of, ratio
from recbias_cli.output.summary import KeyFigure, Tone
from recbias_cli.studies.common.wording import change_in_words, percent

PLAIN = {
    "ndcg_all": "Accuracy of the lists",
    "catalogue_share": "Catalogue that is shown",
    "tail_share": "Picks that are not popular items",
    "list_overlap": "Picks that two users share",
}
TASTES = ("People with niche tastes", "People with mixed tastes", "People with mainstream tastes")
MOST_LOSERS = 4


def key_figures(
    now: Mapping[str, float], other: Mapping[str, float], beside: str, changes: pd.DataFrame | None = None
) -> list[KeyFigure]:
    """`beside` says what `other` is. With `changes`, those that are more than chance are marked good or bad."""
    figures = []
    for name, label in PLAIN.items():
        if np.isfinite(now.get(name, np.nan)):
            tone: Tone = "plain"
            value, words = percent(now[name]), f"{beside}: {percent(other[name])}"
            if name == "ndcg_all":
                value, words = f"{now[name]:.3f}", f"{beside}: {other[name]:.3f}"
            if changes is not None:
                row = changes[changes["metric"] == name].iloc[0]
                if name == "ndcg_all" and np.isfinite(row["change"]):
                    words += f" (now {change_in_words(row['change'])})"
                if now[name] != other[name] and not row["change_low"] <= 0 <= row["change_high"]:
                    tone = "good" if METRICS[name].merit(now[name] - other[name]) > 0 else "bad"
            figures.append(KeyFigure(label, value, words, tone))
    return figures


def exposure_bars(train: Ratings, showings: Mapping[str, Array]) -> tuple[list[str], dict[str, list[float]]]:
    """Three bands of items, and their shares of people's own choices and of each set of showings."""
    head = int(train.head.sum())
    top = min(head, int(train.blockbusters.sum()))
    bands = [
        f"The {top:,} most popular",
        f"The next {head - top:,} popular",
        f"The other {train.n_items - head:,} items",
    ]
    bars = {}
    for label, counts in {"What people choose": train.popularity, **showings}.items():
        first, popular = (counts[train.by_popularity[:size]].sum() for size in (top, head))
        bars[label] = ratio([first, popular - first, counts.sum() - popular], counts.sum(), otherwise=0).tolist()
    return bands, bars


def concentration(run: Run) -> str:
    """The verdict's core: how narrow the lists are."""
    shown = np.sort(run.exposure)[::-1]
    half = int(np.searchsorted(np.cumsum(shown), shown.sum() / 2)) + 1
    never = percent(float(np.mean(shown == 0)))
    return f"gives half of all recommendations to {half:,} of {len(shown):,} items, and never shows {never} of them"


def losers(run: Run, groupings: Sequence[Grouping], before: Run | None = None) -> list[str]:
    """One sentence for each column and for the tastes, of those who lose most: against `before`, or as things are."""
    sentences: list[str] = []
    for grouping in groupings:
        if grouping.of == "item":
            sentences += _item_losers(run, grouping, before)
        else:
            groups = grouping.within(run.train)
            names = [f"Users whose {grouping.name} is {label}" for label in groups.labels[groups.real]]
            sentences += _user_losers(run, names, groups.members[run.users][:, groups.real], before)
    tastes = (run.fold.groups[run.users, None] == np.arange(NEW)).astype(float)
    return [*sentences, *_user_losers(run, TASTES, tastes, before)][:MOST_LOSERS]


def _item_losers(run: Run, grouping: Grouping, before: Run | None) -> Iterator[str]:
    def shares(own: Run, counts: Array) -> "pd.Series[float]":
        groups = grouping.within(own.train)
        return pd.Series(ratio(groups.sums(counts), counts.sum(), otherwise=0), groups.labels)[groups.real]

    now = shares(run, run.exposure)
    due = shares(before, before.exposure) if before else shares(run, run.train.popularity)
    shortfall = (due - now).dropna()
    if len(shortfall) and shortfall.max() > 0:
        worst = str(shortfall.idxmax())
        had = (
            f"had {percent(due[worst])} of the recommendations"
            if before
            else f"has {percent(due[worst])} of people's choices"
        )
        gets = f"now gets {percent(now[worst])}" if before else f"gets {percent(now[worst])} of the recommendations"
        never = f" Never shown: {(now == 0).sum():,} of {len(now):,}." * bool((now == 0).any())
        yield f"By {grouping.name}: {worst} {had}, but {gets}.{never}"


def _user_losers(run: Run, names: Sequence[str], members: Array, before: Run | None) -> Iterator[str]:
    if not len(run.fold.test):
        return
    now = evaluate(run, select(["ndcg_all"])).values["ndcg_all"]
    means, _, counts = group_means(now, members)
    due = mean_of(now)
    if before:
        due = group_means(evaluate(before, select(["ndcg_all"])).values["ndcg_all"], members)[0]
    changes = np.where(counts >= FEWEST, ratio(means, due, otherwise=1) - 1, 0)
    if len(changes) and changes.min() < -0.005:
        than = "than before" if before else "than the average"
        yield f"{names[int(changes.argmin())]} get lists that are {percent(-changes.min())} less accurate {than}."
