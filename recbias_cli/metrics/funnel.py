"""Where a group of items is lost on the way from the catalogue to a hit."""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.numerics import Array, ratio

STEPS = {"history": "items_with_history", "candidates": "candidate_items", "shown": "items_shown", "hit": "items_hit"}
LEAST_KEPT = 0.5  # at one step, of the share that the other items keep


def funnel(shown: ShownLists, grouping: Grouping, offered: Array | None) -> pd.DataFrame:
    """A row for each group: how many of its items reach each step, and the step at which it is lost.

    `offered` says of each item whether it is anyone's candidate. Without it, or without a test part, a step is empty.
    """
    is_shown = shown.exposure > 0
    reached = {
        "history": shown.train.popularity > 0,
        "candidates": None if offered is None else offered | is_shown,
        "shown": is_shown,
        "hit": shown.hits_by_item > 0 if len(shown.fold.test) else None,
    }
    known = {step: items for step, items in reached.items() if items is not None}
    groups = grouping.within(shown.train)
    stages = [np.ones(shown.train.n_items), *known.values()]
    counts = np.array([groups.sums(items) for items in stages]).astype(int)
    totals = np.array([[items.sum()] for items in stages])
    by_step = dict(zip(known, counts[1:], strict=True))
    columns = {column: by_step.get(step, np.nan) for step, column in STEPS.items()}
    lost_at = _lost_at(list(known), counts, totals - counts)
    return pd.DataFrame({"group": groups.labels, "items": counts[0], **columns, "lost_at": lost_at})


def _lost_at(steps: list[str], counts: Array, others: Array) -> Array:
    """The counts are steps x groups, with the catalogue first.

    A group that is never shown is lost where its last item is. Any other is lost at the first step where it keeps
    far fewer of its items than the rest do, by more than chance.
    """
    had = counts[:-1]
    kept = np.minimum(counts[1:], had)  # a file may show an item that has no history
    usual = np.minimum(1, ratio(others[1:], others[:-1], otherwise=0))
    thins_out = (kept < LEAST_KEPT * usual * had) & (bdtr(kept, had, usual) < ALPHA / kept.size)
    is_gone = np.cumsum(counts[:0:-1], axis=0)[::-1] == 0
    until_shown = steps.index("shown") + 1
    return np.select([*is_gone[:until_shown], *thins_out], [*steps[:until_shown], *steps], "")
