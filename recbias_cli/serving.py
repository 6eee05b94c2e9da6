"""The fix that `mitigate` chose: a JSON file, and a function of one request."""

import base64
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.parameters import Options, check_range, configure, param, values_of
from recbias_cli.ranking.affinity import check_tables
from recbias_cli.ranking.balancing import XQuad
from recbias_cli.ranking.base import Choice, FittedReranker, Pool, Reranker, State
from recbias_cli.ranking.floors import Floors
from recbias_cli.ranking.pages import Pages
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.ranking.worth import Worth
from recbias_cli.ranking.worth_v2 import WorthV2
from recbias_cli.running.algorithms import Part, parse_reranker
from recbias_cli.settings import MAX_LIST_LENGTH

VERSION = 3
ONE_USER = np.array([""], dtype=object)

Id = TypeVar("Id")


@dataclass(eq=False)
class Recipe(Options):
    """What a fix is, apart from what it has learnt. A file of version 1 holds only this."""

    algorithm: str | None = param(None, "The model with its parameters; none for candidates from a file.")
    rerank: str | None = param(None, "The re-ranker with its parameters.")
    refits: bool = param(False, "Whether the fix is one of the model's own parameters.")
    rated: bool = param(False, "Whether the scores are predicted ratings.")
    top_n: int = param(10, "The length of the lists that it was chosen for.", 1, MAX_LIST_LENGTH)
    pages: Sequence[int] = param(
        (), "The lengths that each keep the budget; none before version 3.", 1, MAX_LIST_LENGTH
    )
    keep_top: int = param(0, "The first places that stay as the model had them.", 0, MAX_LIST_LENGTH)


class Fix:
    """A fitted fix. It knows about items only, never changes, and may be shared between threads.

    >>> from recbias_cli import api
    >>> result = api.mitigate(api.Setup("synthetic:users=200,items=150,ratings=6000", "ease"), max_loss=0.2)
    >>> fix = Fix.load(result.documents["setting.json"])
    >>> len(fix.rerank(items=range(1, 101), scores=range(100), history=[120, 121]))
    10
    """

    def __init__(
        self,
        recipe: Recipe,
        item_ids: Array | None = None,
        fitted: FittedReranker | None = None,
        floors: Floors | None = None,
    ) -> None:
        self.recipe, self._fitted, self._floors = recipe, fitted, floors
        self._item_ids = np.array([], dtype=object) if item_ids is None else item_ids
        self._numbers = {name: number for number, name in enumerate(self._item_ids.tolist())}
        self._with_unknown = np.append(self._item_ids, "")

    def __repr__(self) -> str:
        return f"<Fix {self.recipe.rerank or self.recipe.algorithm or 'that changes nothing'}>"

    @classmethod
    def load(cls, source: str | Path | Mapping[str, object]) -> Self:
        """Read a `setting.json`, or the same as a dictionary. Nothing in it is imported or run.

        >>> Fix.load({"version": 2, "top_n": 2}).top_n
        2
        """
        try:
            values = dict(source if isinstance(source, Mapping) else json.loads(Path(source).expanduser().read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot read the setting {source}: {error}") from None
        version, learnt = values.pop("version", None), values.pop("learnt", None)
        if version not in (1, 2, VERSION):
            raise InputError(f"the setting has version {version}; this recbias reads versions 1 to {VERSION}")
        recipe = configure(Recipe, "setting", values)
        if version == 1:
            return cls(_migrated(recipe))
        try:
            return cls._restored(recipe, learnt, version) if learnt else cls(recipe)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"the setting is damaged ({error!r}); run mitigate again") from None

    @property
    def top_n(self) -> int:
        return self.recipe.top_n

    @property
    def candidates(self) -> int:
        """How many of a user's best items it was fitted to choose from."""
        own = self._fitted.reranker.candidates if self._fitted else self.top_n
        return max(own, self._floors.depth) if self._floors else own

    @property
    def is_fitted(self) -> bool:
        """Not so for a setting of version 1, or one with a plug-in."""
        return self._fitted is not None or self.recipe.rerank is None

    def rerank(
        self,
        items: Iterable[Id],
        scores: ArrayLike | Iterable[float],
        history: Iterable[object] = (),
        top_n: int | None = None,
    ) -> list[Id]:
        """The ids to show for one request, best first.

        items: The candidates' ids, in any order. An unknown one counts as a tail item that nobody has rated.
        scores: The model's score for each. A candidate without a finite score only fills up a list that is too short.
        history: The ids of the items that the user has; none for a new user.
        top_n: The list's length, if not the one that the fix was chosen for.

        >>> Fix.load({"version": 2, "top_n": 3}).rerank(["a", "b", "c"], [0.1, float("nan"), 0.9])
        ['c', 'a', 'b']
        """
        if not self.is_fitted:
            raise InputError(
                "this setting holds nothing that was learnt, so only recommend --setting applies it; if it is of "
                "version 1, run mitigate again, and if it names a plug-in, call that class's own rerank"
            )
        n = self.top_n if top_n is None else top_n
        check_range("top_n", n, 1, math.inf)
        ids = list(items)
        values = np.array(scores if hasattr(scores, "shape") else list(scores), dtype=float)  # type: ignore[arg-type]
        if values.shape != (len(ids),):
            raise InputError(f"there are {len(ids)} items, but the scores have the shape {values.shape}")
        values[~np.isfinite(values)] = np.nan
        best: dict[str, int] = {}  # each different id's best row, in order
        for row in np.argsort(-values, kind="stable").tolist():
            best.setdefault(str(ids[row]), row)
        rows = np.fromiter(best.values(), int, len(best))
        scored = int(np.count_nonzero(~np.isnan(values[rows])))
        places = list(range(min(n, scored)))
        if (self._fitted or self._floors) and scored:
            lists = Lists(self._numbered(list(best)[:scored])[None], values[rows[None, :scored]])
            chosen = self._choose(Pool(lists, self._profile(history), self.recipe.rated), n).places[0]
            places = chosen[chosen != EMPTY].tolist()
        spare = (place for place in range(min(len(rows), 2 * n)) if place not in places)
        return [ids[rows[place]] for place in [*places, *spare][:n]]

    @classmethod
    def _restored(cls, recipe: Recipe, learnt: Any, version: int) -> Self:
        item_ids = np.array(learnt["items"], dtype=object)
        per_item, numbers = (
            {name: _decoded(own) for name, own in learnt[part].items()} for part in ("per_item", "numbers")
        )
        for name, values in per_item.items():
            if len(values) != len(item_ids) + 1 or not np.isfinite(values).all():
                raise ValueError(name)
        if "neighbours" in per_item:
            check_tables(per_item["neighbours"], per_item["closeness"], per_item["vector"])
        if "weight" in per_item and (per_item["weight"].shape[1:], numbers["taste_limits"].shape) != ((3,), (2,)):
            raise ValueError("there are three tastes")
        fitted = None
        if recipe.rerank:
            reranker = _built_in(recipe).instance
            if version == 2 and isinstance(reranker, Worth):
                reranker = WorthV2(**vars(reranker))
            fitted = FittedReranker(reranker, State(per_item, numbers))
        floors = Floors.from_document(learnt["floors"], len(item_ids)) if "floors" in learnt else None
        fix = cls(recipe, item_ids, fitted, floors)
        fix.rerank(range(3), range(3), [0])  # shows a fault now, and spares the first request the loading of kernels
        return fix

    def _choose(self, pool: Pool, n: int) -> Choice:
        pages = Pages(self.recipe.pages, self.recipe.keep_top, self._floors)
        if self._fitted is None:
            return pages.choose(partial(Choice.of_the_model, pool), pool, n, nests=True)
        return pages.choose(partial(self._fitted.choose, pool), pool, n, self._fitted.reranker.nests)

    def _numbered(self, ids: Sequence[str]) -> Array:
        unknown = len(self._numbers)
        return np.array([self._numbers.get(name, unknown) for name in ids], dtype=np.int32)

    def _profile(self, history: Iterable[object]) -> Ratings:
        items = np.sort(self._numbered(list(set(map(str, history)))))
        return Ratings(ONE_USER, self._with_unknown, np.zeros(len(items), dtype=np.int32), items, np.ones(len(items)))


def apply_to_many(fix: Fix, pool: Pool, n: int) -> Lists:
    """The lists of many users at once, whose items are numbered as in their own data."""
    if not (fix._fitted or fix._floors):
        return pool.lists.top(n)
    if pool.history.item_ids is fix._item_ids:
        return fix._choose(pool, n).lists(pool)
    numbers = positions(pool.history.item_ids, fix._item_ids)
    numbers = np.append(np.where(numbers < 0, len(fix._item_ids), numbers), EMPTY).astype(np.int32)
    history = replace(pool.history, item_ids=fix._with_unknown, items=numbers[pool.history.items])
    renumbered = Pool(Lists(numbers[pool.lists.items], pool.lists.scores), history, fix.recipe.rated)
    return fix._choose(renumbered, n).lists(pool)


def as_document(fix: Fix) -> dict[str, Any]:
    document = {"version": VERSION, **values_of(fix.recipe), "pages": list(fix.recipe.pages)}
    if (fix._fitted or fix._floors) and not (fix._fitted and fix._fitted.state.plugin):
        state = fix._fitted.state if fix._fitted else State()
        document["learnt"] = {
            "items": fix._item_ids.tolist(),
            "per_item": {name: _encoded(values) for name, values in state.per_item.items()},
            "numbers": {name: values.tolist() for name, values in state.numbers.items()},
            **({"floors": fix._floors.as_document()} if fix._floors else {}),
        }
    return document


def _encoded(values: Array) -> object:
    """A number for each item is a list. A table is too large for that, and is stored as its bytes."""
    if values.ndim == 1:
        return values.tolist()
    return {
        "type": values.dtype.str,
        "shape": list(values.shape),
        "base64": base64.b64encode(values.tobytes()).decode(),
    }


def _decoded(stored: Any) -> Array:
    if not isinstance(stored, dict):
        return np.array(stored)
    return np.frombuffer(base64.b64decode(stored["base64"]), stored["type"]).reshape(stored["shape"]).copy()


def _built_in(recipe: Recipe) -> Part[Reranker]:
    if (recipe.rerank or "").partition(":")[0] not in RERANKERS:
        raise ValueError(recipe.rerank)
    return parse_reranker(recipe.rerank or "")


def _migrated(recipe: Recipe) -> Recipe:
    """In version 1, xquad had the single factor, and its strength was chosen for that."""
    if recipe.rerank is None:
        return recipe
    try:
        reranker = _built_in(recipe)
    except ValueError:
        raise InputError(f"the setting names an unknown re-ranker: {recipe.rerank}") from None
    return (
        replace(recipe, rerank=reranker.varied({"form": "single"}).spec)
        if isinstance(reranker.instance, XQuad)
        else recipe
    )
