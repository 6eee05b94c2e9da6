"""Whether an experiment is sound: each user in one arm, and the arms as large as planned."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from recbias_cli.messages import counted
from recbias_cli.numerics import Array
from recbias_cli.studies.common.wording import listed, percent, short
from recbias_cli.studies.monitor.traffic import Traffic

MISMATCH = 0.001  # the p-value under which the arms' sizes are not those planned
STRAYS = 0.001  # the share of the users in several arms that is passed with a note


def arms_table(traffic: Traffic, planned: Array | None) -> tuple[pd.DataFrame, int]:
    """A row for each arm; and how many units are in several."""
    members = [traffic.units_in(traffic.cells_of(arm)) for arm in range(len(traffic.arms))]
    is_in_several = np.bincount(np.concatenate(members)) > 1
    sizes = np.array([len(units) for units in members])
    columns = {
        "arm": traffic.arms,
        "units": sizes,
        "unit_share": sizes / sizes.sum(),
        "planned_share": np.nan if planned is None else planned,
        "in_other_arms": [int(is_in_several[units].sum()) for units in members],
    }
    return pd.DataFrame(columns), int(is_in_several.sum())


def faults(arms: pd.DataFrame, strays: int, unit: str) -> Iterator[tuple[str, bool]]:
    """What is wrong, and whether that breaks the experiment. `unit` is the word for one."""
    if strays:
        share = strays / (arms["units"].sum() - arms["in_other_arms"].sum() + strays)
        yield (
            f"{counted(strays, unit)} ({percent(share)}) {'is' if strays == 1 else 'are'} in more than one arm",
            share > STRAYS,
        )
    expected = arms["planned_share"] * arms["units"].sum()
    p_value = chdtrc(len(arms) - 1, ((arms["units"] - expected) ** 2 / expected).sum(skipna=False))
    if p_value < MISMATCH:
        rows = zip(arms["arm"], arms["unit_share"], arms["planned_share"], strict=True)
        shares = listed([f"{short(arm)} has {share:.1%} in place of {planned:.1%}" for arm, share, planned in rows])
        yield f"the arms do not have their planned shares of the {unit}s: {shares} (p = {p_value:.1g})", True
