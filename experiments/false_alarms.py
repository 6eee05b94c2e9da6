"""How often monitor calls a metric different when nothing is, and how often it catches a narrower arm. Synthetic.

python -m experiments.false_alarms, from the project's root, writes experiments/results/false_alarms.csv.
"""

import logging
from pathlib import Path

import pandas as pd

from recbias_cli import api
from tests.monitor.logs import DAY, MONDAY, impressions

SEEDS = range(1000, 1200)
USERS = 2000
CASES = {
    "Arms of 50/50": {"share": 0.5},
    "Arms of 90/10": {"share": 0.1},
    "A week of two days and three whole ones": {"share": 0, "days": 23},
}


def called_different(history: api.Dataset, log: pd.DataFrame) -> pd.Series:
    has_arms = log["variant"].nunique() > 1
    log = log.drop(columns="timestamp" if has_arms else "variant")
    changes = api.monitor(api.Setup(history, jobs=1), log, arm="variant" if has_arms else None)["monitor_changes"]
    changes = changes[changes["period"] == changes["period"][0]].set_index("metric")
    return (changes["change_low"] > 0) | (changes["change_high"] < 0)


def case(name: str, history: api.Dataset) -> dict[str, object]:
    def judged(requests: pd.DataFrame) -> pd.Series:
        is_in_the_last_week = requests["timestamp"] >= MONDAY + 21 * DAY
        return requests["variant"] == "fix" if CASES[name]["share"] else is_in_the_last_week

    calls = pd.DataFrame([called_different(history, impressions(seed, USERS, **CASES[name])) for seed in SEEDS]).mean()
    narrower = [
        called_different(history, impressions(seed, USERS, narrow=judged, **CASES[name])) for seed in SEEDS[:20]
    ]
    return {
        "case": name,
        "metrics": len(calls),
        "mean_rate": calls.mean(),
        "click_rate": calls["click_rate"],
        "highest_rate": calls.max(),
        "narrower_caught": pd.DataFrame(narrower)["items_recommended"].mean(),
    }


if __name__ == "__main__":
    logging.getLogger("recbias").setLevel(logging.ERROR)
    past = api.load(impressions(999).query("click == 1")[["user", "item"]])
    table = pd.DataFrame([case(name, past) for name in CASES])
    table.to_csv(Path(__file__).parent / "results" / "false_alarms.csv", index=False, float_format="%.4f")
