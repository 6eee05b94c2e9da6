"""The user's own re-ranker: any class with `rerank(items, scores, history, n)`, and optionally `fit(train, rng)`."""

import copy
import inspect
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recbias_cli.messages import InputError, ModelError
from recbias_cli.models.base import Dial
from recbias_cli.models.fitted import as_model_errors
from recbias_cli.models.plugins import build_plugin, declared_dials
from recbias_cli.ranking.base import Chooser, Pool, Reranker, State, Training
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.serving import Choice

METHOD = "rerank(items, scores, history, n)"


@dataclass
class PluginReranker(Reranker):
    is_plugin = True

    prototype: Any = field(default=None, repr=False)

    @property
    def dials(self) -> tuple[Dial, ...]:
        """Those that it declares, else its `strength` from 0 to 1."""
        has_strength = "strength" in inspect.signature(type(self.prototype)).parameters
        return declared_dials(self.prototype) or (Chooser.dial,) * has_strength

    def learn(self, training: Training) -> State:
        with as_model_errors(), redirect_stdout(sys.stderr):
            plugin = copy.deepcopy(self.prototype)
            if hasattr(plugin, "fit"):
                plugin.fit(copy.deepcopy(training.pool.history), training.rng)
        return State(plugin=plugin)

    def choose(self, state: State, pool: Pool, n: int) -> Choice:
        plugin: Any = state.plugin
        places = np.full((len(pool.sizes), n), EMPTY)
        history = pool.history
        with as_model_errors(), redirect_stdout(sys.stderr):
            for user in np.flatnonzero(pool.sizes).tolist():
                items, scores = (part[user, : pool.sizes[user]] for part in (pool.lists.items, pool.lists.scores))
                chosen = list(plugin.rerank(items.copy(), scores.copy(), history.items_of(user).copy(), n))[:n]
                place_of = {item: place for place, item in enumerate(items.tolist())}
                if len(place_of.keys() & chosen) < len(chosen):
                    raise ModelError("rerank() returned an item twice, or one that is not among the candidates")
                places[user, : len(chosen)] = [place_of[item] for item in chosen]
        return Choice(places)


def load_reranker(name: str, values: Mapping[str, object]) -> Reranker:
    return wrap_reranker(build_plugin(name, values, "rerank", METHOD))


def wrap_reranker(instance: Any) -> Reranker:
    try:
        inspect.signature(instance.rerank).bind("items", "scores", "history", "n")
    except (AttributeError, TypeError):
        raise InputError(f"{type(instance).__name__} needs the method {METHOD}") from None
    return PluginReranker(getattr(instance, "candidates", Reranker.candidates), instance)
