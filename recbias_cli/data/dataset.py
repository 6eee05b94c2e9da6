"""A data set: the interactions, the catalogue with its columns, and the users with theirs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings
from recbias_cli.data.splits import HOLDOUT, Holdout, Order
from recbias_cli.numerics import Array
from recbias_cli.parameters import check_range, convert


@dataclass(frozen=True, eq=False)
class Attributes:
    """Columns of facts about items or users. A cell is text, and a `|` in it parts several values."""

    ids: Array = field(default_factory=lambda: np.array([], dtype=object))
    columns: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `api.load` returns, and what every function that takes data accepts.

    The items of `log` are the catalogue, so some may have no rating.
    """

    name: str  # for people; says so if the data is synthetic
    log: Ratings  # repeats stay apart in it until a study merges them, or for good if it `keeps_seen`
    item_columns: tuple[Attributes, ...] = ()  # the user's own before a named set's
    user_columns: tuple[Attributes, ...] = ()
    integer_ids: frozenset[str] = frozenset()  # "user" and "item", if they came as numbers in memory
    is_user_log: bool = False  # whether it is the user's own log, and not a named or synthetic data set
    keeps_seen: bool = False  # whether a test part may repeat a pair of the training part
    # What it takes to treat a test file, or lists, as the data was treated:
    unfiltered: Ratings | None = None  # before `liked` and the filters, if either was applied
    liked: float | None = None
    is_filtered: bool = False
    column_names: Mapping[str, str] = field(default_factory=dict)  # by role
    header: tuple[str, ...] = ()  # all of its file's column names
    has_events: bool = False
    is_listed: bool = False  # whether its file has a line for each user
    totals: Array | None = None  # as read for a split by time: the counts with the later repeats, which `log` lacks

    def __repr__(self) -> str:
        data = self.interactions
        return f"<Dataset {self.name}: {len(data):,} pairs, {data.n_users:,} users, {data.n_items:,} items>"

    @cached_property
    def interactions(self) -> Ratings:
        return self.log.merged()

    @property
    def in_full(self) -> Ratings:
        """The log, the same whichever way the data is split."""
        return self.log if self.totals is None else replace(self.log, values=self.totals)

    @cached_property
    def digest(self) -> str:
        """A checksum of all of it."""
        checksum = hashlib.sha256(self.log.digest.encode())
        for attributes in (*self.item_columns, *self.user_columns):
            for name, cells in {"": attributes.ids, **attributes.columns}.items():
                checksum.update(repr((name, cells.tolist())).encode())
        return checksum.hexdigest()

    def split(self, holdout: float = HOLDOUT, by: Order = "random", seed: int = 0) -> tuple[Self, Self]:
        """A training and a test part, the same that a study makes with these options.

        `holdout` is the test part's share. `by` is "random", "time" or "user-time".

        >>> from recbias_cli import api
        >>> train, test = api.load("synthetic:users=50,items=40,ratings=600").split(holdout=0.25)
        >>> len(train.to_frame()) > 2 * len(test.to_frame())
        True
        """
        check_range("holdout", holdout, 0.001, 0.999)
        order = convert(by, Order, "by")
        rows = self.log if self.keeps_seen else self.log.merged(first_only=order != "random")
        split = Holdout(holdout, order, seed).of(rows, "test")
        part = replace(self, unfiltered=None)  # neither part may know the other's rows
        return replace(part, log=split.training_log()), replace(part, log=split.test())

    def to_frame(self) -> pd.DataFrame:
        """A row for each pair: `user`, `item`, its `rating` or `count`, and any `timestamp`.

        >>> from recbias_cli import api
        >>> api.load(pd.DataFrame({"user": [7, 7], "item": ["a", "a"]})).to_frame()
           user item  count
        0     7    a    2.0
        """
        data = self.interactions
        columns = {"user": data.user_ids[data.users], "item": data.item_ids[data.items]}
        columns["count" if data.implicit else "rating"] = data.values
        if data.times is not None:
            columns["timestamp"] = data.times
        return self.with_given_ids(pd.DataFrame(columns))

    def with_given_ids(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with its `user` and `item` columns as numbers, if that is how they came."""
        for role in self.integer_ids & set(frame.columns):
            codes, distinct = pd.factorize(frame[role])
            numbers = pd.to_numeric(distinct.to_numpy(dtype=object), errors="coerce")
            if numbers.dtype.kind in "iu":  # not so if another table brought an id that is a word
                frame = frame.assign(**{role: numbers[codes]})
        return frame
