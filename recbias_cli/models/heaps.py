"""The best few of a stream of scored items, ties to the lower item. The worst that is kept stands first."""

from recbias_cli.numerics import Array, kernel


@kernel
def keep_best(items: Array, scores: Array, count: int, item: int, score: float) -> int:
    """Offer an item to a heap that holds `count` of at most len(items). Returns the new count."""
    if count == len(items):
        if _is_worse(items[0], scores[0], item, score):
            _sink(items, scores, count, item, score)
        return count
    place = count
    while place and _is_worse(item, score, items[(place - 1) // 2], scores[(place - 1) // 2]):
        parent = (place - 1) // 2
        items[place] = items[parent]
        scores[place] = scores[parent]
        place = parent
    items[place] = item
    scores[place] = score
    return count + 1


@kernel
def sort_best_first(items: Array, scores: Array, count: int) -> None:
    for last in range(count - 1, 0, -1):
        item = items[last]
        score = scores[last]
        items[last] = items[0]
        scores[last] = scores[0]
        _sink(items, scores, last, item, score)


@kernel
def _is_worse(item: int, score: float, other: int, other_score: float) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other))


@kernel
def _sink(items: Array, scores: Array, count: int, item: int, score: float) -> None:
    """Put an item in the first place, and let it sink to where it belongs."""
    place = 0
    while 2 * place + 1 < count:
        child = 2 * place + 1
        if child + 1 < count and _is_worse(items[child + 1], scores[child + 1], items[child], scores[child]):
            child += 1
        if not _is_worse(items[child], scores[child], item, score):
            break
        items[place] = items[child]
        scores[place] = scores[child]
        place = child
    items[place] = item
    scores[place] = score
