"""What `mitigate` and its rivals reach on test data: python fixes.py [fixes] [rivals].

It writes results/fixes.csv and results/rivals.csv, for docs/fixes.md. The files in FILES are not named data sets, so
put them into RECBIAS_DATA_DIR yourself.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import releases
from rivals import RIVALS

from recbias_cli import api
from recbias_cli.ranking.registry import RERANKERS

DATA = Path(os.environ["RECBIAS_DATA_DIR"]).resolve()
SEEDS = range(1, 6)  # the method was developed inside the training parts of seeds from 100
FILES = {
    "Online Retail by time": {"dataset": DATA / "online-retail" / "events.tsv.gz", "split": "time"},
    "Amazon Beauty by time": {"dataset": DATA / "amazon-beauty" / "events.tsv.gz", "split": "time"},
    "Gowalla": {"dataset": DATA / "gowalla" / "train.txt.gz", "test": DATA / "gowalla" / "test.txt.gz"},
    "BookCrossing subset": {"dataset": DATA / "bookcrossing-subset" / "ratings.csv.gz", "columns": "uid,bid,rating"},
}
SETUPS = FILES | {
    "Last.fm": {"dataset": "lastfm"},
    "ML-1M": {"dataset": "ml1m"},
    "ML-1M, any rating": {"dataset": "ml1m", "relevant": "any"},
}
CASES = [
    ("Last.fm", "implicit-als"),
    ("Last.fm", "ease"),
    ("ML-1M", "bpr"),
    ("ML-1M, any rating", "ease"),
    ("Online Retail by time", "ease"),
    ("Amazon Beauty by time", "implicit-als"),
]
UNSEEN = [("Gowalla", "rp3beta", SEEDS[:1]), ("BookCrossing subset", "ease", SEEDS)]  # no part in the development
CHANGES = ["items_hit", "hits", "recall_all", "ndcg_all", "avg_popularity", "weighted_gini", "top_blockbusters"]


def run(data: str, model: str, seed: int, **options: object) -> dict[str, object]:
    result = api.mitigate(api.Setup(algo=model, seed=seed, quiet=True, **SETUPS[data]), **options)
    changes, rows = result["chosen_changes"].set_index("metric"), result["alternatives"].set_index("row")
    last = result["chosen_places"].query("place > 7").groupby("row")["hits"].sum()
    ranking = rows.loc["ranking" if "ranking" in rows.index else "baseline"]
    return {
        **{"data": data, "model": model, "seed": seed, "fix": rows["algorithm"]["chosen"]},
        **{
            f"{name}_{row}": changes[row][name]
            for name in ("items_hit", "weighted_gini")
            for row in changes.columns[:2]
        },
        **changes["change"][CHANGES].to_dict(),
        "last_places": last["chosen"] / last["baseline"],
        "worst_group": result["chosen_budget"].query("group != 'all'")["change"].min(),
        "ranking_hits": ranking["hits"] / rows["hits"]["baseline"] - 1,
        "ranking_items_hit": ranking["items_hit"] / rows["items_hit"]["baseline"] - 1,
        "do_not_ship": bool(result.breaches),
    }


def fixes() -> Iterator[dict[str, object]]:
    for data, model, seeds in [*((*case, SEEDS) for case in CASES), *UNSEEN]:
        for seed in seeds:
            yield run(data, model, seed)


def rivals() -> Iterator[dict[str, object]]:
    """They are free of the guards, which could only hold them back."""
    RERANKERS.update(RIVALS)
    with tempfile.TemporaryDirectory() as folder:
        releases.unpack(Path(folder))
        sys.path.append(folder)
        for data, model in CASES:
            for method in ("worth", "xquad", "calibrated", "pba", "exposure", *RIVALS):
                yield {"method": method} | run(data, model, SEEDS[0], method=method, no_guards=method != "worth")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or ["fixes", "rivals"]:
        found = []
        for row in {"fixes": fixes, "rivals": rivals}[name]():
            print(row, flush=True)
            found.append(row)
        pd.DataFrame(found).to_csv(Path(__file__).parent / "results" / f"{name}.csv", index=False, float_format="%.4f")
