"""The kinds of file that people really have. All samples are synthetic, and made from one log."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from recbias_cli import api
from recbias_cli.datasets.synthetic import Synthetic
from recbias_cli.reading.interactions import Reading, read_log
from recbias_cli.reading.items import read_items
from tests.support import frame_of, seeds, triples

LOG = frame_of(Synthetic(40, 50, 600).generate()).astype(int).sample(frac=1, random_state=0, ignore_index=True)
PAIRS = LOG[["user", "item"]]
BY_USER = PAIRS.groupby("user")["item"].agg(list)


def rows_of(frame):
    return sorted((str(user), str(item), *(rest or [1])) for user, item, *rest in frame.to_numpy().tolist())


def read(source, **reading):
    return sorted(triples(read_log(source, Reading(**reading)).log))


def saved(frame, **options):
    frame.to_csv("log.csv", **{"index": False} | options)
    return "log.csv"


def written(lines, name="log.txt"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def advised(source, which=0, **reading):
    """What is read after following a piece of the refusal's advice."""
    with pytest.raises(api.InputError) as refusal:
        read(source, **reading)
    option, value = re.findall(r"--(columns|events|scale)[ =]('[^']+'|\S*[^\s,.;])", str(refusal.value))[which]
    value = tuple(map(float, value.split(","))) if option == "scale" else shlex.split(value)[0]
    return read(source, **reading | {option: value})


def answered(source, columns, **reading):
    """What is read after a question that shows the columns, and guesses no answer."""
    with pytest.raises(api.InputError, match=r"It has the columns .*\(such as '") as question:
        read(source, **reading)
    assert not re.search(r"--columns \S*(\d|=(?!NAME))", str(question.value))
    return read(source, columns=columns, **reading)


def with_the_csv_module(frame, header, **options):
    with Path("log.csv").open("w", newline="") as file:
        csv.writer(file, **options).writerows([list(frame.columns)] * header + frame.to_numpy().tolist())
    return "log.csv"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(st.data(), seeds)
def test_a_log_as_libraries_write_it_is_read_right_or_refused(data, seed):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    log = LOG.sample(frac=draw(1, 0.6), random_state=seed)
    log = log.sort_values(["user", "item"]) if draw(False, True) else log
    spelling = draw("{}", "u{}", "-{}Ab_x", "0{}", "The {} thing")
    log = log.assign(user=log["user"] - draw(0, 1), item=log["item"].map(spelling.format))
    log = log.drop(columns=draw([], ["rating"]))
    expected = rows_of(log)
    log = log.assign(timestamp=1_600_000_000 + log.index) if draw(False, True) else log
    log = log.reset_index(drop=True) if draw(False, True) else log
    log = log.set_axis(range(log.shape[1]), axis=1) if draw(False, False, False, True) else log
    header, index, separator = draw(True, False), draw(True, False), draw(",", ";", "\t", " ", "|")
    quoting, name = draw(csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC), "log.csv"
    match draw("pandas", "pandas", "pandas twice", "R", "arrow", "csv", "parquet", "json", "excel"):
        case "pandas":
            log.to_csv(name, header=header, index=index, sep=separator, quoting=quoting)
        case "pandas twice":
            pd.read_csv(saved(log, index=True), dtype=str).to_csv(name, index=index)
        case "R":
            log.to_csv(name, index_label=False, sep=separator, quoting=quoting)
        case "arrow":
            table = pa.Table.from_pandas(log, preserve_index=draw(None, True, False))
            arrow_csv.write_csv(table, name, arrow_csv.WriteOptions(include_header=header, delimiter=separator))
        case "csv":
            with_the_csv_module(log, header, delimiter=separator, quoting=quoting)
        case "parquet":
            log.to_parquet(name := "log.parquet", index=draw(None, True, False))
        case "json":
            log.to_json(name := "log.json", **draw({}, {"orient": "records"}, {"orient": "records", "lines": True}))
        case "excel":
            log.to_excel(name := "log.xlsx", header=header, index=index)
    try:
        assert read(name) == expected
    except api.InputError:
        named = "user" in log and header and name != "log.json"
        assert not named, "a file with the usual header must be read"


@pytest.mark.parametrize("frame", [LOG, PAIRS, LOG.assign(time=1_600_000_000 + LOG.index)])
def test_row_numbers_without_a_header_are_asked_about(frame):
    columns = ",".join("2345"[: frame.shape[1]])
    assert answered(saved(frame, header=False, index=True), columns) == rows_of(frame.iloc[:, :3])


@pytest.mark.parametrize(
    "write",
    [
        lambda: saved(LOG.set_axis(["V1", "V2", "V3"], axis=1), index=True),
        lambda: saved(LOG.set_axis(range(3), axis=1), index=True),
        lambda: saved(pd.concat([LOG[:300], LOG[300:].reset_index(drop=True)]), index=True, header=False),
    ],
)
def test_row_numbers_in_other_guises(write):
    assert answered(write(), "2,3,4") == rows_of(LOG)


def test_an_index_that_excel_merges_and_a_matrix():
    LOG.set_index(["user", "item"]).sort_index().to_excel("log.xlsx")
    assert read("log.xlsx") == rows_of(LOG)
    with pytest.raises(api.InputError, match="a matrix of users by items"):
        read(saved(LOG.pivot(index="user", columns="item", values="rating").fillna(0), index=True))


def test_a_wide_file_without_a_header_is_asked_about():
    plays = LOG[["user"]].assign(when="2009-05-04T23:08:57Z", artist=LOG["item"] % 7, name="A", track=LOG["item"])
    assert answered(saved(plays, header=False, sep="\t"), "1,5") == rows_of(PAIRS)


@pytest.mark.parametrize(
    ("names", "answer"),
    [
        (["row", "col", "data"], "row,col,data"),
        (["session", "aid", "rating"], "item=aid"),
        (["a", "item", "rating"], "user=a"),
    ],
)
def test_columns_with_unusual_names_are_shown_and_not_guessed(names, answer):
    assert answered(saved(LOG.set_axis(names, axis=1)), answer) == rows_of(LOG)


def test_nested_events_are_shown_and_can_be_named():
    sessions = [{"session": user, "events": [{"aid": item} for item in items]} for user, items in BY_USER.items()]
    assert answered(written(map(json.dumps, sessions), "log.jsonl"), "item=aid") == rows_of(PAIRS)


WIDE = LOG.pivot(index="user", columns="item", values="rating")
MATRICES = {
    "gaps": WIDE,
    "some items missing": WIDE.iloc[:, ::2],
    "items by users": WIDE.T.iloc[:, ::2],
    "titles": WIDE.add_prefix("The Thing "),
    "numbered names": WIDE.set_axis(range(WIDE.shape[1]), axis=1).add_prefix("item"),
    "few ratings each": WIDE.where(WIDE.notna().cumsum(axis=1) <= 2),
    "zeros": WIDE.fillna(0).astype(int),
    "ones": WIDE.notna().astype(int),
    "counts": (WIDE * 7 * WIDE.columns).fillna(0),
    "scores": WIDE.fillna(0) + np.random.default_rng(0).random(WIDE.shape),
}


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("columns", [None, "1,2-"])
def test_a_matrix_is_called_one_and_its_values_never_become_items(kind, columns):
    matrix = MATRICES[kind]
    matrix.rename(columns=str).reset_index().to_parquet("log.parquet")
    matrix.to_csv("bare.csv", header=False)
    trimmed = written(line.rstrip(",") for line in matrix.to_csv(header=False).splitlines())
    for source in (matrix, "log.parquet", "bare.csv", saved(matrix, index=True), *[trimmed] * (kind == "zeros")):
        with pytest.raises(api.InputError, match="a matrix of users by items"):
            read(source, columns=columns)


def test_a_named_user_column_that_counts_the_rows_is_asked_about():
    with pytest.raises(api.InputError, match="may count the rows"):
        read(saved(LOG.assign(user=LOG.index, who=LOG["user"])))


def test_a_file_with_the_item_first_is_asked_about():
    reviews = pd.DataFrame({"user": [f"R{row}" for row in LOG.index], "item": LOG["item"], "rating": LOG["rating"]})
    assert answered(saved(reviews[["item", "user", "rating"]], header=False), "2,1,3") == rows_of(reviews)


def test_a_header_is_found_whatever_else_it_holds():
    wide = LOG.assign(**{"2024": "a", "": "b", "1.5": "c"} | {f"note {number}": "d" for number in range(9)})
    notes = [f"Filter {number},yes" for number in range(8)]
    assert read(written([*notes, wide.to_csv(index=False)])) == rows_of(LOG)
    assert read(written(["# user item rating", LOG.to_csv(index=False, header=False, sep=" ")])) == rows_of(LOG)


@pytest.mark.parametrize(
    "columns",
    [
        {"artist_id": LOG["item"] % 7, "track_id": LOG["item"]},
        {"item_id": LOG.index, "product_id": LOG["item"]},
        {"product_id": LOG["item"], "sku": LOG["item"].map("x{}".format)},
        {"artist_id": LOG["item"] % 7, "track_name": LOG["item"]},
        {"artist": LOG["item"] % 7, "track_uri": LOG["item"]},
        {"item": LOG["item"], "artist": LOG.index % 11},
    ],
)
def test_of_several_item_columns_the_plain_one_is_taken(columns):
    assert read(saved(LOG[["user", "rating"]].assign(**columns))) == rows_of(LOG)


@pytest.mark.parametrize(
    "names",
    [
        {"item": "movie", "other": "book"},
        {"user": "user_id", "other": "visitor_id"},
        {"rating": "stars", "other": "plays"},
    ],
)
def test_two_columns_that_fit_one_role_are_asked_about(names):
    assert advised(saved(LOG.assign(other=LOG.index % 11 + 1).rename(columns=names))) == rows_of(LOG)


def test_two_time_columns_matter_only_to_a_time_split():
    moments = pd.to_datetime(LOG.index * 5000, unit="s")
    agreeing = saved(LOG.assign(date=moments.date, time=moments.time, created_at=moments))
    assert read_log(agreeing).log.times.max() == 5000 * (len(LOG) - 1)
    conflicting = saved(LOG.assign(created_at=moments, updated_at=moments[::-1]))
    assert read(conflicting) == rows_of(LOG)
    with pytest.raises(api.InputError, match="time=created_at or --columns time=updated_at"):
        api.accuracy(api.Setup(conflicting, "pop-rank", split="time"))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(("value", "rows"), [(55, 1), (7, 1), (999, 3), (99, 200), (9, 60), (-9, 30)])
def test_a_value_far_off_the_scale_is_named_with_its_line(value, rows, header):
    log = saved(LOG.assign(rating=np.where(LOG.index < rows, value, LOG["rating"])), header=header)
    with pytest.raises(api.InputError, match=f"line {1 + header},.*'{value}' lies far off"):
        read(log)
    assert advised(log) == rows_of(LOG[rows:])


def test_a_long_tail_of_counts_is_no_stray():
    counts = np.random.default_rng(0).zipf(2, len(LOG))
    assert read(saved(LOG.assign(rating=np.append(counts[1:], 9000)), header=False))[0][2] >= 1


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_a_user_and_their_items_on_each_line(separator):
    lines = [separator.join(map(str, [user, *items])) for user, items in BY_USER.items()]
    assert read(written([*lines, "99"])) == rows_of(PAIRS)


def test_other_layouts_with_a_line_for_each_user():
    assert read(saved(BY_USER.apply(pd.Series), index=True)) == rows_of(PAIRS)
    assert read(saved(BY_USER.apply(pd.Series), index=True, header=False)) == rows_of(PAIRS)
    assert read(saved(BY_USER.rename("items"), index=True)) == read(BY_USER.to_frame()) == rows_of(PAIRS)
    assert read(BY_USER.apply(pd.Series).fillna(-1).add_prefix("item")) == rows_of(PAIRS)
    equally_long = pd.DataFrame(BY_USER.str[:8].tolist(), BY_USER.index)
    assert len(answered(saved(equally_long, index=True, header=False), "1,2-")) == 8 * len(BY_USER)


def test_json_lines_with_nested_fields():
    records = [
        {"user": {"id": u}, "tags": ["a"], "review": {"asin": i, "stars": r}} for u, i, r in LOG.to_numpy().tolist()
    ]
    assert read(written(map(json.dumps, records), "log.jsonl")) == rows_of(LOG)


@pytest.mark.parametrize("ending", ["csv", "json", "snappy.parquet"])
def test_a_folder_of_parts_keeps_its_keys_as_text(ending):
    log = LOG.assign(user=LOG["user"].map("0{}".format))
    written([], "parts/_SUCCESS")
    for user, rows in log.set_index("user").groupby("user"):
        path = written([], f"parts/user={user}/part-{user}.{ending}")
        if ending == "json":
            rows.to_json(path, orient="records", lines=True)
        else:
            rows.to_csv(path, index=False) if ending == "csv" else parquet.write_table(pa.table(dict(rows)), path)
    assert read("parts") == rows_of(log)


def test_a_folder_names_the_part_with_a_fault_and_is_not_mistaken_for_parts():
    written(["user,item,rating", "1,2,3"], "parts/0.csv")
    written(["user,item,rating", "1,3,4", "1,4,good"], "parts/1.csv")
    with pytest.raises(api.InputError, match=r"parts/1\.csv, line 3"):
        read("parts")
    for part in ("train", "test"):
        written(["user,item,rating", "1,2,3"], f"splits/ml100k_{part}.csv")
    with pytest.raises(api.InputError, match="different files"):
        read("splits")


@pytest.mark.parametrize("nobody", ["", "NULL", "NA", "\\N"])
def test_guest_orders_and_returns_are_left_out_and_counted(nobody, caplog):
    orders = PAIRS.assign(quantity=2)
    log = pd.concat([orders, orders[:30].assign(user=nobody), orders[:6].assign(quantity=-2)])
    assert read(saved(log)) == rows_of(orders)
    assert "30 rows with no user" in caplog.text and "6 rows with a negative amount" in caplog.text


@pytest.mark.parametrize(("name", "header"), [("event_type", True), ("what", True), ("what", False)])
def test_event_types_are_counted_and_chosen(name, header):
    others = PAIRS[:50].assign(item=999, **{name: ["view"] * 40 + ["remove_from_cart"] * 10})
    events = pd.concat([PAIRS.assign(**{name: "Purchase"}), others])
    log = saved(events.assign(category_id=events["item"] % 5, price=9.5) if header else events, header=header)
    with pytest.raises(api.InputError, match=f"purchase {len(LOG)}, view 40, remove_from_cart 10"):
        read(log)
    assert advised(log) == rows_of(PAIRS)
    assert len(read(log, events="purchase, view")) == len(LOG) + PAIRS["user"][:40].nunique()
    with pytest.raises(api.InputError, match="no 'purchse'"):
        read(log, events="purchse,view")


@pytest.mark.parametrize("name", ["feedback_type", "signal"])
def test_event_types_under_other_names(name):
    log = saved(pd.concat([PAIRS.assign(**{name: "star"}), PAIRS[:50].assign(**{name: "read"})]))
    with pytest.raises(api.InputError, match=f"star {len(LOG)}, read 50.*--events"):
        read(log)
    assert read(log, events="star") == rows_of(PAIRS)


@pytest.mark.parametrize("name", ["EVENT_VALUE", "mark", "stars_paid"])
def test_an_unused_column_beside_the_event_type_may_hold_ratings(name):
    views = pd.concat([PAIRS] * 2).assign(EVENT_TYPE="VIEW")
    log = saved(pd.concat([views, PAIRS.assign(EVENT_TYPE="RATING", **{name: LOG["rating"]})]))
    assert advised(log, events="rating") == rows_of(LOG)
    assert len(read(log, events="view")) == len(LOG)


def test_facts_about_the_item_are_neither_events_nor_ratings():
    log = PAIRS.assign(type=np.where(LOG["item"] % 2, "play", "film"), year=1990 + LOG["item"] % 9)
    assert read(saved(log)) == rows_of(PAIRS)


def test_liked_turns_ratings_into_implicit_feedback():
    by_hand = api.accuracy(api.Setup(PAIRS[LOG["rating"] >= 4], "ease"))["table14_summary"]
    pd.testing.assert_frame_equal(api.accuracy(api.Setup(LOG, "ease", liked=4))["table14_summary"], by_hand)


@pytest.mark.parametrize("split", [{"split": "time", "holdout": 0.5}, {"test": PAIRS.assign(time=2)}])
def test_with_seen_keep_buying_again_is_a_hit(split):
    log = PAIRS.assign(time=1) if "test" in split else pd.concat([PAIRS.assign(time=1), PAIRS.assign(time=2)])
    result = api.audit(api.Setup(log, "pop-rank", seen="keep", top_n=1, **split))["audit"]
    assert result["precision_all"][:2].tolist() == [PAIRS["item"].value_counts().max() / 40] * 2


@pytest.mark.parametrize(
    "layout",
    [
        lambda items: saved(items, index=True),
        lambda items: (items.assign(picture=b"\xff", tags=[[["a"]]] * len(items)).to_parquet("items"), "items")[1],
        lambda items: saved(items.set_axis(["track_id", "track_name"], axis=1).assign(artist_id=3, artist_name="A")),
        lambda items: saved(items.set_axis(["code", "name"], axis=1).iloc[:, ::-1], index=True),
        lambda items: saved(items.assign(kind="book"), header=False),
    ],
)
def test_an_item_file_finds_its_ids(layout):
    ids = np.unique(LOG["item"])
    items = pd.DataFrame({"item": ids, "title": [f"Thing {one}" for one in ids]})
    found = read_items(layout(items), ids.astype(str).astype(object))
    assert (found.ids.tolist(), found.titles.tolist()) == (list(map(str, ids)), items["title"].tolist())


@pytest.mark.parametrize("header", [True, False])
def test_a_bare_list_of_ids_is_a_catalogue(header):
    assert api.load(LOG, items=saved(pd.DataFrame({"sku": range(1, 81)}), header=header)).log.n_items == 80


@pytest.mark.parametrize("line", ["```", "-,EUR"], ids=["a Markdown fence", "a row of units"])
def test_a_line_without_an_id_adds_no_item(line):
    rows = [f"{item},{item}.50" for item in range(1, 81)]
    assert api.load(LOG, items=written(["item,price", line, *rows])).log.n_items == 80


def test_full_width_digits_are_the_same_id():
    assert read(
        saved(LOG.assign(user=LOG["user"].astype(str).mask(LOG.index < 9, lambda ids: ids.str.replace("1", "\uff11"))))
    ) == rows_of(LOG)


def test_an_id_keeps_its_spelling_and_is_matched_across_files():
    apart, joined = "Bjo\u0308rk", "Björk"
    log, items = pd.DataFrame({"user": [1, 2], "item": [apart, "x"]}), pd.DataFrame({"item": [joined], "title": "T"})
    lists = api.recommend(api.Setup(log, "pop-rank", items=items), user=[2])["table01_lists"]
    assert lists[["item", "title"]].to_numpy().tolist() == [[apart, "T"]]


def test_the_research_splits(real_data):
    folder = real_data("gowalla")
    train = read_log(folder / "train.txt.gz").log
    assert (len(train), train.n_users, train.n_items) == (810_128, 29_858, 40_981)
    assert len(read_log(real_data("adressa") / "test.txt").log) == 2976


@pytest.mark.parametrize(("column", "gap"), [("user", "-1"), ("user", "(not set)"), ("item", "-1")])
def test_a_mark_for_a_gap_is_no_id(column, gap):
    log = pd.DataFrame({"user": np.arange(60) % 7, "item": np.arange(60) % 11}).astype(str)
    assert read(saved(pd.concat([log, log[:9].assign(**{column: gap})]))) == read(log)
    signed = log.astype(int) - 2
    assert len(read(saved(signed))) == len(signed)


def test_the_keys_of_records_in_a_catalogue_are_no_header():
    records = '"[{""id"": 1, ""name"": ""Action""}, {""id"": 2, ""name"": ""Drama""}]"'
    items = written(["item_id,categories", *(f"{item},{records}" for item in range(1, 81))])
    assert api.load(LOG, items=items).log.n_items == 80
