"""Fill the generated parts of the docs, from the registries and the committed results.

A part stands between `<!-- generated: NAME -->` and `<!-- end -->`. A test fails when one is out of date.
"""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from recbias_cli.cli.options import options_for
from recbias_cli.output import listings
from recbias_cli.output.formats import markdown_grid
from recbias_cli.output.result import Table
from recbias_cli.parameters import parameters
from recbias_cli.settings import GROUPS

ROOT = Path(__file__).resolve().parents[1]
PART = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def grid(frame: pd.DataFrame) -> str:
    return markdown_grid(Table("", "", frame))


def result(path: str) -> pd.DataFrame:
    return pd.read_csv(ROOT / "experiments" / "results" / f"{path}.csv", keep_default_na=False, na_values=[""])


def side_by_side(path: str, metrics: list[str], keys: list[str]) -> str:
    """A comparison, with `published / ours` in each cell."""
    rows = result(f"{path}/comparison").astype({"setting": "str"}).fillna({"setting": ""})
    whole = rows["metric"].isin(["avg_popularity", "items_recommended"])
    pairs = zip(rows["published"], rows["ours"], whole.map({True: 0, False: 3}), strict=True)
    rows["cell"] = [f"{published:.{digits}f} / {ours:.{digits}f}" for published, ours, digits in pairs]
    cells = rows.pivot(index=keys, columns="metric", values="cell")
    return grid(cells[metrics].reset_index())


def benchmark(name: str) -> str:
    frame = pd.read_csv(ROOT / "experiments" / "benchmarks" / f"{name}.csv")
    for column in frame.select_dtypes("number"):
        decimals = (
            3
            if re.search("rmse|ndcg", column)
            else 0
            if column == "peer_users"
            else 2
            if frame[column].min() < 0.1
            else 1
        )
        frame[column] = frame[column].map(f"{{:,.{decimals}f}}".format, na_action="ignore")
    return grid(frame)


def options() -> str:
    rows = [
        (group.__doc__, f"{option.opts[0]} {option.metavar or ''}".strip(), option.help)
        for group in GROUPS
        for option in options_for(parameters(group))
    ]
    return grid(pd.DataFrame(rows, columns=["group", "option", "meaning"]))


def long_tail() -> str:
    frames = {
        name: result(f"{name}/{folder}/longtail")
        for name, folder in (("ml1m", "ml1m_longtail"), ("epinions", "longtail"))
    }
    rows = pd.concat(frames, names=["data"]).reset_index(level=0)
    rows = rows[(rows["penalty"] == "score") & rows["lambda"].isin([0, 3, 10]) | (rows["lambda"] == 100)]
    return grid(rows[["data", "penalty", "lambda", "ndcg_all", "tail_share", "tail_items"]])


ACCURACY = ["rmse", "precision_ts", "ndcg_ts", "precision_all", "avg_popularity", "items_recommended"]
FILTERED = ["precision_ts", "recall_ts", "precision_all", "recall_all"]
PARTS: dict[str, Callable[[], str]] = {
    "options": options,
    "algorithms": lambda: grid(listings.algorithms()[0].frame),
    "rerankers": lambda: grid(listings.algorithms()[1].frame),
    "metrics": lambda: grid(listings.metrics()[0].frame),
    "table13": lambda: side_by_side("ml1m/ml1m_accuracy", ACCURACY, ["algorithm"]),
    "table7": lambda: side_by_side("ml100k/ml100k_filter", FILTERED, ["algorithm", "setting"]),
    "longtail": long_tail,
    **{f"bench-{name}": lambda name=name: benchmark(name) for name in ("peers", "commands", "jobs", "scale")},
}


def updated(page: Path) -> str:
    return PART.sub(lambda match: f"{match[1]}{PARTS[match[2]]()}{match[3]}", page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in ROOT.glob("docs/*.md"):
        page.write_text(updated(page), encoding="utf-8")
