"""What an audit's numbers say, in plain sentences."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.intervals import Estimate, estimate
from recbias_cli.metrics.registry import select
from recbias_cli.metrics.run import Run
from recbias_cli.output.labels import label_of
from recbias_cli.output.summary import Summary
from recbias_cli.studies.audit.changes import MAIN
from recbias_cli.studies.audit.subjects import ODDITIES
from recbias_cli.studies.common.summaries import change_in_words, concentration, exposure_bars, key_figures, losers

Row = Mapping[str, float]


def about_model(label: str, row: Row, popular: Row, random: Row, groups: pd.DataFrame, n: int) -> Iterator[str]:
    """`popular` and `random` are the yardsticks' rows."""
    yield (
        f"{label} recommends items {1 + row['popularity_lift']:.2f} times as popular as its users' own "
        f"(pop-rank: {1 + popular['popularity_lift']:.2f}), takes {row['tail_share']:.0%} of its picks from the "
        f"tail, and shows {row['catalogue_share']:.1%} of the catalogue (random: {random['catalogue_share']:.0%})."
    )
    lifts = groups[groups["algorithm"] == label].set_index("group")["popularity_lift"]
    if lifts[["niche", "blockbuster"]].notna().all():
        yield (
            f"Niche users get items {1 + lifts['niche']:.2f} times as popular as their own from {label}; "
            f"blockbuster users {1 + lifts['blockbuster']:.2f} times."
        )
    if "ndcg_all" in row:
        yield f"The nDCG of {label} is {row['ndcg_all']:.3f}; that of pop-rank is {popular['ndcg_all']:.3f}."
    if odd := [f"{words.format(n=n)}: {row[name]:,}" for name, words in ODDITIES.items() if row[name]]:
        missed = " Users without a list count as misses (see --listed-only)."
        yield f"In {label}, {'; '.join(odd)}.{missed if 'ndcg_all' in row and row['missing_users'] else ''}"


def against_trending(label: str, run: Run, trending: Run, seed: int) -> Iterator[str]:
    """Whether the model's nDCG differs from the yardstick's by more than chance, paired over the users."""
    own, other = (estimate(one, select(["ndcg_all"]), seed) for one in (run, trending))
    gap = Estimate(own.samples - other.samples)
    if gap.values.isna().any():  # no measured user has a relevant item
        return
    verdict = "does not clearly differ from"
    if gap.low["ndcg_all"] > 0:
        verdict = "beats"
    elif gap.high["ndcg_all"] < 0:
        verdict = "loses to"
    yield (
        f"In accuracy, {label} {verdict} the yardstick trending, which shows everyone the latest bestsellers: "
        f"nDCG {own.values['ndcg_all']:.3f} against {other.values['ndcg_all']:.3f}."
    )


def against(label: str, first: str, changes: pd.DataFrame) -> str:
    """`changes` has the rows for all users. Only what is more than chance decides the verdict."""
    rows = changes.set_index("metric")
    moved = {name: f"{label_of(name)} {change_in_words(rows['change'][name])}" for name in MAIN if _known(rows, name)}
    accuracy = f" Its accuracy: {moved.pop('ndcg_all')}." if "ndcg_all" in moved else ""
    return f"{label} is {_bias_verdict(rows)} {first}: {', '.join(moved.values())}.{accuracy}"


def _known(rows: pd.DataFrame, name: str) -> bool:
    return name in rows.index and bool(pd.notna(rows["change"][name]))


def _direction(rows: pd.DataFrame, name: str) -> int:
    return int(rows["change_low"][name] > 0) - int(rows["change_high"][name] < 0)


def _bias_verdict(rows: pd.DataFrame) -> str:
    directions = {_direction(rows, name) for name in ("gini", "avg_popularity")} - {0}
    words = {(): "as biased as", (1,): "more biased than", (-1,): "less biased than"}
    return words.get(tuple(directions), "biased otherwise than")


def summarise(
    label: str,
    runs: Mapping[str, Run],
    rows: Mapping[str, Row],
    beside: str,
    changes: pd.DataFrame | None,
    groupings: Sequence[Grouping],
    failure: str | None,
) -> Summary:
    """Beside the earlier lists if there are `changes` from them, else beside the yardstick of bestsellers."""
    run, other = runs[label], runs[beside]
    if changes is None:
        verdict = f"The model {label} {concentration(run)}."
        figures = key_figures(rows[label], rows[beside], "Bestsellers only")
        showings = {"Bestsellers only": other.exposure, label: run.exposure}
    else:
        table = changes.set_index("metric")
        verdict = f"{label} is {_bias_verdict(table)} {beside}"
        if _known(table, "ndcg_all"):
            change = change_in_words(table["change"]["ndcg_all"])
            verdict += f", and its accuracy is {change if _direction(table, 'ndcg_all') else 'not clearly different'}"
        verdict, figures = f"{verdict}.", key_figures(rows[label], rows[beside], "Before", changes)
        showings = {f"Before: {beside}": other.exposure, f"After: {label}": run.exposure}
    bands, bars = exposure_bars(run.train, showings)
    verdict = f"{failure} {verdict}" if failure else verdict
    lost = losers(run, groupings, None if changes is None else other)
    return Summary(label, verdict, figures, bands, bars, lost, alarm=failure is not None)
