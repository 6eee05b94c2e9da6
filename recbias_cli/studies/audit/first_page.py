"""The report's first page for an audit: the lists beside earlier ones, or else beside the bestsellers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from recbias_cli.data.groupings import Grouping
from recbias_cli.messages import counted
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import Metric, select
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.output.summary import LOSERS, Summary
from recbias_cli.studies.audit.changes import TOO_FEW, Change
from recbias_cli.studies.audit.findings import bias_verdict
from recbias_cli.studies.audit.record import Audit
from recbias_cli.studies.audit.subjects import AuditedLists
from recbias_cli.studies.common.losers import losers
from recbias_cli.studies.common.summaries import (
    COSTS,
    NEW_USERS,
    TERMS,
    changed_figures,
    concentration,
    costs,
    exposure_bars,
    in_counts,
    key_figures,
    moved,
    new_users,
    tone_of,
)
from recbias_cli.studies.common.trial import NEXT_STEP, ab_test
from recbias_cli.studies.common.wording import sentence, short

TESTED = ("items_hit", "hits", "recall_all", "ndcg_all", "catalogue_share")
UNTESTED = ("items_recommended", "catalogue_share", "tail_share", "list_overlap")
RIVALS = {"pop-rank": "Bestsellers only", "trending": "Latest bestsellers"}  # the one with more hits is shown
LOSS = 0.02  # of the hits, that an A/B test should rule out
MOST_REASONS = 4


def first_page(
    audit: Audit,
    yardsticks: Mapping[str, AuditedLists],
    metrics: Mapping[str, Metric],
    groupings: Sequence[Grouping],
    seed: int,
) -> Summary:
    subject = audit.subject
    change = audit.change
    label = short(subject.label)
    is_tested = bool(len(subject.fold.test))
    names = TESTED if is_tested else UNTESTED
    if change is None:
        shown = subject.shown
        rivals = {RIVALS[name]: yardsticks[name].shown_to(subject.users) for name in RIVALS if name in yardsticks}
        rival = max(rivals, key=lambda words: rivals[words].hits_by_item.sum())
        other = rivals[rival]
        verdict = concentration(shown, label)
        if other.hits_by_item.sum() > shown.hits_by_item.sum():
            verdict += f" Showing the {rival.lower()} would get more hits."
        figures = key_figures(names, _means(shown, names), _means(other, names), rival)
        showings = {rival: other.exposure, subject.label: shown.exposure}
        basis = (
            f"Measured on {counted(len(shown.users), 'user')}, with lists of {counted(shown.protocol.top_n, 'item')}."
        )
        blocks = {LOSERS: losers(shown, groupings, audit.funnels)}
        step = "Look for a fix with recbias mitigate, which says what it would gain and cost, and how to test it."
    else:
        shown = change.after
        other = change.before
        table = change.overall
        lists = min(len(shown.users), len(other.users))
        verdict = _verdict(change, metrics, lists)
        figures = changed_figures(names, table, metrics, lists)
        showings = {f"Before: {change.baseline.label}": other.exposure, f"After: {subject.label}": shown.exposure}
        basis = change.basis
        blocks = {COSTS: list(costs(table, metrics)), LOSERS: losers(shown, groupings, audit.funnels, other)}
        step = "Audit both sets of lists with held-out data (--test), since nothing here says what they do to the hits."
        if lists < TOO_FEW:
            step = "Audit the lists of more users."
        elif is_tested:
            gain = next((name for name in ("hits", "items_hit") if tone_of(table, name, metrics[name]) == "good"), None)
            step = ab_test(other, shown, gain, metrics, LOSS, seed)
    blocks[NEW_USERS] = new_users(subject.shown, subject.lists, label)
    blocks[NEXT_STEP] = [step]
    bands, bars = exposure_bars(shown.train, showings)
    return Summary(subject.label, verdict, figures, bands, bars, blocks, [basis, *[TERMS] * is_tested])


def with_checks(page: Summary, breaches: Sequence[str], has_wrong_ids: bool, has_limits: bool) -> Summary:
    """The page, opened by what the release checks say."""
    if has_wrong_ids:
        decision = "These lists seem to hold the wrong ids: do not trust the figures."
        step = "Map the lists' ids back to those of the data, and audit them again."
    elif breaches:
        decision = "Do not ship: these lists do not pass the release checks."
        step = "Mend what crossed a limit, and audit again before any A/B test."
    else:
        return replace(page, verdict="These lists pass the release checks. " * has_limits + page.verdict)
    reasons = [f"{breach}." for breach in breaches[:MOST_REASONS]]
    if len(breaches) > MOST_REASONS:
        reasons.append(f"The findings have {len(breaches) - MOST_REASONS:,} more.")
    blocks = {"Limits that were crossed": reasons, **page.blocks, NEXT_STEP: [step]}
    return replace(page, verdict=f"{decision} {page.verdict}", blocks=blocks, alarm=True)


def _verdict(change: Change, metrics: Mapping[str, Metric], lists: int) -> str:
    table = change.overall
    verdict = bias_verdict(change)
    if "ndcg_all" in metrics and table["change"].notna()["ndcg_all"]:
        is_clear = tone_of(table, "ndcg_all", metrics["ndcg_all"]) != "plain"
        verdict += f", and its {moved(table, ['ndcg_all']) if is_clear else 'accuracy is not clearly different'}"
    return f"{verdict}. {sentence(f'with it, {in_counts(table, lists)}')}" if lists else f"{verdict}."


def _means(shown: ShownLists, names: Sequence[str]) -> dict[str, float]:
    means = evaluate(shown, select(names)).means
    return means | {"hits": 1000 * means.get("hits", 0) / max(1, len(shown.users))}
