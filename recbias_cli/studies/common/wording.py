"""Numbers, metrics and groups as a person would say them."""

import re
from collections.abc import Sequence

from recbias_cli.data.groupings import NONE, Grouping
from recbias_cli.output.labels import label_of

LONGEST_NAME = 40
RANGE = re.compile(r"(-?[\d.e+-]+) to (-?[\d.e+-]+)")  # the label of a bin
TASTES = {
    "niche": "users with niche tastes",
    "diverse": "users with diverse tastes",
    "blockbuster": "users with blockbuster tastes",
}
METRICS = {
    "hits": "the number of hits",
    "precision_all": "precision",
    "recall_all": "recall",
    "f1_all": "the blend of precision and recall",
    "ndcg_all": "accuracy",
    "mrr": "the prominence of the first hit",
    "head_recall": "the recall of popular items",
    "tail_recall": "the recall of less popular items",
    "items_hit": "the number of different items chosen",
    "tail_hits": "the number of hits on less popular items",
    "hit_gini": "the concentration of the hits",
    "avg_popularity": "the popularity of the picks",
    "weighted_popularity": "the popularity of the picks by position",
    "top_blockbusters": "the bestsellers' share of the top three places",
    "popularity_lift": "the gap in popularity between picks and histories",
    "novelty": "the novelty of the picks",
    "tail_share": "the less popular items' share of the picks",
    "weighted_tail_share": "the less popular items' share by position",
    "tail_items": "the number of less popular items shown",
    "items_recommended": "the number of different items shown",
    "catalogue_share": "the share of the catalogue shown",
    "gini": "the concentration of the showings",
    "gini_binned": "the concentration over bands of items",
    "weighted_gini": "the concentration by position",
    "entropy": "the spread of the showings",
    "list_overlap": "the overlap between users' lists",
    "diversity": "the variety within a list",
    "ilbu": "the sameness of popularity within a list",
    "upd": "the mismatch with users' liking for popular items",
    "pop_rsp": "the gap in showings between popular and other items",
    "pop_reo": "the gap in recall between popular and other items",
}
BY_COLUMN = {
    "gini": "the concentration of the showings by {}",
    "coverage": "the share of groups shown by {}",
    "hit_gini": "the concentration of the hits by {}",
    "gap": "the gap in accuracy by {}",
}


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 or share == 0 else f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def change_in_words(change: float) -> str:
    """Of a relative change."""
    if change >= 1:
        return f"{change + 1:.{int(change < 9)}f} times as high"
    return f"{percent(abs(change))} {'higher' if change > 0 else 'lower'}" if change else "unchanged"


def listed(parts: Sequence[str], most: int | None = None) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    if most and len(parts) > most:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def metric_in_words(name: str) -> str:
    """A noun in the singular, without jargon. A metric that has none here goes by its label."""
    prefix, _, column = name.partition("_by_")
    if column and prefix in BY_COLUMN:
        return BY_COLUMN[prefix].format(column_in_words(column))
    return METRICS.get(name) or label_of(name).lower()


def column_in_words(name: str) -> str:
    """`unit_price` and `UnitPrice` are `unit price`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).split()
    return short(" ".join(word if word.isupper() and len(word) <= 3 else word.lower() for word in words))


def group_in_words(grouping: Grouping, label: str) -> str:
    """In the plural, as in `items whose price is between 1 and 5`."""
    column = column_in_words(grouping.name)
    members = f"{grouping.of}s"
    if label == NONE:
        return f"{members} with no {column}"
    value = f"between {ends[1]} and {ends[2]}" if (ends := RANGE.fullmatch(label)) else short(label)
    if re.match("(is|has|in|on|can) ", column):
        return f'{members} for which "{column}" is {value}'
    if re.search("[^sui]s$", column):
        verb = "include" if grouping.groups.members.nnz > grouping.groups.members.shape[0] else "are"
        return f"{members} whose {column} {verb} {value}"
    return f"{members} whose {column} is {value}"
