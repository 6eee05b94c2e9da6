"""Whether an experiment is sound: each user in one arm, and the arms as large as planned."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from recbias_cli.messages import counted
from recbias_cli.numerics import Array
from recbias_cli.studies.common.wording import listed, percent, short
from recbias_cli.studies.monitor.traffic import Traffic

MISMATCH = 0.001  # the p-value under which the arms' sizes are not those planned
STRAYS = 0.001  # the share of the users in several arms that is passed with a note


def check_arms(traffic: Traffic, planned: Mapping[str, float], unit: str) -> tuple[pd.DataFrame, dict[str, bool]]:
    """A row for each arm; and each fault in words, with whether it breaks the experiment.

    If any user is known, only users count: a guest's requests would each pass for a user.
    """
    members = {arm: traffic.units_in(traffic.cells_of(number)) for number, arm in enumerate(traffic.arms)}
    members |= {arm: np.zeros(0, int) for arm in planned if arm not in members}
    if traffic.is_user.any():
        members = {arm: units[traffic.is_user[units]] for arm, units in members.items()}
    arms_of_unit = np.bincount(np.concatenate(list(members.values())), minlength=len(traffic.unit_ids))
    arms = pd.DataFrame({"arm": list(members), "units": list(map(len, members.values()))})
    arms["unit_share"] = arms["units"] / arms["units"].sum()
    arms["planned_share"] = [planned.get(arm, np.nan) for arm in members]
    arms["in_other_arms"] = [int((arms_of_unit[units] > 1).sum()) for units in members.values()]
    return arms, dict([*_strays(traffic, arms_of_unit, unit), *_mismatch(arms, unit)])


def _strays(traffic: Traffic, arms_of_unit: Array, unit: str) -> Iterator[tuple[str, bool]]:
    if strays := int((arms_of_unit > 1).sum()):
        share = strays / np.count_nonzero(arms_of_unit)
        words = f"{counted(strays, unit)} ({percent(share)}) {'is' if strays == 1 else 'are'} in more than one arm"
        if (requests := float((arms_of_unit > 1)[traffic.units].mean())) > max(10 * share, 0.01):
            words += f", with {percent(requests)} of the requests; if one id stands for all guests, leave it empty"
        yield words, max(share, requests / 10) > STRAYS


def _mismatch(arms: pd.DataFrame, unit: str) -> Iterator[tuple[str, bool]]:
    if len(arms) == 1:
        yield f"only the arm {short(arms['arm'][0])} has any traffic", True
    expected = arms["planned_share"] * arms["units"].sum()
    p_value = chdtrc(len(arms) - 1, ((arms["units"] - expected) ** 2 / expected).sum(skipna=False))
    if p_value < MISMATCH:
        rows = zip(arms["arm"], arms["unit_share"], arms["planned_share"], strict=True)
        shares = listed([f"{short(arm)} has {share:.1%} in place of {planned:.1%}" for arm, share, planned in rows])
        yield f"the arms do not have their planned shares of the {unit}s: {shares} (p = {p_value:.1g})", True
