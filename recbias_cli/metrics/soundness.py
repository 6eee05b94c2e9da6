"""Whether lists are what they claim to be."""

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.metrics.by_column import FEWEST
from recbias_cli.metrics.shown import ShownLists

MANY_SEEN = 0.08  # of the places; a model that hides seen items has none
ABOVE_CHANCE = 1.15
BESTSELLERS = 0.9  # of the popularity of the most popular items


def id_mix_up(shown: ShownLists) -> str | None:
    """Why the lists seem to hold other ids than the data's, such as a library's internal ones; or None.

    Such lists hold their users' items just as often as they would if they were dealt out at random. A model
    that hides seen items holds fewer of them, and one that does not holds far more, unless it shows bestsellers.
    A few users' lists cannot tell these apart.
    """
    places = int(shown.lengths.sum())
    seen, seen_by_chance = _matches(shown, shown.train)
    if np.count_nonzero(shown.lengths) < FEWEST or seen < MANY_SEEN * places:
        return None
    hits, hits_by_chance = _matches(shown, shown.fold.test)
    chance = seen_by_chance + hits_by_chance
    popularity = shown.train.popularity
    length = shown.lists.shape[1]
    bestsellers = (
        shown.exposure @ popularity / places >= BESTSELLERS * popularity[shown.train.by_popularity[:length]].mean()
    )
    if bestsellers or seen + hits > ABOVE_CHANCE * chance + 2 * np.sqrt(chance):
        return None
    return (
        f"its lists fit their users no better than chance, while {seen / places:.0%} of their places hold items "
        "that the user already has. That is likely an id mix-up, as when RecBole's internal ids are exported: "
        "map them back to the data's"
    )


def _matches(shown: ShownLists, ratings: Ratings) -> tuple[int, float]:
    """How many places hold an item that their user has in `ratings`, and how many would if users swapped lists."""
    listed = shown.users[shown.lengths > 0]
    owners = np.bincount(ratings.items[np.isin(ratings.users, listed, kind="table")], minlength=ratings.n_items)
    found = int(ratings.holds(shown.users, shown.lists).sum())
    return found, float((shown.exposure @ owners - found) / max(1, len(listed) - 1))
