"""What an audit's numbers say, in plain sentences."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from recbias_cli.messages import counted, log
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.intervals import Estimate, estimate
from recbias_cli.metrics.registry import select
from recbias_cli.output.labels import label_of
from recbias_cli.studies.audit.changes import MAIN, TOO_FEW, Change
from recbias_cli.studies.audit.record import Audit
from recbias_cli.studies.audit.subjects import ODDITIES, AuditedLists
from recbias_cli.studies.common.funnels import funnel_findings
from recbias_cli.studies.common.wording import change_in_words, short

ALIKE = 0.1  # a change whose whole interval is within this is no change to speak of


def distrust(audits: Sequence[Audit]) -> list[str]:
    """These are warnings too."""
    sentences = [f"Do not trust the figures of {one.label}: {one.mix_up}." for one in audits if one.mix_up]
    for sentence in sentences:
        log.warning(sentence)
    return sentences


def about(audit: Audit, yardsticks: Mapping[str, AuditedLists], groups: pd.DataFrame, seed: int) -> Iterator[str]:
    yield from _about_model(audit.subject, yardsticks, groups)
    if len(audit.subject.fold.test) and "trending" in yardsticks:
        yield from _against_trending(audit.subject, yardsticks["trending"], seed)
    yield from funnel_findings(audit.funnels, f"with {short(audit.label)}")
    if audit.change:
        yield from _against_baseline(audit.change)


def _about_model(subject: AuditedLists, yardsticks: Mapping[str, AuditedLists], groups: pd.DataFrame) -> Iterator[str]:
    """Beside the yardsticks' lists for the same users."""
    label = subject.label
    tested = bool(len(subject.fold.test))
    metrics = select(["popularity_lift", "tail_share", "catalogue_share", *["ndcg_all"] * tested])
    row, popular, random = (
        evaluate(one.shown_to(subject.users), metrics).means
        for one in (subject, yardsticks["pop-rank"], yardsticks["random"])
    )
    yield (
        f"{label} recommends items {1 + row['popularity_lift']:.2f} times as popular as its users' own "
        f"(pop-rank: {1 + popular['popularity_lift']:.2f}), takes {row['tail_share']:.0%} of its picks from the "
        f"tail, and shows {row['catalogue_share']:.1%} of the catalogue (random: {random['catalogue_share']:.0%})."
    )
    if len(subject.listed) < TOO_FEW:
        yield f"{label} is measured on {counted(len(subject.listed), 'list')}: too few users to tell its bias."
    lifts = groups[groups["algorithm"] == label].set_index("group")["popularity_lift"]
    if lifts[["niche", "blockbuster"]].notna().all():
        yield (
            f"Niche users get items {1 + lifts['niche']:.2f} times as popular as their own from {label}; "
            f"blockbuster users {1 + lifts['blockbuster']:.2f} times."
        )
    if tested:
        yield f"The nDCG of {label} is {row['ndcg_all']:.3f}; that of pop-rank is {popular['ndcg_all']:.3f}."
    checks = subject.checks
    n = subject.fold.protocol.top_n
    if odd := [f"{words.format(n=n)}: {checks[name]:,}" for name, words in ODDITIES.items() if checks[name]]:
        missed = " Users without a list count as misses (see --listed-only)."
        yield f"In {label}, {'; '.join(odd)}.{missed if len(subject.listed) < len(subject.shown.users) else ''}"


def _against_trending(subject: AuditedLists, trending: AuditedLists, seed: int) -> Iterator[str]:
    """Whether the model's nDCG differs from the yardstick's by more than chance, paired over the users."""
    model, other = (estimate(one.shown_to(subject.users), select(["ndcg_all"]), seed) for one in (subject, trending))
    gap = Estimate(model.samples - other.samples)
    if gap.values.isna().any() or len(subject.listed) < TOO_FEW:  # NaN: no measured user has a relevant item
        return
    verdict = "does not clearly differ from"
    if gap.low["ndcg_all"] > 0:
        verdict = "beats"
    elif gap.high["ndcg_all"] < 0:
        verdict = "loses to"
    yield (
        f"In accuracy, {subject.label} {verdict} the yardstick trending, which shows everyone the latest bestsellers: "
        f"nDCG {model.values['ndcg_all']:.3f} against {other.values['ndcg_all']:.3f}."
    )


def _against_baseline(change: Change) -> Iterator[str]:
    """Only what is more than chance decides the verdict."""
    rows = change.overall
    moved = {name: f"{label_of(name)} {change_in_words(rows['change'][name])}" for name in MAIN if _known(rows, name)}
    accuracy = ""
    if "ndcg_all" in moved:
        is_chance = rows["change"]["ndcg_all"] and not _direction(rows, "ndcg_all")
        accuracy = f" Its accuracy: {moved.pop('ndcg_all')}{', which may be chance' if is_chance else ''}."
    yield f"{bias_verdict(change)}: {', '.join(moved.values())}.{accuracy}"
    yield change.basis


def _known(rows: pd.DataFrame, name: str) -> bool:
    return name in rows.index and bool(pd.notna(rows["change"][name]))


def _direction(rows: pd.DataFrame, name: str) -> int:
    return int(rows["change_low"][name] > 0) - int(rows["change_high"][name] < 0)


def bias_verdict(change: Change) -> str:
    rows = change.overall.loc[["gini", "avg_popularity"]]
    label = change.subject.label
    baseline = change.baseline.label
    directions = {_direction(rows, name) for name in rows.index} - {0}
    if not directions and not (rows[["change_low", "change_high"]].abs() <= ALIKE).all(axis=None):
        return f"There are too few users to tell whether {label} is more or less biased than {baseline}"
    if len(directions) > 1:
        gini, popularity = ("more" if _direction(rows, name) > 0 else "less" for name in rows.index)
        return f"{label} is {gini} concentrated than {baseline}, but on {popularity} popular items"
    words = {(): "as biased as", (1,): "more biased than", (-1,): "less biased than"}
    return f"{label} is {words[tuple(directions)]} {baseline}"
