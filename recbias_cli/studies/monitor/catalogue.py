"""The items that a log is measured over, their columns, and what says how popular they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recbias_cli.data.dataset import Dataset
from recbias_cli.data.dates import seconds_of
from recbias_cli.data.ratings import Head, Ratings
from recbias_cli.datasets.loading import load
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.impressions import Layout, some_users
from recbias_cli.reading.items import read_items
from recbias_cli.reading.pieces import Piece
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.users import read_users
from recbias_cli.settings import Setup
from recbias_cli.studies.monitor.traffic import Traffic


def catalogue(setup: Setup, layout: Layout, pieces: Sequence[Piece], traffic: Traffic) -> tuple[Dataset, Array]:
    """Any data set, with the log's items and the columns of --items and --users; and the id of each item spelling."""
    dataset = Dataset(layout.source, _empty(setup.head_rule or Head()))
    if setup.dataset is not None:
        dataset = load(replace(setup, items=None, users=None), by_time=True, has_test=True).dataset
    spelt = traffic.item_ids
    sheet = Sheet(
        layout.source, "", ["item"], [pa.chunked_array([spelt], pa.string())], np.ones(len(spelt)), len(spelt)
    )
    ids, codes = cells.ids(sheet, 0, dataset.log.item_ids)
    if len(dataset.log) and not cells.are_among(ids, dataset.log.item_ids).any():
        raise InputError(
            f"no item of {layout.source} (such as {ids[0]!r}) is in {dataset.name} "
            f"(such as {dataset.log.item_ids[0]!r}); export both with the same ids"
        )
    data = _before(dataset.interactions, traffic.start, dataset.name)
    data = data.with_ids(data.user_ids, ids)
    if setup.items is not None:
        items = read_items(setup.items, ids, setup.items_columns, layout.roles["item"][0])
        data = data.with_ids(data.user_ids, items.ids)
        logged = with_popularity(data, cells.are_among(data.item_ids, ids))  # the file must know some of these
        data = replace(data, titles=items.describe(logged).titles)
        dataset = replace(dataset, item_columns=(items.attributes, *dataset.item_columns))
    if setup.users is not None:
        users = read_users(setup.users, some_users(layout, pieces), setup.users_columns, layout.roles["user"][0])
        dataset = replace(dataset, user_columns=(users, *dataset.user_columns))
    return replace(dataset, log=data), ids[codes]


def _empty(head: Head) -> Ratings:
    no_ids = np.zeros(0, object)
    no_rows = np.zeros(0, np.int32)
    return Ratings(no_ids, no_ids, no_rows, no_rows, np.zeros(0), head_rule=head)


def _before(data: Ratings, start: float, name: str) -> Ratings:
    """Popularity must not come from the future, nor from what the showings led to."""
    if data.times is None:
        return data
    is_later = seconds_of(data.times) >= start  # never, where either is not a date
    if is_later.any():
        log.warning(f"{name}: left out {counted(int(is_later.sum()), 'pair')} from the log's start on, for popularity")
    return data.select(~is_later)


def with_popularity(data: Ratings, counts: Array) -> Ratings:
    """With these counts as the items' popularity. Each of them counts as one user's."""
    items = np.repeat(np.arange(data.n_items, dtype=np.int32), counts.astype(int))
    users = np.arange(len(items), dtype=np.int32)
    return replace(data, user_ids=users, users=users, items=items, values=np.ones(len(items)), levels=None, times=None)
