"""What the chosen fix does on test data, in plain sentences."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbias_cli.metrics.registry import Metric

WORDS = {
    "gini": "the concentration on few items (gini)",
    "items_recommended": "the number of different items shown",
    "tail_share": "the share of picks from the tail",
    "avg_popularity": "the popularity of the picks",
    "tail_recall": "the share of relevant tail items that are found (tail_recall)",
}


@dataclass(frozen=True, eq=False)
class Outcome:
    label: str  # of the model
    fixed: str  # and with the fix
    rows: pd.DataFrame  # of both
    changes: pd.DataFrame
    groups: pd.DataFrame
    ranking_alone: Mapping[str, float] | None  # the metrics of a fix that learns, at no strength
    metrics: Mapping[str, Metric]
    accuracy: str
    objective: str
    max_loss: float

    def change(self, metric: str) -> "pd.Series[float]":
        return self.changes[self.changes["metric"] == metric].iloc[0]

    @property
    def breaches(self) -> list[str]:
        change = self.change(self.accuracy)
        if not change["change_high"] < -self.max_loss:
            return []
        return [
            f"{self.fixed}: on test data it loses {-change['change']:.1%} of {self.accuracy}, and the whole 95% "
            f"interval ({-change['change_high']:.1%} to {-change['change_low']:.1%}) is past the budget of "
            f"{self.max_loss:.1%}"
        ]

    def findings(self, more_relevant: bool) -> Iterator[str]:
        """`more_relevant` says whether --relevant any would make use of more held-out data."""
        for breach in self.breaches:
            yield f"Do not ship {breach}."
        budget = f"at most {self.max_loss:.1%} of its accuracy"
        more_data = " --relevant any makes use of more of the held-out data." * more_relevant
        if self.fixed == self.label:
            goal = self._words(self.objective)
            yield f"Nothing improves {goal} of {self.label} and is sure to cost {budget}: its lists stay.{more_data}"
            return
        yield f"The best fix for {self.label} that validation data shows to cost {budget} is {self.fixed}."
        for metric in dict.fromkeys([self.objective, self.accuracy, "items_recommended", "tail_share", "tail_recall"]):
            yield from self._moved(metric)
        if self.change(self.accuracy)["change"] < -self.max_loss and not self.breaches:
            yield f"That loss is more than the budget, though its interval reaches inside it.{more_data}"
        yield self._gained_and_paid()
        accuracy = self.groups.pivot(index="group", columns="row", values=self.accuracy)
        by_users = (accuracy["chosen"] / accuracy["baseline"] - 1).replace(np.inf, np.nan).dropna().sort_values()
        if parts := [f"{value:+.1%} for {group} users" for group, value in by_users.head(8).items()]:
            yield f"Accuracy changes by {', '.join(parts)}."
        yield self._worse()

    def _moved(self, metric: str) -> Iterator[str]:
        row = self.change(metric)
        if np.isfinite(row["baseline"]):
            interval = f" ({row['change']:+.1%}; 95% interval {row['change_low']:+.1%} to {row['change_high']:+.1%})"
            ends = f"from {_number(row['baseline'])} to {_number(row['chosen'])}"
            yield f"On test data, {self._words(metric)} goes {ends}{interval if abs(row['change_high']) < 1 else ''}."

    def _gained_and_paid(self) -> str:
        accuracy, objective = self.change(self.accuracy), self.change(self.objective)
        if self.ranking_alone is None:
            return "This fix does not learn to rank better, so all of its gain is paid for from the model's accuracy."
        won = self.ranking_alone[self.accuracy] / accuracy["baseline"] - 1
        return (
            f"Better ranking alone changes accuracy by {won:+.1%} and takes {self.objective} to "
            f"{_number(self.ranking_alone[self.objective])}. The rest of the way to {_number(objective['chosen'])} "
            f"is paid for with {won - accuracy['change']:.1%} of the model's accuracy."
        )

    def _worse(self) -> str:
        worse = []
        for name, metric in self.metrics.items():
            row = self.change(name)
            if metric.better != "neither" and metric.merit(row["chosen"]) < metric.merit(row["baseline"]):
                within_chance = row["change_low"] < 0 < row["change_high"]
                worse.append(f"{name} ({row['change']:+.1%}{', within chance' if within_chance else ''})")
        return f"These got worse: {', '.join(worse)}." if worse else "No metric got worse."

    def _words(self, metric: str) -> str:
        return f"accuracy ({metric})" if metric == self.accuracy else WORDS.get(metric, metric)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value % 1 == 0 else f"{value:.4f}"
