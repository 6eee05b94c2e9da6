"""Other tables in memory as the DataFrame that every option takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recbias_cli.tabular import names

LISTS = (list, tuple, np.ndarray, pd.Series, pd.Index)


def as_frame(table: Any) -> pd.DataFrame | None:
    """From any table that Arrow can take over, such as Polars', or from a dictionary of lists."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, Mapping):
        return frame_of_lists(table)
    if hasattr(table, "__arrow_c_stream__") and not isinstance(table, pd.Series):
        frame: pd.DataFrame = pa.table(table).to_pandas(types_mapper=pd.ArrowDtype)
        return frame
    return None


def frame_of_lists(lists: Mapping[Any, Any]) -> pd.DataFrame | None:
    """A row for each key, with its items or its items' scores. None for any other dictionary, such as one record."""
    column_names = {*names.USER, *names.ITEM, *names.SEVERAL} - {"u", "i"}
    if not lists or any(
        isinstance(key, str) and key.isidentifier() and names.plain(key) in column_names for key in lists
    ):
        return None
    if all(isinstance(items, LISTS) for items in lists.values() if items is not None):
        lists = {key: () if items is None else items for key, items in lists.items()}
        return pd.DataFrame({"key": list(lists), "items": list(map(list, lists.values()))})
    if not all(isinstance(scores, Mapping) for scores in lists.values()):
        return None
    scores = [list(one.values()) for one in lists.values()]
    if not all(pd.api.types.is_number(score) for one in scores for score in one[:1]):
        return None
    return pd.DataFrame({"key": list(lists), "items": list(map(list, lists.values())), "score": scores})
