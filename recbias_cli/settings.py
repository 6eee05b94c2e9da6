"""The options that every study shares. The CLI, experiment files and Python all fill this one class."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from recbias_cli.messages import InputError
from recbias_cli.parameters import convert, param, parameters

Source = Any  # a name, a path or a pandas DataFrame
Feedback = Literal["ratings", "implicit"]
Zeros = Literal["drop", "keep"]
MAX_LIST_LENGTH = 1000
FORMATS = ("tex", "md", "parquet", "svg", "pdf")  # beside CSV and PNG

# Options that say where and how work runs. They never change a result.
RUNNING = ("data_dir", "jobs", "memory", "no_cache", "cache_dir", "cache_size", "scheduler", "quiet")
ENVIRONMENT = {name: f"RECBIAS_{name.upper()}" for name in ("data_dir", "memory", "cache_dir", "cache_size")}


@dataclass(eq=False)
class Setup:
    """The data, the protocol and the algorithms of a study, and how it runs."""

    dataset: Source = param("demo", "A named data set or your own file.", metavar="NAME|PATH")
    algo: Any = param((), "An algorithm: name or name:key=value,... Repeatable.", metavar="SPEC")
    rerank: Sequence[str] = param((), "Also run each algorithm with this re-ranker. Repeatable.", metavar="SPEC")
    items: Source = param(None, "A file of item titles and text.", metavar="PATH")
    columns: str | None = param(
        None, "Columns by name or number: USER,ITEM[,VALUE[,TIME]], or some by role, as item=sku.", metavar="LIST"
    )
    feedback: Feedback | None = param(None, "What the values are, where the file does not make it plain.")
    zeros: Zeros | None = param(None, "Whether a value of 0 means 'nothing here' (drop) or is real (keep).")
    scale: str | None = param(None, "The rating scale. Rows with a value off it are left out.", metavar="LOW,HIGH")
    events: str | None = param(None, "The event types that show interest, or 'all'.", metavar="TYPE,...")
    liked: float | None = param(None, "Turn the ratings from this one up into implicit feedback.", metavar="RATING")
    seen: Literal["drop", "keep"] = param("drop", "Whether lists and the test part may hold a user's own items.")
    test_columns: str | None = param(None, "The test file's columns, if unlike the data set's.", metavar="LIST")
    items_columns: str | None = param(None, "The columns of --items: ITEM[,TITLE].", metavar="LIST")
    recs_columns: str | None = param(None, "The columns of --recs: USER,ITEM[,RANK[,SCORE[,MODEL]]].", metavar="LIST")
    min_user: int | None = param(None, "Keep users with at least N ratings.", low=0, metavar="N")
    min_item: int | None = param(None, "Keep items with at least N ratings.", low=0, metavar="N")
    one_pass: bool = param(False, "Apply those two limits once, not until every user and item meets them.")
    sample_users: int | None = param(None, "Keep a random sample of N users.", low=1, metavar="N")
    test: Source = param(None, "A test file; the data set is then the training part.", metavar="PATH")
    folds: int | None = param(None, "Cross-validation folds; 4 if no split is given.", 2, 100, metavar="K")
    holdout: float | None = param(None, "Test on this share of the ratings.", 0.001, 0.999, metavar="SHARE")
    split: Literal["random", "time", "user-time"] = param(
        "random", "Hold out random ratings, the latest of all, or each user's latest."
    )
    top_n: int | None = param(None, "The length of a list; 10 by default.", 1, MAX_LIST_LENGTH, metavar="N")
    relevant: float | Literal["any"] | None = param(
        None, "The lowest relevant test rating; by default the top fifth of the scale.", metavar="RATING|any"
    )
    gini_bin: int = param(20, "Items per bin in gini_binned.", low=1, metavar="N")
    gini_normalise: bool = param(False, "Scale gini_binned so that its maximum is 1.")
    seed: int = param(0, "The seed of every random choice.", low=0, metavar="N")
    data_dir: str | None = param(None, "Where named data sets are kept.", metavar="DIR")
    jobs: int | None = param(None, "Worker processes; by default one per core.", 1, 1024, metavar="N")
    memory: float | None = param(None, "Memory to plan with; by default what is free.", low=0.1, metavar="GB")
    no_cache: bool = param(False, "Neither read nor write the result cache.")
    cache_dir: str | None = param(None, "Where results are cached.", metavar="DIR")
    cache_size: float | None = param(None, "The cache's size bound; by default 5.", low=0, metavar="GB")
    scheduler: str | None = param(None, "Run the tasks on this Dask cluster.", metavar="ADDRESS")
    quiet: bool = param(False, "No progress bar and no notes; warnings remain.")

    def __post_init__(self) -> None:
        for name, parameter in parameters(self).items():
            value = getattr(self, name)
            if value is None and name in ENVIRONMENT:
                value = os.environ.get(ENVIRONMENT[name]) or None
            setattr(self, name, parameter.check(value, name))
        held_out = self.holdout is not None or self.split != "random"
        if (self.test is not None) + (self.folds is not None) + held_out > 1:
            raise InputError("choose one split: --test, --folds, or --holdout and --split")
        if self.liked is not None and isinstance(self.relevant, float):
            raise InputError("with --liked every test pair that is left is relevant, so --relevant does not apply")

    @property
    def rating_scale(self) -> tuple[float, float] | None:
        if self.scale is None:
            return None
        ends = [convert(end, float, "scale") for end in self.scale.split(",")]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"--scale takes the lowest and the highest rating, as in 1,5; not {self.scale!r}")
        return ends[0], ends[1]

    @property
    def dataset_name(self) -> str:
        """A word for the data that can name a folder."""
        if not isinstance(self.dataset, str | os.PathLike):
            return "data"
        return re.sub(r"[^\w-]+", "-", Path(self.dataset).name.partition(".")[0]) or "data"

    @property
    def names_a_split(self) -> bool:
        return self.test is not None or bool(self.folds or self.holdout) or self.split != "random"
