"""The options of `mitigate`."""

from collections.abc import Sequence
from dataclasses import dataclass

from recbias_cli.messages import InputError
from recbias_cli.parameters import Options, param
from recbias_cli.settings import MAX_LIST_LENGTH, TOP_N, ListSources, Setup

BUDGETED = ("hits", "recall_all", "ndcg_all")
ACCURACIES = (*BUDGETED, "precision_all", "f1_all", "mrr", "head_recall", "tail_recall")


@dataclass(eq=False)
class MitigateOptions(Options):
    max_loss: float = param(
        0.02, "The share of the hits, of recall and of nDCG that may be lost: 0.02 is 2%.", low=0, metavar="SHARE"
    )
    objective: str = param("items_hit", "The metric to improve.", metavar="METRIC")
    recs: ListSources | None = param(
        None,
        "Your model's scored candidates, in place of --algo. Needs --test.",
        metavar="[NAME=]PATH",
        path=True,
    )
    method: Sequence[str] = param(
        (), "A re-ranker or parameter to try in place of worth, or 'all'.", metavar="NAME", repeatable=True
    )
    candidates: int | None = param(
        None, "How many of each user's best items to choose from; by default up to 1,000.", 2, 10 * MAX_LIST_LENGTH, "N"
    )
    max_group_loss: float | None = param(
        None, "The share that any group of users may lose; by default twice --max-loss.", low=0, metavar="SHARE"
    )
    accuracy: str = param("ndcg_all", "The accuracy metric to report first. It is budgeted too.", metavar="METRIC")
    min_showings: Sequence[str] = param(
        (), "Show every group of an item column so often.", metavar="COLUMN=N", repeatable=True
    )
    top_n: Sequence[int] = param(
        (), "The lengths of your pages; 10 by default. Each keeps the budget.", 1, MAX_LIST_LENGTH, "N,N"
    )
    keep_top: int = param(0, "Leave so many first places as the model had them.", 0, MAX_LIST_LENGTH, "N")
    portable: bool = param(False, "Choose among the fixes that two small tables hold, and write those with their SQL.")
    no_guards: bool = param(False, "Also allow a fix that leans more to popular items, or fills its last places badly.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_loss >= 1 or (self.max_group_loss or 0) > 1:
            raise InputError("a loss is a share under 1: 0.02 is 2%")
        if self.portable and (self.method or self.min_showings):
            raise InputError("--portable is a method of its own, and its tables cannot hold --min-showings")
        if self.accuracy not in ACCURACIES:
            raise InputError(f"--accuracy must be one of {', '.join(ACCURACIES)}, not {self.accuracy!r}")

    @property
    def group_limit(self) -> float:
        return 2 * self.max_loss if self.max_group_loss is None else self.max_group_loss

    @property
    def budgeted(self) -> list[str]:
        return list(dict.fromkeys([*BUDGETED, self.accuracy]))

    def page_lengths(self, setup: Setup) -> list[int]:
        lengths = sorted(set(self.top_n or [setup.top_n or TOP_N]))
        if self.keep_top >= lengths[-1]:
            raise InputError(f"--keep-top {self.keep_top} leaves none of the {lengths[-1]} places to the fix")
        return lengths
