"""A trained model under the ids of the whole data set."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import ModelError
from recbias_cli.models.base import Diverged, Model
from recbias_cli.numerics import Array, Rng


class Fitted:
    """Trains a copy of `model` on the users and items that have ratings, and has no opinion on the rest.

    So a model never meets an empty profile, and cannot learn anything from the ids in the test part.
    """

    def __init__(self, model: Model, train: Ratings, rng: Rng) -> None:
        self.known_items = train.popularity > 0
        self.known_users = train.profile_sizes > 0
        self.rows = np.argsort(np.argsort(~self.known_users, kind="stable"))  # the known first
        with _failures():
            self.model = copy.deepcopy(model)
            self.model.fit(train.compact(), rng)

    def score(self, users: Array) -> Array:
        known = self.known_users[users] | (not self.model.personal)
        with _failures():
            scores = self.model.score(self.rows[users[known]]) if known.any() else np.empty((0, self.known_items.sum()))
            if np.isinf(scores).any():
                raise Diverged
        if not self.known_items.all():
            scores = scores.take(np.cumsum(self.known_items) - 1, axis=1, mode="clip")
            scores[:, ~self.known_items] = np.nan
        if known.all():
            return scores
        block = np.full((len(users), len(self.known_items)), np.nan, dtype=np.float32)
        block[known] = scores
        return block


@contextmanager
def _failures() -> Iterator[None]:
    """Whatever goes wrong in a model is that model's failure."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ModelError:
        raise
    except Diverged as error:
        raise ModelError(str(error)) from None
    except MemoryError:
        raise ModelError("ran out of memory") from None
    except Exception as error:
        raise ModelError(f"failed with {type(error).__name__}: {error}") from error
