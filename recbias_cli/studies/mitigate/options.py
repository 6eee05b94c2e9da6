"""The options of `mitigate`."""

from collections.abc import Sequence
from dataclasses import dataclass

from recbias_cli.messages import InputError
from recbias_cli.parameters import Options, param
from recbias_cli.settings import MAX_LIST_LENGTH, ListSources

ACCURACIES = ("ndcg_all", "precision_all", "recall_all", "f1_all", "mrr", "head_recall", "tail_recall")


@dataclass(eq=False)
class MitigateOptions(Options):
    max_loss: float = param(0.02, "The share of accuracy that may be lost: 0.02 is 2%.", low=0, metavar="SHARE")
    objective: str = param("gini", "The bias metric to improve.", metavar="METRIC")
    recs: ListSources | None = param(
        None,
        "Your model's scored candidates, in place of --algo. Needs --test.",
        metavar="[NAME=]PATH",
        path=True,
    )
    method: Sequence[str] = param((), "Try only this re-ranker or parameter.", metavar="NAME", repeatable=True)
    candidates: int | None = param(
        None, "How many of each user's best items to choose from; by default up to 500.", 2, 10 * MAX_LIST_LENGTH, "N"
    )
    max_group_loss: float | None = param(
        None, "The share that any group of users may lose; by default twice --max-loss.", low=0, metavar="SHARE"
    )
    accuracy: str = param("ndcg_all", "The accuracy metric that is budgeted.", metavar="METRIC")
    min_showings: Sequence[str] = param(
        (), "Show every group of an item column so often.", metavar="COLUMN=N", repeatable=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_loss >= 1 or (self.max_group_loss or 0) > 1:
            raise InputError("a loss is a share under 1: 0.02 is 2%")
        if self.accuracy not in ACCURACIES:
            raise InputError(f"--accuracy must be one of {', '.join(ACCURACIES)}, not {self.accuracy!r}")

    @property
    def group_limit(self) -> float:
        return 2 * self.max_loss if self.max_group_loss is None else self.max_group_loss
