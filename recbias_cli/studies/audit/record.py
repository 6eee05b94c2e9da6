"""All that an audit has found out about one model's lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.soundness import id_mix_up
from recbias_cli.studies.audit.changes import Change, compare
from recbias_cli.studies.audit.subjects import AuditedLists
from recbias_cli.studies.common.funnels import Funnels, funnels_of


@dataclass(frozen=True, eq=False)
class Audit:
    subject: AuditedLists
    figures: Mapping[str, float]
    funnels: Funnels
    mix_up: str | None  # why the lists seem to hold the wrong ids
    change: Change | None  # from the baseline; None for the baseline itself

    @classmethod
    def of(
        cls,
        subject: AuditedLists,
        baseline: AuditedLists,
        metrics: Mapping[str, Metric],
        groupings: Sequence[Grouping],
        seed: int,
    ) -> Self:
        change = None if subject is baseline else compare(baseline, subject, metrics, groupings, seed)
        funnels = funnels_of(subject.shown, groupings, subject.offered)
        return cls(subject, subject.figures(metrics), funnels, id_mix_up(subject.shown), change)

    @property
    def label(self) -> str:
        return self.subject.label
