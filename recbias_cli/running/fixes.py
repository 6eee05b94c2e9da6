"""Between the package and `serving`: a fitted re-ranker becomes a setting, and a setting is applied to many users."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from recbias_cli import serving
from recbias_cli.data.dates import date_of
from recbias_cli.data.groupings import Grouping
from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.parameters import Options, configure, param, parameters, values_of
from recbias_cli.ranking.base import Chooses, Evidence, FittedReranker, Pool, State, Training, with_unknown
from recbias_cli.ranking.compiled import COMPILED
from recbias_cli.ranking.floors import Floors
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.running.algorithms import parse_reranker
from recbias_cli.running.pipeline import reranker_stream
from recbias_cli.serving import Learnt
from recbias_cli.settings import MAX_LIST_LENGTH

Setting = dict[str, Any]  # a `setting.json`, in which the tables may still be arrays


@dataclass(eq=False)
class Recipe(Options):
    """What a fix is, apart from what it has learnt. A file of version 1 holds only the first five."""

    algorithm: str | None = param(None, "The model with its parameters; none for candidates from a file.")
    rerank: str | None = param(None, "The re-ranker with its parameters.")
    refits: bool = param(False, "Whether the fix is one of the model's own parameters.")
    rated: bool = param(False, "Whether the scores are predicted ratings.")
    top_n: int = param(10, "The length of the lists that it was chosen for.", 1, MAX_LIST_LENGTH)
    pages: Sequence[int] = param((), "The lengths that each keep the budget.", 1, MAX_LIST_LENGTH)
    keep_top: int = param(0, "The first places that stay as the model had them.", 0, MAX_LIST_LENGTH)
    seen: Literal["drop", "keep"] = param("drop", "Whether the candidates could hold a user's own items.")
    head: float | str = param(0.2, "Which items count as popular.")
    portable: bool = param(False, "Whether it goes with SQL and its two tables.")
    weighed: str | None = param(None, "The column of the items whose groups the weights are for.")
    min_showings: Sequence[str] = param((), "The floors that were asked for.")


class Fix(serving.Fix):
    """The fix of `recbias_cli.serving`, with compiled loops and this package's errors.

    >>> from recbias_cli import api
    >>> result = api.mitigate(api.Setup("synthetic:users=200,items=150,ratings=6000", "ease"), max_loss=0.2)
    >>> fix = Fix.load(result.documents["setting.json"])
    >>> len(fix.rerank(items=range(1, 101), scores=range(100), history=[120, 121]))
    10
    """

    error = InputError
    loops = COMPILED

    def __init__(self, setting: Mapping[str, Any]) -> None:
        super().__init__(setting)
        recipe = configure(Recipe, "setting", {key: setting[key] for key in parameters(Recipe) if key in setting})
        self.is_version_1 = setting["version"] == 1
        self.recipe = _migrated(recipe) if self.is_version_1 else recipe


def training_for(
    recipe: Recipe,
    pool: Pool,
    seed: int,
    weighed: Grouping | None = None,
    evidence: Evidence | None = None,
    earlier: Learnt | None = None,
) -> Training:
    """What a fix's re-ranker is fitted on. Where there are pages, it is offered only the items that it knows."""
    groups = weighed.within(pool.history) if weighed else None
    members = groups.members[:, groups.real] if groups else None
    offered = pool.known[0] if recipe.pages else pool
    return Training(offered, recipe.top_n, reranker_stream(seed), evidence, members, earlier)


def setting_of(
    recipe: Recipe, train: Ratings, fitted: FittedReranker | None = None, floors: Floors | None = None
) -> Setting:
    """What a plug-in has learnt cannot be stored."""
    latest = None if train.times is None or train.untimed else float(train.times.max())
    data = {"date": latest and date_of(latest), "latest": latest, "interactions": len(train), "sha256": train.digest}
    setting = {"version": serving.VERSION, **values_of(recipe), "data": data}
    if fitted.reranker.applies if fitted else floors:
        state = fitted.state if fitted else State()
        setting["learnt"] = {
            "parameters": values_of(fitted.reranker) if fitted else {},
            "constants": dict(serving.CONSTANTS),
            "items": train.item_ids.tolist(),
            "per_item": state.per_item | {"is_known": with_unknown(train.popularity > 0, False)},
            "numbers": state.numbers,
            **({"floors": floors.as_document()} if floors else {}),
        }
    return setting


def as_document(value: Any) -> Any:
    """As plain JSON. A table with several numbers for each item is too large for lists, and becomes its bytes."""
    if isinstance(value, dict):
        return {key: as_document(member) for key, member in value.items()}
    if not isinstance(value, np.ndarray):
        return list(value) if isinstance(value, tuple) else value
    if value.ndim < 2 or value.dtype == np.float64:
        return value.tolist()
    return {"type": value.dtype.str, "shape": list(value.shape), "base64": base64.b64encode(value.tobytes()).decode()}


def apply_to_many(fix: Fix, pool: Pool, n: int) -> Lists:
    """The lists of many users at once, whose items are numbered as in their own data."""
    if not fix.changes_lists:
        return pool.lists.top(n)
    numbers: Array = np.append(fix.numbered(pool.history.item_ids.tolist()), np.int32(EMPTY))

    def choose(requests: serving.Requests) -> serving.Choice:
        return fix.choose(replace(requests, items=numbers[requests.items], owned=numbers[requests.owned]), n)

    with np.errstate(all="ignore"):
        return pool.chosen(choose)


def laid_out(chooses: Chooses, pool: Pool, n: int, recipe: Recipe, nests: bool, floors: Floors | None = None) -> Lists:
    """The lists of a re-ranker that has no setting, as `Fix` would lay them out. It chooses among the known items."""
    if not recipe.pages:
        return pool.lists_of(chooses(n))
    _, places = pool.known

    def among_all(length: int) -> serving.Choice:
        return serving.among_all(chooses(length), places, pool.requests)

    pinned = serving.pinned_in(pool.requests, pool.unknown, recipe.keep_top)
    promoted = floors.promotions(pool) if floors else None
    return pool.lists_of(serving.on_pages(among_all, n, recipe.pages, pinned, promoted, nests, COMPILED))


def _migrated(recipe: Recipe) -> Recipe:
    """In version 1, xquad had the single factor, and its strength was chosen for that."""
    if recipe.rerank is None:
        return recipe
    if (name := recipe.rerank.partition(":")[0]) not in RERANKERS:
        raise InputError(f"the setting names an unknown re-ranker: {recipe.rerank}")
    reranker = parse_reranker(recipe.rerank)
    return replace(recipe, rerank=reranker.varied({"form": "single"}).spec) if name == "xquad" else recipe
