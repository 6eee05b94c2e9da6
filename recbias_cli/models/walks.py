"""A random walk from a user over items and other users."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.base import Dial, Model
from recbias_cli.numerics import Array, Rng, blocks
from recbias_cli.parameters import param


@dataclass
class Rp3Beta(Model):
    """RP3beta (Paudel et al. 2016): a three-step random walk that discounts popular items."""

    dial = Dial("beta", (0.6, 0.7, 0.8, 1))

    alpha: float = param(1.0, "The power of each step's probability.", 0, 5)
    beta: float = param(0.5, "The power of the popularity that a score is divided by.", 0, 5)
    neighbours: int = param(100, "Weights kept for each item.", low=1)

    def fit(self, train: Ratings, rng: Rng) -> None:
        self.to_items = train.filled((train.profile_sizes**-self.alpha)[train.users])
        to_users = train.filled((train.popularity**-self.alpha)[train.items]).T.tocsr()
        discounted = train.filled(self.to_items.data * (train.popularity**-self.beta)[train.items])
        starts, items, weights = [0], [], []
        for block in blocks(train.n_items, train.n_items):
            walks = to_users[block] @ discounted
            for row, item in enumerate(range(block.start, block.stop)):
                ends, chances = (
                    part[walks.indptr[row] : walks.indptr[row + 1]] for part in (walks.indices, walks.data)
                )
                ends, chances = ends[ends != item], chances[ends != item]
                if len(ends) > self.neighbours:
                    close = chances >= np.partition(chances, -self.neighbours)[-self.neighbours]
                    ends, chances = ends[close], chances[close]
                best = np.lexsort((ends, -chances))[: self.neighbours]
                starts.append(starts[-1] + len(best))
                items.append(ends[best])
                weights.append(chances[best])
        self.weights = sparse.csr_array((np.concatenate(weights), np.concatenate(items), starts), (train.n_items,) * 2)

    def score(self, users: Array) -> Array:
        scores: Array = (self.to_items[users] @ self.weights).astype(np.float32).toarray()
        scores[scores == 0] = np.nan  # no walk ends there
        return scores

    def memory(self, data: Ratings) -> float:
        return 40 * min(self.neighbours, data.n_items) * data.n_items + 50 * len(data)
