import gzip
import io
import logging
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recbias_cli.data.splits import time_holdout
from recbias_cli.messages import InputError
from recbias_cli.reading import sources
from recbias_cli.reading.interactions import Reading, read_log
from recbias_cli.reading.items import read_items
from recbias_cli.reading.recs import read_recs
from recbias_cli.reading.shapes import Known
from tests.support import triples

CLEAN = "user,item,rating\nann,0123,4\nann,123,3.5\nBjörn,NA,5\nBjörn,123,2\n"
ROWS = CLEAN.partition("\n")[2]
EXPECTED = [("Björn", "123", 2), ("Björn", "NA", 5), ("ann", "0123", 4), ("ann", "123", 3.5)]
KNOWN = Known(np.array(["ann"]), np.array(["0123", "123", "NA"], dtype=object))


def file(content, name="ratings.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def read_ratings(source, reading=None):
    return read_log(source, reading).log


def read(content, **reading):
    return read_ratings(file(content), Reading(**reading))


SPELLINGS = {
    "clean": CLEAN,
    "no header": ROWS,
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": " " + ROWS.replace(",", "   "),
    "colons": ROWS.replace(",", "::"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": ROWS.replace(",", ";").replace(".", ","),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "Windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "Latin-1": CLEAN.encode("latin-1"),
    "decomposed accent": CLEAN.replace("ö", "o\u0308", 1),
    "titles and empty rows": "Our ratings, 2024\n\n" + CLEAN.replace("\nB", "\n\n,,\n  \nB"),
    "padded title": "Our ratings,,\n" + CLEAN,
    "title without a header": "Our ratings\n" + ROWS,
    "spaces after commas": CLEAN.replace(",", ", "),
    "two files in one": CLEAN.replace("Björn,NA", "user,item,rating\nBjörn,NA"),
    "RecBole": "user_id:token\titem_id:token\trating:float\n" + ROWS.replace(",", "\t"),
    "other names and order": 'X,STARS,Movie ID,User_Id\n"a,\nb",4,0123,ann\n,3.5,123,ann\n,5,NA,Björn\n,2,123,Björn',
    "rows reversed": "\n".join(reversed(ROWS.splitlines())),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_reads_the_same_however_it_is_saved(spelling):
    assert triples(read(SPELLINGS[spelling])) == EXPECTED


@pytest.mark.parametrize("name", ["r.csv.gz", "r.zip", "r.txt.bz2", "r.parquet", "r.xlsx", "parts", "frame"])
def test_containers(name):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"item": str}, keep_default_na=False)
    if name.endswith("gz"):
        file(gzip.compress(CLEAN.encode()), name)
    elif name.endswith("zip"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("data/r.csv", CLEAN)
            archive.writestr("data/README", "hello")
    elif name.endswith("bz2"):  # a tar archive in disguise, as Epinions is
        with tarfile.open(name, "w:bz2") as archive:
            archive.add(file(CLEAN))
    elif name.endswith("parquet"):
        frame.to_parquet(name)
    elif name == "parts":
        frame.to_parquet(name, partition_cols=["user"])
    elif name.endswith("xlsx"):
        frame.to_excel(name, index=False, startrow=2, startcol=1)
    assert triples(read_ratings(frame if name == "frame" else name)) == EXPECTED


def test_one_line_says_how_the_file_was_read(caplog):
    with caplog.at_level(logging.INFO, "recbias"):
        read("Title\n" + CLEAN.replace(",", ";"))
    [line] = caplog.messages
    assert "semicolon-separated utf-8, header, 1 title line skipped; user='user', item='item', value='rating'" in line


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('\n""\n', "is empty"),
        ("%%MatrixMarket matrix array real general\n0 2\n", "as Matrix Market"),
        ("user,item,date\n1,1,Dec 30\n1,2,Jan 02\n", "'Dec 30' is not a date"),
        ("user,item,date\n1,1,Oct-20\n1,2,Mar-22\n", "'Oct-20' is not a date"),
        ("user,item,date\n1,1,13 01 2024\n1,2,01 02 2024\n", "'13 01 2024' is not a date"),
        ("user,item,rating\n", "no rows"),
        ("a\nb\nc\n", "only one column"),
        (b"\x89PNG\0\0", "not text"),
        ('{"user": {"0": 1}, "item": {"0": 2}}\n', "one JSON object"),
        ('{"who": [1, 1], "what": [2, 3]}', "which column holds the user"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 4\n", "as Matrix Market"),
        ("user,item\n1,7E+18\n", "a spreadsheet rounded it"),
        ("user,item\n" + "".join(f"1,70000000000000{n}0000\n" for n in range(6)), "a spreadsheet rounded it"),
        ('Title\n\nuser,item,rating,note\n1,2,3,"a\nb"\n\n1,3,good,\n', "line 7, column 'rating': 'good'"),
        ("user,item,rating\n1,2,3\n1,3\n2,2,4\n", "line 3, column 'rating': the empty cell"),
        ("user,item,rating\n1,2,3\n1,3,3,5\n2,2,4\n", "line 3: 4 values"),
        ("user,item,rating\n1,9.78E+12,3\n", "a spreadsheet rounded it"),
        ('user,item,rating\n1,"2,3\n1,3,4\n2,2,5\n', "line 2"),
        ("who,what,much\n1,2,3\n1,3,4\n", "--columns"),
        ("user,item,mark\n1,2,3\n1,3,4\n", "'mark' .such as '3'. may hold ratings"),
        ("user,item,rating,rating\n1,2,3,4\n", "value=3 or --columns value=4"),
        ("1,1,1\n1,2,1\n2,1,2\n2,2,5\n", "--feedback"),
        ("user,item,value\n1,1,40\n1,2,75\n", "--feedback"),
        ("user,item,rating\n1,1,0\n1,2,7\n", "--zeros"),
        ("user,item,rating\n1,1,-1\n1,2,7\n1,3,9\n", "are -1, which may mean 'unrated'"),
        ("user,item,value\n1,1,0\n1,2,0\n", "--feedback"),
        ("user,item,liked\n1,1,True\n1,2,False\n", "--zeros"),
        ("user,item,happy\n1,1,True\n1,2,False\n", "'happy' .such as 'True'. may hold ratings"),
        ("user,item,note\n1,1,4/5\n1,2,1 star\n", "may hold ratings; make them numbers"),
        ("user,item,plays\n1,1,-2\n1,2,7\n", "is not a count"),
        ("user;item;weight\n1;1;1.024\n1;2;7\n", "decimal or thousands"),
        ("user,item,rating,date\n1,1,3,2024-01-01\n1,2,3,soon\n", "line 3, column 'date'"),
        ("user,item,rating,date\n1,1,3,01/02/2024\n1,1,4,02/01/2024\n", "day or month"),
    ],
)
def test_bad_or_ambiguous_input_names_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.sampled_from([*',,,;\t "\n\n\n:.-/', "1", "2", "45", "0", "user", "item", "rating", "date", "é"])))
def test_any_text_is_read_or_refused_in_one_line(pieces):
    try:
        assert np.isfinite(read("".join(pieces)).values).all()
    except InputError as error:
        assert "\n" not in str(error)


def test_a_file_past_the_limit_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="the limit for one file"):
        read_ratings(file(gzip.compress(b"1,2,3\n" * 1000), "r.csv.gz"))


@pytest.mark.parametrize(
    ("content", "options", "values", "implicit"),
    [
        ("user,item\n1,1\n1,1\n1,2\n", {}, [2, 1], True),
        ('user,item,plays\n1,1,"1,024"\n1,1,4\n1,2,0\n1,3,2\n', {}, [1028, 2], True),
        ("user,item,plays\n1,1,1.000\n1,2,13.000\n", {}, [1, 13], True),
        ("user;item;qty\n1,0;1;2\n1;1;3\n1;2;(1)\n1;3;1-\n", {}, [5], True),
        ("user,item,is_click\n1,1,1\n1,2,0\n", {}, [1], True),
        ("user,item,rating,date\n1,1,4,\n1,2,5,2024-01-01\n", {}, [4, 5], False),
        ("1,1,1700000000\n1,2,1700000500\n", {}, [1, 1], True),
        ("user,item,rating\n1,1,2\n1,1,5\n", {}, [3.5], False),
        ("user,item,rating,time\n1,1,2,20\n1,1,5,10\n", {}, [2], False),
        ("user,item,rating\n1,1,0\n1,2,7\n", {"zeros": "drop"}, [7], False),
        ("user,item,rating\n1,1,0\n1,2,7\n", {"zeros": "keep"}, [0, 7], False),
        ("user,item,rating\n1,1,-3\n1,2,0\n1,3,7\n", {}, [-3, 0, 7], False),
        ("a,b,c\n4,1,1\n5,2,1\n", {"columns": "c,b,a"}, [4, 5], False),
    ],
)
def test_feedback_repeats_and_zeros(content, options, values, implicit):
    data = read(content, **options)
    assert (data.values.tolist(), data.implicit) == (values, implicit)


def test_repeats_are_counted_aloud(caplog):
    read("user,item\n1,1\n1,1\n1,1\n")
    assert "2 repeats of a user and item, added up" in caplog.text


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-01-13", "2024-02-01", "2024-01-02"),
        ("13/01/2024", "01/02/2024", "02/01/2024"),
        ("1/13/24 3:00 PM", "2/1/24 9:00 AM", "1/2/24 9:00 AM"),
        ("12.01.2024", "01.02.2024", "02.01.2024"),
        ("13-JAN-24", "01-FEB-24", "02-JAN-24"),
        ("02-Jan-24", "01-Feb-24", "30-Dec-23"),
        ('"Jan 13, 2024 3:00 PM"', "February 1st 2024", "2024/1/2 9:00 AM"),
        ("40513", "40532", "40502"),
        ("99-01-13", "99-02-01", "98-12-02"),
        ("13/01/99", "01/02/99", "02/01/99"),
        ("2024-01-02 04:00:00 +0000 UTC", "2024-01-02 01:00:00.5 -0800 PST m=+0.1", "2024-01-02 09:00:00 +0800 +08"),
        ("Tue Jan 02 2024 04:00:00 GMT+0000 (GMT)", "2 Jan 2024 01:00 GMT-8", "Tue Jan 02 2024 09:00:00 GMT+0800 (X)"),
        ("13 Jan 2024", "1 February 2024", "2 Jan 2024"),
        ("2024-01-02T01:00:00Z", "2024-01-01T23:00:00-05:00", "2024-01-02T01:00:00+02:00"),
        ("2024-01-02T04:00:00+02:00", "2024-01-02T03:00:00", "2024-01-02T01:00:00"),
        ("1999-01-13", "9999-12-31 23:59:59", "0001-01-01T00:00:00Z"),
        ("1705104000000", "1706745600000", "1704153600000"),
        ("1705104000000", "1706745600", "1704153600000"),
    ],
)
def test_dates_keep_their_order(dates):
    data = read("user,item,rating,date\n" + "".join(f"1,{item},4,{date}\n" for item, date in enumerate(dates)))
    assert np.argsort(data.times).tolist() == [2, 0, 1]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA], ids=str)
@pytest.mark.parametrize("other", ["bob", 7])
def test_a_gap_in_a_frame_of_objects_is_not_a_word(gap, other):
    frame = pd.DataFrame({"item": ["a", "b", "c"], "maker": ["ann", other, gap]}, dtype=object)
    attributes = read_items(frame, frame["item"].to_numpy()).attributes
    assert attributes.columns["maker"].tolist() == ["ann", str(other), ""]
    assert frame["maker"][2] is gap


@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y"])
def test_short_years_are_read_where_the_days_run_through_a_month(spelling):
    days = pd.date_range("2023-12-01", periods=70)
    data = read_ratings(pd.DataFrame({"user": 1, "item": range(70), "date": days.strftime(spelling)}))
    assert pd.to_datetime(data.times, unit="s").tolist() == days.tolist()


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (("01/02/2024", "03/01/2024"), "day or month"),
        (("24-01-31", "24-02-01"), "day or year"),
        (("23-Dec-30", "24-Jan-02"), "day or year"),
        (("99-Dec-30", "01-Jan-02"), "day or year"),
        (("24/01/31", "24/02/01"), "day or year"),
        (("24.01.31 10:00", "24.02.01 09:00"), "day or year"),
        (("31012024", "01022024"), "end in its year"),
        (("310124", "010224"), "end in its year"),
        (("0", "0"), "the same"),
    ],
)
def test_unusable_times_matter_only_to_a_time_split(dates, cause):
    data = read("user,item,rating,date\n" + "".join(f"1,{item},4,{date}\n" for item, date in enumerate(dates)))
    with pytest.raises(InputError, match=f"--split time.*{cause}"):
        time_holdout(data, 0.5)


@pytest.mark.parametrize("name", ["date", "event_timestamp"])
def test_dates_win_over_a_duration_or_a_time_of_day(name):
    data = read(f"user,item,rating,{name},time\n1,0,4,2024-01-13,93000\n1,1,4,2024-02-01,426\n1,2,4,2024-01-02,235959")
    assert np.argsort(data.times).tolist() == [2, 0, 1]


def test_integer_ids_sort_by_number_and_others_as_text():
    data = read("user,item\n10,10\n9,9\n9,x\n")
    assert (data.user_ids.tolist(), data.item_ids.tolist()) == (["9", "10"], ["10", "9", "x"])


def test_items_keep_quotes_that_are_text_and_ignore_links():
    content = 'id\tname\turl\ttags\n123\t"Weird" Al\thttp://a\tfunny\nNA\t"Open\thttp://b\tsad\n'
    data = read_items(file(content, "items.tsv"), KNOWN.item_ids).describe(read(CLEAN))
    assert data.titles.tolist() == ["", '"Weird" Al', '"Open']
    assert data.texts.tolist() == ["", "funny", "sad"]


@pytest.mark.parametrize(
    "content",
    ["user,item,rank\nann,NA,2\nann,123,1\n", "item;Score;user\nNA;0,2;ann\n123;0,9;ann\n", "ann 123 0\nann NA 1\n"],
)
def test_lists_are_ordered_by_rank_or_score(content):
    [recs] = read_recs(file(content, "mine.csv"), KNOWN)
    assert (recs.name, recs.item_ids[recs.items].tolist()) == ("mine", ["123", "NA"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item\nann,NA\n", "no column that is known to order"),
        ("ann,NA,3\nann,123,2\nann,0123,1\n", "ranks or scores"),
        ("user,item,rank,day\nann,NA,1,mon\nann,123,1,tue\n", "several lists per user"),
        ("ann,NA,7\nann,123,9\n", "ranks or scores"),
        ("user,item,rank\nann,sku-1,1\n", "'sku-1'.*'0123'"),
    ],
)
def test_lists_that_cannot_be_used(content, message):
    with pytest.raises(InputError, match=message):
        read_recs(file(content, "mine.csv"), KNOWN)


@pytest.mark.parametrize(
    ("path", "options", "size"),
    [
        ("filmtrust/ratings.txt", {}, (35_494, 1508, 2071)),
        ("lastfm-2k/user_artists.dat", {}, (92_834, 1892, 17_632)),
        ("ml-latest-small/ratings.csv", {}, (100_836, 610, 9724)),
        ("epinions/ratings_data.txt.bz2", {}, (664_824, 40_163, 139_738)),
        ("bookcrossing-head/BX-Book-Ratings.csv", {"zeros": "keep"}, (9000, 727, 8520)),
    ],
)
def test_real_files_as_plain_paths(real_data, path, options, size):
    data = read_ratings(real_data(path.partition("/")[0]).parent / path, Reading(**options))
    assert (len(data), data.n_users, data.n_items) == size


def test_later_repeats_do_not_leak_into_a_time_split():
    assert read("user,item,time\n1,1,1\n1,1,200\n1,1,201\n1,2,100\n", by_time=True).values.tolist() == [1, 1]


def test_a_row_of_data_that_sounds_like_a_header_is_data():
    assert len(read("".join(f"{user},x\n" for user in "abcdefgh") + "member,book\nz,x\n")) == 10


@pytest.mark.parametrize("piece", [150, 400])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_is_read_in_pieces_gives_the_same_data_and_lines(monkeypatch, piece, encoding):
    rows = [f' user{n // 7} ,item{n % 9},{n % 5 + 1},"said\n""{n}"", é"' + "\n" * (n % 11 == 0) for n in range(60)]
    text = "user,item,rating,note\n" + "\n".join(rows[:50]) + "\nuser,item,rating,note\n" + "\n".join(rows[50:])
    whole = read_ratings(file(text.encode(encoding), "r.csv"))
    monkeypatch.setattr(sources, "PIECE", piece)
    assert read_ratings(file(text.encode(encoding), "r.csv")).digest == whole.digest and len(whole) == 60
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 2}, column 'rating'"):
        read_ratings(file(f"{text}\nuser1,item1,good,".encode(encoding), "r.csv"))


@pytest.mark.parametrize("cell", [7, "long" * 100, ["long" * 100]])
def test_parquet_that_would_unpack_past_the_limit_is_refused(monkeypatch, cell):
    rows = 100_000 if cell == 7 else 5000
    pd.DataFrame({"user": 1, "item": [cell] * rows}).to_parquet("r.parquet")
    monkeypatch.setattr(sources, "MAX_BYTES", 1_000_000)
    with pytest.raises(InputError, match="the limit for one file"):
        read_ratings("r.parquet")
