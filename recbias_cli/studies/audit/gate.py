"""The soundness of lists that any limit presumes."""

from collections.abc import Iterator

from recbias_cli.studies.audit.subjects import AuditedLists


def unsoundness(
    subject: AuditedLists, tolerance: float, listed_only: bool, owners: str = "users with a history"
) -> Iterator[str]:
    """Why a model's figures cannot be trusted to pass a limit."""
    checks, allowed = subject.checks, f"--tolerance allows {tolerance:.1%}"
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
