"""Clicks or purchases from a second file, and the showing that each belongs to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
OF_A_PERSON = ("user", "session")  # these join only files that share no id of a list
ANYONE = np.uint64(1)  # in place of the user
MOST_UNDATED = 0.02  # of the clicks without a time, that may fit showings of several days


@dataclass(frozen=True, eq=False)
class Clicks:
    """Each under the keys of the showings that it may belong to, the best key first."""

    source: str
    roles: Sequence[str]  # that join the files, beside the item
    by_user: bool  # whether the user is a part of the key, since two users may have one request id
    has_anyone: bool  # whether some keys have ANYONE for the user: all without `by_user`, else those of guests
    is_timed: bool
    keys: Array  # a row for each click
    seconds: Array

    @classmethod
    def read(cls, source: Source, told: Told, events: str | None, shown: Layout) -> Self:
        """`events` are the types that count, as `--events` gives them. By default they are the clicks."""
        layout, pieces = open_log(source, told, CLICKING if events is None else pattern_for(events))
        layout = _with_time(layout, told, pieces)
        shared = layout.roles.keys() & shown.roles.keys()
        of_a_list = [role for role in OF_ONE_LIST if role in shared]
        roles = of_a_list or [role for role in OF_A_PERSON if role in shared]
        if not roles:
            raise InputError(
                f"{layout.source} {layout} and {shown.source} {shown} share no request, user or session to join them "
                "by; name those with --clicks-columns and --log-columns, as in request=NAME"
            )
        is_timed = not of_a_list and "time" in shared
        by_user = bool(of_a_list) and "user" in shared
        has_anyone = not by_user
        keys = []
        seconds = []
        left_out = Counter[str]()
        for batch in (batch for numbered in enumerate(pieces) for batch in layout.batches(*numbered)):
            left_out.update(batch.sheet.left_out)
            if len(batch):
                clicked = batch.clicks if "click" in layout.roles else np.ones(len(batch), bool)
                left_out["that are no click"] += int((~clicked).sum())
                has_anyone = has_anyone or MISSING in batch.users[clicked]
                users: list[Array | np.uint64] = [ANYONE]
                if by_user:  # the showing may lack the user too
                    users = [np.where(batch.users == MISSING, ANYONE, batch.users), MISSING]
                keys.append(np.column_stack(_keys(batch, roles, users))[clicked])
                seconds.append((batch.seconds if is_timed else np.zeros(len(batch)))[clicked])
        log.info(account(layout, sum(map(len, keys)), left_out, "click"))
        return cls(layout.source, roles, by_user, has_anyone, is_timed, np.concatenate(keys), np.concatenate(seconds))

    @cached_property
    def _ascending(self) -> Array:
        return np.sort(self.keys, axis=None)

    @cached_property
    def _sieve(self) -> Array:
        """Most rows have no click, and a look at a few bits of their key says so."""
        sieve = np.zeros(1 << (8 * self.keys.size).bit_length(), bool)
        sieve[self.keys & np.uint64(len(sieve) - 1)] = True
        return sieve

    def matches(self, batch: Impressions) -> pd.DataFrame:
        """The rows that a click may belong to."""
        users: list[Array | np.uint64] = [batch.users] if self.by_user else []
        if self.has_anyone:
            users.append(ANYONE)
        keys = np.concatenate(_keys(batch, self.roles, users))
        found = np.flatnonzero(self._sieve[keys & np.uint64(len(self._sieve) - 1)] & (keys != MISSING))
        found = found[self._ascending[np.searchsorted(self._ascending, keys[found]) % self.keys.size] == keys[found]]
        rows = found % len(batch)
        seconds = batch.seconds[rows] if "time" in batch.layout.roles else np.zeros(len(rows))
        return pd.DataFrame(
            {"key": keys[found], "seconds": seconds, "row": batch.start + rows, "request": batch.requests[rows]}
        )

    def attributed(self, matches: Sequence[pd.DataFrame]) -> Array:
        """The rows that were clicked: for each click the latest showing that it can belong to."""
        shown = pd.concat(matches).sort_values(["seconds", "row"])
        if self.roles[0] in OF_ONE_LIST and shown["request"].nunique() > 1.5 * shown["key"].nunique():
            raise InputError(f"several users have the same request ids, so {self.source} needs a column of users too")
        if self.roles[0] not in OF_ONE_LIST and not self.is_timed:
            self._check_one_day_each(shown)
        order = np.argsort(self.seconds)
        clicks = pd.DataFrame({"seconds": self.seconds[order] + (0 if self.is_timed else np.finfo(float).max)})
        if self.is_timed and are_dates(self.seconds) and not are_dates(shown["seconds"].to_numpy()):
            clicks["seconds"] += DAY - 0.001  # a click may follow any showing of its day
        window = WINDOW if self.is_timed else None
        rows = pd.Series(np.nan, clicks.index)
        for keys in self.keys[order].T:
            if rows.isna().any():
                found = pd.merge_asof(clicks.assign(key=keys), shown, on="seconds", by="key", tolerance=window)
                rows = rows.fillna(found["row"])
        joined = f"{' or '.join(self.roles)}{', user' * self.by_user} and item"
        joined += ", in the 7 days before it" * self.is_timed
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


def _keys(batch: Impressions, roles: Sequence[str], users: Sequence[Array | np.uint64]) -> list[Array]:
    """The rows' keys, for each role with each of `users`. They are MISSING where the role's id is."""
    items = batch.ids("item")
    keys = []
    for number, ids in enumerate(map(batch.ids, roles)):
        pairs = combined(ids, items) + np.uint64(number)
        keys += [np.where(ids == MISSING, MISSING, combined(pairs, np.asarray(user))) for user in users]
    return keys
