"""Clicks or purchases from a second file, and the showing that each belongs to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
import pandas as pd

from recbias_cli.data.dates import DAY
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading.columns import Told
from recbias_cli.reading.fingerprints import MISSING, combined
from recbias_cli.reading.impression_columns import column_of
from recbias_cli.reading.impressions import CLICKING, Impressions, Layout, account, open_log, pattern_for
from recbias_cli.reading.pieces import Piece
from recbias_cli.reading.times import are_dates, most_exact
from recbias_cli.settings import Source
from recbias_cli.tabular import names

WINDOW = 7 * DAY  # seconds from a showing to a click that no request id ties to it
OF_ONE_LIST = ("impression", "request")
KEYS = (*OF_ONE_LIST, "user", "session")  # beside the item; the first that both files have counts
MOST_UNDATED = 0.02  # of the clicks without a time, that may fit showings of several days


@dataclass(frozen=True, eq=False)
class Clicks:
    source: str
    roles: Sequence[str]  # that join the files, beside the item
    is_timed: bool
    keys: Array  # ascending
    seconds: Array

    @classmethod
    def read(cls, source: Source, told: Told, events: str | None, shown: Layout) -> Self:
        """`events` are the types that count, as `--events` gives them. By default they are the clicks."""
        layout, pieces = open_log(source, told, CLICKING if events is None else pattern_for(events))
        layout = _with_time(layout, told, pieces)
        role = next((role for role in KEYS if role in layout.roles and role in shown.roles), None)
        if role is None:
            raise InputError(
                f"{layout.source} {layout} and {shown.source} {shown} share no request, user or session to join them "
                "by; name those with --clicks-columns and --log-columns, as in request=NAME"
            )
        is_timed = role not in OF_ONE_LIST and "time" in layout.roles and "time" in shown.roles
        roles = [role, *["user"] * (role in OF_ONE_LIST and "user" in layout.roles and "user" in shown.roles)]
        keys = []
        seconds = []
        left_out = Counter[str]()
        for batch in (batch for numbered in enumerate(pieces) for batch in layout.batches(*numbered)):
            left_out.update(batch.sheet.left_out)
            if len(batch):
                clicked = batch.clicks if "click" in layout.roles else np.ones(len(batch), bool)
                left_out["that are no click"] += int((~clicked).sum())
                keys.append(_keys(batch, roles)[clicked])
                seconds.append((batch.seconds if is_timed else np.zeros(len(batch)))[clicked])
        log.info(account(layout, sum(map(len, keys)), left_out, "click"))
        order = np.argsort(np.concatenate(keys), kind="stable")
        return cls(layout.source, roles, is_timed, np.concatenate(keys)[order], np.concatenate(seconds)[order])

    @cached_property
    def _sieve(self) -> Array:
        """Most rows have no click, and a look at a few bits of their key says so."""
        sieve = np.zeros(1 << (8 * len(self.keys)).bit_length(), bool)
        sieve[self.keys & np.uint64(len(sieve) - 1)] = True
        return sieve

    def matches(self, batch: Impressions) -> pd.DataFrame:
        """The rows that a click may belong to."""
        keys = _keys(batch, self.roles)
        rows = np.flatnonzero(self._sieve[keys & np.uint64(len(self._sieve) - 1)] & (keys != MISSING))
        rows = rows[self.keys[np.searchsorted(self.keys, keys[rows]) % len(self.keys)] == keys[rows]]
        seconds = batch.seconds[rows] if "time" in batch.layout.roles else np.zeros(len(rows))
        return pd.DataFrame(
            {"key": keys[rows], "seconds": seconds, "row": batch.start + rows, "request": batch.requests[rows]}
        )

    def attributed(self, matches: Sequence[pd.DataFrame]) -> Array:
        """The rows that were clicked: for each click the latest showing that it can belong to."""
        shown = pd.concat(matches).sort_values(["seconds", "row"])
        if self.roles[0] in OF_ONE_LIST and shown["request"].nunique() > 1.5 * shown["key"].nunique():
            raise InputError(f"several users have the same request ids, so {self.source} needs a column of users too")
        if self.roles[0] not in OF_ONE_LIST and not self.is_timed:
            self._check_one_day_each(shown)
        clicks = pd.DataFrame({"key": self.keys, "seconds": self.seconds if self.is_timed else np.finfo(float).max})
        if self.is_timed and are_dates(self.seconds) and not are_dates(shown["seconds"].to_numpy()):
            clicks["seconds"] += DAY - 0.001  # a click may follow any showing of its day
        window = WINDOW if self.is_timed else None
        rows = pd.merge_asof(clicks.sort_values("seconds"), shown, on="seconds", by="key", tolerance=window)["row"]
        joined = f"{', '.join(self.roles)} and item" + ", in the 7 days before it" * self.is_timed
        if rows.isna().all():
            raise InputError(f"no row of {self.source} has a showing with its {joined}; export both with the same ids")
        if rows.isna().any():
            log.warning(
                f"{self.source}: left out {counted(int(rows.isna().sum()), 'row')} with no showing of its {joined}"
            )
        clicked = np.unique(rows.dropna().to_numpy(np.int64))
        if repeats := rows.count() - len(clicked):
            log.info(f"{self.source}: left out {counted(repeats, 'further click')} on a showing that has one")
        return clicked

    def _check_one_day_each(self, shown: pd.DataFrame) -> None:
        seconds = shown.groupby("key")["seconds"]
        if (share := (seconds.max() - seconds.min() > DAY).mean()) > MOST_UNDATED:
            raise InputError(
                f"{self.source} has no times and no request ids, and {share:.0%} of its clicks fit showings of "
                "several days; name such a column with --clicks-columns time=NAME or request=NAME"
            )


def _with_time(layout: Layout, told: Told, pieces: Sequence[Piece]) -> Layout:
    """In a file of clicks, `clicked_at` is the time of the row."""
    dated = [name for name in layout.header if names.plain(name) in (*names.CLICKED_AT, *names.BOUGHT_AT)]
    if "time" in told.columns or len(dated) != 1:
        return layout
    first = replace(next(sheet for piece in pieces for sheet in piece(None)), header=layout.header)
    time = most_exact(first, [column_of(first, name) for name in (*layout.roles.get("time", ()), *dated)])
    return replace(layout, roles={**layout.roles, "time": (layout.header[time],)})


def _keys(batch: Impressions, roles: Sequence[str]) -> Array:
    """MISSING where the first of the roles is."""
    first, *others = map(batch.ids, [*roles, "item"])
    return np.where(first == MISSING, MISSING, reduce(combined, others, first))
