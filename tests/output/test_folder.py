"""Nothing of the user's is lost or changed on the way out."""

import errno
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.studies.mitigate.budget import Budget
from tests.support import SMALL_NAME

OTHER_DATA = "synthetic:users=100,items=80,ratings=2000"
LISTS = ("recommend", "--algo", "pop-rank", "--out", "out")


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize("name", ["lists.csv", "manifest_recommend.json"])
def test_a_file_of_the_users_own_is_never_replaced(recbias, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert name in recbias(*LISTS, "--dataset", SMALL_NAME, status=2).stderr
    assert contents() == {name: b"mine"}


def test_nor_is_a_report_of_their_own(recbias):
    recbias(*LISTS, "--dataset", SMALL_NAME)
    for _ in range(2):
        recbias("report", "out")
    Path("out/report.html").write_text("mine")
    recbias("report", "out", status=2)
    assert Path("out/report.html").read_text() == "mine"


def test_an_edited_result_is_kept_beside_the_new_one(recbias):
    recbias(*LISTS, "--dataset", SMALL_NAME)
    fresh = Path("out/lists.csv").read_bytes()
    for number in "12":
        Path("out/lists.csv").write_text(number)
        assert f"lists.edited-{number}.csv" in recbias(*LISTS, "--dataset", SMALL_NAME).stderr
    assert [contents()[f"lists{part}.csv"] for part in (".edited-1", ".edited-2", "")] == [b"1", b"2", fresh]


def test_a_file_that_a_later_run_did_not_write_stays_replaceable(recbias):
    recbias(*LISTS, "--dataset", SMALL_NAME)
    recbias(*LISTS, "--dataset", SMALL_NAME, "--user", 1)
    recbias(*LISTS, "--dataset", SMALL_NAME, "--top-n", 2)
    assert len(pd.read_csv("out/lists.csv")) == 400


def test_a_locked_file_is_named_and_the_folder_stays_as_it_was(recbias, monkeypatch):
    recbias("coverage", "--dataset", SMALL_NAME, "--algo", "pop-rank", "--out", "out")
    before, replace = contents(), Path.replace

    def as_on_windows(path, target):
        if target.name == "fig17_lorenz.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    arguments = ("coverage", "--dataset", SMALL_NAME, "--algo", "random", "--format", "md", "--out", "out")
    assert "fig17_lorenz.csv cannot be replaced" in recbias(*arguments, status=1).stderr
    assert contents() == before


@pytest.mark.parametrize(("dataset", "shown"), [(SMALL_NAME, True), (OTHER_DATA, False)])
def test_the_report_shows_earlier_tables_only_if_they_are_of_the_same_data(recbias, dataset, shown):
    common = ("--algo", "pop-rank", "--out", "out")
    recbias("coverage", "--dataset", SMALL_NAME, "--min-item", 20, *common)
    recbias("popularity", "--dataset", SMALL_NAME, "--min-support", 30, *common)
    recbias("popularity", "--dataset", dataset, *common)
    recbias("report", "out")
    page = Path("out/report.html").read_text()
    assert "table06_popularity.csv" in page
    assert ("table07_popularity_filter.csv" in page, "table09_gini.csv" in page) == (shown, shown)


@pytest.mark.parametrize(("odd", "beside"), [("-10Ab_x.y", False), ("+49 30", True), ("-a+b", True)])
def test_ids_come_back_as_they_went_in(recbias, odd, beside):
    pd.DataFrame({"user": [odd, "b"], "item": ["007", odd]}).to_csv("log.csv", index=False)
    assert ("lists.parquet" in recbias(*LISTS, "--dataset", "log.csv").stderr) == beside
    lists = pd.read_parquet("out/lists.parquet") if beside else pd.read_csv("out/lists.csv", dtype=str)
    assert set(zip(lists["user"], lists["item"], strict=True)) == {(odd, odd), ("b", "007")}
    assert Path("out/lists.parquet").exists() == beside


def test_parquet_on_request(recbias):
    recbias(*LISTS, "--dataset", SMALL_NAME, "--format", "parquet")
    expected = pd.read_csv("out/lists.csv", dtype={"user": str, "item": str, "score": "float32"})
    pd.testing.assert_frame_equal(pd.read_parquet("out/lists.parquet"), expected)


def test_an_edited_report_is_kept_and_an_untouched_one_replaced(recbias):
    recbias("stats", "--dataset", "synthetic:users=50,items=40,ratings=600", "--out", "out")
    recbias("report", "out", "--title", "First")
    recbias("report", "out", "--title", "Second")
    page = Path("out/report.html")
    assert list(Path("out").glob("*.html")) == [page]
    page.write_bytes(edited := page.read_bytes().replace(b"Second", b"My own words"))
    assert "report.edited-1.html" in recbias("report", "out").stderr
    assert Path("out/report.edited-1.html").read_bytes() == edited and b"My own words" not in page.read_bytes()


def test_a_fix_that_must_not_ship_leaves_the_served_files_to_the_next_good_run(recbias, monkeypatch):
    fix = ("mitigate", "--dataset", SMALL_NAME, "--algo", "ease", "--method", "discount", "--objective", "gini")
    fix += ("--relevant", "any", "--no-guards", "--out", "out")
    served = ("setting.json", "lists.csv", "lists.parquet")

    def rejected():
        with monkeypatch.context() as patch:
            patch.setattr(Budget, "bounds", lambda *_: {"all": 0})  # stands for validation data that misleads
            return recbias(*fix, status=3).stderr

    assert "there is no setting.json" in rejected()
    assert not set(served) & set(contents())
    recbias(*fix, "--max-loss", 0.5, "--format", "parquet")
    good = contents()
    for _ in range(2):
        assert "left the earlier setting.json and lists.csv unchanged" in rejected()
        assert all(contents()[name] == good[name] for name in served)
    assert contents()["setting.rejected.json"] != good["setting.json"]
    recbias("report", "out")
    assert "lists.rejected.csv" in Path("out/report.html").read_text()
    recbias(*fix, "--max-loss", 0.5, "--top-n", 5)
    assert all(contents()[name] != good[name] for name in served)
    assert not list(Path("out").glob("*edited*"))


def test_saving_a_rejected_fix_from_python_spares_a_setting_of_the_users_own():
    result = replace(api.mitigate(api.Setup(SMALL_NAME, "ease"), method=["discount"]), breaches=["over budget"])
    Path("out").mkdir()
    Path("out/setting.json").write_text("mine")
    written = {path.name for path in api.save(result, "out")}
    assert written & {"setting.json", "lists.csv", "lists.rejected.csv"} == {"lists.rejected.csv"}
    assert contents()["setting.json"] == b"mine"
    assert json.loads(contents()["setting.rejected.json"]) == result.documents["setting.json"]
    assert len(pd.read_csv("out/lists.rejected.csv")) == len(result["lists"])


def test_runs_into_one_new_folder_take_turns():
    results = [api.stats(api.Setup(f"synthetic:users={users},items=40,ratings=600")) for users in (50, 51, 52, 53)]
    results = [replace(one, tables={"table03_dataset": one.tables["table03_dataset"]}) for one in results]
    for attempt in range(10):
        with ThreadPoolExecutor(len(results)) as pool:
            list(pool.map(api.save, results, [f"out{attempt}"] * len(results)))
        manifest = json.loads(Path(f"out{attempt}/manifest_stats.json").read_text())
        assert manifest["run"] == len(results)
        assert {path.name for path in Path(f"out{attempt}").iterdir()} == {*manifest["files"], "manifest_stats.json"}


def test_an_audit_and_a_fix_in_one_folder_keep_the_tables_of_both(recbias):
    shared = ("--dataset", SMALL_NAME, "--algo", "ease", "--by", "segment", "--format", "parquet", "--out", "out")
    studies = {"audit": (), "mitigate": ("--method", "discount", "--max-loss", 0.5)}
    tables = ["by_segment.csv", "by_segment.parquet", "item_exposure.csv", "user_metrics.csv"]
    recbias("audit", *shared)
    for earlier, later in [("audit", "mitigate"), ("mitigate", "audit"), ("audit", "mitigate")]:
        before = contents()
        assert f"{earlier}_by_segment.csv" in recbias(later, *shared, *studies[later]).stderr
        after = contents()
        for name in tables:
            assert after[f"{earlier}_{name}"] == before[name] != after[name]
            assert f"{later}_{name}" not in after
        recbias("report", "out")
        page = Path("out/report.html").read_text()
        assert "Other tables" not in page and page.count(">Users by segment") == 2
    recbias("mitigate", *shared, *studies["mitigate"])
    assert contents()["audit_by_segment.csv"] == after["audit_by_segment.csv"]


def test_keeping_a_table_replaces_no_file_of_the_users(recbias):
    shared = ("--dataset", SMALL_NAME, "--algo", "ease", "--out", "out")
    recbias("audit", *shared)
    Path("out/audit_user_metrics.csv").write_text("mine")
    before = contents()
    assert "audit_user_metrics.csv" in recbias("mitigate", *shared, "--method", "discount", status=2).stderr
    assert contents() == before
