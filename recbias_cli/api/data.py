"""Data from Python."""

from recbias_cli.data.dataset import Dataset
from recbias_cli.datasets import loading
from recbias_cli.parameters import configure, convert
from recbias_cli.settings import DataOptions, DataSource, Source


def load(
    dataset: DataSource, items: Source | None = None, users: Source | None = None, **options: str | float | None
) -> Dataset:
    """Read and check interactions once, for any number of calls.

    dataset: A named data set, a path, a DataFrame, or a SciPy matrix of users x items.
    items: The catalogue, with a row for each item.
    users: A table with a row for each user.
    options: Any other of the command line's options for data, such as `columns`, `liked` or `min_user`.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"user": [1, 1, 2], "item": [10, 11, 10]})
    >>> load(log, items=pd.DataFrame({"item": [10, 11, 12]}))
    <Dataset DataFrame: 3 pairs, 2 users, 3 items>
    """
    dataset = convert(dataset, DataSource, "dataset")
    given = configure(DataOptions, "load", {"dataset": dataset, "items": items, "users": users, **options})
    return loading.load(given, for_later=True).dataset
