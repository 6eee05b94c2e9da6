"""What an audit's numbers say, in plain sentences."""

from collections.abc import Iterator

import pandas as pd

from recbias_cli.studies.common.sweep import changes

ODDITIES = {
    "unknown_users": "users who are not in the data (not measured)",
    "unknown_items": "places with an item that is not in the data (left empty)",
    "repeated_items": "places that repeat an item (left empty)",
    "seen_items": "places with an item that the user already has (kept)",
    "tied_scores": "places that tie with the one before (the file's order is kept)",
    "short_lists": "lists shorter than {n}",
    "long_lists": "lists longer than {n} (cut; see --top-n)",
    "missing_users": "users without a list",
    "untested_users": "users with a list but no test item (not measured)",
}


def findings(summary: pd.DataFrame, groups: pd.DataFrame, checks: pd.DataFrame, n: int) -> Iterator[str]:
    """`summary` ends with the yardsticks pop-rank and random."""
    first, popular, random = summary.iloc[0], summary.iloc[-2], summary.iloc[-1]
    for index in range(len(checks)):
        row, counts = summary.iloc[index], checks.iloc[index]
        label = row["algorithm"]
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
        if index:
            yield _against(row, first)
        if odd := [f"{words.format(n=n)}: {counts[name]:,}" for name, words in ODDITIES.items() if counts[name]]:
            missed = " Users without a list count as misses (see --listed-only)." * bool(
                "ndcg_all" in row and counts["missing_users"]
            )
            yield f"In {label}, {'; '.join(odd)}.{missed}"


def _against(row: "pd.Series[float]", first: "pd.Series[float]") -> str:
    worse = [row[name] - first[name] for name in ("gini", "avg_popularity")]
    if not any(worse):
        verdict = "as biased as"
    elif min(worse) >= 0:
        verdict = "more biased than"
    else:
        verdict = "less biased than" if max(worse) <= 0 else "biased otherwise than"
    names = [name for name in ("avg_popularity", "items_recommended", "gini", "ndcg_all") if name in row]
    return f"{row['algorithm']} is {verdict} {first['algorithm']}: {changes(row, first, names)}."
