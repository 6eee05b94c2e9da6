"""A synthetic experiment of the demo's fix against its model: python demo_log.py FIXED_LISTS LOG.

Each of the demo's users is put in one arm, and visits for four weeks. They click by the tastes that the synthetic data
was drawn from, which neither the model nor the fix has seen. Both arms' lists get the same attention by position.
"""

import sys

import numpy as np
import pandas as pd

from recbias_cli import api
from recbias_cli.datasets.synthetic import Synthetic

VISITS = 6  # of a user, on average
PICKS = 10  # of items, for each visit
START, DAYS = pd.Timestamp("2026-01-05"), 28


def experiment(arms: dict[str, pd.DataFrame], rng: np.random.Generator) -> pd.DataFrame:
    lists = pd.concat(arms, names=["arm"]).reset_index("arm")[["arm", "user", "item", "rank"]]
    users = pd.DataFrame({"user": lists["user"].unique()})
    users["arm"] = rng.choice(list(arms), len(users))
    visits = users.loc[users.index.repeat(rng.poisson(VISITS * rng.lognormal(-0.125, 0.5, len(users))))]
    visits["time"] = START + pd.to_timedelta(rng.integers(DAYS * 86_400, size=len(visits)), unit="s")
    log = (
        visits.sort_values("time").assign(request=range(len(visits))).merge(lists).rename(columns={"rank": "position"})
    )
    _, chance_of = Synthetic().generate_with_truth()
    chances = PICKS * chance_of(log["user"].to_numpy(), log["item"].to_numpy()) / np.log2(log["position"] + 1)
    return log.assign(click=(rng.random(len(log)) < chances).astype(int))


if __name__ == "__main__":
    model = api.Recommender("ease").fit("demo").recommend()
    fixed = pd.read_csv(sys.argv[1], dtype={"user": str, "item": str})
    experiment({"control": model, "fix": fixed}, np.random.default_rng(0)).to_parquet(sys.argv[2], index=False)
