"""From a `Setup` to its data: read, filter, describe, and split."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recbias_cli.data import splits
from recbias_cli.data.filters import keep_active, sample_users
from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.data.splits import Split
from recbias_cli.datasets.archives import Store
from recbias_cli.datasets.named import DATASETS
from recbias_cli.datasets.synthetic import Synthetic
from recbias_cli.messages import InputError, counted, log, unknown
from recbias_cli.numerics import Array, stream
from recbias_cli.parameters import configure, parse_pairs
from recbias_cli.reading.interactions import Reading, read_ratings, read_test
from recbias_cli.reading.items import read_items
from recbias_cli.reading.sources import describe
from recbias_cli.settings import Setup

FOLDS, HOLDOUT = 4, 0.2


@dataclass(frozen=True, eq=False)
class Loaded:
    name: str  # for people; says so if the data is synthetic
    ratings: Ratings  # without a given test file
    given: Split | None  # with it
    published: dict[str, float]
    ids: dict[str, Array]  # of each "user" and "item" in the files, before any filter
    source: str  # a checksum of the data set, likewise


def load(setup: Setup) -> Loaded:
    reading = Reading(setup.columns, setup.feedback, setup.zeros, by_time=setup.split != "random")
    name, whole, published = _read(setup, reading)
    data = whole
    if setup.sample_users:
        data = sample_users(data, setup.sample_users, stream(setup.seed, "sample"))
    if setup.min_user or setup.min_item:
        data = keep_active(data, setup.min_user or 0, setup.min_item or 0, setup.one_pass)
    if data is not whole:
        log.info(f"Filtered to {len(data):,} pairs, {data.n_users:,} users, {data.n_items:,} items")
    if setup.items is not None:
        data = read_items(setup.items).describe(data)
    if setup.test is None:
        return Loaded(name, data, None, published, {"user": whole.user_ids, "item": whole.item_ids}, whole.digest)

    test = read_test(setup.test, data, reading)
    gone_users = (positions(test.user_ids, whole.user_ids) >= 0) & (positions(test.user_ids, data.user_ids) < 0)
    gone_items = (positions(test.item_ids, whole.item_ids) >= 0) & (positions(test.item_ids, data.item_ids) < 0)
    if (gone := gone_users[test.users] | gone_items[test.items]).all():
        raise InputError("the filters leave nothing of the test file")
    if gone.any():
        log.warning(f"The filters also removed {counted(int(gone.sum()), 'test pair')}")
    given = splits.given_test(data, test.select(~gone).compact(), describe(setup.test))
    ids = {"user": np.append(whole.user_ids, test.user_ids), "item": np.append(whole.item_ids, test.item_ids)}
    return Loaded(name, data, given, published, ids, whole.digest)


def split(loaded: Loaded, setup: Setup) -> Split:
    if loaded.given:
        return loaded.given
    if setup.holdout is None and setup.split == "random":
        return splits.cross_validation(loaded.ratings, setup.folds or FOLDS, stream(setup.seed, "folds"))
    return hold_out(loaded.ratings, setup, "test")


def hold_out(data: Ratings, setup: Setup, purpose: str) -> Split:
    share, rng = setup.holdout or HOLDOUT, stream(setup.seed, "holdout", purpose)
    if setup.split == "time":
        return splits.time_holdout(data, share)
    return (splits.user_time_holdout if setup.split == "user-time" else splits.random_holdout)(data, share, rng)


def _read(setup: Setup, reading: Reading) -> tuple[str, Ratings, dict[str, float]]:
    source = setup.dataset
    name, _, shape = source.partition(":") if isinstance(source, str) else ("", "", "")
    if name != "synthetic" and (name not in DATASETS or shape):
        if isinstance(source, str) and Path(source).stem == source and not Path(source).exists():
            raise unknown("data set or file", source, DATASETS)
        return describe(source), read_ratings(source, reading), {}

    if (setup.columns or setup.zeros) and setup.test is None:
        raise InputError(f"--columns and --zeros are for your own files, not for {name}")
    if name == "synthetic":
        data, published = configure(Synthetic, name, parse_pairs(source, shape)).generate(), {}
    else:
        data, published = DATASETS[name].load(name, Store(setup.data_dir)), DATASETS[name].published
    if setup.feedback == "ratings" and data.implicit:
        raise InputError(f"{name} is implicit feedback; it has no ratings")
    if setup.feedback == "implicit" and not data.implicit:
        data = replace(data, levels=None)
    return (
        source + (" (synthetic)" if name == "demo" else " (a reconstruction)" if published else ""),
        data,
        published,
    )
