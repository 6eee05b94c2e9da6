"""The report's first page, as data: what someone who decides needs to know, in words that need no glossary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

Tone = Literal["good", "bad", "plain"]


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    change: str  # or what to compare it with
    tone: Tone = "plain"


@dataclass(frozen=True)
class Summary:
    subject: str  # the model that it is about
    verdict: str
    figures: Sequence[KeyFigure] = ()
    bands: Sequence[str] = ()  # of items, from the most popular
    exposure: Mapping[str, Sequence[float]] = field(default_factory=dict)  # each bar's share in each band
    losers: Sequence[str] = ()
    fix: str = ""
    alarm: bool = False  # whether a limit or a budget was crossed

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(**{**document, "figures": [KeyFigure(**figure) for figure in document["figures"]]})


def combined(summaries: Sequence[Summary]) -> Summary:
    """Of the studies in one folder, in the report's order. An audit and a fix of the same model share the page."""
    first = next((summary for summary in summaries if summary.alarm), summaries[0])
    fixing = next((one for one in summaries if one.fix and one.subject == first.subject and one is not first), None)
    if fixing is None:
        return first
    if first.alarm:
        return replace(first, fix=fixing.fix)
    return replace(fixing, losers=first.losers or fixing.losers)
