"""Whether the gain and the loss drift: the fix in each period of a split by time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.data.dates import date_of
from recbias_cli.data.ratings import Ratings
from recbias_cli.data.splits import periods
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import select
from recbias_cli.numerics import ratio
from recbias_cli.output.table import Table
from recbias_cli.ranking.ranker import Lists
from recbias_cli.studies.mitigate.choice import Frontier
from recbias_cli.studies.mitigate.stages import Stages

MEASURED = ("items_hit", "hits", "recall_all", "ndcg_all")
QUARTERS = (0.25, 0.5, 0.75)


def periods_table(stages: Stages, frontier: Frontier, lists: Lists) -> Table:
    """The period that it was chosen on, and then the quarters of the test part."""
    rows = [_row("validation", stages.validation.fold.test, frontier.baseline_means, frontier.chosen.means)]
    test = stages.test
    for number, part in enumerate(filter(len, periods(test.fold.test, QUARTERS)), 1):
        fold = replace(test.fold, test=part)
        before, after = (evaluate(fold.shown(side.items), select(MEASURED)).means for side in (test.pool.lists, lists))
        rows.append(_row(f"test {number}", part, before, after))
    shown = ["period", "from", "to", "hits", "items_hit_change", "hits_change", "ndcg_all_change"]
    return Table("chosen_periods", "The model's hits and the fix's changes, by period", pd.DataFrame(rows), shown)


def findings(table: pd.DataFrame) -> Iterator[str]:
    """Items hit grow with a period's size, so only the test's equal parts are compared in them."""
    if len(table) > 2:
        hits, items = (table[f"{name}_change"].iloc[[0, 1, -1]].tolist() for name in ("hits", "items_hit"))
        if np.isfinite([*hits, *items]).all():
            yield (
                f"The hits change by {hits[0]:+.1%} in validation, by {hits[1]:+.1%} in the test's first part and by "
                f"{hits[2]:+.1%} in its last. In those two parts, the items hit change by {items[1]:+.1%} and "
                f"{items[2]:+.1%}."
            )


def _row(period: str, part: Ratings, before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, object]:
    assert part.times is not None
    first, last = (date_of(time) or f"{time:.12g}" for time in (part.times.min(), part.times.max()))
    changes = {f"{name}_change": float(ratio(after[name], before[name])) - 1 for name in MEASURED}
    return {"period": period, "from": first, "to": last, **{name: before[name] for name in MEASURED}, **changes}
