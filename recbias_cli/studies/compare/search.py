"""Tuning on validation data: half of the trials cover the space, and the rest close in on the best."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.numerics import Array, Rng, ratio, stream
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.pipeline import rank
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.serving import discounts
from recbias_cli.studies.compare.spaces import Space

RADII = (0.2, 0.15, 0.1, 0.07)  # of each later round's draws, as a share of a parameter's range
DRAWS = 200  # for a setting that has not been tried


def weighted_ndcg(shown: ShownLists) -> float:
    """The discounted share of the relevant pairs that are hit, each counted by 1 / its item's popularity."""
    weights = 1 / (shown.train.popularity + shown.fold.test.popularity).clip(1)
    gains = (shown.hits * weights[shown.lists]) @ discounts(shown.lists.shape[1])
    return float(ratio(gains.sum(), shown.relevant_by_item @ weights))


WEIGHTED = {"weighted_ndcg": Metric(weighted_ndcg, "Weighted nDCG", "higher", "0-1", "test", "accuracy")}


@dataclass(eq=False)
class Trial:
    values: Mapping[str, object]
    place: Array | None  # in the unit cube; None for the algorithm as it was given
    result: float = np.nan  # stays so if it fails


@dataclass(eq=False)
class Search:
    algorithm: Algorithm
    space: Space
    goal: Metric
    rng: Rng
    trials: list[Trial] = field(default_factory=list)

    @property
    def best(self) -> Trial:
        """The first of the best."""
        return max(self.trials, key=self._merit, default=Trial({}, None))

    @property
    def chosen(self) -> Algorithm:
        return replace(self.algorithm.varied(self.best.values), label=self.algorithm.label)

    def propose(self, count: int, radius: float | None) -> list[Trial]:
        """Without a radius, the first round. A space with fewer settings than that gets each once."""
        from scipy.stats import qmc  # slow to import, and `api` imports this module

        start = len(self.trials)
        width = len(self.space.ranges)
        if radius is None:
            self.trials += [Trial({}, None)] * self.space.with_defaults
            places = qmc.Halton(width, seed=self.rng).random(count + DRAWS)
        else:
            centre = max((one for one in self.trials if one.place is not None), key=self._merit, default=None)
            around = self.rng.normal(0.5 if centre is None else centre.place, radius, (DRAWS, width))  # type: ignore[arg-type]
            places = np.vstack([around.clip(0, 1), self.rng.random((count + DRAWS, width))])
        for place in places:
            values = self.space.at(place)
            if len(self.trials) < start + count and all(values != trial.values for trial in self.trials):
                self.trials.append(Trial(values, place))
        return self.trials[start:]

    def _merit(self, trial: Trial) -> float:
        return -np.inf if np.isnan(trial.result) else float(self.goal.merit(trial.result))


def tune(
    runner: Runner, validation: Workload, spaces: Mapping[Algorithm, Space], goal: Metric, trials: int
) -> list[Search]:
    """The rounds do not depend on the number of cores, so neither does the result."""
    searches = [
        Search(algorithm, space, goal, stream(validation.seed, "search", algorithm.model.name))
        for algorithm, space in spaces.items()
    ]
    first = math.ceil(trials / 2)
    later = zip(map(len, np.array_split(range(trials - first), len(RADII))), RADII, strict=True)
    rounds: list[tuple[int, float | None]] = [(first, None), *later] if trials > 1 else []
    for count, radius in rounds:
        proposed = {
            replace(search.algorithm.varied(trial.values), label=f"{search.algorithm.label}, trial {number}"): trial
            for search in searches
            if search.space.ranges and count
            for number, trial in enumerate(search.propose(count, radius))
        }
        with runner.unrecorded():
            for ranked in rank(runner, validation, list(proposed)):
                proposed[ranked.algorithm].result = evaluate(ranked.shown(), {"goal": goal}).means["goal"]
    return searches
