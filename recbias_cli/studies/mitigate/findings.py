"""What the chosen fix does on test data, in plain sentences."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.metrics.by_column import FEWEST, group_means
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import select
from recbias_cli.numerics import ratio
from recbias_cli.output.labels import label_of
from recbias_cli.output.summary import Summary
from recbias_cli.studies.common.summaries import (
    change_in_words,
    concentration,
    exposure_bars,
    key_figures,
    losers,
    percent,
)
from recbias_cli.studies.mitigate.outcome import Outcome

NEGLIGIBLE = 0.0005  # a relative change that would be printed as 0.0%
MOST_GROUPS = 5  # in a sentence
WORDS = {
    "gini": "the concentration on few items (gini)",
    "items_recommended": "the number of different items shown",
    "tail_share": "the share of picks from the tail",
    "avg_popularity": "the popularity of the picks",
    "tail_recall": "the share of relevant tail items that are found (tail_recall)",
}
FIXES = {
    "none": "keeps the model's lists",
    "worth": "learns which recommendations people really take up, and gives the least useful places to other items",
    "exposure": "holds back items that many other people are shown",
    "gems": "favours little-known items that their few users like",
    "discount": "holds back popular items",
    **dict.fromkeys(
        ("xquad", "calibrated", "pba"), "brings each list's share of popular items nearer to its user's own"
    ),
}


def breaches(outcome: Outcome) -> list[str]:
    accuracy, max_loss = outcome.options.accuracy, outcome.options.max_loss
    change = outcome.change(accuracy)
    if not change["change_high"] < -max_loss:
        return []
    interval = f"{-change['change_high']:.1%} to {-change['change_low']:.1%}"
    return [
        f"{outcome.fixed}: on test data it loses {-change['change']:.1%} of {accuracy}, and the whole 95% interval "
        f"({interval}) is past the budget of {max_loss:.1%}"
    ]


def findings(outcome: Outcome, more_relevant: bool) -> Iterator[str]:
    """`more_relevant` says whether --relevant any would make use of more held-out data."""
    options, label = outcome.options, outcome.label
    for breach in breaches(outcome):
        yield f"Do not ship {breach}."
    budget = f"at most {options.max_loss:.1%} of its accuracy"
    more_data = " --relevant any makes use of more of the held-out data." * more_relevant
    if outcome.changes_nothing:
        goal = _words(outcome, options.objective)
        yield f"Nothing improves {goal} of {label} and is sure to cost {budget}: its lists stay.{more_data}"
        return
    yield f"The best fix for {label} that validation data shows to cost {budget} is {outcome.fixed}."
    for metric in dict.fromkeys(
        [options.objective, options.accuracy, "items_recommended", "tail_share", "tail_recall"]
    ):
        yield from _moved(outcome, metric)
    if outcome.change(options.accuracy)["change"] < -options.max_loss and not breaches(outcome):
        yield f"That loss is more than the budget, though its interval reaches inside it.{more_data}"
    yield from _gained_and_paid(outcome)
    accuracy = outcome.groups.pivot(index="group", columns="row", values=options.accuracy)
    by_users = (accuracy["chosen"] / accuracy["baseline"] - 1).replace(np.inf, np.nan).dropna().sort_values()
    if parts := [f"{value:+.1%} for {group} users" for group, value in by_users.items()]:
        yield f"Accuracy changes by {', '.join(parts)}."
    yield from _by_columns(outcome)
    yield _worse(outcome)


def summary(outcome: Outcome) -> Summary:
    before, after = (
        dict(zip(outcome.changes["metric"], outcome.changes[row], strict=True)) for row in ("baseline", "chosen")
    )
    label, budget = outcome.label, f"{outcome.options.max_loss * 100:g}%"
    state, lost = f"The model {label} {concentration(outcome.before)}", losers(outcome.before, outcome.groupings)
    if outcome.changes_nothing:
        bands, bars = exposure_bars(outcome.before.train, {label: outcome.before.exposure})
        figures = [replace(figure, change="No change") for figure in key_figures(before, before, "")]
        fix = f"None is advised: no fix that was tried is sure to help and to cost at most {budget} of the accuracy."
        return Summary(label, f"{state}; no fix was found within the budget.", figures, bands, bars, lost, fix)
    cost = f"accuracy is {change_in_words(outcome.change(outcome.options.accuracy)['change'])}"
    if breaches(outcome):
        verdict = f"Do not ship this fix: {cost}, and a loss of only {budget} was allowed."
    elif outcome.options.objective in ("tail_share", "avg_popularity"):
        old, new = percent(before["tail_share"]), percent(after["tail_share"])
        state = f"The model {label} gives {old} of its picks to less popular items"
        verdict = f"{state}; with the fix it is {new}, and {cost}."
    else:
        verdict = f"{state}; with the fix it never shows {percent(1 - after['catalogue_share'])}, and {cost}."
    showings = {"Before": outcome.before.exposure, "With the fix": outcome.after.exposure}
    bands, bars = exposure_bars(outcome.after.train, showings)
    figures, fix = key_figures(after, before, "Before", outcome.changes), _the_fix(outcome, cost, budget)
    return Summary(label, verdict, figures, bands, bars, lost, fix, alarm=bool(breaches(outcome)))


def _the_fix(outcome: Outcome, cost: str, budget: str) -> str:
    method, change = str(outcome.point.row_head()["method"]), outcome.change(outcome.options.accuracy)
    does = FIXES.get(method, "adds your own re-ranker" if ":" in method else "changes a setting of the model")
    if outcome.options.min_showings:
        does += ", and makes room for every group that was to be shown, as far as it can"
    likely = f"likely from {change['change_low']:+.1%} to {change['change_high']:+.1%}"
    of_users = [grouping for grouping in outcome.groupings if grouping.of == "user"]
    sentences = [
        f"The fix {does}.",
        f"On data that was kept apart, {cost} with it ({likely}), where a loss of {budget} was allowed.",
        *losers(outcome.judged[1], of_users, outcome.judged[0])[:1],
    ]
    return " ".join(sentences)


def _moved(outcome: Outcome, metric: str) -> Iterator[str]:
    row = outcome.change(metric)
    if np.isfinite(row["baseline"]) and (row["baseline"] or row["chosen"]):
        interval = f" ({row['change']:+.1%}; 95% interval {row['change_low']:+.1%} to {row['change_high']:+.1%})"
        ends = f"from {_number(row['baseline'])} to {_number(row['chosen'])}"
        yield f"On test data, {_words(outcome, metric)} goes {ends}{interval if abs(row['change_high']) < 1 else ''}."


def _gained_and_paid(outcome: Outcome) -> Iterator[str]:
    objective, accuracy = outcome.change(outcome.options.objective), outcome.change(outcome.options.accuracy)
    alone = outcome.ranking_alone
    won = alone[outcome.options.accuracy] / accuracy["baseline"] - 1 if alone else 0
    paid = won - accuracy["change"]
    cost = f"costs {paid:.1%} of the model's accuracy" if paid >= NEGLIGIBLE else "costs no accuracy"
    if alone and abs(won) >= NEGLIGIBLE:
        name = outcome.options.objective
        yield (
            f"Better ranking alone changes accuracy by {won:+.1%} and takes {name} to {_number(alone[name])}. "
            f"The rest of the way to {_number(objective['chosen'])} {cost}."
        )
    elif paid >= NEGLIGIBLE:
        yield f"This fix wins no accuracy by ranking better, and its gain {cost}."


def _by_columns(outcome: Outcome) -> Iterator[str]:
    """The groups that have a budget of their own."""
    metric, run = outcome.options.accuracy, outcome.judged[0]
    before, after = (evaluate(own, select([metric])).values[metric] for own in outcome.judged)
    for grouping in (grouping for grouping in outcome.groupings if grouping.of == "user"):
        groups = grouping.within(run.train)
        (old, _, counts), (new, _, _) = (group_means(own, groups.members[run.users]) for own in (before, after))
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
    return f"These got worse: {', '.join(worse)}." if worse else "No metric got worse."


def _words(outcome: Outcome, metric: str) -> str:
    return f"accuracy ({metric})" if metric == outcome.options.accuracy else WORDS.get(metric, label_of(metric))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:.4f}"
