"""A result beside the values that a paper printed."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from recbias_cli.datasets.named import DATASETS
from recbias_cli.messages import InputError
from recbias_cli.output.result import Result
from recbias_cli.output.table import Table
from recbias_cli.parameters import parse_pairs

COLUMNS = ["table", "dataset", "algorithm", "setting", "metric", "value"]
SETTINGS = ("min_support", "lambda")  # columns that must be 0 or empty in a row without a setting
FEWEST_RANKED = 5
ALIASES = {"pba_lambda": "lambda"}


def read_published(path: Path, tables: Sequence[str]) -> pd.DataFrame:
    try:
        frame = pd.read_csv(path, dtype=str, keep_default_na=False)[COLUMNS].astype({"value": float})
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"published: cannot read {path} with the columns {','.join(COLUMNS)}: {error}") from None
    if absent := [table for table in tables if table not in set(frame["table"])]:
        raise InputError(f"published_tables: {path.name} has no table {absent[0]}")
    return frame[frame["table"].isin(tables)] if tables else frame


def beside_published(result: Result, published: pd.DataFrame, dataset: str) -> list[Table]:
    """The published values of this data set, or of the one that it stands in for, that the result has too."""
    original = DATASETS[dataset].stands_in_for if dataset in DATASETS else None
    rows = published[published["dataset"] == (original or dataset)].rename(columns={"value": "published"})
    keys = zip(rows["algorithm"], rows["setting"], rows["metric"], strict=True)
    rows = rows.assign(ours=np.array([_ours(result, *key) for key in keys], dtype=float))
    if result.study == "compare":  # the published methods are rivals of our first algorithm
        firsts = (
            _ours(result, result["compare"]["algorithm"][0], *key) for key in rows[["setting", "metric"]].to_numpy()
        )
        rows = rows.assign(ours=np.where(rows["ours"].isna(), list(firsts), rows["ours"]))
    rows = rows.dropna(subset="ours")
    rows = rows.assign(difference=rows["ours"] - rows["published"]).reset_index(drop=True)
    shown = ["table", "algorithm", "setting", "metric", "published", "ours", "difference"]
    protocol = next((table.protocol for table in result.tables.values() if table.protocol), "")
    title = f"Published values on {original}, and ours on a stand-in" if original else "Published values and ours"
    tables = [
        Table("comparison", title, rows, shown, rows_shown=12, protocol=protocol),
        Table("rank_correlations", "Spearman's correlation of the two", _correlations(rows), protocol=protocol),
    ]
    return [table for table in tables if len(table.frame)]


def _correlations(rows: pd.DataFrame) -> pd.DataFrame:
    """Over the rows of a table, for each metric: whether the algorithms come in the same order."""
    found = [
        (table, metric, len(figures), figures["published"].rank().corr(figures["ours"].rank()))
        for (table, metric), figures in rows.groupby(["table", "metric"], sort=False)
        if len(figures) >= FEWEST_RANKED and min(figures["published"].nunique(), figures["ours"].nunique()) > 1
    ]
    return pd.DataFrame(found, columns=["table", "metric", "rows", "correlation"])


def _ours(result: Result, algorithm: str, setting: str, metric: str) -> float:
    wanted = {ALIASES.get(key, key): value for key, value in parse_pairs(setting, setting).items()}
    wanted |= {"algorithm": algorithm} if algorithm else {}
    for frame in (table.frame for table in result.tables.values()):
        if {metric, *wanted} <= set(frame.columns) and ("algorithm" in frame) == bool(algorithm):
            for row in frame.to_dict("records"):
                neutral = all(not row.get(key) or math.isnan(row[key]) for key in SETTINGS if key not in wanted)
                if neutral and all(_same(row[key], value) for key, value in wanted.items()):
                    return float(row[metric])
    return math.nan


def _same(cell: object, text: str) -> bool:
    try:
        return float(str(cell)) == float(text)
    except ValueError:
        return cell == text
