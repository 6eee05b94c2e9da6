"""A synthetic log of impressions as Parquet parts, and DuckDB's sums of it: python impressions.py FOLDER [plain]."""

import sys
from pathlib import Path

REQUESTS_IN_A_PART, PLACES, ITEMS, WEEKS = 500_000, 10, 100_000, 8
MONDAY = 1_767_571_200

LOG = "(SELECT *, (timestamp - 345600) // 604800 AS week FROM read_parquet('{}/*.parquet'))"
TRAFFIC = """SELECT arm, week, count(DISTINCT request), count(DISTINCT "user") FROM {log}
    GROUP BY GROUPING SETS ((arm, week), (arm))"""
PLAIN = [TRAFFIC, "SELECT arm, week, item, count(*), sum(click) FROM {log} GROUP BY ALL"]
SAME = [  # what the intervals, the weighted metrics and the expected clicks need as well
    TRAFFIC,
    """SELECT arm, week, hash("user") % 20 AS part, item, count(*), sum(click), count_if(position <= 3),
    sum(1 / log2(position + 1)) FROM {log} GROUP BY ALL""",
    "SELECT arm, position, item, count(*), sum(click) FROM {log} GROUP BY ALL",
]


def write_log(folder: Path, rows: int) -> None:
    """Two arms over eight weeks, in order of time. A user makes five requests on average, and 3% are clicked."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import parquet

    rng, requests = np.random.default_rng(0), rows // PLACES
    chances = np.cumsum(np.arange(1, ITEMS + 1) ** -0.9)
    folder.mkdir(parents=True)
    for start in range(0, requests, REQUESTS_IN_A_PART):
        numbers = np.arange(start, min(start + REQUESTS_IN_A_PART, requests))
        users = (requests // 5 * rng.random(len(numbers)) ** 1.5).astype(np.int64)
        size = PLACES * len(numbers)
        columns = {
            "request": numbers.repeat(PLACES),
            "user": users.repeat(PLACES),
            "timestamp": (MONDAY + numbers * WEEKS * 604_800 // requests).repeat(PLACES),
            "arm": pa.array(["control", "fix"]).take((users % 2).repeat(PLACES)),
            "position": np.tile(np.arange(1, PLACES + 1, dtype=np.int32), len(numbers)),
            "item": np.searchsorted(chances, chances[-1] * rng.random(size)),
            "click": (rng.random(size) < 0.03).astype(np.int8),
        }
        parquet.write_table(pa.table(columns), folder / f"part-{start // REQUESTS_IN_A_PART:04}.parquet")


if __name__ == "__main__":
    import duckdb

    for number, query in enumerate(PLAIN if "plain" in sys.argv[2:] else SAME):
        duckdb.execute(f"CREATE TABLE sums_{number} AS {query.format(log=LOG.format(sys.argv[1]))}")
