"""The metrics that a log has, and what each of them needs."""

from collections.abc import Callable, Sequence
from functools import partial

from recbias_cli.data.groupings import Grouping
from recbias_cli.data.ratings import Ratings
from recbias_cli.metrics import bias, by_column, hits, places
from recbias_cli.metrics.registry import Value
from recbias_cli.metrics.tally import Shown
from recbias_cli.numerics import ratio

Measure = Callable[[Shown], Value]


def click_rate(shown: Shown) -> float:
    return float(ratio(shown.hits_by_item.sum(), shown.exposure.sum()))


MEASURES: dict[str, Measure] = {
    measure.__name__: measure
    for measure in (
        click_rate,
        *(bias.items_recommended, bias.catalogue_share, bias.gini, bias.gini_binned, bias.entropy, bias.list_overlap),
        *(bias.avg_popularity, bias.tail_share, bias.tail_items, bias.novelty),
        *(hits.hits, hits.items_hit, hits.tail_hits, hits.hit_gini),
        *(places.weighted_gini, places.weighted_tail_share, places.weighted_popularity, places.top_blockbusters),
    )
}
BY_PLACE = {"weighted_gini", "weighted_tail_share", "weighted_popularity", "top_blockbusters"}
MEANS = {"click_rate", "avg_popularity", "tail_share", "novelty", *BY_PLACE} - {
    "weighted_gini"
}  # no others stay level as traffic grows
OF_POPULARITY = {"tail_items", "tail_hits", *MEANS} - {"click_rate"}


def is_of_clicks(name: str) -> bool:
    return name in ("click_rate", "hits", "items_hit", "tail_hits") or name.startswith("hit_gini")


def measures_for(groupings: Sequence[Grouping], data: Ratings) -> dict[str, Measure]:
    by_columns = {
        f"{measure.__name__}_{grouping.name}": partial(measure, groups=grouping.within(data))
        for grouping in groupings
        for measure in (by_column.gini_by, by_column.coverage_by, by_column.hit_gini_by)
        if grouping.of == "item"
    }
    return MEASURES | by_columns
