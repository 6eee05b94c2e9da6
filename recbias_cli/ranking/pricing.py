"""Re-rankers that put a price or a bonus on each item."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array
from recbias_cli.ranking.base import Chooser, State, Training, with_unknown
from recbias_cli.ranking.ranker import exposure_of

ROUNDS = 24
PRIOR_RATINGS = 10  # average ones, added to each item's own


@dataclass
class Discount(Chooser):
    """The score minus strength times log popularity, both scaled to 0-1 for each user."""

    applies = "discount"

    def learn(self, training: Training) -> State:
        return State({"popularity": with_unknown(training.pool.history.popularity, 0)})


@dataclass
class Gems(Chooser):
    """A bonus for tail items, which is larger for those with better ratings.

    The bonus is the share of an item's training ratings that are in the top fifth of the scale; with
    implicit feedback it is 1. It chooses by (1 - strength) * score + strength * bonus. Head items get none, since
    what that gains on validation data does not carry over to test data.
    """

    applies = "gems"

    def learn(self, training: Training) -> State:
        train = training.pool.history
        return State({"bonus": np.where(with_unknown(train.head, False), 0, loved_shares(train))})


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

    applies = "exposure"
    uses_everyone = True

    def learn(self, training: Training) -> State:
        pool = training.pool
        n_items = training.pool.history.n_items
        n = min(training.top_n, pool.lists.items.shape[1])

        def showings(prices: Array) -> Array:
            state = State({"price": with_unknown(prices, 0)})
            return exposure_of(pool.lists.items_at(self.choose(state, pool, n).places), n_items)

        prices = settled_prices(showings, lambda shown: shown / (shown + 1), n_items)
        return State({"price": with_unknown(prices, 0)})


def settled_prices(showings: Callable[[Array], Array], price: Callable[[Array], Array], size: int) -> Array:
    """Prices from 0 to 1 under which things are shown about as often as their price assumes.

    Lists are chosen again and again, and each price moves towards the one that its showings call for. Its step grows
    while it keeps its direction and is halved when it turns, as in Rprop, so that users do not herd to and fro.
    """
    prices = price(showings(np.zeros(size))) / 2
    steps = np.full(size, 1 / 8)
    last_direction = np.zeros(size)
    for _ in range(ROUNDS):
        gaps = price(showings(prices)) - prices
        direction = np.sign(gaps)
        steps *= np.select([direction * last_direction < 0, direction * last_direction > 0], [0.5, 1.2], 1)
        prices += direction * np.minimum(np.abs(gaps), steps)
        last_direction = direction
    return prices
