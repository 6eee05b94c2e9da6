"""Small synthetic data for the tests."""

from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from recbias_cli.data.ratings import Ratings
from recbias_cli.datasets.synthetic import Synthetic

ROOT = Path(__file__).parents[1]
SMALL_NAME = "synthetic:users=200,items=150,ratings=6000"
SMALL = Synthetic(200, 150, 6000).generate()
seeds = st.integers(0, 2**31)


def from_dense(table, levels=(1, 2, 3, 4, 5)):
    """Ratings from a users x items table with 0 for 'not rated'."""
    table = np.array(table, dtype=float)
    users, items = (part.astype(np.int32) for part in np.nonzero(table))
    user_ids, item_ids = (np.arange(count).astype(str).astype(object) for count in table.shape)
    levels = None if levels is None else np.array(levels, dtype=float)
    return Ratings(user_ids, item_ids, users, items, table[users, items], levels)


def random_table(seed, users=12, items=15, density=0.4, step=1.0):
    """Every user and item has a rating, and no user has rated everything."""
    rng = np.random.default_rng(seed)
    rated = rng.random((users, items)) < density * rng.uniform(0.3, 1.7, items)
    rated[np.arange(users), (np.arange(users) + 1) % items] = False
    for index in range(max(users, items)):
        rated[index % users, index % items] = True
    return rated * rng.choice(np.arange(1, 5 + step, step), (users, items))


def frame_of(data):
    return pd.DataFrame({"user": data.user_ids[data.users], "item": data.item_ids[data.items], "rating": data.values})


def write_ratings(data, path):
    frame_of(data).to_csv(path, index=False)


def triples(data):
    return list(zip(data.user_ids[data.users], data.item_ids[data.items], data.values.tolist(), strict=True))


def tables_in(folder):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("*.csv"))}
