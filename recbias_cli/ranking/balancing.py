"""Greedy re-rankers that bring a list's mix of popular and unpopular items closer to the user's own."""

from dataclasses import dataclass
from typing import Literal

from recbias_cli.parameters import param
from recbias_cli.ranking.base import Chooser, State, Training, with_unknown


@dataclass
class XQuad(Chooser):
    """Smooth xQuAD over head and tail (Abdollahpouri et al. 2019).

    Their equation 4: the bonus is the class's share of the profile times the product, over the items in the list so
    far, of 1 - the class's share of that list.
    """

    applies = "xquad"

    form: Literal["product", "single"] = param("product", "Equation 4, or just one factor, as much public code has it.")

    def learn(self, training: Training) -> State:
        return State({"class": with_unknown((~training.pool.history.head).astype(int), 1)})


@dataclass
class Calibrated(Chooser):
    """Calibrated popularity (Abdollahpouri et al. 2021), over popular, middling and rare items.

    The bonus is minus the Jensen-Shannon divergence between the profile and the list with the candidate.
    """

    applies = "calibrated"

    def learn(self, training: Training) -> State:
        return State({"class": with_unknown(training.pool.history.popularity_class, 2)})
