"""Applies the `setting.json` that `recbias mitigate` wrote. It needs only NumPy, so you may copy this file.

    fix = Fix.load("setting.json")
    shown = fix.rerank(items, scores, history)

It has the requests, each re-ranker, the pages, the loops that the package compiles, and last `Fix` with its checks.
"""

import base64
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Learnt = Mapping[str, Any]  # parameters, constants and tables. A table by item ends with the row of an unknown one
Id = TypeVar("Id")

VERSION = 3
EMPTY = -1  # a place without an item
TASTES = ("niche", "diverse", "blockbuster")
DIVERSE = 1  # the taste of a user without a history, where one is needed
OF_THE_ORDER = 4  # the first features, which cannot put a candidate before a better-scored one

# A setting of version 3 brings its own copy of these. One of version 2 relies on them, so they must not change.
CONSTANTS = {
    "top": 20,  # candidates, by whose scores all of a user's are scaled
    "rank_shift": 10,  # hit rates fall with log(rank + this), not with log(rank), which is too steep at the top
    "usual_closeness": 16,  # the mean over all neighbours, on a scale up to 255
    "least_closeness": 0.01,  # added before its logarithm is taken
    "vector_length": 127,
    "taste_length": 2**14,
    "most_log_odds": 30,
    "trace": 1e-3,  # of a user's history in the scores that floors go by
}
DEFAULTS_OF_VERSION_2: dict[str, dict[str, object]] = {
    **{name: {"candidates": 100, "strength": 0.5} for name in ("calibrated", "discount", "exposure", "gems")},
    "xquad": {"candidates": 100, "strength": 0.5, "form": "product"},
    "pba": {"candidates": 100, "lambda": 0.01, "rate": 0.05, "steps": 1000, "ratings": "own"},
    "worth": {"candidates": 200, "strength": 0.2, "niche": "any", "diverse": "any", "blockbuster": "any"},
}
PADDING = "-1"  # libraries fill a short list up with this item,
MASKED = -3.4e38  # and give it the lowest float32, or -inf
MISSING = ("None", "nan", "<NA>", "NaT")  # as text
LARGEST = 1e12  # of the numbers in a setting
TYPES = {"neighbours": "int32", "closeness": "uint8", "vector": "int8", "weight": "float32", "is_known": "bool"}


@dataclass(frozen=True, eq=False)
class Requests:
    """Some users' candidates, best first and without gaps, and their histories. Items are numbered."""

    items: Array  # users x candidates
    scores: Array
    starts: Array  # of each user's items in `owned`, and last the end
    owned: Array
    rated: bool = False  # whether the scores are predicted ratings
    ratings: Array | None = None  # of `owned`, if they are known

    @cached_property
    def filled(self) -> Array:
        return np.asarray(self.items != EMPTY)

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(self.filled.sum(axis=1))

    @cached_property
    def history_sizes(self) -> Array:
        return np.asarray(self.starts[1:] - self.starts[:-1])

    @cached_property
    def scaled_scores(self) -> Array:
        return self.scaled(self.scores)

    def top(self, depth: int) -> Self:
        if self.items.shape[1] <= depth:
            return self
        return replace(self, items=self.items[:, :depth], scores=self.scores[:, :depth])

    def only(self, kept: Array) -> tuple[Self, Array]:
        """Those of the candidates that a mask keeps, and the places that they had."""
        places = np.argsort(~kept, axis=1, kind="stable")
        is_kept, items, scores = (np.take_along_axis(one, places, axis=1) for one in (kept, self.items, self.scores))
        return replace(self, items=np.where(is_kept, items, EMPTY), scores=np.where(is_kept, scores, np.nan)), places

    def scaled(self, values: Array) -> Array:
        """A value per candidate, brought to 0-1 for each user; NaN in empty places."""
        values = np.where(self.filled, values.astype(float), np.nan)
        low = np.fmin.reduce(values, axis=1, keepdims=True)
        high = np.fmax.reduce(values, axis=1, keepdims=True)
        return np.where(self.filled, ratio(values - low, high - low, otherwise=0), np.nan)

    def history_sum(self, values: Array) -> Array:
        """Of a value for each of `owned`."""
        return np.bincount(np.arange(len(self.items)).repeat(self.history_sizes), values, len(self.items))

    def history_mean(self, of_items: Array) -> Array:
        return ratio(self.history_sum(of_items[self.owned]), self.history_sizes)


class Choice(NamedTuple):
    places: Array  # for each user, those of the candidates to show, in order; then EMPTY
    scores: Array | None = None  # per candidate, if not the model's


def ratio(numerator: Any, denominator: Any, otherwise: float = np.nan) -> Array:
    """Division that gives `otherwise` where the denominator is 0."""
    result = np.full(np.broadcast(numerator, denominator).shape, otherwise, dtype=float)
    np.divide(numerator, denominator, out=result, where=np.not_equal(denominator, 0))
    return result


def jensen_shannon(first: Array, second: Array, loops: "Loops") -> Array:
    """The divergence in bits (not its root), over the last axis."""

    def entropy(shares: Array) -> Array:
        terms = loops.weighted_logs(shares.ravel()).reshape(shares.shape)
        return np.asarray(-sum(terms[..., at] for at in range(shares.shape[-1])))

    return np.asarray(np.maximum(0, entropy((first + second) / 2) - (entropy(first) + entropy(second)) / 2))


def discounts(n: int) -> Array:
    """What each place of a list counts, as in nDCG."""
    return np.asarray(1 / np.log2(np.arange(n) + 2))


# The chance of a hit


def relative_scores(scores: Array, top: int) -> Array:
    """Each user's scores in units of the spread of their top ones, so that no shift or scale of a model matters."""
    scores = scores.astype(float) - scores[:, :1]
    known = ~np.isnan(scores[:, :top])
    count = np.maximum(1, known.sum(axis=1, keepdims=True))
    scores -= scores[:, :top].sum(axis=1, keepdims=True, where=known) / count
    spread = np.sqrt((scores[:, :top] ** 2).sum(axis=1, keepdims=True, where=known) / count)
    return ratio(scores, spread, otherwise=0)


def order_features(requests: Requests, learnt: Learnt) -> list[Array]:
    """The rank, the score, and the size and popularity of the history. Each broadcasts to users x candidates."""
    return [
        np.log(np.arange(requests.items.shape[1]) + learnt["rank_shift"])[None],
        np.arcsinh(relative_scores(requests.scores, int(learnt["top"]))),
        np.log(np.maximum(requests.history_sizes, 1) / learnt["usual_size"])[:, None],
        requests.history_mean(learnt["popularity"])[:, None],
    ]


def item_features(requests: Requests, learnt: Learnt, loops: "Loops") -> list[Array]:
    """An item's popularity, ratings and trend, and how well it goes with the history."""
    tables = learnt["neighbours"], learnt["closeness"], learnt["vector"], float(learnt["taste_length"])
    items = np.ascontiguousarray(requests.items)
    reached, near, alike = loops.affinities(items, requests.starts, requests.owned, *tables)
    unit = learnt["usual_closeness"] * learnt["usual_size"]
    return [
        *(learnt[name][items] for name in ("popularity", "loved", "trend")),
        np.log(reached / unit + learnt["least_closeness"]),
        np.log(near / unit + learnt["least_closeness"]),
        alike / (learnt["taste_length"] * learnt["vector_length"]),
    ]


def standardised(features: Sequence[Array], ranges: Array) -> Array:
    """With a 1 before them. A feature that is not known counts as average.

    `ranges` has each feature's mean and deviation, and the limits that it was fitted within.
    """
    terms = np.ones((ranges.shape[1] + 1, *np.broadcast(*features).shape))
    scaled = terms[1:]
    for at in range(len(scaled)):
        scaled[at] = features[at]
    mean, deviation, low, high = ranges.reshape(4, -1, *[1] * (terms.ndim - 1))
    np.clip(scaled, low, high, out=scaled)
    scaled -= mean
    scaled /= deviation
    scaled[np.isnan(scaled)] = 0
    return terms


def quadratic(features: Sequence[Array], ranges: Array, coefficients: Array) -> Array:
    """A function of the standardised features and their pairwise products."""
    terms = standardised(features, ranges)
    flat = terms.reshape(len(terms), -1)
    return np.asarray(np.einsum("ij,ij->j", coefficients @ flat, flat).reshape(terms.shape[1:]))


def chances(requests: Requests, learnt: Learnt, loops: "Loops") -> Array:
    """Users x candidates; NaN in empty places."""
    features = order_features(requests, learnt)
    keeps_order = learnt["ranges"].shape[1] <= OF_THE_ORDER
    if not keeps_order:
        features += item_features(requests, learnt, loops)
    log_odds = quadratic(features, learnt["ranges"], learnt["coefficients"])
    if keeps_order:
        log_odds = np.sort(np.where(requests.filled, log_odds, -np.inf))[:, ::-1]
    odds = np.exp(log_odds.clip(-learnt["most_log_odds"], learnt["most_log_odds"]))
    return np.where(requests.filled, odds / (1 + odds), np.nan).astype(np.float32)


def tastes(requests: Requests, learnt: Learnt) -> Array:
    """For each user, 0 for niche, 1 for diverse or new, and 2 for blockbuster."""
    by_popularity = np.searchsorted(learnt["taste_limits"], requests.history_mean(learnt["ratings"]), side="right")
    return np.where(requests.history_sizes > 0, by_popularity, DIVERSE)


def strengths(learnt: Learnt) -> Array:
    """For each taste; NaN for one whose lists stay."""
    limits = [learnt[taste] for taste in TASTES]
    numbers = [{"any": np.inf, "off": np.nan}.get(limit, limit) for limit in limits]
    return np.asarray(np.minimum(learnt["strength"], np.array(numbers, dtype=float)))


# The re-rankers. Each chooses n places, and no more than there are candidates.


def worth(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    taste = tastes(requests, learnt)
    worths = chances(requests, learnt, loops) * learnt["weight"][requests.items, taste[:, None]]
    stays = np.isnan(strengths(learnt))[taste] | (requests.history_sizes == 0)  # no budget covers new users
    if stays.any():
        worths[stays] = np.where(requests.filled[stays], 1 / np.arange(1, worths.shape[1] + 1), np.nan)
    return Choice(loops.best(worths, n), worths)


def portable(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    products = learnt["rank_factor"][: requests.items.shape[1]] * learnt["item_factor"][requests.items].astype(float)
    products[~requests.filled] = np.nan
    return Choice(loops.best(products, n), products)


def worth_of_version_2(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    """A list has the highest sum of each item's value x its place's discount, less strength x each item's price."""
    of_items = [learnt[name][requests.items] for name in ("popularity", "loved", "favour")]
    logs = quadratic([*order_features(requests, learnt), *of_items], learnt["ranges"], learnt["weights"])
    worths = np.exp(logs.clip(-30, 10))
    if learnt["ranges"].shape[1] <= OF_THE_ORDER:
        worths = np.minimum.accumulate(worths, axis=1)
    values = np.where(requests.filled, worths, 0).astype(np.float32) * learnt["hit_weight"][requests.items]
    order = np.argsort(-values, axis=1, kind="stable")
    best = np.take_along_axis(values, order[:, :n], axis=1).mean(axis=1, keepdims=True)
    values = (values / np.sqrt(np.maximum(best, 1e-30))).astype(np.float32)
    strength = strengths(learnt)[tastes(requests, learnt)]
    prices = np.nan_to_num(strength)[:, None] * learnt["price"][requests.items]
    places = loops.priced_lists(values.astype(float), prices, order, requests.sizes, discounts(n))
    stays = np.isnan(strength)[:, None]
    return Choice(np.where(stays, of_the_model(requests, n).places, places), np.where(stays, requests.scores, values))


def discount(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    popularity = requests.scaled(np.log1p(learnt["popularity"][requests.items]))
    return _in_the_models_order(loops.best(requests.scaled_scores - learnt["strength"] * popularity, n))


def gems(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    return _in_the_models_order(loops.best(_mixed(requests.scaled_scores, learnt["bonus"][requests.items], learnt), n))


def exposure(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    return _in_the_models_order(loops.best(_mixed(requests.scaled_scores, -learnt["price"][requests.items], learnt), n))


def xquad(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    def bonus(wanted: Array, held: Array, size: int) -> Array:
        return np.asarray(wanted * (1 - held / max(1, size)) ** (size if learnt["form"] == "product" else 1))

    return _balanced(requests, learnt, n, 2, bonus)


def calibrated(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    def bonus(wanted: Array, held: Array, size: int) -> Array:
        return -jensen_shannon(wanted[:, None], (held[:, None] + np.eye(wanted.shape[1])) / (size + 1), loops)

    return _balanced(requests, learnt, n, 3, bonus)


def pba(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> Choice:
    scores, offsets = pba_offsets(requests, learnt, n, loops)
    return adjusted_choice(scores + offsets, n, loops)


def adjusted_choice(scores: Array, n: int, loops: "Loops") -> Choice:
    return Choice(loops.best(scores, n), scores.astype(np.float32))


def pba_offsets(requests: Requests, learnt: Learnt, n: int, loops: "Loops") -> tuple[Array, Array]:
    """The scores on the rating scale, and what is added to them."""
    pop = learnt["pop"]
    low, high = learnt["scale"]
    rated = learnt["ratings"] == "own" and requests.ratings is not None
    ratings = requests.ratings if rated else learnt["mean_rating"][requests.owned]
    user_bias = ratio(requests.history_sum(pop[requests.owned] * ratings), requests.history_sizes)
    # In single precision, so that ratings that were read from a file take the same path as the model's own.
    scores = requests.scores.astype(np.float32) if requests.rated else low + (high - low) * requests.scaled_scores
    users = scores.astype(float), pop[requests.items], np.where(np.isnan(user_bias), 0, requests.sizes), user_bias
    return users[0], loops.descend(*users, n, float(learnt["lambda"]), float(learnt["rate"]), int(learnt["steps"]))


def of_the_model(requests: Requests, n: int) -> Choice:
    return Choice(np.where(requests.filled[:, :n], np.arange(min(n, requests.items.shape[1])), EMPTY))


def _mixed(scores: Array, bonus: Array, learnt: Learnt) -> Array:
    return np.asarray((1 - learnt["strength"]) * scores + learnt["strength"] * bonus)


def _in_the_models_order(places: Array) -> Choice:
    return Choice(np.sort(places.astype(np.int32).view(np.uint32)).view(np.int32))  # unsigned, EMPTY sorts last


def _balanced(requests: Requests, learnt: Learnt, n: int, count: int, bonus: Callable[..., Array]) -> Choice:
    """Adds, n times, the candidate with the best mix of its score and its class's bonus.

    `bonus` gives users x classes, from the history's shares, the counts in the list so far, and its length.
    """
    users = np.arange(len(requests.items))[:, None]
    kinds = np.arange(count)
    width = requests.items.shape[1]
    wanted = np.nan_to_num(np.column_stack([requests.history_mean(learnt["class"] == kind) for kind in kinds]))
    # Only a class's best remaining candidate can be next, so each class is a queue of places.
    members = [requests.filled & (learnt["class"][requests.items] == kind) for kind in kinds]
    queues = np.stack([np.sort(np.where(member, np.arange(width), width))[:, :n] for member in members], axis=1)
    scores = np.pad(requests.scaled_scores, ((0, 0), (0, 1)))
    held = np.zeros(wanted.shape, dtype=int)
    chosen = np.empty((len(wanted), n), dtype=int)
    for size in range(n):
        places = queues[users, kinds, held]
        values = _mixed(scores[users, places], bonus(wanted, held, size), learnt)
        values[places == width] = -np.inf
        best = np.where(values == values.max(axis=1, keepdims=True), places, width).min(axis=1)
        held += (places == best[:, None]) & (places < width)
        chosen[:, size] = np.where(best < width, best, EMPTY)
    return _in_the_models_order(chosen)


RERANKERS = {one.__name__: one for one in (worth, portable, discount, gems, exposure, xquad, calibrated, pba)}
NESTING = (worth, portable)  # their longer lists start with their shorter ones


# The pages


def nearness(requests: Requests, learnt: Learnt) -> Array:
    """The relative scores, for floors. A trace of each user's history parts users whose scores are all alike."""
    trace = learnt["trace"] * np.sin(requests.history_sum(requests.owned))
    return np.asarray(relative_scores(requests.scores, int(learnt["top"])) + trace[:, None], dtype=np.float32)


def promotions(requests: Requests, floors: Learnt, loops: "Loops") -> Array:
    """For each user, the places of the candidates that floors put into their list; then EMPTY."""
    requests = requests.top(floors["depth"])
    groups = (floors["starts"], floors["groups"])
    return loops.promotions(requests.items, nearness(requests, floors), *groups, floors["thresholds"], floors["most"])


def pinned_in(requests: Requests, unknown: Array, keep_top: int) -> Array:
    """Users x candidates: those that keep their place. They are the first few, and the items that the fix lacks."""
    if not keep_top:
        return unknown
    return np.asarray(unknown | (requests.filled & (np.arange(unknown.shape[1]) < keep_top)))


def on_pages(
    chooses: Callable[[int], Choice],
    n: int,
    pages: Sequence[int],
    pinned: Array,
    promoted: Array | None,
    nests: bool,
    loops: "Loops",
) -> Choice:
    """One list for pages of these ascending lengths, each of which adds the re-ranker's best for its own length.

    A re-ranker that `nests` is asked only once. The `promoted` take the last places of the longest page.
    """
    longest = pages[-1]
    width = pinned.shape[1]
    lengths = [*pages, *range(2 * longest, min(n, width) + longest, longest)]
    fullest = chooses(lengths[-1])
    if nests and promoted is None and not pinned[:, : lengths[-1]].any():
        return Choice(fullest.places[:, :n], fullest.scores)
    places = np.empty((len(pinned), 0), dtype=np.int32)
    for length in lengths:
        choice = fullest if nests or length == lengths[-1] else chooses(length)
        places = loops.continued(places, choice.places.astype(np.int32), pinned, min(length, width))
        if length == longest and promoted is not None:
            places = loops.merged(places, promoted[:, :longest].copy())
    return Choice(places[:, :n], fullest.scores if promoted is None else None)


def among_all(choice: Choice, places: Array | None, requests: Requests) -> Choice:
    """A choice among some candidates, which had these `places`, as one among all of them. None stands for all."""
    if places is None:
        return choice
    chosen = np.where(choice.places == EMPTY, EMPTY, np.take_along_axis(places, choice.places, axis=1)).astype(np.int32)
    if choice.scores is None:
        return Choice(chosen)
    scores = np.full(places.shape, np.nan, dtype=choice.scores.dtype)
    np.put_along_axis(scores, places[:, : choice.scores.shape[1]], choice.scores, axis=1)
    return Choice(chosen, np.where(np.isnan(scores), requests.scores[:, : places.shape[1]], scores))


# The loops


def _best(values: Array, n: int) -> Array:
    """The places of each row's n highest values, without NaN; ties go to the earlier place."""
    places = np.argsort(-values, axis=1, kind="stable")[:, :n]
    return np.where(np.isnan(values[np.arange(len(values))[:, None], places]), EMPTY, places)


def _affinities(
    candidates: Array, starts: Array, owned: Array, nearest: Array, closeness: Array, vectors: Array, length: float
) -> Array:
    """Three tables of users x candidates, in whole numbers.

    They are a candidate's closeness to the user's items that have it as a neighbour, its closeness to the user's items
    among its own neighbours, and its vector's product with the sum of theirs, which is scaled to this length.
    """
    found = np.empty((3, *candidates.shape))
    for user, items in enumerate(candidates):
        history = owned[starts[user] : starts[user + 1]]
        column = np.zeros(len(nearest), dtype=np.int16)
        is_owned = np.zeros(len(nearest), dtype=bool)
        column[items] = np.arange(1, len(items) + 1)
        is_owned[history] = True
        columns = column.take(nearest.take(history, axis=0))
        reached = np.bincount(columns.ravel(), closeness.take(history, axis=0).ravel(), len(items) + 1)
        taste = vectors.take(history, axis=0).sum(axis=0, dtype=np.int32).astype(float)
        found[0, user] = reached[column[items]]
        found[1, user] = (closeness.take(items, axis=0) * is_owned.take(nearest.take(items, axis=0))).sum(axis=1)
        found[2, user] = vectors.take(items, axis=0) @ np.rint(taste * (length / max(1, np.sqrt(taste @ taste))))
    return found


def _weighted_logs(shares: Array) -> Array:
    """The last bit decides ties between lists, and that of NumPy's log2 varies by version."""
    terms = np.empty_like(shares)
    for at, share in enumerate(shares):
        terms[at] = share * math.log2(share if share > 0 else 1.0)
    return terms


def _continued(start: Array, more: Array, pinned: Array, length: int) -> Array:
    """Each row of `start`, and then those of `more` that it lacks. A pinned candidate keeps its own place."""
    places = np.full((len(start), length), EMPTY, np.int32)
    taken_by = np.full(pinned.shape[1], -1)
    for user in range(len(start)):
        count = at = 0
        for place in start[user]:
            if place != EMPTY:
                places[user, count] = place
                taken_by[place] = user
                count += 1
        while count < length:
            place = count
            if not pinned[user, place] or taken_by[place] == user:
                while at < more.shape[1] and more[user, at] != EMPTY:
                    if not pinned[user, more[user, at]] and taken_by[more[user, at]] != user:
                        break
                    at += 1
                place = more[user, at] if at < more.shape[1] else EMPTY
            if place == EMPTY:  # nothing else is left, so the pinned ones move up
                left = np.flatnonzero(pinned[user] & (taken_by != user))
                if not len(left):
                    break
                place = left[0]
            places[user, count] = place
            taken_by[place] = user
            count += 1
    return places


def _promotions(items: Array, nearness: Array, indptr: Array, groups: Array, thresholds: Array, most: int) -> Array:
    """Each user's best candidate of each group whose threshold it passes, for the first so many groups."""
    promoted = np.full((len(items), most), EMPTY, np.int32)
    first_groups = np.empty(most, np.int64)
    for user in range(len(items)):
        count = 0
        for place in range(items.shape[1]):
            item = items[user, place]
            for group in groups[indptr[item] : indptr[item + 1]] if item != EMPTY else groups[:0]:
                if nearness[user, place] < thresholds[group] or (first_groups[:count] == group).any():
                    continue
                if count < most or group < first_groups[most - 1]:
                    at = min(count, most - 1)
                    while at and first_groups[at - 1] > group:
                        first_groups[at] = first_groups[at - 1]
                        promoted[user, at] = promoted[user, at - 1]
                        at -= 1
                    first_groups[at] = group
                    promoted[user, at] = place
                    count = min(count + 1, most)
    return promoted


def _merged(places: Array, promotions: Array) -> Array:
    """The promoted items take the last places that hold no promoted item."""
    n = places.shape[1]
    for user in range(len(places)):
        listed = places[user]
        promoted = promotions[user]
        for wanted in promoted:
            if wanted == EMPTY or (listed == wanted).any():
                continue
            last = n - 1
            while last > 0 and listed[last] != EMPTY and (promoted == listed[last]).any():
                last -= 1
            while last > 0 and listed[last - 1] == EMPTY:
                last -= 1
            listed[last] = wanted
    return places


def _priced_lists(values: Array, prices: Array, order: Array, sizes: Array, discount: Array) -> Array:
    """Whatever is chosen is best shown by falling value, so candidates are offered in that order.

    `gains[k]` is how much the best list of k + 1 items so far is worth more than the best of k, and `added[k]` is
    the candidate that it has more. A newcomer that improves the best list of one length improves all longer ones
    too, so it is placed as in an insertion sort. The result is exact.
    """
    n = len(discount)
    out = np.full((len(values), n), EMPTY, np.int32)
    gains = np.empty(n)
    added = np.zeros(n, np.int64)
    for user in range(len(values)):
        length = min(n, sizes[user])
        gains[:] = -np.inf
        for step in range(sizes[user]):
            at = order[user, step]
            value = values[user, at]
            price = prices[user, at]
            if value * discount[n - 1] - price > gains[n - 1]:
                place = min(step, n - 1)
                while place and value * discount[place - 1] - price > gains[place - 1]:
                    gains[place] = gains[place - 1] + value * (discount[place] - discount[place - 1])
                    added[place] = added[place - 1]
                    place -= 1
                gains[place] = value * discount[place] - price
                added[place] = step
            elif value * discount[n - 1] <= gains[n - 1]:
                break  # no later candidate can get in, even if it is free
        for one in range(length):
            place = 0
            for other in range(length):
                place += added[other] < added[one]
            out[user, place] = order[user, added[one]]
    return out


def _descend(
    scores: Array, pop: Array, sizes: Array, user_bias: Array, n: int, penalty: float, rate: float, steps: int
) -> Array:
    """A user's candidates are kept with the list first. The paper's step size absorbs the gradient's factor 2."""
    offsets = np.zeros(scores.shape)
    decay = 1 - rate * penalty
    for user in range(len(scores)):
        size = sizes[user]
        length = min(n, sizes[user])
        score = scores[user].copy()
        weights = pop[user] / length
        x = np.zeros(size)
        order = np.arange(size)
        reach = min(length + 1, size)  # no candidate from here on has been in the list, or next to it
        for _ in range(steps if size else 0):
            error = -user_bias[user]
            for at in range(length):
                error += (score[at] + x[at]) * weights[at]
            for at in range(reach):
                x[at] *= decay
            for at in range(length):
                x[at] -= rate * error * weights[at]
            while True:  # swap the list's worst for the best outside it, while that is better
                worst = 0
                lowest = np.inf
                for at in range(length):
                    if score[at] + x[at] < lowest:
                        worst = at
                        lowest = score[at] + x[at]
                best = worst
                highest = lowest
                for at in range(length, reach):
                    if score[at] + x[at] > highest:
                        best = at
                        highest = score[at] + x[at]
                if best == worst:
                    break
                score[worst], score[best] = score[best], score[worst]
                weights[worst], weights[best] = weights[best], weights[worst]
                x[worst], x[best] = x[best], x[worst]
                order[worst], order[best] = order[best], order[worst]
                reach = min(size, max(reach, order[worst] + 2))
        for at in range(size):
            offsets[user, order[at]] = x[at]
    return offsets


@dataclass(frozen=True)
class Loops:
    """The steps that NumPy cannot do for many users at once. The package puts compiled ones in their place."""

    best: Callable[..., Array] = _best
    affinities: Callable[..., Array] = _affinities
    weighted_logs: Callable[..., Array] = _weighted_logs
    continued: Callable[..., Array] = _continued
    promotions: Callable[..., Array] = _promotions
    merged: Callable[..., Array] = _merged
    priced_lists: Callable[..., Array] = _priced_lists
    descend: Callable[..., Array] = _descend


# The fix


class Fix:
    """A fitted fix. It knows about items only, never changes, and may be shared between threads.

    >>> Fix.load({"version": 2, "top_n": 3}).rerank(["a", "b", "c"], [0.1, float("nan"), 0.9])
    ['c', 'a', 'b']
    """

    error: ClassVar[type[Exception]] = ValueError  # for a damaged setting or a wrong request
    loops: ClassVar[Loops] = Loops()

    def __init__(self, setting: Mapping[str, Any]) -> None:
        """Use `load`, which also checks that it works."""
        self.setting = {key: value for key, value in setting.items() if key != "learnt"}
        self.top_n = _whole(setting.get("top_n", 10), 1, 1000)
        self.pages = sorted({_whole(length, 1, 1000) for length in setting.get("pages", ())})
        self.keep_top = _whole(setting.get("keep_top", 0), 0, 1000)
        stored = setting.get("learnt")
        spec = setting.get("rerank")
        self.is_fitted = bool(stored) or spec is None  # not so for version 1, or with a plug-in
        self.item_ids: list[str] = list(stored["items"]) if stored else []
        self._numbers = {name: number for number, name in enumerate(self.item_ids)}
        if len(self._numbers) < len(self.item_ids) or not all(isinstance(name, str) for name in self.item_ids):
            raise ValueError("the items need different texts for ids")
        self.parameters = _parameters(setting) if stored else {}
        self.learnt: Learnt = _learnt(setting, self.parameters, len(self.item_ids)) if stored else {}
        self.floors = (
            _floors(stored["floors"], self.learnt, len(self.item_ids)) if stored and "floors" in stored else None
        )
        self._reranker = RERANKERS[spec.partition(":")[0]] if stored and spec else None
        if self._reranker is worth and setting["version"] == 2:
            self._reranker = worth_of_version_2
        self._depth = _whole(self.learnt["candidates"], 1 + self.keep_top, 10_000) if self._reranker else self.top_n

    def __repr__(self) -> str:
        return f"<Fix {self.setting.get('rerank') or self.setting.get('algorithm') or 'that changes nothing'}>"

    @classmethod
    def load(cls, source: str | Path | Mapping[str, Any]) -> Self:
        """Read and check a `setting.json`, or the same as a dictionary. Nothing in it is imported or run."""
        try:
            setting = dict(
                source if isinstance(source, Mapping) else json.loads(Path(source).expanduser().read_bytes())
            )
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise cls.error(f"cannot read the setting {source}: {error}") from None
        if setting.get("version") not in (1, 2, VERSION):
            raise cls.error(
                f"the setting has version {setting.get('version')}; this code reads versions 1 to {VERSION}"
            )
        try:
            fix = cls(setting)
            fix._try_out()
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise cls.error(f"the setting is damaged ({error!r:.200}); run mitigate again") from None
        return fix

    @property
    def candidates(self) -> int:
        """How many of a user's best items it was fitted to choose from."""
        return max(self._depth, int(self.floors["depth"])) if self.floors else self._depth

    @property
    def changes_lists(self) -> bool:
        return bool(self._reranker or self.floors)

    def rerank(
        self,
        items: Iterable[Id],
        scores: ArrayLike | Iterable[float],
        history: Iterable[object] = (),
        top_n: int | None = None,
    ) -> list[Id]:
        """The ids to show for one request, best first.

        items: The candidates' ids, in any order. One that the fix does not know keeps its place.
        scores: The model's score for each. A candidate without a finite score only fills up a list that is too short.
        history: The ids of the items that the user has; none for a new user, whose list `worth` leaves as it is.
        top_n: The list's length, if not the one that the fix was chosen for.
        """
        if not self.is_fitted:
            raise self.error(
                "this setting holds nothing that was learnt, so only recommend --setting applies it; if it is of "
                "version 1, run mitigate again, and if it names a plug-in, call that class's own rerank"
            )
        try:
            n = self.top_n if top_n is None else _whole(top_n, 1, math.inf)
            ids = _listed(items)
            owned = _listed(history)
            values = _as_scores(_listed(scores))
        except (TypeError, ValueError) as error:
            raise self.error(f"a request needs lists of ids and of scores, and a top_n from 1: {error}") from None
        if values.shape != (len(ids),):
            raise self.error(f"there are {len(ids)} items, but the scores have the shape {values.shape}")
        values[~np.isfinite(values) | (values <= MASKED)] = np.nan
        names = self._names(ids)
        best = dict[str | None, int]()  # each different id's best row, in order
        for row in np.argsort(-values, kind="stable").tolist():
            best.setdefault(names[row], row)
        best.pop(None, None)
        if PADDING in best and PADDING not in self._numbers and np.isnan(values[best[PADDING]]):
            del best[PADDING]
        rows = np.fromiter(best.values(), int, len(best))
        scored = int(np.count_nonzero(~np.isnan(values[rows])))
        places = list(range(min(n, scored)))
        if self.changes_lists and scored:
            mine = np.sort(self.numbered(set(self._names(owned)) - {None}))
            candidates = self.numbered(list(best)[:scored])[None], values[rows[None, :scored]]
            request = Requests(*candidates, np.array([0, len(mine)], dtype=np.int32), mine)
            with np.errstate(all="ignore"):
                chosen = self.choose(request, n).places[0]
            places = chosen[chosen != EMPTY].tolist()
        if len(places) < n:
            listed = set(places)
            places += [place for place in range(min(len(rows), 2 * n)) if place not in listed]
        return [ids[row] for row in rows[places[:n]].tolist()]

    def numbered(self, names: Iterable[str | None]) -> Array:
        """All ids that it does not have get the number after the last."""
        find = self._numbers.get
        unknown = len(self._numbers)
        return np.array([find(name, unknown) for name in names], dtype=np.int32)  # type: ignore[arg-type]

    def choose(self, requests: Requests, n: int, loops: Loops | None = None) -> Choice:
        """For many users at once. Each row depends on its own user alone."""
        loops = loops or self.loops
        requests = replace(requests, rated=bool(self.setting.get("rated")))
        promoted = promotions(requests, self.floors, loops) if self.floors else None
        requests = requests.top(max(n, self.candidates))
        unknown = requests.filled & ~self.learnt["is_known"][requests.items] if self.pages else None
        offered = requests
        places = None
        if unknown is not None and unknown.any():
            offered, places = requests.only(requests.filled & ~unknown)

        def chooses(length: int) -> Choice:
            if self._reranker is None:
                return of_the_model(requests, length)
            some = offered.top(self._depth)
            choice = self._reranker(some, self.learnt, min(length, some.items.shape[1]), loops)
            return among_all(choice, places, requests)

        if unknown is not None:
            nests = self._reranker is None or self._reranker in NESTING
            pinned = pinned_in(requests, unknown, self.keep_top)
            return on_pages(chooses, n, self.pages, pinned, promoted, nests, loops)
        choice = chooses(n)  # in version 2, each length has its own list
        if promoted is None:
            return choice
        return Choice(loops.merged(choice.places.astype(np.int32), promoted[:, : choice.places.shape[1]].copy()))

    def _names(self, ids: list[Any]) -> list[str | None]:
        """As text, or None for a missing value. A pandas column with one of those holds the id 7 as 7.0."""
        if set(map(type, ids)) <= {str, int}:
            return list(map(str, ids))
        return list(map(self._name, ids))

    def _name(self, value: object) -> str | None:
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        if isinstance(value, str) or text in self._numbers:
            return text
        if isinstance(value, float | np.floating) and float(value).is_integer():
            return str(int(value))
        return None if text in MISSING else text

    def _try_out(self) -> None:
        """With the plain loops, which check every index."""
        if self.changes_lists:
            items = np.minimum(np.arange(3, dtype=np.int32), len(self.item_ids))
            request = Requests(items[None], np.array([[3.0, 2.0, 1.0]]), np.array([0, 1]), items[:1])
            with np.errstate(all="ignore"):
                self.choose(request, 2, Loops())


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | bytes):
        raise TypeError("one text is no list")
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _as_scores(values: list[Any]) -> Array:
    """With NaN for a missing value of pandas, which is no number."""
    if not set(map(type, values)) <= {float, int, np.float32, np.float64}:
        values = [np.nan if str(value) in MISSING else value for value in values]
    return np.array(values, dtype=float)


def _whole(value: Any, low: int, high: float) -> int:
    if not low <= value <= high or value != int(value):
        raise ValueError(f"{value!r} is no whole number from {low} to {high}")
    return int(value)


def _array(name: str, stored: Any, most: float = LARGEST) -> Array:
    """A large table is stored as its bytes."""
    if isinstance(stored, Mapping):
        stored = np.frombuffer(base64.b64decode(stored["base64"]), stored["type"]).reshape(stored["shape"]).copy()
    values = np.asarray(stored)
    if values.dtype.kind not in "biuf" or not -most <= values.min(initial=0) <= values.max(initial=0) <= most:
        raise ValueError(f"{name} holds something other than ordinary numbers")
    return values


def _parameters(setting: Mapping[str, Any]) -> dict[str, Any]:
    if setting["version"] == VERSION:
        return dict(setting["learnt"]["parameters"])
    name, _, pairs = (setting.get("rerank") or "").partition(":")
    given = dict(pair.split("=") for pair in pairs.split(",") if pair)
    numbers = {key: value if value.replace("_", "").isalpha() else float(value) for key, value in given.items()}
    return DEFAULTS_OF_VERSION_2[name] | numbers if name else {}


def _learnt(setting: Mapping[str, Any], parameters: Mapping[str, Any], n_items: int) -> Learnt:
    stored = setting["learnt"]
    constants = stored["constants"] if setting["version"] == VERSION else CONSTANTS
    arrays = {name: _array(name, values) for name, values in stored["per_item"].items()}
    shapes = dict.fromkeys(arrays, (n_items + 1,)) | {"weight": (n_items + 1, 3), "taste_limits": (2,), "scale": (2,)}
    for name, like in (("neighbours", "neighbours"), ("closeness", "neighbours"), ("vector", "vector")):
        if name in arrays:
            shapes[name] = (n_items + 1, arrays[like].shape[1])
    shapes |= {"usual_size": (), "active_users": (), "rank_factor": (parameters.get("candidates", 0),)}
    for name, values in stored["numbers"].items():
        arrays[name] = _array(name, values, np.finfo(float).max if name == "taste_limits" else LARGEST)
    for name, values in arrays.items():
        if values.shape != shapes.get(name, values.shape) or values.dtype != TYPES.get(name, values.dtype):
            raise ValueError(f"{name} has the wrong shape or type")
    learnt = {name: constants[name] for name in CONSTANTS} | dict(parameters) | arrays
    _check_ranges(learnt, n_items, classes=3 if str(setting.get("rerank")).startswith("calibrated") else 2)
    return learnt


def _check_ranges(learnt: Learnt, n_items: int, classes: int) -> None:
    """Compiled loops check no index, so whatever serves as one is checked too."""
    positive = [*CONSTANTS, "usual_size", "weight", "hit_weight", "rank_factor", "item_factor"]
    ranges: dict[str, tuple[float, float]] = dict.fromkeys(positive, (1e-45, LARGEST))
    ranges |= {"top": (1, 10_000), "taste_length": (1, 2**14), "most_log_odds": (1, 80)}
    ranges |= {"neighbours": (0, n_items), "class": (0, classes - 1), "active_users": (0, LARGEST)}
    ranges |= {"strength": (0, 100), "lambda": (0, 10), "rate": (0, 0.1), "steps": (0, 100_000)}
    ranges |= {taste: (0, 100) for taste in TASTES if learnt.get(taste) not in ("any", "off")}
    for name, (low, high) in ranges.items():
        if name in learnt and not np.all((low <= learnt[name]) & (learnt[name] <= high)):
            raise ValueError(f"{name} is not from {low:g} to {high:g}")
    if "ranges" in learnt and not (learnt["ranges"][1] > 0).all():
        raise ValueError("a deviation is not positive")
    if "coefficients" in learnt and learnt["coefficients"].shape != (learnt["ranges"].shape[1] + 1,) * 2:
        raise ValueError("the coefficients are not those of the features")


def _floors(stored: Mapping[str, Any], learnt: Learnt, n_items: int) -> Learnt:
    """With each item's groups, which stand between its start and the next item's."""
    thresholds = _array("thresholds", stored["thresholds"], 1e30).astype(float)
    items, groups = (_array(name, stored[name]).astype(np.int64) for name in ("items", "groups"))
    if (thresholds.ndim, items.ndim, groups.shape) != (1, 1, items.shape):
        raise ValueError("the floors have the wrong shape")
    if ((items < 0) | (items > n_items) | (groups < 0) | (groups >= len(thresholds))).any():
        raise ValueError("a floor names an item or a group that is not there")
    order = np.lexsort((groups, items))
    return {name: learnt[name] for name in CONSTANTS} | {
        "starts": np.searchsorted(items[order], np.arange(n_items + 2)),
        "groups": groups[order],
        "thresholds": thresholds,
        "most": _whole(stored["most"], 1, 1000),
        "depth": _whole(stored["depth"], 1, math.inf),
    }
