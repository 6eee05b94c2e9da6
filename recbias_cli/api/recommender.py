"""An algorithm on its own: fit it, and ask it for lists."""

from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
import pandas as pd

from recbias_cli.data.dataset import Dataset
from recbias_cli.data.ratings import positions
from recbias_cli.messages import Inapplicable, InputError
from recbias_cli.metrics.shown import Fold
from recbias_cli.models.fitted import FittedModel
from recbias_cli.numerics import stream
from recbias_cli.parameters import check_range, convert
from recbias_cli.ranking.ranker import Lists
from recbias_cli.running.algorithms import parse_all
from recbias_cli.running.candidates import candidates_from
from recbias_cli.running.pipeline import lists_here, reranker_stream
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import MAX_LIST_LENGTH, TOP_N, AlgorithmSpec, DataSource, Setup, Source
from recbias_cli.studies.common.lists import lists_frame
from recbias_cli.studies.common.preparation import prepare
from recbias_cli.threads import using_threads


class Recommender:
    """A built-in algorithm, or a plug-in. Its lists equal those of `recommend` on the same data and seed.

    algorithm: A name or a spec, as for `--algo`.
    seed: The seed of its random numbers.
    seen: "keep" lets a list hold items that its user already has.
    parameters: Any of its parameters; `lambda_` stands for `lambda`.

    >>> log = pd.DataFrame({"user": [1, 1, 2, 3], "item": [10, 11, 10, 12]})
    >>> Recommender("ease", lambda_=1).fit(log).recommend(users=[2], top_n=1)[["user", "item", "rank"]]
       user  item  rank
    0     2    11     1
    """

    def __init__(
        self,
        algorithm: AlgorithmSpec,
        *,
        seed: int = 0,
        seen: Literal["drop", "keep"] = "drop",
        **parameters: str | float | bool,
    ) -> None:
        [parsed] = parse_all([algorithm])
        values = {key.rstrip("_"): value for key, value in parameters.items()}
        self._algorithm = parsed.varied(values) if values else parsed
        self._seed = seed
        self._seen = seen
        self._trained: tuple[Dataset, Workload, Fold, FittedModel] | None = None
        self._lists: dict[int, Lists] = {}  # by their length

    def __repr__(self) -> str:
        return f"Recommender({self._algorithm.label!r})"

    def fit(self, train: DataSource, items: Source | None = None) -> Self:
        """Learn from a DataFrame, a Dataset, a SciPy matrix or a path. `items` has the text for `content`.

        >>> Recommender("pop-rank").fit(pd.DataFrame({"user": [1, 2], "item": [10, 11]}))
        Recommender('pop-rank')
        """
        train = convert(train, DataSource, "train")
        loaded, workload = prepare(Setup(train, items=items, seed=self._seed, seen=self._seen), tested=False)
        fold = workload.fold()
        model = self._algorithm.model
        if reason := self._algorithm.obstacle(fold.train):
            raise Inapplicable(f"cannot fit {self._algorithm.label}: {reason}")
        with using_threads():
            fitted = FittedModel(model.instance, fold.train, stream(self._seed, model.name, 0))
        self._trained = loaded.dataset, workload, fold, fitted
        self._lists = {}
        return self

    def recommend(self, users: Iterable[str | int] | None = None, top_n: int = TOP_N) -> pd.DataFrame:
        """A row for each recommendation to these users, or to all: `user`, `item`, `rank` and `score`.

        The first call for a `top_n` makes everyone's lists, and later ones look them up.

        >>> Recommender("pop-rank").fit(pd.DataFrame({"user": [1, 2], "item": [10, 11]})).recommend()["item"].tolist()
        [11, 10]
        """
        if self._trained is None:
            raise InputError("call fit before recommend")
        check_range("top_n", top_n, 1, MAX_LIST_LENGTH)
        dataset, _, fold, _ = self._trained
        chosen = np.arange(fold.train.n_users)
        if users is not None:
            ids = np.array(list(dict.fromkeys(map(str, [users] if isinstance(users, str) else users))), dtype=object)
            chosen = positions(ids, fold.train.user_ids)
            if (chosen < 0).any():
                raise InputError(f"the training data has no user {ids[chosen < 0][0]!r}")
        if top_n not in self._lists:
            with using_threads():
                self._lists[top_n] = self._everyones_lists(top_n)
        lists = self._lists[top_n].of_users(chosen)
        return dataset.with_given_ids(lists_frame(lists, fold.train.user_ids[chosen], fold.train.item_ids))

    def _everyones_lists(self, top_n: int) -> Lists:
        """All at once, as in a study: a matrix product rounds a user's scores otherwise in another batch."""
        assert self._trained
        _, workload, fold, fitted = self._trained
        algorithm = self._algorithm
        fold = fold.at(top_n)
        [candidates] = candidates_from(fitted, fold, algorithm.depth(top_n))
        model_rng = stream(self._seed, algorithm.model.name, 0)
        return lists_here(algorithm, candidates, workload, fold, model_rng, reranker_stream(self._seed))
