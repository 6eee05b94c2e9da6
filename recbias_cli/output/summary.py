"""The report's first page, as data: what someone who decides needs to know, in words that need no glossary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

Tone = Literal["good", "bad", "plain"]

LOSERS = "Who loses"  # the title of a block
ACCURACY_NOTE = "Accuracy runs from 0 to 1. It is 1 if each list starts with the items that its user went on to choose."


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    change: str  # or what to compare it with
    tone: Tone = "plain"


@dataclass(frozen=True)
class Summary:
    """The page has the verdict, the figures with their notes, the bars or the chart, and then the blocks."""

    subject: str  # the model that it is about
    verdict: str
    figures: Sequence[KeyFigure] = ()
    bands: Sequence[str] = ()  # of items, from the most popular
    exposure: Mapping[str, Sequence[float]] = field(default_factory=dict)  # each bar's share in each band
    blocks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # sentences by title; an empty one is left out
    notes: Sequence[str] = ()  # in small print: what the figures were measured on
    chart: str | None = None  # the name of a table, whose figure stands on the page
    alarm: bool = False  # whether a limit or a budget was crossed

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        fields = {**document, "figures": [KeyFigure(**figure) for figure in document["figures"]]}
        if "blocks" not in fields:  # as 0.2.0 stored it
            fix = fields.pop("fix")
            fields["blocks"] = {
                "Who loses most" + " without a fix" * bool(fix): fields.pop("losers"),
                "The fix and its cost": [fix] if fix else [],
            }
            fields["notes"] = [ACCURACY_NOTE for figure in fields["figures"] if "Accuracy" in figure.label]
        return cls(**fields)

    @property
    def length(self) -> int:
        """Roughly how many letters' room its text takes, for fitting it on one sheet."""
        sentences = [sentence for block in self.blocks.values() for sentence in block]
        return 2 * len(self.verdict) + sum(len(text) + 50 for text in (*sentences, *self.notes))

    def with_block(self, title: str, sentences: Sequence[str]) -> Self:
        """Before the last block, with which the page still ends."""
        blocks = list(self.blocks.items())
        blocks.insert(-1, (title, sentences))
        return replace(self, blocks=dict(blocks))
