"""What the lists hold, whether or not it is right."""

import numpy as np
from scipy import sparse

from recbias_cli.metrics.concentration import binned_gini, gini_index
from recbias_cli.metrics.registry import metric
from recbias_cli.metrics.shown import NEW, ShownLists
from recbias_cli.metrics.tally import Shown
from recbias_cli.numerics import Array, Sparse, blocks, kernel, mean_of, ratio
from recbias_cli.ranking.ranker import EMPTY

WORDS_PER_ITEM = 50  # roughly; sizes the blocks of `diversity`


def incidence(lists: Array, n_items: int) -> Sparse:
    """Users x items, with 1 where the item is in the user's list."""
    filled = lists != EMPTY
    starts = np.concatenate([[0], np.cumsum(filled.sum(axis=1))])
    matrix = sparse.csr_array((np.ones(starts[-1]), lists[filled], starts), shape=(len(lists), n_items))
    matrix.sort_indices()
    return matrix


def overlap(first: Array, second: Array, n_items: int) -> float:
    """The share of the longer of a user's two lists that both hold, over users with a list."""
    return float(mean_of(_shared(first, second, n_items)))


@kernel
def _shared(first: Array, second: Array, n_items: int) -> Array:
    shares = np.empty(len(first))
    listed_for = np.full(n_items + 1, -1)  # EMPTY has the last place
    for user in range(len(first)):
        length = other_length = both = 0
        for item in first[user]:
            listed_for[item] = user
            length += item != EMPTY
        for item in second[user]:
            other_length += item != EMPTY
            both += (item != EMPTY) & (listed_for[item] == user)
        shares[user] = both / max(length, other_length)
    return shares


@metric("Popularity", "lower", "ratings per item")
def avg_popularity(shown: Shown) -> Array:
    """How many training ratings a recommended item has (ARP)."""
    return shown.list_mean(shown.train.popularity)


@metric("Mean rating", "neither", "rating points")
def avg_rating(shown: ShownLists) -> Array | None:
    """The mean rating of a recommended item."""
    return None if shown.train.implicit else shown.list_mean(shown.train.item_means)


@metric("Rating variance", "neither", "squared rating points")
def rating_variance(shown: ShownLists) -> Array | None:
    """How much the ratings of a recommended item vary."""
    return None if shown.train.implicit else shown.list_mean(shown.train.item_variances)


@metric("Items shown", "higher", "items")
def items_recommended(shown: Shown) -> float:
    """How many different items the lists hold."""
    return int(np.count_nonzero(shown.exposure))


@metric("Catalogue shown", "higher", "share")
def catalogue_share(shown: Shown) -> float:
    """items_recommended as a share of the catalogue."""
    return items_recommended(shown) / shown.train.n_items


@metric("Gini", "lower", "0-1")
def gini(shown: Shown) -> float:
    """How unequally items are recommended: 0 if all equally often, near 1 if a few get everything."""
    return gini_index(shown.exposure)


@metric("Gini (binned)", "lower", "0-1")
def gini_binned(shown: Shown) -> float:
    """The same over bins of 20 items, as in the 2015 paper's tables."""
    return binned_gini(shown.exposure, shown.protocol)


@metric("List overlap", "lower", "share")
def list_overlap(shown: Shown) -> float:
    """The share of a list that another user's list has too, over all pairs of users: 1 if all get the same list."""
    exposure = shown.exposure.astype(float)
    return float(ratio(exposure @ (exposure - 1), (shown.n_lists - 1) * exposure.sum()))


@metric("Diversity", "higher", "1 / cosine")
def diversity(shown: ShownLists) -> float | None:
    """1 / the mean TF-IDF cosine between two items of a list. Needs item text."""
    if (vectors := shown.train.text_vectors) is None or not len(shown.keys):
        return None
    lists = incidence(shown.lists, shown.train.n_items)
    squared_norms = (vectors * vectors).sum(axis=1)
    parts = blocks(len(shown.keys), WORDS_PER_ITEM * shown.lists.shape[1])
    squares = np.concatenate([(lists[part] @ vectors).power(2).sum(axis=1) for part in parts])
    similarity = mean_of(ratio(squares - lists @ squared_norms, shown.lengths * (shown.lengths - 1)))
    return float(1 / similarity) if similarity > 1e-12 else None


@metric("Tail share", "higher", "share")
def tail_share(shown: Shown) -> Array:
    """A list's share of items outside the head, by default the most rated fifth (APT, APLT)."""
    return shown.list_mean(~shown.train.head)


@metric("Tail items", "higher", "items")
def tail_items(shown: Shown) -> float:
    """How many different tail items the lists hold."""
    return int(np.count_nonzero(shown.exposure[~shown.train.head]))


@metric("List uniformity", "lower", "share")
def ilbu(shown: ShownLists) -> Array:
    """The share of a list's item pairs that are both head or both tail; lowest for an even mix."""
    head = (shown.filled & shown.train.head[shown.lists]).sum(axis=1)
    return 1 - ratio(2 * head * (shown.lengths - head), shown.lengths * (shown.lengths - 1))


@metric("Entropy", "higher", "bits")
def entropy(shown: Shown) -> float | None:
    """The entropy of the items' shares of all recommendations."""
    shares = shown.exposure[shown.exposure > 0] / shown.exposure.sum()
    return float(shares @ np.log2(1 / shares)) if len(shares) else None


@metric("Novelty", "higher", "bits")
def novelty(shown: Shown) -> Array:
    """-log2 of the share of users who rated a recommended item."""
    users = np.count_nonzero(shown.train.profile_sizes)
    return shown.list_mean(-np.log2(np.maximum(shown.train.popularity, 1) / users))


@metric("Popularity lift", "nearer 0", "relative change")
def popularity_lift(shown: ShownLists) -> float:
    """How much more popular the lists are than their users' profiles (delta-GAP) or their anchors; 1 means twice."""
    lists = avg_popularity(shown)
    profiles = shown.train.profile_popularity[shown.users]
    both = ~np.isnan(lists + profiles)
    return float(mean_of(lists[both]) / mean_of(profiles[both]) - 1)


@metric("Profile deviation", "lower", "bits")
def upd(shown: ShownLists) -> float:
    """How far a list's mix of popular, middling and rare items is from its user's (Jensen-Shannon)."""
    groups = shown.fold.groups[shown.users]
    return float(mean_of(np.array([mean_of(shown.deviations[groups == group]) for group in range(NEW)])))


def _disparity(chosen: Array, possible: Array) -> float:
    head, tail = ratio(chosen, possible)
    return float(ratio(abs(head - tail), head + tail))


def _head_and_tail(shown: ShownLists, counts: Array) -> Array:
    """The sums of a count per item."""
    return np.array([in_head := counts @ shown.train.head, counts.sum() - in_head])


@metric("Exposure disparity", "lower", "0-1")
def pop_rsp(shown: ShownLists) -> float:
    """How unequal the chances of a head and of a tail item to be recommended are."""
    sizes = shown.train.profile_sizes[shown.users] * (not shown.fold.protocol.keep_seen)
    seen_head = np.nansum(shown.fold.head_share[shown.users] * sizes)
    on_offer = ((shown.train.popularity > 0) | shown.train.catalogued).astype(int)
    unseen = len(sizes) * _head_and_tail(shown, on_offer) - [seen_head, sizes.sum() - seen_head]
    return _disparity(_head_and_tail(shown, shown.exposure), np.round(unseen))


@metric("Hit disparity", "lower", "0-1", "test")
def pop_reo(shown: ShownLists) -> float:
    """The same, among the items that a user does find relevant."""
    return _disparity(_head_and_tail(shown, shown.hits_by_item), _head_and_tail(shown, shown.relevant_by_item))
