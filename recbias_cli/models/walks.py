"""A random walk from a user over items and other users."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recbias_cli.data.ratings import Ratings, inverse_permutation
from recbias_cli.models.base import Dial, NeighbourModel
from recbias_cli.models.heaps import keep_best
from recbias_cli.numerics import Array, Rng, Sparse, kernel
from recbias_cli.parameters import param
from recbias_cli.threads import in_threads

PIECES = 64  # of the items, for the threads


@dataclass
class Rp3Beta(NeighbourModel):
    """RP3beta (Paudel et al. 2016): a three-step random walk that discounts popular items.

    With a `half_life`, a step to an item is also weighted by the mean recency of that item's interactions.
    """

    dials = (Dial("beta", (0.6, 0.7, 0.8, 1)),)

    alpha: float = param(1.0, "The power of each step's probability.", 0, 5, search="0.0..1.2")
    beta: float = param(0.5, "The power of the popularity that a score is divided by.", 0, 5, search="0.0..0.8")
    neighbours: int = param(100, "Weights kept for each item.", low=1, search="20..1000:log")
    half_life: float = param(0.0, "Follow trends, as trending does; try 0.05. Needs times; 0 is off.", low=0)

    @property
    def needs_times(self) -> bool:
        return self.half_life > 0

    def learn(self, train: Ratings, rng: Rng) -> tuple[Sparse, Sparse]:
        steps = train.profile_sizes**-self.alpha
        discounts = train.popularity**-self.beta
        if self.half_life:
            discounts *= train.item_average(train.recency(self.half_life))
        raters = train.pattern.T.tocsr()
        width = min(self.neighbours, train.n_items)
        order = np.argsort(-discounts, kind="stable").astype(np.int32)
        places = train.filled(np.ones(len(train), dtype=bool))
        places.indices = inverse_permutation(order)[train.items]
        places.sort_indices()
        profiles = train.indptr, train.items, order[places.indices]

        def walk(items: Array) -> Sparse:
            ends = np.zeros((len(items), width), np.int32)
            chances = np.zeros((len(items), width))
            counts = _likeliest(items, raters.indptr, raters.indices, *profiles, steps, discounts, ends, chances)
            chances *= train.popularity[items, None] ** -self.alpha
            kept = np.arange(width) < counts[:, None]
            starts = np.append(0, np.cumsum(counts))
            return sparse.csr_array((chances[kept], ends[kept], starts), (len(items), train.n_items))

        pieces = np.array_split(np.arange(train.n_items), min(PIECES, train.n_items))
        return train.filled(steps[train.users]), sparse.vstack(in_threads(walk, pieces), format="csr")

    def memory(self, data: Ratings) -> float:
        return 40 * min(self.neighbours, data.n_items) * data.n_items + 50 * len(data)


@kernel
def _likeliest(
    starts: Array,
    raters_indptr: Array,
    raters: Array,
    indptr: Array,
    items: Array,
    least_discounted: Array,
    steps: Array,
    discounts: Array,
    ends: Array,
    chances: Array,
) -> Array:
    """For each start, the items where two steps most likely end. Returns how many there are.

    An item's most active rater adds the same to all of their items. If they have very many, only those that another
    rater reaches too, and the least discounted of the rest, can be among the best.
    """
    sums = np.zeros(len(discounts))
    reached = np.empty(len(discounts) + 1, np.int32)
    counts = np.zeros(len(starts), np.int64)
    width = ends.shape[1]
    for row, start in enumerate(starts):
        users = raters[raters_indptr[start] : raters_indptr[start + 1]]
        heaviest = users[0]
        size = 0
        for user in users:
            if indptr[user + 1] - indptr[user] > indptr[heaviest + 1] - indptr[heaviest]:
                heaviest = user
        for user in users:
            if user != heaviest:
                size = _add(items[indptr[user] : indptr[user + 1]], steps[user], sums, reached, size)
        history = items[indptr[heaviest] : indptr[heaviest + 1]]
        if len(history) < 20 * (size + width):
            size = _add(history, steps[heaviest], sums, reached, size)
        else:
            for end in reached[:size]:
                if history[min(np.searchsorted(history, end), len(history) - 1)] == end:
                    sums[end] += steps[heaviest]
            enough = size + width + 1
            for end in least_discounted[indptr[heaviest] : indptr[heaviest + 1]]:
                if size == enough:
                    break
                if not sums[end]:
                    sums[end] = steps[heaviest]
                    reached[size] = end
                    size = size + 1
        best = ends[row]
        best_chances = chances[row]
        count = 0
        for end in reached[:size]:
            chance = sums[end] * discounts[end]
            sums[end] = 0
            if end != start and (count < width or chance >= best_chances[0]):
                count = keep_best(best, best_chances, count, end, chance)
        counts[row] = count
    return counts


@kernel
def _add(ends: Array, step: float, sums: Array, reached: Array, size: int) -> int:
    for end in ends:
        reached[size] = end
        size += sums[end] == 0
        sums[end] += step
    return size
