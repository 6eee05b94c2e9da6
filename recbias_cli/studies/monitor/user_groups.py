"""A log's sums for each group of a column of the users."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping, Groups
from recbias_cli.numerics import Array, stream
from recbias_cli.reading.fingerprints import of_texts
from recbias_cli.reading.impressions import IS_USER
from recbias_cli.running.totals import find
from recbias_cli.studies.monitor.sums import Sums
from recbias_cli.studies.monitor.traffic import MOST_ARMS, Traffic


def kinds_of(grouping: Grouping, traffic: Traffic) -> tuple[Array, Groups]:
    """Units that are in the same groups are of one kind. Returns each unit's kind, and the groups of the kinds."""
    members = grouping.groups.members
    _, examples, kinds = np.unique(members @ stream(0).random(members.shape[1]), return_index=True, return_inverse=True)
    prints = of_texts(grouping.ids) | IS_USER
    order = np.argsort(prints)
    rows = np.append(order, -1)[find(prints[order], traffic.unit_ids)]  # the last is for any other id
    return kinds[rows].astype(np.int32), Groups(grouping.groups.labels, members[examples])


@dataclass(frozen=True, eq=False)
class UserGroups:
    name: str
    kinds: Array  # of each unit
    groups: Groups  # of the kinds
    sums: Sums  # above the arms' bits, a slice's mark has its kind

    @property
    def slices(self) -> dict[str, pd.DataFrame]:
        """Of each group that has a request."""
        slices = self.sums.slices
        members = self.groups.members[slices["mark"].to_numpy() >> MOST_ARMS].tocsc()
        found = zip(self.groups.labels, np.split(members.indices, members.indptr[1:-1]), strict=True)
        return {label: slices.iloc[rows] for label, rows in found if len(rows)}

    def users_among(self, units: Array) -> dict[str, int]:
        counts = self.groups.sums(np.bincount(self.kinds[units], minlength=self.groups.members.shape[0]))
        return dict(zip(self.groups.labels, counts.astype(int), strict=True))
