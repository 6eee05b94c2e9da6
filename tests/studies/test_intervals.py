"""Every interval in every table stays inside what is possible."""

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.metrics.by_column import describe_metric
from recbias_cli.metrics.intervals import PARTS, Estimate, changes_table
from recbias_cli.metrics.registry import select


@pytest.mark.parametrize("seed", range(3))
def test_no_interval_leaves_its_range_and_a_small_group_has_none(seed):
    data = "synthetic:users=200,items=60,ratings=2400"
    shared = {"by": ["region", "segment", "supplier"], "holdout": 0.2, "seed": seed}
    audit = api.audit(api.Setup(data, ["random", "ease", "pop-rank"], **shared))
    fix = api.mitigate(api.Setup(data, "ease", **shared), method=["discount"], objective="gini", max_loss=0.9)
    ends_reached = 0
    for frame in [*audit.values(), *fix.values()]:
        for column in frame.filter(regex="_low$"):
            name = column.removesuffix("_low")
            rows = frame.query("metric != 'popularity_lift'") if "metric" in frame else frame
            rows = rows[rows[column].notna()]
            lowest, highest = (-1, np.inf) if name.endswith("change") else describe_metric(name).bounds
            lowest, highest = {"avg_rating": (1, 5), "items_recommended": (0, 60)}.get(name, (lowest, highest))
            ordered = np.broadcast_arrays(lowest, rows[column], rows[name], rows[f"{name}_high"], highest)
            assert (np.diff(ordered, axis=0) > -1e-9).all(), name
            assert "too_small" not in rows or not rows["too_small"].any()
            ends_reached += (rows[column] == lowest).sum()
    assert ends_reached and audit["by_region"]["too_small"].any()


def test_a_count_falls_by_at_most_all_of_it_but_a_lift_can_change_its_sign():
    before = Estimate(pd.DataFrame({"tail_hits": [4.0, 4, 1, 4], "popularity_lift": 0.5}))
    after = Estimate(pd.DataFrame({"tail_hits": [1.0, 0, 1, 1], "popularity_lift": -0.25}))
    table = changes_table(before, after, ("old", "new"), select(list(before.samples)))
    assert table[["change", "change_low"]].to_numpy().tolist() == [[-0.75, -1], [-1.5, -1.5]]


def test_a_rise_from_a_few_hits_is_no_possible_loss():
    parts = np.eye(PARTS)
    before, after = (
        Estimate(pd.DataFrame({"hits": [hits.sum(), *(hits.sum() - hits)]}))
        for hits in (parts[0] + parts[1], np.full(PARTS, 17.0))
    )
    [row] = changes_table(before, after, ("baseline", "value"), select(["hits"])).to_dict("records")
    assert row["change"] == 169 and 50 < row["change_low"] < 169 < row["change_high"]
