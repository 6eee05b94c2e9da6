"""The alarm: limits on the latest period, or on each arm but the control."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from recbias_cli.messages import InputError, log, unknown
from recbias_cli.studies.common.limits import Limit
from recbias_cli.studies.monitor.changes import is_clear
from recbias_cli.studies.monitor.traffic import ALL

COUNTS = ("requests", "users", "showings", "clicks")


def check_columns(limits: Sequence[Limit], metrics: Collection[str]) -> None:
    for limit in limits:
        if limit.column not in (*COUNTS, *metrics):
            raise unknown("column of monitor.csv", limit.column, [*COUNTS, *metrics])
        if limit.column == "click_rate" and not limit.relative and limit.value > 1:
            raise InputError("--fail-if: click_rate is a share, so a rate of 5% is 0.05")
        if limit.relative and limit.column in COUNTS:
            raise InputError(
                f"--fail-if: changes are taken at equal traffic, so {limit.column} has none; see hits and click_rate"
            )


def breaches(
    limits: Sequence[Limit], main: pd.DataFrame, latest: int, headlines: Sequence[pd.DataFrame]
) -> Iterator[str]:
    """`main` is `monitor.csv`, and `headlines` are the changes that the limits in percent apply to."""
    totals = main[main["period"] == ALL]
    judged = totals.iloc[1:] if len(totals) > 1 else main.iloc[[latest]]
    for limit in limits:
        if limit.relative:
            yield from _of_changes(limit, headlines)
        else:
            for row in judged.to_dict("records"):
                yield from limit.breaches(_label(row["arm"], row["period"]), row[limit.column], np.nan)


def _of_changes(limit: Limit, headlines: Sequence[pd.DataFrame]) -> Iterator[str]:
    """A change must be past the limit, and more than chance."""
    if not headlines:
        raise InputError(
            "--fail-if: a limit in percent is on a change, so the log needs two arms (--arm) or periods (--every)"
        )
    for changes in headlines:
        label = _label(changes["arm"].iloc[0], changes["period"].iloc[0])
        rows = changes[(changes["by"] == "") & (changes["metric"] == limit.column)]
        if rows.empty:
            raise InputError(f"--fail-if: {label} has no change in {limit.column} on this log")
        if rows["p_value"].isna().all():
            log.warning(
                f"--fail-if: {label} has too few users or clicks to tell a change in {limit.column} from chance"
            )
        for row in rows[is_clear(rows)].to_dict("records"):
            reach = f" (95% interval: {row['change_low']:+.1%} to {row['change_high']:+.1%})"
            yield from (breach + reach for breach in limit.breaches(label, row["value"], row["baseline"]))


def _label(arm: str, period: str) -> str:
    return f"the period {period}" if period != ALL else "the log" if arm == ALL else f"the arm {arm}"
