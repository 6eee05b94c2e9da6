"""The options of `monitor`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from recbias_cli.messages import InputError
from recbias_cli.parameters import Options, convert, param, parse_pairs, spelt
from recbias_cli.settings import Source, word_for

Every = Literal["day", "week", "month"]


@dataclass(eq=False)
class MonitorOptions(Options):
    log: Source | None = param(
        None, "What was shown: a row for each item, or a list in each row.", metavar="PATH", path=True
    )
    log_columns: str | None = param(
        None, "Its columns by role, as item=sku: item, request, user, session, time, position, click.", metavar="LIST"
    )
    showings: str | None = param(None, "Of several event types, those that are an item shown.", metavar="TYPE,...")
    clicks: Source | None = param(
        None, "Clicks or purchases, by request and item, or by user, item and time.", metavar="PATH", path=True
    )
    clicks_columns: str | None = param(None, "The same for the columns of --clicks.", metavar="LIST")
    every: Every | None = param(None, "The length of a period; by default a week.")
    arm: str | None = param(None, "The column that says which arm of an experiment a row is in.", metavar="COLUMN")
    control: str | bool | int | None = param(
        None, "The arm to compare with; by default the one named control, else the largest.", metavar="NAME"
    )
    shares: str | Mapping[Any, float] | Sequence[float] | None = param(
        None, "The arms' planned shares of the users, as control=90,fix=10.", metavar="ARM=SHARE,..."
    )
    fail_if: Sequence[str] = param(
        (),
        "Exit with status 3 if, say, 'gini>0.9', or for a clear change 'items_recommended<-10%'.",
        metavar="LIMIT",
        repeatable=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log is None:
            raise InputError("monitor needs a log of what was shown: --log PATH")

    @property
    def dataset_name(self) -> str:
        assert self.log is not None
        return word_for(self.log)

    def planned_shares(self, arms: Sequence[str]) -> dict[str, float]:
        """For these arms, of which the first is the control, and for any other that was planned; or none."""
        given: object = self.shares
        if given is None:
            return {}
        if isinstance(given, str):
            text = given.replace("%", "")
            given = parse_pairs(f"--shares {given}", text) if "=" in text else text.replace("/", ",").split(",")
        names = list(map(spelt, given)) if isinstance(given, Mapping) else list(arms)
        shares = np.array(convert(given.values() if isinstance(given, Mapping) else given, Sequence[float], "shares"))
        if set(arms) - set(names) or len(shares) != len(names) or (shares <= 0).any():
            raise InputError(f"--shares needs a number above 0 for each arm: {', '.join(map(repr, arms))}")
        return dict(zip(names, shares / shares.sum(), strict=True))
