"""Synthetic logs of impressions."""

import numpy as np
import pandas as pd

MONDAY = 1_767_571_200  # 2026-01-05
DAY = 86_400


def impressions(seed, users=400, share=0.5, days=21, items=300, places=5, narrow=None, visits=4):
    """Users differ in how often they come and click, and each is shown items from a pool of their own.

    `share` of them are in the arm fix. `narrow` takes the requests and says which draw on a fifth of the items.
    """
    rng = np.random.default_rng(seed)
    in_fix = rng.random(users) < share
    user = np.repeat(np.arange(users), 1 + rng.poisson((visits - 1) * rng.lognormal(-0.5, 1, users)))
    requests = pd.DataFrame({"request": np.arange(len(user)), "user": user})
    requests["timestamp"] = MONDAY + rng.integers(days * DAY, size=len(user))
    requests["variant"] = np.where(in_fix[user], "fix", "control")
    weights = 1 / np.arange(1, items + 1)
    pools = np.argsort(rng.exponential(size=(users, items)) / weights)[:, : 2 * places]
    shown = rng.permuted(pools[user], axis=1)[:, :places]
    if narrow is not None:
        shown = np.where(narrow(requests).to_numpy()[:, None], shown % (items // 5), shown)
    log = requests.loc[requests.index.repeat(places)].reset_index(drop=True)
    log["position"] = np.tile(np.arange(1, places + 1), len(user))
    log["item"] = shown.ravel()
    chance = rng.beta(2, 6, users)[log["user"]] / np.sqrt(log["position"])
    return log.assign(click=(rng.random(len(log)) < chance).astype(int))
