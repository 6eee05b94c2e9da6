"""From the options to the data: read, filter, and add the catalogue."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recbias_cli.data.dataset import Dataset
from recbias_cli.data.filters import keep_active, keep_liked, restrict_to, sample_users
from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.datasets.archives import Store
from recbias_cli.datasets.named import DATASETS
from recbias_cli.datasets.synthetic import Synthetic
from recbias_cli.messages import InputError, counted, log, unknown
from recbias_cli.numerics import stream
from recbias_cli.parameters import configure, parse_pairs
from recbias_cli.reading.interactions import Reading, read_log, read_test, totals_of
from recbias_cli.reading.items import read_items
from recbias_cli.reading.shapes import Known
from recbias_cli.reading.sources import describe
from recbias_cli.reading.users import read_users
from recbias_cli.settings import DataOptions, DataSource


@dataclass(frozen=True, eq=False)
class Loaded:
    """A data set, and what it takes to read the files that go with it."""

    dataset: Dataset
    unfiltered: Dataset  # as it was read
    options: DataOptions
    reading: Reading
    published: dict[str, float]  # the statistics that a reconstruction aims at

    def read_held_out(self, source: DataSource, columns: str | None = None) -> Ratings:
        """A test or validation file, treated as the data set was."""
        if isinstance(source, Dataset):
            held = source.log if self.reading.keep_repeats else source.interactions
        elif isinstance(source, str) and source in DATASETS and not Path(source).is_file():
            held = DATASETS[source].load(source, Store(self.options.data_dir)).log
        else:
            held = read_test(source, self.unfiltered, self.reading, columns).log
        is_done = isinstance(source, Dataset) and source.liked is not None
        return _without_filtered(held if is_done else _as_feedback(held, self.dataset.liked), self)

    def in_full(self) -> "Loaded":
        """As if it had not been loaded `by_time`, without reading it again."""
        if self.unfiltered.totals is None:
            return self
        rows = self.dataset.log
        whole = self.unfiltered.in_full
        users = positions(rows.user_ids, whole.user_ids)[rows.users]
        items = positions(rows.item_ids, whole.item_ids)[rows.items]
        rows = replace(rows, values=whole.values[whole.find(users, items)])
        return replace(self, dataset=replace(self.dataset, log=rows))

    def known(self, data: Ratings) -> Known:
        """The ids that lists may hold: those of `data`, and those that the filters took."""
        whole = self.unfiltered.log
        users = np.append(data.user_ids, whole.user_ids)
        items = np.append(data.item_ids, whole.item_ids)
        return Known(users, items, self.unfiltered.column_names)


def load(options: DataOptions, by_time: bool = False, has_test: bool = False, for_later: bool = False) -> Loaded:
    """`by_time` says that the data will be split by time, and `has_test` that the options may be for a test file.

    Data `for_later` keeps its repeats apart, since the way to merge them depends on a split that is not yet known.
    """
    reading = _reading(options, by_time, for_later)
    dataset, read, published = _open(options, reading, has_test)
    if options.events and not (read.has_events or has_test):
        raise InputError(f"{dataset.name} has no column of event types; name it, as in --columns event=NAME")
    rows = _filtered(_as_feedback(dataset.log, options.liked), options, reading.keep_repeats)
    if rows is not dataset.log:
        liked = dataset.liked if options.liked is None else options.liked
        dataset = replace(dataset, unfiltered=read.log, liked=liked, is_filtered=dataset.is_filtered or options.filters)
    rows = replace(rows, head_rule=options.head_rule or rows.head_rule)
    dataset = replace(dataset, log=rows, keeps_seen=options.seen == "keep", column_names=read.column_names)
    if options.items is not None:
        items = read_items(options.items, read.log.item_ids, options.items_columns, read.column_names.get("item"))
        if not options.min_item:  # which an item without ratings cannot meet
            rows = replace(rows.with_ids(rows.user_ids, items.ids), catalogued=True)
        dataset = replace(dataset, log=items.describe(rows), item_columns=(items.attributes, *dataset.item_columns))
    if options.users is not None:
        users = read_users(options.users, read.log.user_ids, options.users_columns, read.column_names.get("user"))
        dataset = replace(dataset, user_columns=(users, *dataset.user_columns))
    return Loaded(dataset, read, options, reading, published)


def _reading(options: DataOptions, by_time: bool, for_later: bool) -> Reading:
    feedback = options.feedback
    zeros = options.zeros
    if options.liked is not None:  # the values are ratings, and a 0 is one of the low ones
        feedback = "ratings"
        zeros = zeros or "keep"
    keep_repeats = options.seen == "keep" or (for_later and options.liked is None)  # --liked is about the latest rating
    return Reading(options.columns, feedback, zeros, options.rating_scale, options.events, by_time, keep_repeats)


def _open(options: DataOptions, reading: Reading, has_test: bool) -> tuple[Dataset, Dataset, dict[str, float]]:
    source = options.source
    published = dict[str, float]()
    name, _, shape = source.partition(":") if isinstance(source, str) else ("", "", "")
    if isinstance(source, Dataset):
        dataset = source if reading.keep_repeats else replace(source, log=source.log.merged(reading.by_time))
    elif name == "synthetic":
        dataset = replace(configure(Synthetic, name, parse_pairs(str(source), shape)).dataset(), name=str(source))
    elif name in DATASETS and not shape:
        published = DATASETS[name].published
        dataset = DATASETS[name].load(name, Store(options.data_dir))
    else:
        if isinstance(source, str) and Path(source).stem == source and not Path(source).exists():
            raise unknown("data set or file", source, DATASETS)
        read = read_log(source, reading)
        return replace(read, name=describe(source), totals=None), read, published

    if (options.columns or options.zeros or options.scale) and not has_test:
        raise InputError(f"--columns, --zeros and --scale are for your own data or test file, not for {dataset.name}")
    if reading.feedback == "ratings" and dataset.log.implicit:
        raise InputError(f"{dataset.name} is implicit feedback; it has no ratings")
    if reading.feedback == "implicit":
        dataset = replace(dataset, log=replace(dataset.log, levels=None))
    if not isinstance(source, Dataset):
        return dataset, dataset, published
    rows = source.log
    whole = dataset.log
    if source.unfiltered is not None:
        rows = source.unfiltered
        whole = rows if reading.keep_repeats else rows.merged(reading.by_time)
    return (
        dataset,
        Dataset(source.name, whole, column_names=source.column_names, totals=totals_of(rows, whole, reading)),
        published,
    )


def _as_feedback(data: Ratings, lowest: float | None) -> Ratings:
    if lowest is None:
        return data
    liked = keep_liked(data, lowest)
    log.info(f"Kept the {len(liked):,} of {len(data):,} ratings from {lowest:g} up, as implicit feedback")
    return liked


def _filtered(rows: Ratings, options: DataOptions, keep_repeats: bool) -> Ratings:
    if not options.filters:
        return rows
    data = rows.merged()
    if options.sample_users:
        data = sample_users(data, options.sample_users, stream(options.seed, "sample"))
    if options.min_user or options.min_item:
        data = keep_active(data, options.min_user or 0, options.min_item or 0, options.one_pass)
    log.info(f"Filtered to {len(data):,} pairs, {data.n_users:,} users, {data.n_items:,} items")
    return restrict_to(rows, data) if keep_repeats else data


def _without_filtered(held: Ratings, loaded: Loaded) -> Ratings:
    """Without the users and items that the filters took from the data set."""
    before = loaded.unfiltered.log
    after = loaded.dataset.log
    if not loaded.dataset.is_filtered:
        return held
    gone_users = (positions(held.user_ids, before.user_ids) >= 0) & (positions(held.user_ids, after.user_ids) < 0)
    gone_items = (positions(held.item_ids, before.item_ids) >= 0) & (positions(held.item_ids, after.item_ids) < 0)
    gone = gone_users[held.users] | gone_items[held.items]
    if gone.all():
        raise InputError("the filters leave nothing of the test file")
    if gone.any():
        log.warning(f"The filters also removed {counted(int(gone.sum()), 'held-out pair')}")
    return held.select(~gone).compact()
