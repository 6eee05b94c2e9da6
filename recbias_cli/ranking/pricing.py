"""Re-rankers that put a price or a bonus on each item."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array
from recbias_cli.ranking.base import Chooser, Pool, State, Training, best_places, with_unknown
from recbias_cli.ranking.ranker import exposure_of
from recbias_cli.threads import in_threads

ROUNDS = 24
PRIOR_RATINGS = 10  # average ones, added to each item's own


@dataclass
class Discount(Chooser):
    """The score minus strength times log popularity, both scaled to 0-1 for each user."""

    def learn(self, training: Training) -> State:
        return State({"popularity": with_unknown(training.pool.history.popularity, 0)})

    def places(self, state: State, pool: Pool, n: int) -> Array:
        popularity = pool.scaled(np.log1p(state.per_item["popularity"][pool.lists.items]))
        return best_places(pool.scaled_scores - self.strength * popularity, n)


@dataclass
class Gems(Chooser):
    """A bonus for tail items, which is larger for those with better ratings.

    The bonus is the share of an item's training ratings that are in the top fifth of the scale; with
    implicit feedback it is 1. It chooses by (1 - strength) * score + strength * bonus. Head items get none, since
    what that gains on validation data does not carry over to test data.
    """

    def learn(self, training: Training) -> State:
        train = training.pool.history
        return State({"bonus": np.where(with_unknown(train.head, False), 0, loved_shares(train))})

    def places(self, state: State, pool: Pool, n: int) -> Array:
        bonus = state.per_item["bonus"][pool.lists.items]
        return best_places((1 - self.strength) * pool.scaled_scores + self.strength * bonus, n)


def loved_shares(train: Ratings) -> Array:
    """The share of each item's ratings in the top fifth of the scale, drawn to the mean; then an unknown item's."""
    loved = train.values >= train.top_fifth
    usual = max(loved.mean(), 1e-9)
    lovers = np.bincount(train.items, loved, train.n_items) + PRIOR_RATINGS * usual
    return with_unknown(lovers / (train.popularity + PRIOR_RATINGS), usual)


@dataclass
class Exposure(Chooser):
    """Spreads recommendations over the catalogue, with a penalty (a price) on the items that are shown often.

    An item that is shown e times has the price e / (e + 1): steepest for the first few showings, which are those
    that move coverage and the Gini index. It chooses by (1 - strength) * score - strength * price.
    """

    uses_everyone = True

    def learn(self, training: Training) -> State:
        pool, n_items = training.pool, training.pool.history.n_items

        def showings(prices: Array) -> Array:
            state = State({"price": with_unknown(prices, 0)})
            lists = in_threads(lambda part: part.lists.items_at(self.places(state, part, training.top_n)), pool.parts)
            return exposure_of(np.concatenate(lists), n_items)

        prices = settled_prices(showings, lambda shown: shown / (shown + 1), n_items)
        return State({"price": with_unknown(prices, 0)})

    def places(self, state: State, pool: Pool, n: int) -> Array:
        prices = state.per_item["price"][pool.lists.items]
        return best_places((1 - self.strength) * pool.scaled_scores - self.strength * prices, n)


def settled_prices(showings: Callable[[Array], Array], price: Callable[[Array], Array], size: int) -> Array:
    """Prices from 0 to 1 under which things are shown about as often as their price assumes.

    Lists are chosen again and again, and each price moves towards the one that its showings call for. Its step grows
    while it keeps its direction and is halved when it turns, as in Rprop, so that users do not herd to and fro.
    """
    prices = price(showings(np.zeros(size))) / 2
    steps, last_direction = np.full(size, 1 / 8), np.zeros(size)
    for _ in range(ROUNDS):
        gaps = price(showings(prices)) - prices
        direction = np.sign(gaps)
        steps *= np.select([direction * last_direction < 0, direction * last_direction > 0], [0.5, 1.2], 1)
        prices += direction * np.minimum(np.abs(gaps), steps)
        last_direction = direction
    return prices
