"""Training, validation and test parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings, inverse_permutation, positions
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array, Rng, stable_order, stream

NEVER = -1
HOLDOUT = 0.2
NEARLY_ALL = 0.95

Order: TypeAlias = Literal["random", "time", "user-time"]


@dataclass(frozen=True, eq=False)
class Split:
    """A data set, and for each rating the fold that tests on it. All other folds train on it."""

    data: Ratings
    tested_in: Array
    folds: int
    description: str

    def training_log(self, fold: int = 0) -> Ratings:
        """With any repeats apart, so that it can be split again."""
        tested = self.tested_in == fold
        return self.data.select(~tested) if tested.any() else self.data

    def train(self, fold: int = 0) -> Ratings:
        return self.training_log(fold).merged()

    def test(self, fold: int = 0) -> Ratings:
        return self.data.select(self.tested_in == fold).merged()

    def checked(self) -> "Split":
        tested = np.bincount(self.tested_in[self.tested_in != NEVER], minlength=self.folds)
        if not 0 < tested.min() <= tested.max() < len(self.data):
            raise InputError(
                f"{counted(len(self.data), 'rating')} cannot be split: {self.description} leaves a part empty"
            )
        return self


@dataclass(frozen=True)
class Holdout:
    """A way to hold out a part of any data."""

    share: float = HOLDOUT
    order: Order = "random"
    seed: int = 0

    def of(self, data: Ratings, purpose: str) -> Split:
        if self.order == "time":
            return time_holdout(data, self.share)
        draw = user_time_holdout if self.order == "user-time" else random_holdout
        return draw(data, self.share, stream(self.seed, "holdout", purpose))


def unsplit(data: Ratings) -> Split:
    return Split(data, np.full(len(data), NEVER, dtype=np.int8), 1, "no test part")


def cross_validation(data: Ratings, folds: int, rng: Rng) -> Split:
    """Each user's ratings are shuffled and dealt to the folds, starting where the last user's ended."""
    dealt = inverse_permutation(np.argsort(data.users + rng.random(len(data)))) % folds
    return Split(data, dealt.astype(np.int8), folds, f"{folds}-fold cross-validation").checked()


def random_holdout(data: Ratings, share: float, rng: Rng) -> Split:
    """The same share of each user's ratings, rounded up or down at random."""
    order = np.argsort(data.users + rng.random(len(data)))
    held = _latest_of_each_user(data, order, data.profile_sizes * share + rng.random(data.n_users))
    return _holdout(data, held, f"a random {share * 100:g}% holdout")


def time_holdout(data: Ratings, share: float) -> Split:
    """Everything after one point in time, so that no model learns from the future."""
    times = _times(data)
    held = times > np.quantile(times, 1 - share, method="lower")
    return _holdout(data, held, f"a holdout of the latest {share * 100:g}%")


def user_time_holdout(data: Ratings, share: float, rng: Rng) -> Split:
    """Each user's latest ratings. Those of the same moment are ordered at random."""
    order = np.lexsort((rng.random(len(data)), _times(data), data.users))
    held = _latest_of_each_user(data, order, np.minimum(data.profile_sizes * share + 0.5, data.profile_sizes - 1))
    return _holdout(data, held, f"a holdout of each user's latest {share * 100:g}%")


def periods(data: Ratings, shares: Sequence[float]) -> list[Ratings]:
    """In order of time, cut where these shares of the ratings have passed. Those of one moment stay together."""
    times = _times(data)
    period = np.searchsorted(np.quantile(times, shares, method="lower"), times)
    return [data.select(period == number) for number in range(len(shares) + 1)]


def order_between(train: Ratings, test: Ratings) -> Order:
    """How a given test part was held out, as far as the times tell."""
    if train.times is None or test.times is None:
        return "random"
    if np.mean(test.times >= np.quantile(train.times, 0.99)) >= NEARLY_ALL:
        return "time"
    latest = np.full(train.n_users + 1, np.nan)  # the last is for users without a history
    np.fmax.at(latest, train.users, train.times)
    users_latest = latest[positions(test.user_ids, train.user_ids)[test.users]]
    known = ~np.isnan(users_latest)
    later = test.times[known] >= users_latest[known]
    return "user-time" if known.any() and later.mean() >= NEARLY_ALL else "random"


def side_by_side(train: Ratings, test: Ratings, source: str, keep_seen: bool = False) -> tuple[Ratings, Ratings]:
    """Two data sets under the same ids. Unless `keep_seen`, a test pair that is also in training is left out."""
    for kind, trained, tested in (("user", train.user_ids, test.user_ids), ("item", train.item_ids, test.item_ids)):
        if set(trained).isdisjoint(tested):
            raise InputError(
                f"no {kind} of {source} (such as {tested[0]!r}) is in the data (such as {trained[0]!r}); "
                "export both with the same ids, or name its columns with --test-columns"
            )
    train = train.with_ids(test.user_ids, test.item_ids)
    test = test.reindexed(train.user_ids, train.item_ids)
    repeated = (train.find(test.users, test.items) >= 0) & (not keep_seen)
    if repeated.all():
        raise InputError(
            f"every pair in {source} is also in the training data; give the data set without them, "
            "or say --seen keep if the users chose each of them again"
        )
    if keep_seen and not (test.times is None or train.times is None) and is_copy(test, train):
        raise InputError(f"the rows of {source} are also in the training data; give the data set without them")
    if repeated.any():
        pairs = counted(int(repeated.sum()), "pair")
        log.warning(f"{source}: left out {pairs} that the training data has too (--seen keep would test on them)")
        test = test.select(~repeated)
    return train, test


def repeated_in(part: Ratings, other: Ratings, as_events: bool) -> Array:
    """For each row of `part`, whether `other` has its pair; `as_events`, at the same time too if both have times."""
    users = positions(part.user_ids, other.user_ids)[part.users]
    items = positions(part.item_ids, other.item_ids)[part.items]
    firsts = other.find(users, items)  # of each pair's rows
    if not as_events or part.times is None or other.times is None:
        return np.asarray(firsts >= 0)
    events = pd.MultiIndex.from_arrays([other.find(other.users, other.items), other.times])
    return np.asarray(pd.MultiIndex.from_arrays([firsts, part.times]).isin(events))


def is_copy(part: Ratings, other: Ratings) -> bool:
    """Whether it is an export of the same events, and not a later time at which users chose the same items again."""
    if repeated_in(part, other, as_events=True).mean() < NEARLY_ALL:
        return False
    is_timed = part.times is not None and other.times is not None
    return is_timed or bool(repeated_in(other, part, as_events=False).mean() >= NEARLY_ALL)


def apart_from(test: Ratings, validation: Ratings, source: str, keep_seen: bool) -> Ratings:
    """The test data without what the validation data has too. With `keep_seen`, a pair may recur at another time."""
    shared = repeated_in(test, validation, as_events=keep_seen)
    if keep_seen and (test.times is None or validation.times is None) and not is_copy(test, validation):
        return test
    if shared.mean() > 0.5:
        raise InputError(
            f"{shared.mean():.0%} of the rows of {source} are in the validation data too, so a setting would be "
            "judged on the data that chose it; give two files that are apart, or leave out --validation"
        )
    if shared.any():
        log.warning(f"{source}: left out {counted(int(shared.sum()), 'pair')} that the validation data has too")
    return test.select(~shared)


def given_test(train: Ratings, test: Ratings, source: str, keep_seen: bool = False) -> Split:
    train, test = side_by_side(train, test, source, keep_seen)
    users = np.append(train.users, test.users)
    items = np.append(train.items, test.items)
    times = None
    if train.times is not None:  # validation data may have to follow them
        times = np.append(train.times, np.full(len(test), train.times.max()) if test.times is None else test.times)
    data = replace(train, users=users, items=items, values=np.append(train.values, test.values), times=times)
    order = stable_order(data.pairs)
    return _holdout(data.select(order), order >= len(train), f"the file {source}")


def _times(data: Ratings) -> Array:
    if data.times is None:
        raise InputError(f"--split time needs times, but {data.no_times}; use --split random, or see --columns")
    return data.times


def _latest_of_each_user(data: Ratings, order: Array, how_many: Array) -> Array:
    return np.asarray(inverse_permutation(order) >= (data.indptr[1:] - how_many.astype(int))[data.users])


def _holdout(data: Ratings, held: Array, description: str) -> Split:
    return Split(data, np.where(held, 0, NEVER).astype(np.int8), 1, description).checked()
