"""What the chosen fix does, in plain sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

WORDS = {
    "ndcg_all": "accuracy (ndcg_all)",
    "gini": "the concentration on few items (gini)",
    "items_recommended": "the number of different items shown",
    "tail_share": "the share of picks from the tail",
    "avg_popularity": "the popularity of the picks",
}


def findings(
    label: str, fixed: str, changes: pd.DataFrame, groups: pd.DataFrame, max_loss: float, objective: str
) -> Iterator[str]:
    goal = WORDS.get(objective, objective)
    if fixed == label:
        yield f"Nothing improves {goal} of {label} at a cost of at most {max_loss:.1%} of its accuracy: its lists stay."
        return
    yield f"The best fix for {label} that costs at most {max_loss:.1%} of its accuracy on validation data is {fixed}."
    for metric in dict.fromkeys([objective, "ndcg_all", "items_recommended", "tail_share"]):
        before, after, change, low, high = changes.set_index("metric").loc[[metric]].to_numpy()[0]
        interval = "" if np.isnan(low) else f" ({change:+.1%}; 95% interval {low:+.1%} to {high:+.1%})"
        yield f"On test data, {WORDS.get(metric, metric)} goes from {_number(before)} to {_number(after)}{interval}."
        if metric == "ndcg_all" and change < -max_loss:
            yield "That loss is more than the budget, which held on validation data."
        if metric == "ndcg_all" and high - low > 2 * max(max_loss, 0.01):
            yield "There is too little held-out data to hold this budget; --relevant any makes use of more of it."
    accuracy = groups.pivot(index="group", columns="row", values="ndcg_all")
    by_users = (accuracy["chosen"] / accuracy["baseline"] - 1).replace(np.inf, np.nan).dropna().sort_values()
    if parts := [f"{value:+.1%} for {group} users" for group, value in by_users.items()]:
        yield f"Accuracy changes by {', '.join(parts)}."


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:.4f}"
