"""No row goes missing: each is used, or counted under a reason. All samples are synthetic."""

import csv
import logging
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recbias_cli.messages import InputError, RecbiasError
from recbias_cli.reading import sources
from recbias_cli.reading.header import HeaderNames
from recbias_cli.reading.interactions import Reading, read_log
from recbias_cli.reading.items import read_items
from recbias_cli.reading.recs import read_recs
from recbias_cli.reading.shapes import Known
from recbias_cli.reading.users import read_users
from tests.support import seeds

IDS = np.arange(1, 200).astype(str).astype(object)
NOTES = ["plain", "a, b", 'Screen, 24"', '"Weird Al" Yankovic', "two\nlines", "C:\\", '"', "", 'a",b']
LOG_FAULTS = {
    "with no user": {"user": ""},
    "with no item": {"item": ""},
    "of other event types": {"event": "view"},
    "with a negative amount (returns)": {"quantity": "-1"},
    "with the value 0": {"quantity": "0"},
}
READERS = {
    "log": (lambda path: read_log(path, Reading(events="buy")), LOG_FAULTS),
    "lists": (
        lambda path: read_recs(path, Known(IDS, IDS)),
        {"that only pad a list": {"item": "-1"}, "with the score -inf or -3.4e38": {"score": "-inf"}},
    ),
    "items": (lambda path: read_items(path, IDS), {"with no item": {"item": ""}}),
    "users": (lambda path: read_users(path, IDS), {"with no user": {"user": ""}}),
}


def spark_cell(cell):
    return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"' if re.search('[",\n]', cell) else cell


def write(frame, writer, path="rows.csv"):
    match writer:
        case "spark":
            rows = [frame.columns, *frame.to_numpy()]
            Path(path).write_text("".join(",".join(map(spark_cell, row)) + "\n" for row in rows))
        case "parquet":
            frame.to_parquet(path)
        case "json":
            frame.to_json(path, orient="records", lines=True)
        case "parts":
            path = f"parts{len(list(Path().iterdir()))}"
            Path(path).mkdir()
            for part in range(2):
                frame[part::2].to_csv(f"{path}/{part}.csv", index=False)
        case "frame":
            return frame
        case _:
            frame.to_csv(path, index=False, sep=writer, lineterminator="\r\n")
    return path


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    seeds,
    st.sampled_from(list(READERS)),
    st.sampled_from([",", ";", "\t", "spark", "parquet", "json", "parts", "frame"]),
    st.sampled_from([500, 1 << 24]),
)
def test_every_row_is_used_or_counted_under_its_reason(monkeypatch, caplog, seed, reader, writer, piece):
    rng = np.random.default_rng(seed)
    read, faults = READERS[reader]
    fates = ["used", *rng.choice(["used"] * 6 + list(faults), 80), next(iter(faults))]
    clean = {"quantity": "2", "event": "buy", "score": "0.5"}
    rows = [
        {"user": str(row % 9 + 1), "item": str(row + 1), **clean, "note": rng.choice(NOTES)} | faults.get(fate, {})
        for row, fate in enumerate(fates)
    ]
    monkeypatch.setattr(sources, "PIECE", piece)
    caplog.clear()
    with caplog.at_level(logging.INFO, "recbias"):
        read(write(pd.DataFrame(rows).drop(columns="score" if reader == "log" else []), writer))
    total, counts = re.search(r"; of (\d+) rows, (.*)", caplog.text).groups()
    assert int(total) == len(rows)
    assert {reason: int(count) for count, reason in re.findall(r"(\d+) ([^,]+)", counts)} == Counter(fates)


def test_lines_that_are_no_data_are_counted_too(caplog):
    Path("log.csv").write_text('Title\nuser,item,note\n1,2,"a\nb"\n\n# so far\nuser,item,note\n,,\n1,3\n')
    with caplog.at_level(logging.INFO, "recbias"):
        read_log("log.csv")
    assert "of 6 rows, 2 used, 3 empty or a comment, 1 repeating the header" in caplog.text


def test_a_row_that_is_dropped_without_a_reason_stops_the_reader():
    sheet = sources.read_sheet(pd.DataFrame({"user": [1, 2, 3]}), HeaderNames((), ()))
    with pytest.raises(RecbiasError, match="1 row neither used nor counted"):
        sheet.only(np.array([True, False, True])).account(2, "")


@pytest.mark.parametrize("note", [note for note in NOTES if "\\" not in note])
@pytest.mark.parametrize("place", [1, 2])
def test_quotes_after_a_backslash_read_as_doubled_ones(note, place):
    items = pd.DataFrame({"item": IDS[:30], "kind": "x"})
    items.insert(place, "title", [note if row % 7 == 3 else "T" for row in range(30)])
    assert read_items(write(items, "spark"), IDS).titles[3] == " ".join(note.split())


@pytest.mark.parametrize("piece", [300, 1 << 24])
@pytest.mark.parametrize("later", ["Thing", '"Thing, large"', 'Screen 24"'], ids=["alone", "quoted", "stray"])
@pytest.mark.parametrize("layout", ["{},{},{}", "{},{},{},x", "{};{};{}"])
def test_a_quote_that_is_never_closed_is_named_with_its_line(monkeypatch, layout, later, piece):
    titles = {40: '"Open', 47: later}
    rows = [layout.format(row % 9, row, titles.get(row, "Thing")) for row in range(2, 300)]
    Path("log.csv").write_text("\n".join([layout.format("user", "item", "title"), *rows]))
    monkeypatch.setattr(sources, "PIECE", piece)
    with pytest.raises(InputError, match="line 40: a quote is never closed"):
        read_log("log.csv")


def test_the_separator_is_found_among_escaped_quotes():
    notes = pd.DataFrame({"user": "u", "item": ["a", "b", "c"], "note": '\t "\n\ta', "other": "z"})
    assert len(read_log(write(notes, "spark")).log) == 3


def test_a_row_that_is_too_long_is_named_by_its_line_in_the_file():
    with Path("log.csv").open("w") as file:
        csv.writer(file).writerows([["user", "item", "note"], [1, 2, "a\nb\nc"], [1, 3, "d"], [1, 4, "e", "f"]])
    with pytest.raises(InputError, match="line 6: 4 values"):
        read_log("log.csv")
