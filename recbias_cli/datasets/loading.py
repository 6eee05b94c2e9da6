"""From a `Setup` to its data: read, filter, describe, and split."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recbias_cli.data import splits
from recbias_cli.data.filters import keep_active, keep_liked, restrict_to, sample_users
from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.data.splits import Split
from recbias_cli.datasets.archives import Store
from recbias_cli.datasets.named import DATASETS
from recbias_cli.datasets.synthetic import Synthetic
from recbias_cli.messages import InputError, counted, log, unknown
from recbias_cli.numerics import stream
from recbias_cli.parameters import configure, parse_pairs
from recbias_cli.reading.interactions import Log, Reading, read_log, read_test
from recbias_cli.reading.items import read_items
from recbias_cli.reading.recs import Known
from recbias_cli.reading.sources import describe
from recbias_cli.settings import Setup

FOLDS, HOLDOUT = 4, 0.2


@dataclass(frozen=True, eq=False)
class Loaded:
    name: str  # for people; says so if the data is synthetic
    ratings: Ratings  # without a given test file
    log: Ratings  # the same, but under --seen keep with its repeats apart
    given: Split | None  # with the test file
    published: dict[str, float]
    known: Known  # the ids in the files, before any filter
    source: str  # a checksum of the data set, likewise


def load(setup: Setup) -> Loaded:
    reading = _reading(setup)
    name, read, published = _read(setup, reading)
    whole = read.ratings
    test = None if setup.test is None else read_test(setup.test, read, reading, setup.test_columns)
    if setup.events and not (read.has_events or (test and test.has_events)):
        raise InputError(f"{name} has no column of event types; name it, as in --columns event=NAME")
    liked = _as_feedback(whole, setup)
    rows = _filtered(liked, setup)
    if setup.items is not None:
        items = read_items(setup.items, whole.item_ids, setup.items_columns, read.column_names.get("item"))
        rows = items.describe(rows)
    known, given = Known(whole.user_ids, whole.item_ids, read.column_names), None
    if test is not None:
        tested = _without_filtered(_as_feedback(test.ratings, setup), liked, rows)
        given = splits.given_test(rows, tested, describe(setup.test), keep_seen=setup.seen == "keep")
        user_ids, item_ids = (
            np.append(whole.user_ids, test.ratings.user_ids),
            np.append(whole.item_ids, test.ratings.item_ids),
        )
        known = replace(known, user_ids=user_ids, item_ids=item_ids)
    return Loaded(name, rows.merged(), rows, given, published, known, whole.digest)


def _reading(setup: Setup) -> Reading:
    feedback, zeros = setup.feedback, setup.zeros
    if setup.liked is not None:  # the values are ratings, and a 0 is one of the low ones
        feedback, zeros = "ratings", zeros or "keep"
    by_time, keep_repeats = setup.split != "random", setup.seen == "keep"
    return Reading(setup.columns, feedback, zeros, setup.rating_scale, setup.events, by_time, keep_repeats)


def _as_feedback(data: Ratings, setup: Setup) -> Ratings:
    if setup.liked is None:
        return data
    liked = keep_liked(data, setup.liked)
    log.info(f"Kept the {len(liked):,} of {len(data):,} ratings that are {setup.liked:g} or more, as implicit feedback")
    return liked


def _filtered(rows: Ratings, setup: Setup) -> Ratings:
    if not (setup.sample_users or setup.min_user or setup.min_item):
        return rows
    data = rows.merged()
    if setup.sample_users:
        data = sample_users(data, setup.sample_users, stream(setup.seed, "sample"))
    if setup.min_user or setup.min_item:
        data = keep_active(data, setup.min_user or 0, setup.min_item or 0, setup.one_pass)
    log.info(f"Filtered to {len(data):,} pairs, {data.n_users:,} users, {data.n_items:,} items")
    return restrict_to(rows, data) if setup.seen == "keep" else data


def _without_filtered(test: Ratings, before: Ratings, after: Ratings) -> Ratings:
    """The test file without the users and items that the filters took from the data set."""
    gone_users = (positions(test.user_ids, before.user_ids) >= 0) & (positions(test.user_ids, after.user_ids) < 0)
    gone_items = (positions(test.item_ids, before.item_ids) >= 0) & (positions(test.item_ids, after.item_ids) < 0)
    gone = gone_users[test.users] | gone_items[test.items]
    if gone.all():
        raise InputError("the filters leave nothing of the test file")
    if gone.any():
        log.warning(f"The filters also removed {counted(int(gone.sum()), 'test pair')}")
    return test.select(~gone).compact()


def split(loaded: Loaded, setup: Setup) -> Split:
    if loaded.given:
        return loaded.given
    if setup.holdout is None and setup.split == "random":
        return splits.cross_validation(loaded.log, setup.folds or FOLDS, stream(setup.seed, "folds"))
    return hold_out(loaded.log, setup, "test")


def hold_out(data: Ratings, setup: Setup, purpose: str) -> Split:
    share, rng = setup.holdout or HOLDOUT, stream(setup.seed, "holdout", purpose)
    if setup.split == "time":
        return splits.time_holdout(data, share)
    return (splits.user_time_holdout if setup.split == "user-time" else splits.random_holdout)(data, share, rng)


def _read(setup: Setup, reading: Reading) -> tuple[str, Log, dict[str, float]]:
    source = setup.dataset
    name, _, shape = source.partition(":") if isinstance(source, str) else ("", "", "")
    if name != "synthetic" and (name not in DATASETS or shape):
        if isinstance(source, str) and Path(source).stem == source and not Path(source).exists():
            raise unknown("data set or file", source, DATASETS)
        return describe(source), read_log(source, reading), {}

    if (setup.columns or setup.zeros or setup.scale) and setup.test is None:
        raise InputError(f"--columns, --zeros and --scale are for your own data set or test file, not for {name}")
    if name == "synthetic":
        data, published = configure(Synthetic, name, parse_pairs(source, shape)).generate(), {}
    else:
        data, published = DATASETS[name].load(name, Store(setup.data_dir)), DATASETS[name].published
    if reading.feedback == "ratings" and data.implicit:
        raise InputError(f"{name} is implicit feedback; it has no ratings")
    if reading.feedback == "implicit" and not data.implicit:
        data = replace(data, levels=None)
    return (
        source + (" (synthetic)" if name == "demo" else " (a reconstruction)" if published else ""),
        Log(data),
        published,
    )
