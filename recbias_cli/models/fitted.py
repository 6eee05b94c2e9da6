"""A trained model under the ids of the whole data set."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from recbias_cli.data.ratings import Ratings, inverse_permutation
from recbias_cli.messages import ModelError
from recbias_cli.models.base import DIVERGED, Model
from recbias_cli.numerics import Array, Rng, kernel


class FittedModel:
    """Trains a copy of `model` on the users and items that have ratings, and has no opinion on the rest.

    So a model never meets an empty profile, and cannot learn anything from the ids in the test part.
    """

    def __init__(self, model: Model, train: Ratings, rng: Rng) -> None:
        known_items = train.popularity > 0
        self.n_items = int(np.count_nonzero(train.popularity))
        self.columns = np.where(known_items, np.cumsum(known_items) - 1, self.n_items).astype(np.uint32)
        self.known_users = train.profile_sizes > 0
        self.rows = inverse_permutation(np.argsort(~self.known_users, kind="stable")).astype(int)  # the known first
        with as_model_errors():
            self.model = copy.deepcopy(model)
            self.model.fit(train.compact(), rng)

    def score(self, users: Array) -> Array:
        known = self.known_users[users] | (not self.model.personal)
        block = np.empty((len(users), len(self.columns)), dtype=np.float32)
        block[~known] = np.nan
        if known.any():
            with as_model_errors():
                scores = self.model.score(self.rows[users[known]])
                if scores.shape != (expected := (int(known.sum()), self.n_items)):
                    raise ModelError(f"score() returned shape {scores.shape}, not users x items {expected}")
                if not _spread(scores, np.flatnonzero(known), self.columns, block):
                    raise ModelError(DIVERGED)
        return block


@kernel
def _spread(scores: Array, rows: Array, columns: Array, block: Array) -> bool:
    """Copy scores to their places in the block, and say whether none is infinite."""
    infinite = 0
    padded = np.full(scores.shape[1] + 1, np.nan, np.float32)
    for at in range(len(rows)):
        source = scores[at]
        target = block[rows[at]]
        for item in range(len(source)):
            padded[item] = source[item]
            infinite += np.isinf(source[item])
        for item in range(len(target)):
            target[item] = padded[columns[item]]
    return infinite == 0


@contextmanager
def as_model_errors() -> Iterator[None]:
    """Whatever goes wrong in a model is that model's failure."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ModelError:
        raise
    except MemoryError:
        raise ModelError("ran out of memory while it was fitted or asked for scores") from None
    except Exception as error:
        raise ModelError(f"failed with {type(error).__name__}: {error}") from error
