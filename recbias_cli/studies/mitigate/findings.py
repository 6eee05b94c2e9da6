"""What the chosen fix does on test data, in plain sentences."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.messages import counted
from recbias_cli.metrics.by_column import FEWEST, group_means
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import select
from recbias_cli.numerics import ratio
from recbias_cli.studies.common.funnels import funnel_findings
from recbias_cli.studies.common.wording import short
from recbias_cli.studies.mitigate.budget import ALL, LAST_PLACES, last_hits
from recbias_cli.studies.mitigate.choice import Frontier
from recbias_cli.studies.mitigate.first_page import why_nothing
from recbias_cli.studies.mitigate.outcome import Outcome

NEGLIGIBLE = 0.0005  # a relative change that would be printed as 0.0%
MOST_GROUPS = 5  # in a sentence
WORDS = {
    "items_hit": "the number of different items that get a hit",
    "hits": "the number of hits",
    "recall_all": "recall",
    "ndcg_all": "nDCG",
    "tail_hits": "the number of hits in the tail",
    "gini": "the concentration on few items (gini)",
    "weighted_gini": "the Gini index weighted by place",
    "items_recommended": "the number of different items shown",
    "tail_share": "the share of picks from the tail",
    "avg_popularity": "the popularity of the picks",
    "top_blockbusters": "the blockbusters' share of the first three places",
    "tail_recall": "the share of relevant tail items that are found (tail_recall)",
}
GUARDS = {"tail_hits": "lowers the hits in the tail", "last_places": "fills the last places with misses"}


def breaches(outcome: Outcome) -> list[str]:
    """For all users, and for each group, the worst loss whose whole interval is past its budget."""
    overruns = outcome.budget[outcome.budget["overrun"]]
    sentences = []
    for group, rows in overruns.groupby("group", sort=False):
        row = rows.iloc[int(rows["change"].argmin())]
        loser = "it" if group == ALL else f"the group {group}"
        loss = f"{-row['change']:.1%} of {row['metric']} at {row['top_n']} places"
        interval = f"{-row['change_high']:.1%} to {-row['change_low']:.1%}"
        sentences.append(
            f"the fix for {short(outcome.label)}: on test data {loser} loses {loss}, and the whole 95% interval "
            f"({interval}) is past the budget of {row['budget']:.1%}"
        )
    return sentences


def findings(outcome: Outcome, frontier: Frontier, more_relevant: bool) -> Iterator[str]:
    """`more_relevant` says whether --relevant any would make use of more held-out data."""
    options = outcome.options
    label = short(outcome.label)
    for breach in breaches(outcome):
        yield f"Do not ship {breach}."
    budget = f"at most {options.max_loss:.1%} of its hits, recall and nDCG"
    more_data = " --relevant any makes use of more of the held-out data." * more_relevant
    if outcome.changes_nothing:
        goal = _words(options.objective)
        why = " ".join(why_nothing(outcome, frontier))
        yield f"Nothing improves {goal} for {label} and is sure to cost {budget}: its lists stay. {why}{more_data}"
        yield from _against_the_full_fix(outcome)
        yield from _held_back(frontier)
        yield from _against_trending(outcome)
        yield from funnel_findings(outcome.funnels, f"with {label}")
        return
    point = outcome.point
    fix = (
        f"{short(point.name)!r} at {point.method.dial.parameter} {point.strength:g}"
        if point.method
        else "the floors alone"
    )
    yield f"The best fix for {label} that validation data shows to cost {budget} is {fix} (in full in chosen.csv)."
    for metric in dict.fromkeys([options.objective, "items_hit", *options.budgeted, "tail_hits", "items_recommended"]):
        yield from _moved(outcome, metric)
    yield from _past_the_budget(outcome, more_data)
    yield from _gained_and_spent(outcome)
    yield from _against_the_full_fix(outcome)
    yield from _held_back(frontier)
    yield from _against_trending(outcome)
    yield from _first_and_last_places(outcome)
    accuracy = outcome.groups.pivot(index="group", columns="row", values=options.accuracy)
    by_users = (accuracy["chosen"] / accuracy["baseline"] - 1).replace(np.inf, np.nan).dropna().sort_values()
    if parts := [f"{value:+.1%} for {group} users" for group, value in by_users.items()]:
        yield f"Accuracy ({options.accuracy}) changes by {', '.join(parts)}."
    yield from _by_columns(outcome)
    yield from funnel_findings(outcome.funnels, "with the fix")
    yield _worse(outcome)


def _moved(outcome: Outcome, metric: str) -> Iterator[str]:
    row = outcome.change(metric)
    if np.isfinite(row["baseline"]) and (row["baseline"] or row["chosen"]):
        interval = f" ({row['change']:+.1%}; 95% interval {row['change_low']:+.1%} to {row['change_high']:+.1%})"
        ends = f"from {_number(row['baseline'])} to {_number(row['chosen'])}"
        yield f"On test data, {_words(metric)} goes {ends}{interval if np.isfinite(row['change_high']) else ''}."


def _past_the_budget(outcome: Outcome, more_data: str) -> Iterator[str]:
    rows = outcome.budget.query("group == @ALL and change < -budget and not overrun")
    if parts := [f"{row['change']:+.1%} in {row['metric']} at {row['top_n']} places" for _, row in rows.iterrows()]:
        yield f"This is past the budget, though its interval reaches inside it: {', '.join(parts)}.{more_data}"


def _gained_and_spent(outcome: Outcome) -> Iterator[str]:
    rows = outcome.alternatives.set_index("row")
    accuracy = outcome.options.accuracy
    if "ranking" not in rows.index or not outcome.point.strength:
        return
    old = rows.loc["baseline"]
    ranked = rows.loc["ranking"]
    won = {
        name: float(ratio(ranked[name], old[name])) - 1 for name in ("hits", accuracy, "items_hit", "avg_popularity")
    }
    if won[accuracy] >= NEGLIGIBLE:
        changes = ", ".join(f"{name} {change:+.1%}" for name, change in won.items())
        yield (
            f"Better ranking alone, with nothing spent, would give {changes}. "
            f"To keep that instead, say --objective {accuracy} --no-guards."
        )


def _against_the_full_fix(outcome: Outcome) -> Iterator[str]:
    rows = outcome.alternatives.set_index("row")
    if "full" in rows.index:
        names = dict.fromkeys([outcome.options.objective, "hits", outcome.options.accuracy])
        parts = (f"{name} {_number(rows[name]['chosen'])} against {_number(rows[name]['full'])}" for name in names)
        yield f"What being portable costs, against the full fix: {', '.join(parts)}."


def _against_trending(outcome: Outcome) -> Iterator[str]:
    hits = outcome.alternatives.set_index("row")["hits"]
    if hits.get("trending", 0) > hits["baseline"]:
        yield (
            f"Showing everyone the latest bestsellers (trending) gets {hits['trending']:,.0f} hits, where the model "
            f"gets {hits['baseline']:,.0f} and the fix {hits['chosen']:,.0f}."
        )


def _held_back(frontier: Frontier) -> Iterator[str]:
    """Whether the guards, and not the budget, decided."""
    best = replace(frontier, options=replace(frontier.options, no_guards=True)).chosen
    if not frontier.allows(best):
        reasons = " and ".join(GUARDS.get(name, f"raises {_words(name)}") for name in best.broken_guards)
        objective = frontier.options.objective
        values = f"{_number(best.means[objective])} against {_number(frontier.chosen.means[objective])}"
        yield f"One fix has a better {objective} on validation data ({values}) but {reasons}; --no-guards allows it."


def _first_and_last_places(outcome: Outcome) -> Iterator[str]:
    row = outcome.change("top_blockbusters")
    before, after = map(last_hits, outcome.judged)
    if outcome.after.fold.protocol.top_n > LAST_PLACES:
        yield (
            f"Blockbusters hold {row['chosen']:.1%} of the first three places (before: {row['baseline']:.1%}), and "
            f"the last three get {counted(after, 'hit')} (before: {before:,})."
        )


def _by_columns(outcome: Outcome) -> Iterator[str]:
    """The groups that have a budget of their own."""
    metric = "precision_all" if outcome.options.accuracy == "hits" else outcome.options.accuracy  # for each user
    shown = outcome.judged[0]
    before, after = (evaluate(side, select([metric])).values[metric] for side in outcome.judged)
    for grouping in (grouping for grouping in outcome.groupings if grouping.of == "user"):
        groups = grouping.within(shown.train)
        (old, _, counts), (new, _, _) = (group_means(side, groups.members[shown.users]) for side in (before, after))
        changes = pd.Series(ratio(new, old) - 1, groups.labels)[counts >= FEWEST].dropna().sort_values()
        if parts := [f"{change:+.1%} for {label}" for label, change in changes.head(MOST_GROUPS).items()]:
            rest = f", and by no less for the other {len(changes) - len(parts):,}" * (len(changes) > len(parts))
            yield f"By {grouping.name}, accuracy changes by {', '.join(parts)}{rest}."


def _worse(outcome: Outcome) -> str:
    worse = []
    for name, metric in outcome.metrics.items():
        row = outcome.change(name)
        if metric.better != "neither" and metric.merit(row["chosen"]) < metric.merit(row["baseline"]):
            if abs(row["change"]) < NEGLIGIBLE:
                continue
            within_chance = row["change_low"] < 0 < row["change_high"]
            worse.append(f"{name} ({row['change']:+.1%}{', within chance' if within_chance else ''})")
    return f"These got worse: {', '.join(worse)}." if worse else "No metric got worse over all users."


def _words(metric: str) -> str:
    return WORDS.get(metric, metric)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:.4f}"
