"""Why a group of items is not shown: the table of its funnel, and the step where it is lost, in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from recbias_cli.data.groupings import NONE, Grouping
from recbias_cli.messages import counted
from recbias_cli.metrics.funnel import STEPS, funnel
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.numerics import Array
from recbias_cli.output.table import Table
from recbias_cli.studies.common.wording import column_in_words, group_in_words, listed, sentence, short

NAMED = 5  # further groups in one finding

Funnels = Mapping[Grouping, pd.DataFrame]


def funnels_of(shown: ShownLists, groupings: Sequence[Grouping], offered: Array | None) -> Funnels:
    return {grouping: funnel(shown, grouping, offered) for grouping in groupings if grouping.of == "item"}


def funnel_table(grouping: Grouping, frame: pd.DataFrame, candidates: str) -> Table:
    """`candidates` says what they are."""
    title = f"From the catalogue to a hit: items by {grouping.name}"
    about = f"The candidates are {candidates}. No re-ranker can help an item that is not among them."
    shown = [name for name in frame.columns if not name.endswith("_before")]
    return Table(f"funnel_by_{grouping.name}", title, frame, shown, rows_shown=10, about=about)


def funnel_findings(funnels: Funnels, whose: str) -> Iterator[str]:
    """For each column and step, the largest group that is lost there, and the names of the others."""
    for grouping, frame in funnels.items():
        lost = frame[(frame["lost_at"] != "") & (frame["group"] != NONE)]
        lost = lost.sort_values("items", ascending=False, kind="stable")
        if lost.empty:
            column = column_in_words(grouping.name)
            yield sentence(f"{whose}, no group by {column} is lost at any one step from the catalogue to the lists")
        for step in (step for step in STEPS if step in set(lost["lost_at"])):
            first, *others = lost[lost["lost_at"] == step].to_dict("records")
            also = f" The same step loses {listed([short(one['group']) for one in others], NAMED)}." * bool(others)
            yield sentence(f"{whose}, {group_in_words(grouping, first['group'])} are {where_lost(first)}") + also


def where_lost(row: Mapping[Any, Any]) -> str:
    """Of a funnel's row that has such a step, to follow `they are`."""
    has_candidates = pd.notna(row["candidate_items"])

    def of_the(step: str, earlier: str, noun: str) -> str:
        kept = int(row[STEPS[step]])
        if row[earlier] == 1:
            return f"their only {noun} never"
        return f"{f'only {kept:,}' if kept else 'none'} of their {counted(int(row[earlier]), noun)}"

    match row["lost_at"]:
        case "history":
            return f"lost for lack of a history: {of_the('history', 'items', 'item')} got chosen before"
        case "candidates":
            offered = of_the("candidates", "items_with_history", "known item")
            mostly = "mostly " * bool(row["candidate_items"])
            return f"{mostly}lost before any re-ranker can help: {offered} became anyone's candidate"
        case "shown" if has_candidates:
            shown = of_the("shown", "candidate_items", "candidate")
            text = f"lost in the ranking, where a re-ranker can help: {shown} reached a list"
            others = int(row["items_with_history"] - row["candidate_items"])
            if others > max(1, row["candidate_items"]):
                text += f". It cannot help their other {others:,} known items, which are nobody's candidates"
            return text
        case "shown":
            shown = of_the("shown", "items_with_history", "known item")
            return f"lost before the lists: {shown} reached one, and longer lists would tell if they were candidates"
    return f"lost after being shown: {of_the('hit', 'items_shown', 'listed item')} got a hit"
