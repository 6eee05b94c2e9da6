"""Hand `Ratings` to Surprise without a Python tuple per rating, and replace its slowest step."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
import surprise

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.similarity import Similarities
from recbias_cli.numerics import Array, Rng, Sparse

Profile = list[tuple[int, float]]


class Profiles(Mapping[int, Profile]):
    """A Trainset's `ur` or `ir`. Iterating keeps nothing; a profile that is looked up is kept."""

    def __init__(self, rows: Sparse) -> None:
        self.rows = rows
        self.kept = dict[int, Profile]()

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __contains__(self, key: object) -> bool:
        return isinstance(key, int | np.integer) and 0 <= int(key) < len(self)

    def __getitem__(self, key: int) -> Profile:
        if key not in self.kept:
            self.kept[key] = self._profile(key) if key in self else []
        return self.kept[key]

    def items(self) -> Any:
        return ((key, self._profile(key)) for key in self)

    def _profile(self, key: int) -> Profile:
        part = slice(*self.rows.indptr[key : key + 2])
        return list(zip(self.rows.indices[part].tolist(), self.rows.data[part].tolist(), strict=True))


class Trainset(surprise.Trainset):  # type: ignore[misc]
    """Ratings are visited in an order that comes from `rng`, and multiplied by `steps`."""

    def __init__(self, train: Ratings, rng: Rng, steps: int | None = None) -> None:
        self.source = train
        self.rng = rng
        self.values = train.values if steps is None else np.round(train.values * steps).astype(np.int64)
        by_user = train.filled(self.values)
        inner_ids = ({name: inner for inner, name in enumerate(ids)} for ids in (train.user_ids, train.item_ids))
        scale = tuple(end * (steps or 1) for end in train.scale)
        super().__init__(Profiles(by_user), Profiles(by_user.T.tocsr()), *by_user.shape, len(train), scale, *inner_ids)
        self._global_mean = float(self.values.mean())

    def all_ratings(self) -> Iterator[tuple[int, int, float]]:
        return zip(*self._columns, strict=True)

    @cached_property
    def _columns(self) -> list[list[Any]]:
        """Users in random order, each with their ratings in random order; equal numbers share one object."""
        train = self.source
        order = np.argsort(self.rng.permutation(train.n_users)[train.users] + self.rng.random(len(train)))
        levels = np.unique(self.values)
        numbers = np.arange(max(train.n_users, train.n_items)).astype(object)
        columns: list[Array] = [
            numbers[train.users[order]],
            numbers[train.items[order]],
            levels.astype(object)[levels.searchsorted(self.values[order])],
        ]
        return [column.tolist() for column in columns]


@cache
def rowwise(knn: type) -> type:
    """One of Surprise's kNN classes with the same similarities, computed for the rows that are asked for."""

    def compute_similarities(self: Any) -> Similarities:
        return Similarities(self.xr.rows, self.sim_options["name"], self.sim_options["min_support"])

    return type(knn.__name__, (knn,), {"compute_similarities": compute_similarities})
