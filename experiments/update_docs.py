"""Fill the generated parts of the docs, from the registries and the committed results.

A part stands between `<!-- generated: NAME -->` and `<!-- end -->`. A test fails when one is out of date.
"""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from recbias_cli import settings
from recbias_cli.output import listings
from recbias_cli.output.formats import markdown_grid
from recbias_cli.output.table import Table
from recbias_cli.parameters import flag

ROOT = Path(__file__).resolve().parents[1]
PART = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
# Columns of the benchmarks that only their CSVs have
DETAILS = ["peer_users", "peer_fit", "peer_rmse", "rmse", "quarter_seconds", "estimate_gb", "tenth_seconds"]
HEADINGS = {
    **{"duckdb": "DuckDB", "duckdb_gb": "DuckDB's GB", "duckdb_plain": "DuckDB, plain sums", "full_seconds": "seconds"},
    **{"recbias": "ours", "peer_ndcg": "peer's nDCG", "ndcg": "ndcg_all"},
    **{"peak_gb": "peak GB", "0.2.0": "release 0.2.0"},
    **{
        f"{name}_{way.lower()}": f"{label}, {way}"
        for name, label in (("ml100k", "ML-100k"), ("ml1m", "ML-1M"))
        for way in ("CLI", "Python")
    },
}


def grid(frame: pd.DataFrame) -> str:
    return markdown_grid(Table("", "", frame))


def result(path: str) -> pd.DataFrame:
    return pd.read_csv(ROOT / "experiments" / "results" / f"{path}.csv", keep_default_na=False, na_values=[""])


def side_by_side(path: str, metrics: list[str], keys: list[str]) -> str:
    """A comparison, with `published / ours` in each cell."""
    rows = result(f"{path}/comparison").astype({"setting": "string"}).fillna({"setting": ""})
    whole = rows["metric"].isin(["avg_popularity", "items_recommended"])
    pairs = zip(rows["published"], rows["ours"], whole.map({True: 0, False: 3}), strict=True)
    rows["cell"] = [f"{published:.{digits}f} / {ours:.{digits}f}" for published, ours, digits in pairs]
    cells = rows.pivot(index=keys, columns="metric", values="cell")
    return grid(cells[metrics].reset_index())


def benchmark(name: str) -> str:
    frame = pd.read_csv(ROOT / "experiments" / "benchmarks" / f"{name}.csv")
    frame = frame.drop(columns=DETAILS, errors="ignore")
    for column in frame.select_dtypes("number"):
        decimals = (
            3
            if re.search("rmse|ndcg", column)
            else 0
            if column == "million_rows"
            else 2
            if frame[column].min() < 0.1
            else 1
        )
        frame[column] = frame[column].map(f"{{:,.{decimals}f}}".format, na_action="ignore")
    return grid(frame.rename(columns=HEADINGS))


def options() -> str:
    groups = {heading: ", ".join(f"`{flag(name)}`" for name in names) for heading, names in settings.HEADINGS.items()}
    return "".join(f"- **{heading}:** {names}\n" for heading, names in groups.items())


def summaries(table: Table, *columns: str) -> str:
    """A listing without the parameters, which `recbias algorithms` prints."""
    frame = table.frame[list(columns)]
    return grid(frame.assign(about=frame["about"].str.replace(r" \(\w+=.*\)$", "", regex=True)))


def algorithms() -> str:
    table = listings.algorithms()[0]
    defaults = ", ".join(f"`{name}`" for name in table.frame["algorithm"][table.frame["default"].astype(bool)])
    return f"{summaries(table, 'algorithm', 'about')}\nThe defaults are {defaults}.\n"


def long_tail() -> str:
    frames = {
        name: result(f"{name}/{folder}/longtail")
        for name, folder in (("ml1m", "ml1m_longtail"), ("epinions", "longtail"))
    }
    rows = pd.concat(frames, names=["data"]).reset_index(level=0)
    rows = rows[(rows["penalty"] == "score") & rows["lambda"].isin([0, 3, 10]) | (rows["lambda"] == 100)]
    return grid(rows[["data", "penalty", "lambda", "ndcg_all", "tail_share", "tail_items"]])


def in_percent(changes: pd.DataFrame) -> pd.DataFrame:
    return changes.map("{:+.1%}".format)


def times(changes: pd.Series) -> pd.Series:
    return (1 + changes).map("{:.2f}".format)


def fixes() -> str:
    runs = result("fixes").assign(over=lambda rows: rows[BUDGETED].min(axis=1) < -0.02).groupby(CASE, sort=False)
    rows = runs.median(numeric_only=True)
    columns = {"items hit, before": rows["items_hit_baseline"].astype(int), "times as many": times(rows["items_hit"])}
    changes = in_percent(rows[[*BUDGETED, "avg_popularity", "worst_group", "ranking_hits"]])
    over = runs["over"].agg(lambda over: f"{over.sum()}/{len(over)}").rename("over budget")
    return grid(pd.concat([pd.DataFrame(columns), changes, over], axis=1).reset_index())


def rivals() -> str:
    rows = result("rivals").assign(cell=lambda rows: times(rows["items_hit"]))
    return grid(rows.pivot_table("cell", CASE, "method", "first", sort=False).reset_index())


def next_period() -> str:
    rows = result("next_period").query("top_n == 10")
    rows["cell"] = [f"{row.hits:+.0%} ± {row.hits_margin:.0%}, {row.items_hit:+.0%}" for row in rows.itertuples()]
    rows["model"] += rows["do_not_ship"].map({True: " (rejected)", False: ""})
    return grid(rows.pivot_table("cell", CASE, "served", "first", sort=False).reset_index())


def false_alarms() -> str:
    frame = result("false_alarms").set_index("case").drop(columns="metrics")
    frame.columns = ["Mean of the metrics", "Click rate", "Worst metric", "A narrower one is caught"]
    return grid(frame.map("{:.1%}".format).reset_index(names="Nothing differs between"))


def correlations() -> str:
    folders = ("ml1m-plots/accuracy", "movietweetings/yahoo_accuracy", "bookcrossing-subset/bookcrossing_stand_in")
    rows = pd.concat({name: result(f"{name}/rank_correlations") for name in folders}, names=["stand-in"])
    rows = rows.reset_index().assign(**{"stand-in": lambda own: own["stand-in"].str.partition("/")[0]})
    cells = rows.pivot_table("correlation", ["table", "stand-in"], "metric").map("{:.2f}".format)
    return grid(cells[ACCURACY].reset_index())


def research_splits() -> str:
    parts = []
    for name in ("adressa", "gowalla"):
        published = result(f"{name}/{name}/comparison").pivot_table(
            "published", ["algorithm", "table"], "metric", sort=False
        )
        ours = result(f"{name}/{name}/compare").assign(table="recbias, tuned").set_index(["algorithm", "table"])
        parts.append(pd.concat([published, ours[published.columns]]).reset_index().assign(dataset=name))
    return grid(
        pd.concat(parts).rename(columns={"table": "source"})[
            ["dataset", "algorithm", "source", "recall_all", "ndcg_all"]
        ]
    )


CASE, BUDGETED = ["data", "model"], ["hits", "recall_all", "ndcg_all"]
ACCURACY = ["rmse", "precision_ts", "ndcg_ts", "precision_all", "avg_popularity", "items_recommended"]
PARTS: dict[str, Callable[[], str]] = {
    "options": options,
    "algorithms": algorithms,
    "rerankers": lambda: summaries(listings.algorithms()[1], "re-ranker", "about"),
    "metrics": lambda: summaries(listings.metrics()[0], "name", "about"),
    "table13": lambda: side_by_side("ml1m/ml1m_accuracy", ACCURACY, ["algorithm"]),
    "correlations": correlations,
    "research-splits": research_splits,
    "fixes": fixes,
    "rivals": rivals,
    "next-period": next_period,
    "longtail": long_tail,
    "false-alarms": false_alarms,
    **{
        f"bench-{name}": lambda name=name: benchmark(name)
        for name in ("peers", "evaluators", "everyday", "mitigate", "serving", "monitor", "shop", "commands", "scale")
    },
}


def updated(page: Path) -> str:
    return PART.sub(lambda match: f"{match[1]}{PARTS[match[2]]()}{match[3]}", page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in ROOT.glob("docs/*.md"):
        page.write_text(updated(page), encoding="utf-8")
