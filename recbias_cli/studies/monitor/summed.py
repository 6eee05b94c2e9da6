"""A log after both readings, and the metrics of any slices of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from recbias_cli.data.dataset import Dataset
from recbias_cli.data.groupings import Grouping, group_by_all
from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.metrics.intervals import PARTS
from recbias_cli.metrics.shown import Protocol
from recbias_cli.metrics.tally import Tally
from recbias_cli.numerics import Array
from recbias_cli.reading.fingerprints import of_texts
from recbias_cli.reading.impressions import Layout
from recbias_cli.reading.pieces import Piece
from recbias_cli.settings import Setup
from recbias_cli.studies.monitor import samples
from recbias_cli.studies.monitor.catalogue import catalogue, with_popularity
from recbias_cli.studies.monitor.measures import BY_PLACE, OF_POPULARITY, Measure, is_of_clicks, measures_for
from recbias_cli.studies.monitor.samples import Contrast
from recbias_cli.studies.monitor.sums import Plan, Sums, add_up, sliced
from recbias_cli.studies.monitor.traffic import MOST_ARMS, Traffic
from recbias_cli.studies.monitor.user_groups import UserGroups, kinds_of

ENOUGH_CLICKS = 100


@dataclass(frozen=True, eq=False)
class Summed:
    layout: Layout
    traffic: Traffic
    sums: Sums  # a slice's mark has the bits of the contrasts that keep it
    by_place: Sums
    of_users: Sequence[UserGroups]
    contrasts: Mapping[Contrast, int]  # how many units each keeps on a side
    dataset: Dataset  # the catalogue, and the items' popularity
    groupings: Sequence[Grouping]
    protocol: Protocol
    measures: Mapping[str, Measure]
    judged_from: int  # the first period whose showings had no part in the popularity

    @property
    def data(self) -> Ratings:
        return self.dataset.log

    @property
    def has_clicks(self) -> bool:
        return "click" in self.layout.roles or self.traffic.clicked_rows is not None

    @property
    def headlines(self) -> list[Contrast]:
        """Each arm against the control over all periods; or with one arm, the latest period against earlier ones."""
        judged = None if len(self.traffic.arms) > 1 else max(1, self.traffic.latest)
        return [one for one in self.contrasts if one.period == judged]

    def can_measure(self, name: str) -> bool:
        return (
            (self.has_clicks or not is_of_clicks(name))
            and (self.layout.has_places or name not in BY_PLACE)
            and (self.layout.has_requests or name != "list_overlap")
            and (self.judged_from < self.traffic.n_periods or name not in OF_POPULARITY)
        )

    def slices_in(self, cells: range) -> pd.DataFrame:
        slices = self.sums.slices
        return slices[slices["cell"].between(cells.start, cells.stop - 1)]

    def values(self, sums: Sums, slices: pd.DataFrame, names: Sequence[str], jackknife: bool = False) -> pd.DataFrame:
        """A column for each metric, NaN where it cannot be measured. With `jackknife`, as `Estimate` has them."""
        later = slices[slices["cell"] % self.traffic.n_periods >= self.judged_from]
        known = list(filter(self.can_measure, names))
        apart = [name for name in known if name in OF_POPULARITY and len(later) < len(slices)]
        columns: dict[str, Array] = {}
        for chosen, some in ((slices, [name for name in known if name not in apart]), (later, apart)):
            if some and len(chosen):
                table = self.replicates(sums, chosen, partial(self._measure, some), jackknife)
                columns |= dict(zip(some, table.T, strict=True))
        return pd.DataFrame(columns, index=range(1 + PARTS * jackknife), columns=list(names), dtype=float)

    def replicates(self, sums: Sums, slices: pd.DataFrame, measure: Callable[[Tally], Array], jackknife: bool) -> Array:
        """A row for all of the slices; with `jackknife`, then one without each part."""
        counts = sums.by_item(slices)
        requests = int(slices["requests"].sum())
        rows = [measure(Tally(self.data, self.protocol, requests, *counts))]
        for part in range(PARTS * jackknife):
            left_out = slices[slices["part"] == part]
            rest = counts - sums.by_item(left_out)
            rows.append(measure(Tally(self.data, self.protocol, requests - int(left_out["requests"].sum()), *rest)))
        return np.array(rows)

    def _measure(self, names: Sequence[str], tally: Tally) -> Array:
        return np.array([self.measures[name](tally) for name in names], dtype=float)


def sum_up(layout: Layout, pieces: Sequence[Piece], traffic: Traffic, setup: Setup, columns: Sequence[str]) -> Summed:
    """`columns` are those to group by."""
    dataset, item_ids = catalogue(setup, layout, pieces, traffic)
    groupings = group_by_all(dataset, columns)
    protocol = Protocol(len(traffic.places), None, setup.gini_bin, setup.gini_normalise, True, setup.attention_curve)
    marks, contrasts = samples.marks(traffic, list(samples.contrasts(traffic)))
    kinds = {one.name: kinds_of(one, traffic) for one in groupings if one.of == "user"}
    slicings = [sliced(traffic, marks)]
    for of_units, _ in kinds.values():
        of_days = marks.astype(int) % (1 << len(traffic.arms)) if len(traffic.arms) > 1 else 0  # see `Contrast.days`
        slicings.append(sliced(traffic, of_units.astype(int)[traffic.units] << MOST_ARMS | of_days))
    spellings, firsts = np.unique(of_texts(traffic.item_ids), return_index=True)
    plan = Plan(
        layout=layout,
        keys=traffic.keys,
        arms=(traffic.cells // traffic.n_periods).astype(np.int8)[traffic.request_of_key],
        slicings=[of_keys for _, of_keys in slicings],
        spellings=spellings,
        items=positions(item_ids, dataset.log.item_ids).astype(np.int64)[firsts],
        n_items=dataset.log.n_items,
        first_place=traffic.places.start,
        attention=protocol.place_weights.astype(float),
        clicked_rows=traffic.clicked_rows,
    )
    del marks
    pa.default_memory_pool().release_unused()
    sums, *user_sums, by_place = add_up(plan, [slices for slices, _ in slicings], pieces, setup)
    of_users = [UserGroups(name, *kinds[name], found) for name, found in zip(kinds, user_sums, strict=True)]
    judged_from = 0
    if not len(dataset.log):
        periods = sums.slices["cell"] % traffic.n_periods
        judged_from = _first_judged(np.bincount(periods, sums.slices["clicks"], traffic.n_periods), traffic.latest)
        _, clicks, _, _ = sums.by_item(sums.slices[periods < judged_from]) * (judged_from < traffic.n_periods)
        dataset = replace(dataset, log=with_popularity(dataset.log, clicks))
    measures = measures_for(groupings, dataset.log)
    return Summed(
        layout, traffic, sums, by_place, of_users, contrasts, dataset, groupings, protocol, measures, judged_from
    )


def _first_judged(clicks: Array, latest: int) -> int:
    """The first period with enough clicks before it to say what is popular, or else the latest if it has any."""
    before = np.cumsum(clicks) - clicks
    if not before[latest]:
        return len(clicks)
    return min(latest, int(np.searchsorted(before, ENOUGH_CLICKS)))
