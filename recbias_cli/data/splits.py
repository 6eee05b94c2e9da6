"""Training and test parts."""

from dataclasses import dataclass, replace

import numpy as np

from recbias_cli.data.ratings import Ratings, ranks
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array, Rng

NEVER = -1


@dataclass(frozen=True, eq=False)
class Split:
    """A data set, and for each rating the fold that tests on it. All other folds train on it."""

    data: Ratings
    tested_in: Array
    folds: int
    description: str

    def training_log(self, fold: int = 0) -> Ratings:
        """With any repeats apart, so that it can be split again."""
        return self.data.select(self.tested_in != fold)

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


def unsplit(data: Ratings) -> Split:
    return Split(data, np.full(len(data), NEVER, dtype=np.int8), 1, "no test part")


def cross_validation(data: Ratings, folds: int, rng: Rng) -> Split:
    """Each user's ratings are shuffled and dealt to the folds, starting where the last user's ended."""
    dealt = ranks(np.argsort(data.users + rng.random(len(data)))) % folds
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


def given_test(train: Ratings, test: Ratings, source: str, keep_seen: bool = False) -> Split:
    """Two data sets as one. Unless `keep_seen`, a test pair that is also in training is left out."""
    for kind, trained, tested in (("user", train.user_ids, test.user_ids), ("item", train.item_ids, test.item_ids)):
        if set(trained).isdisjoint(tested):
            raise InputError(
                f"no {kind} of {source} (such as {tested[0]!r}) is in the data (such as {trained[0]!r}); "
                "export both with the same ids, or name its columns with --test-columns"
            )
    train, test = train.under(test.user_ids, test.item_ids), test.under(train.user_ids, train.item_ids)
    repeated = (train.find(test.users, test.items) >= 0) & (not keep_seen)
    if repeated.all():
        raise InputError(
            f"every pair in {source} is also in the training data; give the data set without them, or say --seen keep"
        )
    if repeated.any():
        pairs = counted(int(repeated.sum()), "pair")
        log.warning(f"{source}: left out {pairs} that the training data has too (--seen keep would test on them)")
        test = test.select(~repeated)
    both = {name: np.append(getattr(train, name), getattr(test, name)) for name in ("users", "items", "values")}
    data = replace(train, **both, times=None)  # type: ignore[arg-type]
    order = np.argsort(data.pairs, kind="stable")
    return _holdout(data.select(order), order >= len(train), f"the test file {source}")


def _times(data: Ratings) -> Array:
    if data.times is None:
        raise InputError(f"--split time needs times, but {data.no_times}; use --split random, or see --columns")
    return data.times


def _latest_of_each_user(data: Ratings, order: Array, how_many: Array) -> Array:
    return np.asarray(ranks(order) >= (data.indptr[1:] - how_many.astype(int))[data.users])


def _holdout(data: Ratings, held: Array, description: str) -> Split:
    return Split(data, np.where(held, 0, NEVER).astype(np.int8), 1, description).checked()
