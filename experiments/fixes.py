"""What `mitigate` reaches on test data: python fixes.py. It writes results/fixes.csv, for docs/fixes.md.

MovieTweetings and Gowalla are not named data sets: put `movietweetings/ratings.dat.gz` and
`gowalla/{train,test}.txt.gz` into RECBIAS_DATA_DIR.
"""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from recbias_cli import api

DATA = Path(os.environ["RECBIAS_DATA_DIR"])
SEEDS = range(1, 6)  # the method was developed on seeds from 100
RIVALS = ("worth", "xquad", "calibrated", "pba", "discount", "gems", "exposure")
BOTH = ("tail_share", "gini")
CASES = [  # data, model, objectives, seeds
    ("lastfm", "implicit-als", BOTH, SEEDS),
    ("lastfm", "ease", BOTH, SEEDS),
    ("ml1m", "bpr", BOTH, SEEDS),
    ("ml1m, any rating", "ease", BOTH[:1], SEEDS),
    ("movietweetings by time", "implicit-als", BOTH, SEEDS[:1]),
    ("gowalla", "rp3beta", BOTH, SEEDS[:1]),
]


def setup(data: str, model: str, seed: int) -> api.Setup:
    if data == "gowalla":
        train, test = DATA / "gowalla" / "train.txt.gz", DATA / "gowalla" / "test.txt.gz"
    elif data.startswith("movietweetings"):
        train, test = api.load(DATA / "movietweetings" / "ratings.dat.gz", zeros="keep").split(by="time")
    else:
        train, test = api.load(data.partition(",")[0]).split(seed=seed)
    relevant = None if data in ("ml1m", "lastfm", "gowalla") else "any"
    return api.Setup(train, model, test=test, relevant=relevant, seed=seed, quiet=True)


def rows() -> Iterator[dict[str, object]]:
    for data, model, objectives, seeds in CASES:
        for seed in seeds:
            for objective in objectives:
                for method in ("all", *(RIVALS if seed == SEEDS[0] else ())):
                    only = [] if method == "all" else [method]
                    result = api.mitigate(setup(data, model, seed), objective=objective, method=only)
                    changes = result["chosen_changes"].set_index("metric")
                    groups = result["chosen_groups"].pivot(index="group", columns="row", values="ndcg_all")
                    yield {
                        **{"data": data, "model": model, "objective": objective, "seed": seed, "tried": method},
                        "chosen": result["chosen"]["method"][1],
                        "before": changes["baseline"][objective],
                        "after": changes["chosen"][objective],
                        "ndcg_change": changes["change"]["ndcg_all"],
                        "tail_recall_change": changes["change"]["tail_recall"],
                        **(groups["chosen"] / groups["baseline"] - 1).drop("new", errors="ignore").to_dict(),
                    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    found = []
    for row in rows():
        print(row, flush=True)
        found.append(row)
    pd.DataFrame(found).to_csv(Path(__file__).parent / "results" / "fixes.csv", index=False, float_format="%.4f")
