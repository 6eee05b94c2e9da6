"""The report's first page for a fix: whether to ship it and why, all that it costs, and the next step."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from recbias_cli.messages import counted
from recbias_cli.metrics.by_column import FEWEST
from recbias_cli.output.summary import LOSERS, Summary
from recbias_cli.studies.common.losers import losers
from recbias_cli.studies.common.summaries import (
    COSTS,
    NEW_USERS,
    TERMS,
    changed_figures,
    concentration,
    costs,
    exposure_bars,
    in_counts,
    moved,
    new_users,
    tone_of,
    worsened,
)
from recbias_cli.studies.common.trial import NEXT_STEP, ab_test
from recbias_cli.studies.common.wording import (
    TASTES,
    column_in_words,
    group_in_words,
    listed,
    metric_in_words,
    sentence,
    short,
)
from recbias_cli.studies.mitigate.budget import ALL
from recbias_cli.studies.mitigate.choice import Frontier
from recbias_cli.studies.mitigate.outcome import Outcome
from recbias_cli.studies.mitigate.sweep import Point

MOST_GROUPS = 8  # in a sentence
FEW_USERS = 300
FIXES = {
    "none": "keeps the model's lists",
    "portable": "gives each item a factor, which favours those that few people are shown and some would take up",
    "worth": "learns which recommendations people really take up, and favours the likely ones that few others get",
    "exposure": "holds back items that many other people are shown",
    "gems": "favours little-known items that their few users like",
    "discount": "holds back popular items",
    **dict.fromkeys(
        ("xquad", "calibrated", "pba"), "brings each list's share of popular items nearer to its user's own"
    ),
}


def first_page(outcome: Outcome, frontier: Frontier, floors: pd.DataFrame | None, seed: int) -> Summary:
    """`floors` is the table of `--min-showings`."""
    options = outcome.options
    label = short(outcome.label)
    _, after = outcome.judged
    names = list(dict.fromkeys([options.objective, "items_hit", *options.budgeted]))
    figures = changed_figures(names, outcome.overall, outcome.metrics, len(after.users))
    measured = f"{counted(len(after.users), 'list')} of {counted(after.protocol.top_n, 'item')}"
    notes = [f"Measured on {measured}, against {outcome.judged_on}.", TERMS]
    newcomers = [*new_users(after, outcome.lists.items, label), *_loss_of_new_users(outcome)]
    if outcome.changes_nothing:
        verdict = "Keep the lists as they are: no fix is sure to help within the budget."
        verdict += f" {concentration(outcome.before, label)}"
        figures = [replace(figure, change="No change") for figure in figures]
        showings = {outcome.label: outcome.before.exposure}
        reason, advice = why_nothing(outcome, frontier)
        blocks = {
            "Why there is no fix": [reason, *_floors(floors), *_better_choices(outcome)],
            LOSERS: losers(outcome.after, outcome.groupings, outcome.funnels),
            NEW_USERS: newcomers,
            NEXT_STEP: [f"There is nothing to put to an A/B test yet. {advice}"],
        }
    else:
        verdict = _verdict(outcome, floors)
        showings = {"Before": outcome.before.exposure, "With the fix": outcome.after.exposure}
        blocks = {
            COSTS: [*_against_the_budget(outcome), *costs(outcome.overall, outcome.metrics), *_better_choices(outcome)],
            "What it does": [" ".join([_what_it_does(outcome), *_floors(floors)])],
            LOSERS: losers(outcome.after, outcome.groupings, outcome.funnels, outcome.before, outcome.judged),
            NEW_USERS: newcomers,
            NEXT_STEP: [_next_step(outcome, seed)],
        }
    bands, bars = exposure_bars(outcome.after.train, showings)
    return Summary(outcome.label, verdict, figures, bands, bars, blocks, notes, alarm=outcome.overruns)


def _verdict(outcome: Outcome, floors: pd.DataFrame | None) -> str:
    options = outcome.options
    changes = outcome.overall
    past = _past_the_budget(outcome)
    overruns = past[past["overrun"]]
    gains = tone_of(changes, options.objective, outcome.metrics[options.objective]) == "good"
    reached = 0 if floors is None else _at_their_floor(floors, "showings") - _at_their_floor(floors, "baseline")
    if len(overruns):
        group = ALL if ALL in set(overruns["group"]) else overruns["group"].iloc[0]
        loser = "it loses" if group == ALL else f"{_users(outcome, group)} lose"
        decision = f"Do not ship this fix: {loser} clearly more than the budget allows."
    elif ALL in set(past["group"]):
        decision = "Test this fix before you ship it: it lost more than the budget allows, though perhaps by chance."
    elif any(_loss_of_new_users(outcome)):
        decision = "Test this fix before you ship it, and apply it only to users with a history: new users lose by it."
    elif len(outcome.judged[1].users) < FEWEST:
        decision = "Test this fix before you ship it: there were too few users to judge it."
    elif not gains and reached <= 0:
        decision = "Test this fix before you ship it: it keeps the budget, but shows no clear gain."
    else:
        kept = "no group is clearly past its budget" if len(past) else "it keeps the budget"
        decision = f"Ship this fix, to a part of your traffic first: its gain is clear, and {kept}."
    sentences = [decision, f"With it, {in_counts(changes, len(outcome.judged[1].users))}."]
    if options.objective not in ("items_hit", "hits"):
        sentences.append(sentence(moved(changes, [options.objective])))
    if reached > 0 and not gains:
        sentences.append(f"It gives the wanted showings to {counted(reached, 'more group')} of items.")
    losses = [name for name in worsened(changes, outcome.metrics) if name not in ("hits", options.objective)]
    if main := [name for name in losses if name in options.budgeted] or losses[:1]:
        sentences.append(f"Among its costs, {moved(changes, main)}.")
    return " ".join(sentences)


def _loss_of_new_users(outcome: Outcome) -> Iterator[str]:
    """No budget covers them. So any loss beyond chance is said."""
    hits = outcome.groups.query("group == 'new'").set_index("row")["hits"]
    old = hits.get("baseline", 0)
    new = hits.get("chosen", 0)
    if old - new > 2 * (old + new) ** 0.5:
        yield f"With the fix, the lists of new users get {counted(int(new), 'hit')} (before: {old:,.0f})."


def _past_the_budget(outcome: Outcome) -> pd.DataFrame:
    """The worst loss first."""
    return outcome.budget.query("change < -budget").sort_values("change", kind="stable")


def _against_the_budget(outcome: Outcome) -> Iterator[str]:
    options = outcome.options
    past = _past_the_budget(outcome)
    longest = outcome.budget["top_n"].max()

    def loss(row: "pd.Series[float]") -> str:
        page = f" on a page of {row['top_n']}" * bool(outcome.budget["top_n"].nunique() > 1)
        return f"{-row['change']:.1%} in {_budgeted(str(row['metric']))}{page}"

    budget = (
        f"The budget allows a loss of {options.max_loss * 100:g}% in {listed(list(map(_budgeted, options.budgeted)))}"
    )
    if losses := [loss(row) for _, row in past[past["group"] == ALL].iterrows()]:
        yield f"{budget}, but the fix loses {listed(losses)}."
    else:
        yield f"{budget}. Over all users, the fix keeps it."
    shorter = outcome.budget[(outcome.budget["group"] == ALL) & (outcome.budget["top_n"] < longest)]
    if losses := [loss(row) for _, row in shorter.query("change_high < 0 and change >= -budget").iterrows()]:
        yield f"Within the budget, it loses {listed(losses)}."
    groups = past[past["group"] != ALL].sort_values("overrun", ascending=False, kind="stable").drop_duplicates("group")
    for is_clear, rows in groups.groupby("overrun", sort=False):
        losses = [f"{_users(outcome, row['group'])} lose {loss(row)}" for _, row in rows.iterrows()]
        how = "clearly past" if is_clear else "past"
        limit = (
            f"{how} a group's budget of {options.group_limit * 100:g}%{', though it may be chance' * (not is_clear)}"
        )
        rest = f" The same holds for {counted(len(losses) - MOST_GROUPS, 'more group')}." * (len(losses) > MOST_GROUPS)
        yield sentence(f"{listed(losses[:MOST_GROUPS])}. That is {limit}") + rest


def _budgeted(metric: str) -> str:
    return metric_in_words(metric).removeprefix("the number of ")


def _better_choices(outcome: Outcome) -> Iterator[str]:
    """Lists that would get more hits."""
    hits = outcome.alternatives.set_index("row")["hits"]
    rivals = {
        "ranking": "Ranking for accuracy alone",
        "trending": "Showing everyone the latest bestsellers",
    }
    for row, rival in rivals.items():
        more = round(1000 * (hits.get(row, 0) - hits["chosen"]) / len(outcome.judged[1].users))
        if more > 0:
            than = "the model" if outcome.changes_nothing else "this fix"
            yield f"{rival} would get {more:,} more {'hits' if more > 1 else 'hit'} in a thousand lists than {than}."


def _what_it_does(outcome: Outcome) -> str:
    method = outcome.point.name
    does = FIXES.get(method, "adds your own re-ranker" if ":" in method else "changes a setting of the model")
    old, new = outcome.overall.loc["items_recommended", ["baseline", "value"]]
    shown = f"The lists show {new:,.0f} different items, where {short(outcome.label)} alone shows {old:,.0f}."
    return f"The fix {does}. {shown}"


def _floors(floors: pd.DataFrame | None) -> Iterator[str]:
    for column, rows in () if floors is None else floors.groupby("column", sort=False):
        old, new = (_at_their_floor(rows, side) for side in ("baseline", "showings"))
        wanted = f"get the wanted {counted(rows['wanted'].iloc[0], 'showing')}"
        groups = f"{len(rows):,} groups by {column_in_words(str(column))}"
        who = f"All {groups}" if new == len(rows) else f"Of the {groups}, {new:,}"
        yield f"{who} {wanted} (before: {'all' if old == len(rows) else f'{old:,}'})."


def _at_their_floor(floors: pd.DataFrame, side: str) -> int:
    return int((floors[side] >= floors["wanted"]).sum())


def _next_step(outcome: Outcome, seed: int) -> str:
    if outcome.overruns:
        return (
            "Keep the present lists, and do not put this fix to an A/B test. It kept the budget only on the data that "
            "it was chosen on, so choose again on data that is more like the test's (--validation)."
        )
    return ab_test(*outcome.judged, outcome.options.objective, outcome.metrics, outcome.options.max_loss, seed)


def why_nothing(outcome: Outcome, frontier: Frontier) -> tuple[str, str]:
    """What stopped the fix that came nearest to being chosen, and what would let it through."""
    options = outcome.options
    merit = outcome.metrics[options.objective].merit
    present = merit(frontier.chosen.means[options.objective])
    helpful = [point for point in frontier.points if merit(point.means[options.objective]) > present]
    if not helpful:
        return "None of the fixes that were tried makes a gain.", "Try other methods (--method all) or more candidates."

    def worst_bound(point: Point) -> tuple[float, str, float]:
        """How far it is past its limit, whose it is, and the bound."""
        bounds = [(bound - options.group_limit, group, bound) for group, bound in point.group_bounds.items()]
        return max([(point.bound - options.max_loss, ALL, point.bound), *bounds])

    nearest = min(helpful, key=lambda point: (bool(point.broken_guards) and not options.no_guards, worst_bound(point)))
    excess, group, bound = worst_bound(nearest)
    if excess <= 0:
        reason = "Each fix that makes a gain leans more to popular items, or fills its last places with misses."
        return reason, "To allow such a fix, choose again with --no-guards."
    who, option = ("all users", "--max-loss") if group == ALL else (_users(outcome, group), "--max-group-loss")
    reason = (
        f"Even the safest fix that makes a gain might cost {who} {bound:.1%} in hits, recall or accuracy, "
        f"where {(bound - excess) * 100:g}% is allowed."
    )
    if (users := len(outcome.before.users)) < FEW_USERS:
        reason += f" The margins are wide, with only {counted(users, 'test user')}."
    return reason, f"More held-out data would narrow the margins, or you could allow a larger loss with {option}."


def _users(outcome: Outcome, group: str) -> str:
    """Of a group of the budget, whose name is a taste, or a column and a label."""
    name, _, label = group.partition(" ")
    grouping = next((one for one in outcome.groupings if one.name == name and label), None)
    return group_in_words(grouping, label) if grouping else TASTES[group]
