"""Whether a fix holds in a period that played no part in it: python next_period.py. It writes results/next_period.csv.

`mitigate` gets the first 80% of a log. The rest is served in four steps, and before each the model is fitted again on
all that came before. The fix is used as it was written, and after `refresh`. RECBIAS_DATA_DIR must hold the files.
"""

import logging
import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from recbias_cli import api

DATA = Path(os.environ["RECBIAS_DATA_DIR"]).resolve()
LOGS = {
    "MovieTweetings": DATA / "movietweetings" / "ratings.dat.gz",
    "Online Retail": DATA / "online-retail" / "events.tsv.gz",
    "Amazon Beauty": DATA / "amazon-beauty" / "events.tsv.gz",
}
MODELS = ("trending", "rp3beta:half_life=0.05", "implicit-als")  # two that follow trends, and one that does not
PAGES = (4, 10, 24)
STEPS = (0.8, 0.85, 0.9, 0.95, 1)
NEW_ITEMS = 50  # added below each user's candidates


def hits_of(lists: pd.DataFrame, chosen: pd.DataFrame) -> pd.DataFrame:
    return lists.merge(chosen[["user", "item"]])[["user", "item", "rank"]]


def new_items_share(setting: dict, candidates: pd.DataFrame, past: pd.DataFrame) -> float:
    """Of the places, where new items take the last of a user's candidates."""
    fix, histories, new = api.Fix.load(setting), past.groupby("user")["item"].agg(list), []
    for user, own in list(candidates.groupby("user"))[:500]:
        if len(own) > 2 * NEW_ITEMS:
            items = [*own["item"][:-NEW_ITEMS], *(f"new {number}" for number in range(NEW_ITEMS))]
            new += [item.startswith("new ") for item in fix.rerank(items, own["score"], histories[user])]
    return float(np.mean(new))


def rows(log: pd.DataFrame, model: str) -> Iterator[dict[str, object]]:
    cuts = log["timestamp"].quantile(STEPS, interpolation="lower").tolist()
    past = log[log["timestamp"] <= cuts[0]]
    result = api.mitigate(api.Setup(past, model, quiet=True), top_n=PAGES)
    setting, found = result.documents["setting.json"], {"model": [], "as written": [], "refreshed": []}
    setting["chosen"]["rejected"] = False  # so that even a rejected fix is refreshed and measured
    for start, end in pairwise(cuts):
        past, future = log[log["timestamp"] <= start], log[log["timestamp"].between(start, end, inclusive="right")]
        setup = api.Setup(past, quiet=True)
        returning = future["user"][future["user"].isin(past["user"])]
        candidates = api.Recommender(model).fit(past).recommend(returning, api.Fix.load(setting).candidates)
        fresh = api.refresh(setup, setting).documents["setting.json"]
        found["model"].append(hits_of(candidates, future))
        for name, own in (("as written", setting), ("refreshed", fresh)):
            found[name].append(hits_of(api.recommend(setup, recs=candidates, setting=own)["lists"], future))
    frontier = result["frontier"]
    unguarded = frontier["items_hit"][frontier["within_budget"]].max() / frontier["items_hit"][0] - 1
    about = {"unguarded_on_validation": unguarded, "fix": setting["rerank"], "do_not_ship": bool(result.breaches)}
    about["new_items_share"] = new_items_share(setting, candidates, past) if setting["rerank"] else 0
    for name in ("as written", "refreshed"):
        for n in PAGES:
            before, after = (pd.concat(found[key]).query(f"rank <= {n}") for key in ("model", name))
            old, new = pd.concat([one.groupby("user").size() for one in (before, after)], axis=1).fillna(0).T.to_numpy()
            kept = new.sum() / old.sum()
            yield {
                **{"served": name, "top_n": n, "model_hits": len(before), "hits": kept - 1},
                "hits_margin": 1.96 * np.linalg.norm(new - kept * old) / old.sum(),
                "items_hit": after["item"].nunique() / before["item"].nunique() - 1,
                **about,
            }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    table = []
    for data, path in LOGS.items():
        log = api.load(path, zeros="keep").to_frame()[["user", "item", "timestamp"]]  # every pair counts, once
        for model in MODELS:
            for row in rows(log, model):
                print(data, model, row, flush=True)
                table.append({"data": data, "model": model, **row})
    pd.DataFrame(table).to_csv(Path(__file__).parent / "results" / "next_period.csv", index=False, float_format="%.4f")
