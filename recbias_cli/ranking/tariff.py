"""The prices that steer a market's lists towards a goal."""

from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from recbias_cli.messages import ModelError
from recbias_cli.numerics import Array, Sparse
from recbias_cli.ranking.base import with_unknown
from recbias_cli.ranking.market import Market
from recbias_cli.ranking.pricing import settled_prices, share_shown_less

Goal = Literal["gini", "tail_share", "items_recommended", "avg_popularity"]


class Tariff:
    """Prices are in the market's units, so that at strength 1 the full price equals an average place of a list.

    With `by_groups`, it is the `groups` (items x groups) that are priced,
    and an item pays the mean of its groups' prices.
    """

    def __init__(self, market: Market, goal: Goal, by_groups: bool, groups: Sparse | None) -> None:
        self.market, self.goal, self.by_groups, self.groups = market, goal, by_groups, groups
        self._last: Array | None = None

    def prices(self, strengths: Array, rough: bool = False) -> Array:
        """For each item, and then for an unknown one. `rough` prices are adjusted from the last ones."""
        train, unit = self.market.pool.history, self.market.average_place
        if not np.nansum(strengths):  # nobody would heed them
            return np.zeros(train.n_items + 1)
        if self.goal == "tail_share":
            return with_unknown(unit * train.head, 0)
        if self.goal == "avg_popularity":
            return with_unknown(unit * train.popularity / np.mean(train.popularity[train.items]) / 2, 0)

        def showings(prices: Array) -> Array:
            shown = self.market.showings(self._of_items(prices), strengths)
            return np.asarray(self._members.T @ shown).astype(int)

        price = share_shown_less if self.goal == "gini" else np.sign
        self._last = settled_prices(showings, price, self._members.shape[1], self._last if rough else None)
        return self._of_items(self._last)

    @cached_property
    def _members(self) -> Sparse:
        """Items x what is priced. What is never on offer would only flatten the prices."""
        members = self.groups if self.by_groups else sparse.eye_array(self.market.pool.history.n_items, format="csr")
        if members is None:
            raise ModelError("has no groups to price; it gets them from mitigate, with an objective by a column")
        return members[:, self.market.offers @ members > 0].tocsc()

    @cached_property
    def _memberships(self) -> Array:
        return with_unknown(self._members.sum(axis=1), 0)

    def _of_items(self, prices: Array) -> Array:
        """An item in no group does nothing for a goal by groups, and pays in full. An unshown item is free."""
        sums = with_unknown(self._members @ prices, 0)
        if self.by_groups:
            sums = np.where(self._memberships > 0, sums / np.maximum(self._memberships, 1), 1)
        return self.market.average_place * sums
