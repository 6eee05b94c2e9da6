"""Who loses: the groups whose gap is large enough to matter, and more than chance among so many groups."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from recbias_cli.data.groupings import NONE, Grouping, Groups
from recbias_cli.messages import counted
from recbias_cli.metrics.accuracy import ndcg_all
from recbias_cli.metrics.by_column import FEWEST, showings_per_user
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.numerics import Array, ratio
from recbias_cli.studies.common.funnels import Funnels, where_lost
from recbias_cli.studies.common.group_changes import user_groups
from recbias_cli.studies.common.wording import TASTES, column_in_words, group_in_words, listed, percent, sentence, short

FEWER_SHOWINGS = 0.2  # the least gaps that matter
LESS_ACCURATE = 0.05
MOST_SENTENCES = 6
MOST_NAMED = 3  # further groups in a sentence

Moments = tuple[Array, Array, Array]  # for each group: how many values, their sum, and that of their squares


def losers(
    shown: ShownLists,
    groupings: Sequence[Grouping],
    funnels: Funnels,
    before: ShownLists | None = None,
    judged: tuple[ShownLists, ShownLists] | None = None,
) -> list[str]:
    """For each column and for the tastes, who loses most against `before`, and then who does as things are.

    `judged` are the lists before and after, if the change may be measured on only some of the users.
    """
    if len(shown.users) < FEWEST:
        return ["There are too few users to tell who loses."]
    of_items = [grouping for grouping in groupings if grouping.of == "item"]
    of_users = user_groups(shown, groupings) if len(shown.fold.test) else {}
    alpha = ALPHA / max(1, len(of_items) + len(of_users))
    by_name = {grouping.name: grouping for grouping in groupings}
    sentences: list[str] = []
    if before:
        for name, groups in of_users.items():
            sentences += _less_accurate_than_before(*judged or (before, shown), groups, by_name.get(name), alpha)
    for grouping in of_items:
        fallen = dict(_shown_less_than_before(before, shown, grouping, alpha) if before else ())
        lacking = dict(_shown_less_than_chosen(shown, grouping, funnels[grouping], alpha, before))
        sentences += (fallen | lacking).values()  # of two sentences on one group, the second says more
    for name, groups in of_users.items():
        sentences += _less_accurate_than_others(shown, groups, by_name.get(name), alpha, before)
    if len(sentences) > MOST_SENTENCES:
        more = counted(len(sentences) - MOST_SENTENCES, "more such gap")
        return [*sentences[:MOST_SENTENCES], f"The tables by group show {more}."]
    return sentences or _nobody(list(of_users), [grouping.name for grouping in of_items])


def _nobody(of_users: Sequence[str], of_items: Sequence[str]) -> list[str]:
    """The arguments name the columns that were looked at."""
    if not (of_users or of_items):
        return []
    columns = listed([column_in_words(name) for name in (*of_users, *of_items)])
    gaps = [f"{LESS_ACCURATE:.0%} in accuracy"] * bool(of_users) + [f"{FEWER_SHOWINGS:.0%} in showings"] * bool(
        of_items
    )
    return [
        f"Nobody clearly loses. Among the groups by {columns} that are large enough to judge, none has a gap that is "
        f"both beyond chance and at least {' or '.join(gaps)}."
    ]


def _less_accurate_than_before(
    before: ShownLists, after: ShownLists, groups: Groups, grouping: Grouping | None, alpha: float
) -> Iterator[str]:
    old, new = (_sums(ndcg_all(shown), groups.members[shown.users]) for shown in (before, after))
    if np.array_equal(before.users, after.users):
        _, change, squares = _sums(ndcg_all(after) - ndcg_all(before), groups.members[after.users])
        errors = ratio(change, np.sqrt(squares))  # as if each user's change had its sign by chance
    else:
        errors = _errors_apart(new, old)
    gaps = _gaps(new, old)
    found = _clear(gaps, gaps >= LESS_ACCURATE, errors, (np.minimum(old[0], new[0]) >= FEWEST) & groups.real, alpha)
    if len(found):
        who = _users(grouping, groups.labels[found[0]])
        others = _others(groups.labels[found])
        yield sentence(f"{who} get lists that are {percent(gaps[found[0]])} less accurate than before") + others


def _less_accurate_than_others(
    shown: ShownLists, groups: Groups, grouping: Grouping | None, alpha: float, before: ShownLists | None
) -> Iterator[str]:
    members, others = _accuracy_beside_others(shown, groups)
    gaps = _gaps(members, others)
    judged = (np.minimum(members[0], others[0]) >= FEWEST) & groups.real
    found = _clear(gaps, gaps >= LESS_ACCURATE, _errors_apart(members, others), judged, alpha)
    if len(found):
        who = _users(grouping, groups.labels[found[0]])
        text = f"{who} get lists that are {percent(gaps[found[0]])} less accurate than other users'"
        if before and np.isfinite(old := _gaps(*_accuracy_beside_others(before, groups))[found[0]]):
            text += f" (before: {percent(abs(old))} {'less' if old > 0 else 'more'})"
        yield sentence(text) + _others(groups.labels[found])


def _accuracy_beside_others(shown: ShownLists, groups: Groups) -> tuple[Moments, Moments]:
    accuracy = ndcg_all(shown)
    members = _sums(accuracy, groups.members[shown.users])
    everyone = _sums(accuracy, np.ones((len(accuracy), 1)))
    return members, (everyone[0] - members[0], everyone[1] - members[1], everyone[2] - members[2])


def _shown_less_than_before(
    before: ShownLists, after: ShownLists, grouping: Grouping, alpha: float
) -> Iterator[tuple[str, str]]:
    """The group that loses most, and a sentence."""
    old, new = (_showings(shown, grouping) for shown in (before, after))
    old_shares = ratio(old[1], before.exposure.sum())
    new_shares = ratio(new[1], after.exposure.sum())
    matters = new_shares <= (1 - FEWER_SHOWINGS) * old_shares
    judged = (old[1] >= FEWEST) & grouping.groups.real
    found = _clear(1 - ratio(new_shares, old_shares), matters, _errors_apart(new, old), judged, alpha)
    if len(found):
        worst = found[0]
        shares = f"from {percent(old_shares[worst])} of the showings to {percent(new_shares[worst])}"
        labels = grouping.groups.labels[found]
        yield labels[0], sentence(f"{group_in_words(grouping, labels[0])} fall {shares}") + _others(labels)


def _shown_less_than_chosen(
    shown: ShownLists, grouping: Grouping, funnel: pd.DataFrame, alpha: float, before: ShownLists | None
) -> Iterator[tuple[str, str]]:
    """Or else a large group that is never shown, though nobody has chosen it either."""
    train = shown.train
    groups = grouping.within(shown.train)
    rows = funnel.set_index("group")
    users, showings, squares = (
        sums[np.isin(grouping.groups.labels, groups.labels)] for sums in _showings(shown, grouping)
    )
    choices = groups.sums(train.popularity)
    due = choices / len(train) * shown.exposure.sum()
    variances = np.maximum(due, squares - ratio(showings**2, users)) + ratio(due**2, choices)
    matters = showings <= (1 - FEWER_SHOWINGS) * due
    errors = ratio(showings - due, np.sqrt(variances))
    found = _clear(1 - ratio(showings, due), matters, errors, (due >= FEWEST) & groups.real, alpha)
    unseen = rows[(rows["items_shown"] == 0) & (rows.index != NONE)]
    if len(found):
        label = groups.labels[found[0]]
        got, chosen = (percent(counts[found[0]] / shown.exposure.sum()) for counts in (showings, due))
        text = (
            f"{group_in_words(grouping, label)} make up {chosen} of what people choose, but get {got} of the showings"
        )
        if before:
            old = ratio(_showings(before, grouping)[1][grouping.groups.labels == label], before.exposure.sum(), 0)
            text += f" (before: {percent(old.item())})"
        text = sentence(text)
    elif len(unseen) and np.mean(shown.exposure == 0) ** unseen["items"].max() < alpha / len(rows):
        label = str(unseen["items"].idxmax())
        text = sentence(f"{group_in_words(grouping, label)} are never shown")
    else:
        return
    if rows["lost_at"][label] not in ("", "hit"):
        text += f" They are {where_lost(dict(rows.loc[label]))}."
    text += _others(groups.labels[found])
    if len(unseen) > 1:
        text += f" In all, {len(unseen):,} of the {groups.real.sum():,} groups are never shown."
    yield label, text


def _clear(gaps: Array, matters: Array, errors: Array, judged: Array, alpha: float) -> Array:
    """The groups that are so many standard errors behind that none of those judged would be by chance, worst first."""
    found = np.flatnonzero(judged & matters & (errors < ndtri(alpha / 2 / max(1, judged.sum()))))
    return found[np.lexsort((errors[found], -gaps[found]))]


def _sums(values: Array, members: Array) -> Moments:
    known = ~np.isnan(values)
    values = np.where(known, values, 0)
    return known @ members, values @ members, values**2 @ members


def _showings(shown: ShownLists, grouping: Grouping) -> Moments:
    """Over the users, for all of the column's groups."""
    showings = showings_per_user(shown, grouping)
    return np.full(showings.shape[1], len(shown.users)), showings.sum(axis=0), (showings * showings).sum(axis=0)


def _means(sums: Moments) -> Array:
    return ratio(sums[1], sums[0])


def _gaps(first: Moments, second: Moments) -> Array:
    """By what share the first means are lower."""
    return 1 - ratio(_means(first), _means(second))


def _errors_apart(first: Moments, second: Moments) -> Array:
    """The difference of their means, in standard errors. The variance is that of both together."""
    count, total, squares = (one + other for one, other in zip(first, second, strict=True))
    variance = np.maximum(0, ratio(squares - ratio(total**2, count), count - 1))
    return ratio(_means(first) - _means(second), np.sqrt(variance * ratio(count, first[0] * second[0])))


def _users(grouping: Grouping | None, label: str) -> str:
    return group_in_words(grouping, label) if grouping and grouping.of == "user" else TASTES[label]


def _others(labels: Array) -> str:
    """Those after the worst."""
    others = [short(label) for label in labels[1:]]
    if not others:
        return ""
    verb = "loses" if len(others) == 1 else "lose"
    return f" The group{'s' * (len(others) > 1)} {listed(others, MOST_NAMED)} {verb} too."
