"""A log gives the same tables in any form that people keep it in."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.reading import pieces
from tests.monitor.logs import DAY, MONDAY, impressions

LOG = impressions(0, users=120)
CLICKS = LOG[LOG["click"] == 1]
BY_REQUEST = LOG.groupby(["request", "user", "timestamp", "variant"])
LISTS = BY_REQUEST.agg(items=("item", list), clicks=("click", list)).reset_index()
CLICKED = (
    LISTS["request"]
    .map(CLICKS.groupby("request")["item"].agg(list))
    .map(lambda ids: ids if isinstance(ids, list) else [])
)


def tables(log, names=("monitor", "monitor_changes", "monitor_places", "monitor_items"), setup=None, **options):
    result = api.monitor(setup, log, **{"arm": "variant"} | options)
    return [result[name].astype({"item": str} if name == "monitor_items" else {}) for name in names]


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(one, other)


def saved(frame, name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    writer = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".jsonl": frame.to_json}[Path(name).suffix]
    writer(name, **({"orient": "records", "lines": True} if name.endswith("jsonl") else {"index": False}) | options)
    return name


def in_parts(ending):
    for (arm, number), rows in LOG.groupby(["variant", LOG.index % 3]):
        saved(rows.drop(columns="variant"), f"parts/variant={arm}/part-{number}.{ending}")
    return "parts"


def spaced(lists):
    return [" ".join(map(str, one)) for one in lists]


def as_text(form, separator):
    return LISTS.assign(items=[form.format(separator.join(map(str, items))) for items in LISTS["items"]])


def compact(spelling):
    return saved(LOG.assign(timestamp=pd.to_datetime(LOG["timestamp"], unit="s").dt.strftime(spelling)), "log.csv")


def dated(rows, time="event_time"):
    dates = pd.to_datetime(rows["timestamp"], unit="s").dt.date
    return rows.rename(columns={"timestamp": time}).assign(date=dates)


def with_clicked(form):
    clicked = CLICKED.map(form).set_axis(LISTS["request"])
    return LOG.drop(columns="click").assign(clicked_items=LOG["request"].map(clicked))


FORMS = {
    "csv": lambda: saved(LOG, "log.csv", sep=";"),
    "shuffled": lambda: LOG.sample(frac=1, random_state=0),
    "parquet": lambda: saved(LOG.astype({"user": str, "item": str}), "log.parquet", row_group_size=300),
    "parquet parts": lambda: in_parts("parquet"),
    "csv parts": lambda: in_parts("csv"),
    "timestamps": lambda: saved(
        LOG.assign(timestamp=pd.to_datetime(LOG["timestamp"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")),
        "log.parquet",
    ),
    "dates as text": lambda: saved(LOG.assign(timestamp=pd.to_datetime(LOG["timestamp"], unit="s")), "log.csv"),
    "milliseconds": lambda: LOG.assign(timestamp=1000 * LOG["timestamp"]),
    "two units": lambda: LOG.assign(timestamp=np.where(LOG["user"] % 3, 1, 1000) * LOG["timestamp"]),
    "compact hours": lambda: compact("%Y%m%d%H"),
    "compact minutes": lambda: compact("%Y%m%d%H%M"),
    "compact seconds": lambda: compact("%Y%m%d%H%M%S"),
    "the item's own date": lambda: LOG.rename(columns={"timestamp": "served_at"}).assign(created_at="2025-05-08"),
    "from place 0": lambda: LOG.assign(position=LOG["position"] - 1),
    "words for clicks": lambda: saved(LOG.assign(click=LOG["click"].map({1: "TRUE", 0: ""})), "log.csv"),
    "letters for clicks": lambda: saved(LOG.assign(click=LOG["click"].map({1: "t", 0: "f"})), "log.csv"),
    "times of clicks": lambda: saved(
        LOG.drop(columns="click").assign(clicked_at=LOG["click"].map({1: "2026-02-01 10:00", 0: "NULL"})), "log.csv"
    ),
    "1970 for no click": lambda: LOG.assign(click=pd.to_datetime(LOG["click"] * MONDAY, unit="s")),
    "1970 as text": lambda: saved(LOG.assign(click=pd.to_datetime(LOG["click"] * MONDAY, unit="s")), "log.csv"),
    "numbers as times of clicks": lambda: LOG.drop(columns="click").assign(click_time=LOG["click"] * MONDAY),
    "actions": lambda: pd.concat([LOG.assign(action="rec_impression"), CLICKS.assign(action="impression_click")]).drop(
        columns="click"
    ),
    "clicks with no arm": lambda: pd.concat(
        [LOG.assign(event="impression"), CLICKS.assign(event="click", variant=None, position=None)]
    ).drop(columns="click"),
    "events with a flag": lambda: pd.concat([LOG.assign(event="impression", click=0), CLICKS.assign(event="click")]),
    "events with a label": lambda: (
        pd.concat([LOG.assign(event="impression"), CLICKS.assign(event="click")])
        .drop(columns="click")
        .assign(label="home")
    ),
    "the clicked ids in each row": lambda: saved(with_clicked(list), "log.parquet"),
    "the clicked ids as text": lambda: saved(with_clicked(str), "log.csv"),
    "the clicked ids with bars": lambda: saved(with_clicked(lambda ids: "|".join(map(str, ids))), "log.csv"),
    "padding": lambda: saved(
        pd.concat([LOG, *(LOG[:3].assign(item=gap) for gap in ("-1.0", "NULL", "\\N"))]), "log.csv"
    ),
    "float ids": lambda: saved(LOG.astype({"user": float, "item": float, "request": float}), "log.csv"),
    "other names": lambda: LOG.set_axis(
        ["Request ID", "customerId", "served_at", "variant", "slot", "SKU", "is_clicked"], axis=1
    ),
    "lists": lambda: saved(LISTS, "log.parquet"),
    "lists as text": lambda: saved(LISTS, "log.csv"),
    "clicked ids": lambda: saved(LISTS.drop(columns="clicks").assign(clicked_items=CLICKED), "log.jsonl"),
    "spaced ids": lambda: saved(LISTS.assign(items=spaced(LISTS["items"]), clicks=spaced(CLICKED)), "log.csv"),
    "joined by bars": lambda: as_text("{}", "|").rename(columns={"items": "shown"}),
    "joined by commas": lambda: as_text("{}", ",").rename(columns={"items": "item_id"}),
    "R's vectors": lambda: as_text("c({})", ", "),
    "Spark's pairs": lambda: as_text("[{{{}, 0.5}}]", ", 0.5}, {"),
    "records": lambda: saved(
        BY_REQUEST[["item", "click"]].apply(lambda rows: rows.to_dict("records")).reset_index(name="shown"), "log.jsonl"
    ),
    "across": lambda: saved(
        LISTS.drop(columns="items").join(pd.DataFrame(LISTS["items"].tolist()).add_prefix("item_")), "log.csv"
    ),
    "events": lambda: saved(
        pd.concat([LOG.assign(event="impression"), CLICKS.assign(event="Click"), LOG[:9].assign(event="cart")]).drop(
            columns="click"
        ),
        "log.csv",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_tables(form, monkeypatch):
    expected = tables(LOG)
    monkeypatch.setattr(pieces, "CELLS", 501)
    assert_same(tables(FORMS[form]()), expected)


def test_columns_can_be_named_or_numbered():
    named = LOG.set_axis(list("abcdefg"), axis=1)
    assert_same(tables(named, log_columns="f,a,b,c,e,g", arm="d"), tables(LOG))
    assert_same(tables(saved(LOG, "log.csv", header=False), log_columns="6,1,2,3,5,7", arm="4"), tables(LOG))
    with pytest.raises(api.InputError, match=r"which column holds the items.*'f' \(such as"):
        api.monitor(log=named)


def test_only_the_item_is_needed():
    Path("log.csv").write_text("item\na\nb\na\n")
    row = api.monitor(log="log.csv")["monitor"].iloc[0]
    assert row[["showings", "items_recommended", "gini"]].tolist() == pytest.approx([3, 2, 1 / 6])
    assert row[["requests", "users", "clicks", "items_hit", "weighted_gini", "tail_share"]].isna().all()


def test_without_request_ids_a_users_rows_of_one_moment_are_a_request():
    assert_same(tables(LOG.drop(columns="request"), ["monitor"]), tables(LOG, ["monitor"]))


def test_guests_are_shown_items_but_are_no_users():
    is_guest = LOG["user"] < 40
    log = LOG.assign(
        user=LOG["user"].astype(str).mask(is_guest, np.where(LOG["request"] % 2, "", "NULL")), session=LOG["user"]
    )
    result = api.monitor(log=log, arm="variant")
    assert result["monitor"].query("period == 'all'")[["users", "showings"]].sum().tolist() == [80, len(LOG)]
    assert result["monitor_arms"][["units", "in_other_arms"]].sum().tolist() == [80, 0]


@pytest.mark.parametrize("keys", [["request", "item"], ["user", "item", "timestamp"]])
def test_clicks_from_a_second_file(keys, monkeypatch):
    expected = tables(LOG)
    monkeypatch.setattr(pieces, "CELLS", 501)
    clicks = pd.concat([CLICKS, CLICKS[:5]]).assign(timestamp=lambda rows: rows["timestamp"] + 5)[keys]
    log = saved(LOG.drop(columns="click"), "log.parquet", row_group_size=400)
    assert_same(tables(log, clicks=saved(clicks, "clicks.csv")), expected)


@pytest.mark.parametrize("name", ["clicked_at", "Click Time", "event_timestamp", "purchase_date"])
def test_the_time_of_a_click_is_found_or_asked_for(name):
    shown, clicks = LOG.drop(columns="click"), CLICKS[["user", "item", "timestamp"]]
    assert_same(tables(shown, clicks=clicks.rename(columns={"timestamp": name})), tables(LOG))
    with pytest.raises(api.InputError, match=r"several days.*time=NAME"):
        tables(shown, clicks=clicks.rename(columns={"timestamp": "moment"}))


@pytest.mark.parametrize("lacking", [["click"], ["click", "request"]])
def test_an_id_for_each_showing_joins_the_clicks(lacking):
    log = LOG.assign(impression_id=LOG.index)
    clicks = log.loc[CLICKS.index, ["impression_id", "user", "item"]]
    assert_same(tables(log.drop(columns=lacking), ["monitor"], clicks=clicks), tables(LOG, ["monitor"]))


def test_a_click_goes_to_the_latest_showing_before_it(caplog):
    log = pd.DataFrame({"user": 1, "item": "a", "time": MONDAY + DAY * np.array([0, 1, 3, 4])})
    clicks = pd.DataFrame({"user": 1, "item": "a", "time": MONDAY + DAY * np.array([-1, 2, 20])})
    assert api.monitor(log=log, clicks=clicks, every="day")["monitor"]["clicks"].tolist() == [0, 1, 0, 0, 1]
    assert "left out 2 rows with no showing" in caplog.text
    with pytest.raises(api.InputError, match="same ids"):
        api.monitor(log=log, clicks=clicks.assign(user=2))


def test_rows_with_a_gap_are_counted(caplog):
    log = LOG.astype({"item": float, "timestamp": float})
    log.loc[:2, "item"], log.loc[5:9, "variant"], log.loc[20, "timestamp"] = np.nan, None, np.nan
    [main] = tables(log, ["monitor"])
    assert main.query("period == 'all'")["showings"].sum() == len(LOG) - 9
    assert all(words in caplog.text for words in ("3 rows with no item", "5 rows with no arm", "1 row with no time"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position": "top"}, "line 2, column 'position'"),
        ({"position": -1}, "not a position"),
        ({"timestamp": 17}, "not a date"),
        ({"click": "maybe"}, "column 'click'"),
        ({"user": "1.23457E+17"}, "rounded"),
        ({"impressions": 12}, "a row for each"),
        ({"item": ""}, "has no showing"),
    ],
)
def test_a_bad_column_is_named(change, message):
    with pytest.raises(api.InputError, match=message):
        api.monitor(log=saved(LOG.assign(**change), "log.csv"))


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_the_clicked_item_on_each_row_of_a_request(name):
    clicked = LOG["request"].map(CLICKS.groupby("request")["item"].first())
    expected = tables(LOG.assign(click=LOG["item"] == clicked))
    assert_same(tables(saved(LOG.drop(columns="click").assign(clicked_item_id=clicked), name)), expected)


@pytest.mark.parametrize("name", ["click", "clicked_items"])
def test_a_requests_total_is_not_taken_for_each_items_clicks(name):
    log = LOG.assign(item=LOG["item"] + 100, click=LOG.groupby("request")["click"].transform("sum"))
    with pytest.raises(api.InputError, match="on all rows of each request"):
        tables(log.rename(columns={"click": name}))


def test_the_pages_own_item_is_not_taken_for_its_list():
    log = saved(LISTS.rename(columns={"items": "article_ids_inview"}).assign(article_id=7), "log.parquet")
    with pytest.raises(api.InputError, match="item=article_ids_inview"):
        tables(log)
    assert_same(tables(log, log_columns="item=article_ids_inview"), tables(LOG))


def test_an_id_of_two_parts_is_no_list():
    log = LOG.assign(item=(LOG["item"] % 7).astype(str) + "|" + LOG["item"].astype(str))
    found = api.monitor(log=log.drop(columns="position"))["monitor_items"]
    assert found.set_index("item")["showings"].to_dict() == log["item"].value_counts().to_dict()


def test_records_as_text_are_refused():
    records = LISTS["items"].map(lambda items: [{"item_id": item, "click": 0} for item in items])
    with pytest.raises(api.InputError, match="holds records as text"):
        tables(saved(LISTS.assign(items=records), "log.csv"))


def test_one_flag_for_a_whole_list_is_not_taken_for_an_item():
    with pytest.raises(api.InputError, match="which item was clicked"):
        api.monitor(log=LISTS.assign(clicks=LISTS["clicks"].map(max)))


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_tables():
    distributed = pytest.importorskip("distributed")
    log, clicks = in_parts("parquet"), CLICKS[["request", "item"]]
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, cluster.get_client() as client:
        with distributed.get_task_stream(client) as tasks:
            found = tables(log, setup=api.Setup(scheduler=cluster.scheduler_address), clicks=clicks)
        assert len(tasks.data) == 2 * 6
    for one, other in zip(found, tables(log, clicks=clicks), strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.assign(user=[bytes([255, user, 0]) for user in log["user"]]),
        lambda log: log.drop(columns="request").assign(timestamp=1000 * log["timestamp"] + log["position"]),
        lambda log: log.drop(columns="request").assign(impression_id=range(len(log))),
        lambda log: log.assign(dt=pd.to_datetime(log["timestamp"], unit="s").dt.date.astype(str)).drop(
            columns="timestamp"
        ),
        lambda log: pd.concat([log, log[:7].assign(variant="\\N")]),
    ],
)
def test_other_ids_give_the_same_counts(change):
    assert_same(tables(change(LOG), ["monitor"]), tables(LOG, ["monitor"]))


def test_request_ids_that_count_each_users_requests_need_the_user_too():
    log = LOG.assign(request=LOG.groupby("user")["request"].rank(method="dense").astype(int))
    shown, clicks = log.drop(columns="click"), log[log["click"] == 1]
    assert_same(tables(shown, ["monitor"], clicks=clicks[["user", "request", "item"]]), tables(LOG, ["monitor"]))
    with pytest.raises(api.InputError, match="needs a column of users"):
        tables(shown, clicks=clicks[["request", "item"]])


@pytest.mark.parametrize("types", [("view", "buy"), ("served", "impression")])
def test_event_types_that_could_be_read_in_two_ways_are_a_question(types):
    log = pd.concat([LOG.assign(event=types[0]), CLICKS.assign(event=types[1])]).drop(columns="click")
    with pytest.raises(api.InputError, match="--showings"):
        tables(log)
    assert_same(tables(log, setup=api.Setup(events=types[1]), showings=types[0]), tables(LOG))


def test_what_would_be_misread_is_refused():
    with pytest.raises(api.InputError, match="item=recommended_item_id"):
        tables(LOG.rename(columns={"item": "recommended_item_id"}).assign(product_id=LOG["request"] % 7))
    with pytest.raises(api.InputError, match="a flag on each item"):
        api.monitor(log=pd.DataFrame({"user": [1], "impressions": ["N1-0 N2-1"]}))


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_clicks_that_only_later_parts_have_do_not_go_unread(ending):
    saved(LOG[:50].drop(columns="click"), f"parts/0.{ending}")
    saved(LOG[50:], f"parts/1.{ending}")
    with pytest.raises(api.InputError, match="no column 'click'"):
        tables("parts")


@pytest.mark.parametrize("time", ["event_time", "clicked_at"])
def test_a_click_has_its_exact_time_beside_its_date(time):
    clicks = dated(CLICKS[["user", "item", "timestamp"]], time)
    assert_same(tables(LOG.drop(columns="click"), clicks=clicks), tables(LOG))


def test_a_request_has_its_exact_time_beside_its_date():
    log = LOG.drop(columns="request")
    assert_same(tables(saved(dated(log), "log.csv")), tables(log))


def test_a_click_with_only_a_date_goes_to_a_showing_of_that_day():
    log = pd.DataFrame({"user": 1, "item": "a", "time": MONDAY + DAY * np.array([0.5, 1.5, 2.5])})
    clicks = pd.DataFrame({"user": [1], "item": "a", "order_date": "2026-01-06"})
    assert api.monitor(log=log, clicks=clicks, every="day")["monitor"]["clicks"].tolist() == [0, 1, 0, 1]


def test_an_export_of_google_analytics():
    shown = LOG.assign(event_name="view_item_list")
    rows = dated(pd.concat([shown, CLICKS.assign(event_name="select_item")]), "event_timestamp")
    columns = {"user": "user_pseudo_id", "position": "item_list_index", "date": "event_date"}
    [found] = tables(rows.drop(columns=["request", "click"]).rename(columns=columns), ["monitor_changes"])
    [expected] = tables(LOG.drop(columns="request").rename(columns={"user": "session"}), ["monitor_changes"])
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(("in_log", "in_clicks"), [([], ["impression_id"]), ([], ["user"]), (["user"], [])])
def test_a_gap_in_one_id_loses_no_click_that_another_joins(in_log, in_clicks):
    def with_gaps(rows, columns):
        return rows.assign(**{column: rows[column].mask(rows["request"] % 3 == 0) for column in columns})

    log = LOG.assign(impression_id=LOG.index)
    clicks = with_gaps(log.loc[CLICKS.index, ["request", "impression_id", "user", "item"]], in_clicks)
    log = with_gaps(log, in_log)
    assert_same(tables(log.drop(columns="click"), clicks=clicks), tables(log))


def test_a_guests_click_is_joined_by_its_session():
    log = LOG.assign(session=LOG["user"] + 1, user=LOG["user"].mask(LOG["user"] < 40)).drop(columns="request")
    clicks = log.loc[CLICKS.index, ["user", "session", "item", "timestamp"]]
    assert_same(tables(log.drop(columns="click"), clicks=clicks), tables(log))


def test_clicked_ids_of_another_kind_are_refused():
    clicked = ("p" + LOG["item"].astype(str)).where(LOG["click"] == 1)
    with pytest.raises(api.InputError, match="not the id of an item"):
        tables(LOG.drop(columns="click").assign(clicked_product=clicked))


def test_a_title_in_each_row_of_a_request_is_no_list():
    log = LOG.drop(columns="item").assign(recommendation="Film number " + LOG["item"].astype(str))
    assert_same(tables(log), tables(log.rename(columns={"recommendation": "item"})))
    assert api.monitor(log=log)["monitor"]["showings"].iloc[-1] == len(LOG)
