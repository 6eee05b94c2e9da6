"""The limits of `--fail-if`, and the soundness of lists that any limit presumes."""

from collections.abc import Iterator, Sequence

import numpy as np

from recbias_cli.studies.audit.options import AuditOptions
from recbias_cli.studies.audit.record import Audit
from recbias_cli.studies.audit.subjects import AuditedLists
from recbias_cli.studies.common.limits import Limit


def breaches_of(audit: Audit, baseline: Audit, limits: Sequence[Limit], options: AuditOptions) -> list[str]:
    """A limit in percent is held against the values that were compared, which are for like users."""
    if not limits:
        return []
    reasons = [*unsoundness(audit.subject, options.tolerance, options.listed_only), *filter(None, [audit.mix_up])]
    breaches = [f"{audit.label}: its lists are not sound enough to be measured: {reason}" for reason in reasons]
    for limit in limits:
        value = {**audit.figures, **audit.subject.checks}[limit.column]
        before = np.nan
        if limit.relative and audit.change:
            before = {**baseline.figures, **baseline.subject.checks}[limit.column]
            if limit.column in audit.change.overall.index:
                before = audit.change.overall["baseline"][limit.column]
                value = audit.change.overall["value"][limit.column]
        if not (reasons and np.isnan(value)):
            breaches += limit.breaches(audit.label, value, before)
    return breaches


def unsoundness(
    subject: AuditedLists, tolerance: float, listed_only: bool, owners: str = "users with a history"
) -> Iterator[str]:
    """Why a model's figures cannot be trusted to pass a limit."""
    checks = subject.checks
    allowed = f"--tolerance allows {tolerance:.1%}"
    if checks["missing_users"] > tolerance * subject.expected_users and not listed_only:
        missing = f"{checks['missing_users']:,} of the {subject.expected_users:,} {owners}"
        yield f"{missing} have no list ({allowed})"
    faults = {
        "hold an item that is in neither the data nor --items": checks["unknown_items"],
        "repeat an item": checks["repeated_items"],
        "are empty, as the list is shorter than --top-n": subject.unfilled_places,
    }
    places = subject.places
    if sum(faults.values()) > tolerance * places:
        kinds = " and ".join(f"{count / places:.0%} of the places {words}" for words, count in faults.items() if count)
        yield f"{kinds} ({allowed})"
