"""Synthetic ratings: items of uneven fame and quality, users with tastes and their own liking for hits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from recbias_cli.data.dataset import Attributes, Dataset
from recbias_cli.data.ratings import Ratings, inverse_permutation
from recbias_cli.messages import InputError
from recbias_cli.numerics import Array, Rng, blocks, stream
from recbias_cli.parameters import param

GENRES = {
    "western": "sheriff ranch outlaw desert saloon canyon rifle cattle",
    "space": "orbit robot galaxy alien planet starship comet colony",
    "romance": "wedding letter summer kiss heart promise dance reunion",
    "crime": "detective heist witness alibi harbour gang ransom verdict",
    "comedy": "prank neighbour holiday mishap roommate disguise party bet",
    "horror": "ghost cellar curse midnight forest ritual shadow crypt",
    "history": "empire queen treaty siege voyage rebel crown exile",
    "family": "puppy school treasure circus dragon garden toy island",
}
STAR_SHARES = (0.03, 0.07, 0.24, 0.39, 0.27)  # of 1 to 5 stars: a mean of 3.8
SUPPLIERS = 30
SEGMENTS = ("occasional", "regular", "frequent")
REGIONS = ("north", "south", "east", "west")
WHIM = 0.7  # the standard deviation of what chance adds to a liking
MIN_PROFILE = 10
MAX_CELLS = 20_000_000_000


@dataclass
class Synthetic:
    """The defaults give the shape of the 2015 paper's MovieLens400k."""

    users: int = param(4896, "Users.", 2, 5_000_000)
    items: int = param(963, "Items.", 2 * MIN_PROFILE, 1_000_000)
    ratings: int = param(404_000, "Ratings, roughly.", 20, 100_000_000)
    seed: int = param(0, "Which data set of this shape.", low=0)

    def generate(self) -> Ratings:
        return self.generate_with_truth()[0]

    def generate_with_truth(self) -> tuple[Ratings, Callable[[Array, Array], Array]]:
        """With a function from the ids of users and items to the chance that each would next pick and love the item."""
        if self.users * self.items > MAX_CELLS:
            raise InputError(f"synthetic: users x items may be at most {MAX_CELLS:,}")
        rng = stream(self.seed, "synthetic")
        fame = rng.permutation(ndtri((np.arange(self.items) + 0.5) / self.items))
        genres = rng.dirichlet(np.full(len(GENRES), 0.25), self.items)
        tastes = rng.standard_normal((self.users, len(GENRES)))
        users, items, of_users, of_items = self._choices(rng, fame, genres, tastes)

        quality = 0.15 * fame + rng.normal(0, 0.38, self.items)
        generosity = rng.normal(0, 0.4, self.users)

        def liking(users: Array, items: Array, whims: Array | float) -> Array:
            total: Array = quality[items] + generosity[users] + whims
            for genre in range(len(GENRES)):
                total += 0.7 * tastes[users, genre] * genres[items, genre]
            return total

        likings = liking(users, items, rng.normal(0, WHIM, len(users)))
        limits = np.quantile(likings, np.cumsum(STAR_SHARES)[:-1])
        stars = 1.0 + np.searchsorted(limits, likings)

        def truth(user_ids: Array, item_ids: Array) -> Array:
            appeal = np.exp(of_users @ of_items.T)
            appeal[users, items] = 0
            rows = user_ids.astype(int) - 1
            columns = item_ids.astype(int) - 1
            loves = ndtr((liking(rows, columns, 0) - limits[-1]) / WHIM)
            return np.asarray(appeal[rows, columns] / appeal.sum(axis=1)[rows] * loves)

        user_ids, item_ids = (np.arange(1, count + 1).astype(str).astype(object) for count in (self.users, self.items))
        times = rng.random(len(users))
        ratings = Ratings(user_ids, item_ids, users, items, stars, np.arange(1.0, 6), times, *_words(rng, genres))
        return ratings.compact(), truth

    def dataset(self) -> Dataset:
        """With made-up suppliers, of which the first carry most of the hits, and made-up segments of users."""
        data = self.generate()
        rng = stream(self.seed, "synthetic columns")
        fame = np.log(data.popularity) + rng.normal(0, 0.5, data.n_items)
        obscurity = inverse_permutation(np.argsort(-fame)) / data.n_items
        suppliers = [f"Supplier {number:02}" for number in 1 + (SUPPLIERS * obscurity).astype(int)]
        assert data.titles is not None
        items = {"supplier": suppliers, "genre": [title.split()[1] for title in data.titles]}
        activity = np.digitize(data.profile_sizes, np.quantile(data.profile_sizes, [0.3, 0.8]))
        users = {"segment": np.array(SEGMENTS)[activity].tolist(), "region": rng.choice(REGIONS, data.n_users).tolist()}
        item_columns, user_columns = (
            (Attributes(ids, {name: np.array(cells, dtype=object) for name, cells in columns.items()}),)
            for ids, columns in ((data.item_ids, items), (data.user_ids, users))
        )
        return Dataset("synthetic", data, item_columns, user_columns)

    def _choices(self, rng: Rng, fame: Array, genres: Array, tastes: Array) -> tuple[Array, Array, Array, Array]:
        """Each user's items, drawn without replacement in proportion to their appeal; and its log's factors."""
        activity = rng.lognormal(0, 0.85, self.users)
        extra = max(0, self.ratings - MIN_PROFILE * self.users) * activity / activity.sum()
        sizes = np.minimum(MIN_PROFILE + np.round(extra).astype(int), self.items * 4 // 5)
        love_of_hits = np.maximum(rng.normal(1.17, 0.4, (self.users, 1)), 0)
        of_users = np.hstack([1.1 * tastes, love_of_hits]).astype(np.float32)
        of_items = np.column_stack([genres, fame]).astype(np.float32)
        chosen = []
        for block in blocks(self.users, self.items):
            appeal = np.exp(of_users[block] @ of_items.T)
            waits = rng.standard_exponential(appeal.shape, dtype=np.float32) / appeal
            longest = np.take_along_axis(np.sort(waits), sizes[block, None] - 1, axis=1)
            chosen.append(np.flatnonzero(waits <= longest) + block.start * self.items)
        users, items = np.divmod(np.concatenate(chosen), self.items)
        return users.astype(np.int32), items.astype(np.int32), of_users, of_items


def _words(rng: Rng, genres: Array) -> tuple[Array, Array]:
    """A title and a dozen words for each item, from its genres."""
    names = list(GENRES)
    words = np.array([line.split() for line in GENRES.values()])
    drawn = (rng.random((len(genres), 12, 1)) > genres.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    texts = words[drawn, rng.integers(words.shape[1], size=drawn.shape)]
    titles = [f"Synthetic {names[genre]} {number}" for number, genre in enumerate(genres.argmax(axis=1), 1)]
    return np.array(titles, dtype=object), np.array([" ".join(text) for text in texts.tolist()], dtype=object)
