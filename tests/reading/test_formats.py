"""Typed tables, and formats that other libraries own. All samples are synthetic."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import io, sparse

from recbias_cli import api
from recbias_cli.data.groupings import group_by
from recbias_cli.datasets.synthetic import Synthetic
from tests.support import frame_of

LOG = frame_of(Synthetic(40, 50, 600).generate()).astype(int)
PAIRS = LOG[["user", "item"]]
USERS = pd.DataFrame({"age": range(60, 20, -1), "plan": ["free"] * 30 + ["paid"] * 10}, pd.RangeIndex(1, 41))
ITEMS = pd.DataFrame({"item": range(1, 121)})
LISTS = {user: [(user + 7 * rank) % 50 + 1 for rank in range(6)] for user in range(1, 41)}
LONG = pd.DataFrame(
    [(user, item, rank) for user, items in LISTS.items() for rank, item in enumerate(items)],
    columns=["user", "item", "rank"],
)


def same_log(source, expected=LOG, **options):
    return api.load(source, **options).log.digest == api.load(expected).log.digest


def groups(spec, **tables):
    """Each group's members."""
    grouping = group_by(api.load(LOG, **tables), spec)
    members = grouping.groups.members[:-1].toarray().T
    return {
        label: grouping.ids[row > 0].astype(int).tolist()
        for label, row in zip(grouping.groups.labels, members, strict=True)
        if row.any()
    }


def in_parquet(table, **options):
    parquet.write_table(pa.table(table), "table.parquet", **options)
    return "table.parquet"


@pytest.mark.parametrize("field", ["integer", "real", "pattern", "dense"])
def test_matrix_market_keeps_the_numbers_of_the_file(field):
    matrix = sparse.coo_array((LOG["rating"], (LOG["user"] - 1, LOG["item"] - 1)), (45, 70))
    io.mmwrite("log.mtx", matrix.toarray() if field == "dense" else matrix, field=field.replace("dense", "real"))
    assert same_log("log.mtx", PAIRS if field == "pattern" else LOG)


@pytest.mark.parametrize("name", ["user", None])
@pytest.mark.parametrize("rows", [slice(None), np.arange(40) * 7 % 40], ids=["a range", "shuffled"])
@pytest.mark.parametrize("save", [lambda frame: frame, in_parquet], ids=["frame", "Parquet"])
def test_an_index_may_hold_the_users(name, rows, save):
    assert groups("plan", users=save(USERS.rename_axis(name).iloc[rows]))["paid"] == list(range(31, 41))
    wide = pd.DataFrame(LISTS.values(), USERS.index).add_prefix("item").rename_axis(name).iloc[rows]
    pd.testing.assert_frame_equal(api.evaluate(save(wide), LOG), api.evaluate(LONG, LOG))


def test_numbers_that_happen_to_be_ids_are_not_taken_for_them():
    with pytest.raises(api.InputError, match=r"which column holds the user\? .*'age' \(such as '60'\)"):
        api.load(LOG, users=USERS.reset_index(drop=True))


@pytest.mark.parametrize("encoding", ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"])
def test_parquet_with_delta_encodings(encoding):
    encodings = {"user": encoding, "item": "DELTA_BINARY_PACKED"}
    assert same_log(in_parquet(LOG.astype({"user": str}), use_dictionary=False, column_encoding=encodings))


@pytest.mark.parametrize("column", ["user", "item"])
def test_rounded_ids_are_refused_in_any_format(column):
    LOG.assign(**{column: LOG[column] * 300 + 7e18}).to_excel("log.xlsx", index=False)
    for source in ("log.xlsx", LOG.assign(**{column: (LOG[column] + 2**25).astype("float32")})):
        with pytest.raises(api.InputError, match=f"column '{column}'.*rounded it"):
            api.load(source)


def test_decimal_ids_are_whole_numbers():
    decimals = LOG.assign(user=[Decimal(f"{user}.0000000000") for user in LOG["user"]])
    decimals.to_csv("log.csv")
    typed = pa.table({**LOG, "user": pa.array(decimals["user"], pa.decimal128(38, 10))})
    assert same_log(decimals) and same_log("log.csv") and same_log(in_parquet(typed))


class Foreign:
    """A table that offers only Arrow's interface, as a Polars frame does."""

    def __init__(self, table):
        self.__arrow_c_stream__ = pa.table(table).__arrow_c_stream__


def test_any_arrow_table_is_a_frame():
    views = pa.array(LOG["item"].astype(str).tolist(), pa.string_view())
    log = Foreign({"user": LOG["user"], "item": views, "rating": LOG["rating"]})
    lists = Foreign({"user": list(LISTS), "items": list(LISTS.values())})
    assert same_log(log)
    pd.testing.assert_frame_equal(api.evaluate(lists, log), api.evaluate(LONG, LOG))


HALVES = np.arange(120) // 60
COLUMNS = {
    "cut": (pd.cut(HALVES, [-1, 0, 1]), ["(-1, 0]", "(0, 1]"]),
    "intervals": (pd.IntervalIndex.from_breaks([0, 1, 2])[HALVES], ["(0, 1]", "(1, 2]"]),
    "periods": (pd.period_range("2024-01", periods=2, freq="M")[HALVES], ["2024-01", "2024-02"]),
    "sparse": (pd.arrays.SparseArray(HALVES), ["0", "1"]),
    "mixed": (pd.Categorical.from_codes(HALVES, [7, "other"]), ["7", "other"]),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_columns_of_pandas_types_keep_their_labels(kind):
    cells, labels = COLUMNS[kind]
    items = ITEMS.assign(kind=cells)
    for source in [items, *([in_parquet(items)] if kind in ("intervals", "periods") else [])]:
        assert groups("kind", items=source) == dict(zip(labels, [[*range(1, 61)], [*range(61, 121)]], strict=True))


@pytest.mark.parametrize("freq", ["D", "W", "M", "Q", "Y"])
def test_periods_are_times(freq):
    periods = pd.period_range("2021-11-01", periods=3, freq=freq)[[1, 2, 0]]
    data = api.load(pd.DataFrame({"user": 1, "item": range(3), "date": periods})).log
    assert np.argsort(data.times).tolist() == [2, 0, 1]


def test_a_json_part_may_hold_one_record():
    Path("parts").mkdir()
    log = LOG.assign(note=["2024-01-01", *["soon"] * (len(LOG) - 1)])
    for number, rows in enumerate([log[:1], log[1:]]):
        rows.to_json(f"parts/part-{number}.json", orient="records", lines=True)
    assert same_log("parts")


@pytest.mark.parametrize(
    "lists",
    [
        {**LISTS, 41: None, 42: []},
        {str(user): list(map(str, items)) for user, items in LISTS.items()},
        {user: {item: -rank for rank, item in reversed(list(enumerate(items)))} for user, items in LISTS.items()},
        {user: [(item, 0.5) for item in items] for user, items in LISTS.items()},
        {user: [str(items[0]), *items[1:], None] for user, items in LISTS.items()},
        {user: [*items, -1] for user, items in LISTS.items()},
    ],
    ids=["numbers", "texts", "scores", "pairs", "mixed", "padded"],
)
def test_a_dictionary_of_lists(lists):
    expected = api.evaluate(LONG, LOG)
    Path("lists.json").write_text(json.dumps(lists, indent=1))
    for source in (lists, "lists.json"):
        pd.testing.assert_frame_equal(api.evaluate(source, LOG), expected)
    named = api.evaluate({"old": lists, "new": {user: np.array(items) for user, items in LISTS.items()}}, LOG)
    assert named["algorithm"].tolist() == ["old", "new"] and named["gini"].tolist() == [expected["gini"][0]] * 2


def test_a_dictionary_of_test_items():
    relevant = {user: items[:1] for user, items in LISTS.items()}
    assert api.evaluate(LISTS, PAIRS.assign(item=PAIRS["item"] % 50 + 51), relevant, items=ITEMS)["mrr"][0] == 1


@pytest.mark.parametrize(
    ("kind", "marker"),
    [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/x")],
)
@pytest.mark.parametrize("folder", ["table", "table/data", "table/data/day=1"])
def test_a_table_that_keeps_replaced_files_is_refused(kind, marker, folder):
    for path in (Path("table", marker), Path("table/data/day=1/0.parquet")):
        path.parent.mkdir(parents=True)
        LOG.to_parquet(path)
    with pytest.raises(api.InputError, match=f"{kind} table, whose files also hold deleted rows"):
        api.load(folder)


def test_what_a_folder_holds_beside_its_parts_is_named(caplog):
    Path("parts/january").mkdir(parents=True)
    LOG.to_parquet("parts/0.parquet")
    assert same_log("parts") and "did not read january" in caplog.text


AUTHORS = [f"{surname}, {first}" for surname in ("Ash", "Elm", "Oak") for first in ("Ana", "Bo", "Cy", "Di")]


def test_cells_are_split_at_commas_only_on_request():
    items = ITEMS.assign(author=AUTHORS * 10, team=[f"{one}; {AUTHORS[0]}" for one in AUTHORS] * 10)
    items["listed"] = [str([one, "O'Neil"]) for one in items["author"]]
    assert list(groups("author", items=items)) == list(groups("team", items=items)) == AUTHORS
    assert set(groups("listed", items=items)) == {*AUTHORS, "O'Neil"}
    assert list(groups("author:split", items=items)) == ["Ana", "Ash", "Bo", "Cy", "Di", "Elm", "Oak"]


@pytest.mark.parametrize("name", ["price", "price_paid", "amountpaid", "maxBid"])
@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "{:,}".format,
        "${:,.2f}".format,
        lambda price: f"{price:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda price: f"{price:,.2f}".translate(str.maketrans(",.", "\u00a0,")),
    ],
)
def test_prices_are_binned_however_they_are_written(name, spell):
    found = groups(name, items=ITEMS.assign(**{name: (ITEMS["item"] * 9).map(spell)}))
    assert list(found.values()) == np.arange(1, 121).reshape(5, 24).tolist()
    assert list(found)[-1] == "873 to 1080"


@pytest.mark.parametrize("name", ["shop_id", "directorID", "brandid", "postcode", "supplier"])
def test_ids_are_not_binned(name):
    assert len(groups(name, items=ITEMS.assign(**{name: ITEMS["item"] % 40}))) == 40
