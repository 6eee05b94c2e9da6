"""Synthetic data in a shop's shape: many items, few events each, and UUIDs for ids."""

import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

USERS, ITEMS, EVENTS = 300_000, 200_000, 3_000_000
TASTES = 50  # groups of users, each with favourites of its own
CANDIDATES = 100


def write_shop(folder: Path, share: float) -> None:
    """events.csv, heavy.csv with one more user who has half of the items, test.csv and candidates.csv."""
    rng, (n_users, n_items, events) = np.random.default_rng(0), (int(share * size) for size in (USERS, ITEMS, EVENTS))
    user_ids, item_ids = (
        pa.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(n)]) for n in (n_users + 1, n_items)
    )
    zipf = np.cumsum(1 / np.arange(1, n_items + 1))

    def items_for(users: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """A third of the ranks name the same item for everyone."""
        return np.where(ranks % 3, (ranks + 3 * 997 * (users % TASTES)) % (n_items - n_items % 3), ranks)

    def drawn(count: int) -> tuple[np.ndarray, np.ndarray]:
        activity = np.cumsum(np.random.default_rng(1).lognormal(size=n_users))
        users = np.searchsorted(activity, activity[-1] * rng.random(count))
        return users, items_for(users, np.searchsorted(zipf, zipf[-1] * rng.random(count)))

    def table(users: np.ndarray, items: np.ndarray, **more: np.ndarray) -> pa.Table:
        return pa.table({"user": user_ids.take(users), "item": item_ids.take(items), **more})

    plain, log = csv.WriteOptions(quoting_style="none", quoting_header="none"), table(*drawn(events))
    csv.write_csv(log, folder / "events.csv", plain)
    heavy = table(np.full(n_items // 2, n_users), rng.permutation(n_items)[: n_items // 2])
    csv.write_csv(pa.concat_tables([log, heavy]), folder / "heavy.csv", plain)
    csv.write_csv(table(*drawn(events // 5)), folder / "test.csv", plain)
    parts = []
    for users in np.array_split(np.arange(n_users), 30):  # a model that knows the tastes, with noise
        ranks = np.cumsum(rng.geometric(np.geomspace(0.9, 0.001, CANDIDATES), (len(users), CANDIDATES)), axis=1) - 1
        scores = (rng.normal(0, 0.5, ranks.shape) - np.log1p(ranks)).astype(np.float32)
        order = np.argsort(-scores, axis=1)
        ranks, scores = (np.take_along_axis(part, order, axis=1).ravel() for part in (ranks % n_items, scores))
        users = users.repeat(CANDIDATES)
        parts.append(table(users, items_for(users, ranks), score=scores))
    csv.write_csv(pa.concat_tables(parts), folder / "candidates.csv", plain)
