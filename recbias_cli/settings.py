"""The options that studies share, in groups. The CLI, experiment files and Python all fill the one class `Setup`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal, Protocol, TypeAlias, runtime_checkable

import pandas as pd
from scipy import sparse

from recbias_cli.data.dataset import Dataset
from recbias_cli.data.ratings import Head
from recbias_cli.data.splits import Order
from recbias_cli.messages import InputError
from recbias_cli.parameters import Options, convert, param, parameters

MAX_LIST_LENGTH = 1000
TOP_N = 10


@runtime_checkable
class UserModel(Protocol):
    """A model of the user's own, or of Surprise or implicit; or its class."""

    @property
    def fit(self) -> Callable[..., object]: ...


@runtime_checkable
class UserReranker(Protocol):
    """A re-ranker of the user's own, or its class."""

    @property
    def rerank(self) -> Callable[..., object]: ...


Source: TypeAlias = Path | str | pd.DataFrame
DataSource: TypeAlias = Source | Dataset | sparse.sparray | sparse.spmatrix
ListSources: TypeAlias = Source | Mapping[str, Source] | Sequence[Source]
AlgorithmSpec: TypeAlias = str | UserModel
AlgorithmSpecs: TypeAlias = AlgorithmSpec | Mapping[str, AlgorithmSpec] | Sequence[AlgorithmSpec]
Feedback: TypeAlias = Literal["ratings", "implicit"]
Zeros: TypeAlias = Literal["drop", "keep"]


def word_for(source: DataSource) -> str:
    """One that can name a folder."""
    if not isinstance(source, str | os.PathLike):
        return "data"
    return re.sub(r"[^\w-]+", "-", Path(source).name.partition(".")[0]) or "data"


@dataclass(eq=False, kw_only=True)
class DataOptions(Options):
    dataset: DataSource | None = param(
        None, "A named data set or your own file; by default demo.", metavar="NAME|PATH", path=True
    )
    items: Source | None = param(None, "The catalogue: a file with a row per item.", metavar="PATH", path=True)
    users: Source | None = param(None, "A file with a row per user, for --by.", metavar="PATH", path=True)
    columns: str | None = param(
        None, "Columns by name or number: USER,ITEM[,VALUE[,TIME]], or some by role, as item=sku.", metavar="LIST"
    )
    items_columns: str | None = param(None, "The columns of --items: ITEM[,TITLE].", metavar="LIST")
    users_columns: str | None = param(None, "The column of --users that has the ids.", metavar="USER")
    feedback: Feedback | None = param(None, "What the values are, where the file does not make it plain.")
    zeros: Zeros | None = param(None, "Whether a value of 0 means 'nothing here' (drop) or is real (keep).")
    scale: str | None = param(None, "The rating scale. Rows with a value off it are left out.", metavar="LOW,HIGH")
    events: str | None = param(None, "The event types that show interest, or 'all'.", metavar="TYPE,...")
    liked: float | None = param(None, "Turn the ratings from this one up into implicit feedback.", metavar="RATING")
    seen: Literal["drop", "keep"] = param("drop", "Whether lists and the test part may hold a user's own items.")
    min_user: int | None = param(None, "Keep users with at least N ratings.", low=0, metavar="N")
    min_item: int | None = param(None, "Keep items with at least N ratings.", low=0, metavar="N")
    one_pass: bool = param(False, "Apply --min-user and --min-item once, and not again until all meet them.")
    sample_users: int | None = param(None, "Keep a random sample of N users.", low=1, metavar="N")
    head: float | str | None = param(
        None,
        "The popular items: 0.2, the default, is the top fifth; interactions:0.8 is those with 80% of the ratings.",
        metavar="SHARE",
    )
    seed: int = param(0, "The seed of every random choice.", low=0, metavar="N")
    data_dir: str | None = param(None, "Where named data sets are kept.", metavar="DIR", variable="RECBIAS_DATA_DIR")

    @property
    def dataset_name(self) -> str:
        return word_for(self.source)

    @property
    def source(self) -> DataSource:
        return "demo" if self.dataset is None else self.dataset

    @property
    def filters(self) -> bool:
        return bool(self.sample_users or self.min_user or self.min_item)

    @property
    def rating_scale(self) -> tuple[float, float] | None:
        if self.scale is None:
            return None
        ends = [convert(end, float, "scale") for end in self.scale.split(",")]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"--scale takes the lowest and the highest rating, as in 1,5; not {self.scale!r}")
        return ends[0], ends[1]

    @property
    def head_rule(self) -> Head | None:
        if self.head is None:
            return None
        of, _, share = str(self.head).rpartition(":")
        if of not in ("", "items", "interactions") or not 0 < convert(share, float, "head") < 1:
            raise InputError(f"--head takes a share, as 0.2 (of the items) or interactions:0.8; not {self.head!r}")
        return Head(float(share), of_interactions=of == "interactions")


@dataclass(eq=False, kw_only=True)
class AlgorithmOptions(Options):
    algo: AlgorithmSpecs = param((), "An algorithm: name or name:key=value,...", metavar="SPEC", repeatable=True)
    rerank: Sequence[str | UserReranker] = param(
        (), "Also run each algorithm with this re-ranker.", metavar="SPEC", repeatable=True
    )
    top_n: int | None = param(None, "The length of a list; 10 by default.", 1, MAX_LIST_LENGTH, metavar="N")


@dataclass(eq=False, kw_only=True)
class SplitOptions(Options):
    test: DataSource | None = param(
        None, "A test file; the data set is then the training part.", metavar="PATH", path=True
    )
    test_columns: str | None = param(None, "The test file's columns, if unlike the data set's.", metavar="LIST")
    folds: int | None = param(None, "Cross-validation folds; 4 if no split is given.", 2, 100, metavar="K")
    holdout: float | None = param(None, "Test on this share of the ratings.", 0.001, 0.999, metavar="SHARE")
    split: Order | None = param(
        None,
        "Hold out random ratings, the latest of all, or each user's latest. "
        "By default random, but audit and mitigate split your own log by time if it has times.",
    )
    relevant: float | Literal["any"] | None = param(
        None, "The lowest relevant test rating; by default the top fifth of the scale.", metavar="RATING|any"
    )

    @property
    def order(self) -> Order:
        return self.split or "random"

    @property
    def names_a_split(self) -> bool:
        return self.test is not None or bool(self.folds or self.holdout) or self.order != "random"


@dataclass(eq=False, kw_only=True)
class MetricOptions(Options):
    gini_bin: int = param(20, "Items per bin in gini_binned.", low=1, metavar="N")
    gini_normalise: bool = param(False, "Scale gini_binned so that its maximum is 1.")
    attention: str | Sequence[float] = param(
        "ndcg",
        "What each place counts in the weighted metrics: nDCG's discount, all alike, or your own numbers.",
        metavar="ndcg|flat|W1,W2,...",
    )

    @property
    def attention_curve(self) -> str | tuple[float, ...]:
        given = self.attention
        if isinstance(given, str) and given.lower() in ("ndcg", "flat"):
            return given.lower()
        with suppress(InputError):
            weights: tuple[float, ...] = convert(
                given.split(",") if isinstance(given, str) else given, Sequence[float], ""
            )
            if weights and min(weights) >= 0 and weights[0] > 0:
                return weights
        raise InputError(f"--attention takes ndcg, flat, or a weight for each place, as in 1,0.6,0.4; not {given!r}")


@dataclass(eq=False, kw_only=True)
class RunningOptions(Options):
    jobs: int | None = param(None, "Worker processes; by default one per core.", 1, 1024, metavar="N")
    memory: float | None = param(
        None, "Memory to plan with; by default what is free.", low=0.1, metavar="GB", variable="RECBIAS_MEMORY"
    )
    no_cache: bool = param(False, "Neither read nor write the result cache.")
    cache_dir: str | None = param(None, "Where results are cached.", metavar="DIR", variable="RECBIAS_CACHE_DIR")
    cache_size: float | None = param(
        None, "The cache's size bound; by default 5.", low=0, metavar="GB", variable="RECBIAS_CACHE_SIZE"
    )
    scheduler: str | None = param(None, "Run the tasks on this Dask cluster.", metavar="ADDRESS")


@dataclass(eq=False)
class Setup(RunningOptions, MetricOptions, SplitOptions, AlgorithmOptions, DataOptions):
    """The data, the algorithms and the protocol of a study, and how it runs.

    The data set and the algorithms may be given by position. Every option of the command line is a keyword.

    >>> Setup("demo", ["pop-rank", "ease"], holdout=0.2).holdout
    0.2
    """

    dataset: DataSource | None = parameters(DataOptions)["dataset"].as_field()  # noqa: RUF009
    algo: AlgorithmSpecs = parameters(AlgorithmOptions)["algo"].as_field()  # noqa: RUF009

    _: KW_ONLY  # these belong to no group, so a study names those that it uses
    recs_columns: str | None = param(None, "The columns of --recs: USER,ITEM[,RANK[,SCORE[,MODEL]]].", metavar="LIST")
    validation: DataSource | None = param(
        None, "A file to choose settings on, in place of a holdout. Needs --test.", metavar="PATH", path=True
    )
    by: Sequence[str] = param(
        (), "Break results down by a column of the items or users.", metavar="COLUMN", repeatable=True
    )
    fits: int = param(
        3, "On one split, how often a model that draws random numbers is fitted for the tests.", 1, 100, "N"
    )
    quiet: bool = param(False, "No progress bar and no notes; warnings remain.")

    def __post_init__(self) -> None:
        super().__post_init__()
        held_out = self.holdout is not None or (self.order != "random" and self.test is None)
        if (self.test is not None) + (self.folds is not None) + held_out > 1:
            raise InputError("choose one split: --test, --folds, or --holdout and --split")
        if self.validation is not None and self.test is None:
            raise InputError("--validation needs --test; without it, both parts are drawn from the data set")
        if self.liked is not None and isinstance(self.relevant, float):
            raise InputError("with --liked every test pair that is left is relevant, so --relevant does not apply")


HEADINGS = {  # of the help, each with its options
    "Data": [*parameters(DataOptions), "recs_columns"],
    "Algorithms": [*parameters(AlgorithmOptions)],
    "Test part": [*parameters(SplitOptions), "validation"],
    "Metrics": ["by", *parameters(MetricOptions), "fits"],
    "Running": [*parameters(RunningOptions)],
    "Output": ["quiet"],
}
RUNNING = ("data_dir", *parameters(RunningOptions), "quiet")  # these never change a result
