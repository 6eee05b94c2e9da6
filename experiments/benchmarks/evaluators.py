"""Time RecTools' or ranx's metrics, in their own environment: python evaluators.py PEER FOLDER.

Reads train.csv, test.csv and lists.csv from FOLDER, and prints the seconds and the metrics as JSON. Reading is not
timed, and neither is a first small run, in which ranx compiles its kernels.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd

N = 10


def rectools(lists: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    from rectools import metrics

    chosen = {
        "precision_all": metrics.Precision(N),
        "recall_all": metrics.Recall(N),
        "ndcg_all": metrics.NDCG(N, divide_by_achievable=True),
        "mrr": metrics.MRR(N),
        "avg_popularity": metrics.AvgRecPopularity(N),
        "novelty": metrics.MeanInvUserFreq(N),
    }
    frames = (frame.rename(columns={"user": "user_id", "item": "item_id"}) for frame in (lists, test, train))
    return metrics.calc_metrics(chosen, *frames)


def ranx(lists: pd.DataFrame, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    from ranx import Qrels, Run, evaluate

    names = {"precision_all": "precision", "recall_all": "recall", "ndcg_all": "ndcg", "mrr": "mrr"}
    as_text = {"user": str, "item": str}
    qrels = Qrels.from_df(test.astype(as_text).assign(score=1), "user", "item", "score")
    run = Run.from_df(lists.astype(as_text).assign(score=1 / lists["rank"]), "user", "item", "score")
    found = evaluate(qrels, run, [f"{name}@{N}" for name in names.values()])
    return dict(zip(names, found.values(), strict=True))


if __name__ == "__main__":
    measure, folder = {"RecTools": rectools, "ranx": ranx}[sys.argv[1]], Path(sys.argv[2])
    frames = [pd.read_csv(folder / f"{name}.csv") for name in ("lists", "train", "test")]
    measure(*(frame[frame["user"] < 100] for frame in frames))
    start = time.perf_counter()
    values = measure(*frames)
    print(json.dumps({"seconds": time.perf_counter() - start, "metrics": values}))
