"""What a user is told about long or failing work."""

from pathlib import Path

import pandas as pd
import pytest

from recbias_cli import api
from recbias_cli.progress import announce
from tests.support import SMALL, SMALL_NAME, frame_of


@pytest.mark.parametrize(
    ("seconds", "said"),
    [(59, ""), (200, "This will take roughly 3 minutes; ease costs most (75%)\n"), (4e4, "11 hours; ease")],
)
def test_only_a_long_run_is_announced(capsys, seconds, said):
    assert announce({"bpr": 1, "ease": 3}, seconds) == bool(said)
    assert said in capsys.readouterr().err


def test_the_estimate_comes_first_and_once_and_follows_the_parameters(recbias, monkeypatch):
    monkeypatch.setattr("recbias_cli.progress.WORTH_SAYING", 0)
    run = ("accuracy", "--dataset", SMALL_NAME, "--holdout", 0.2, "--algo", "bpr:epochs=1", "--algo", "bpr:epochs=50")
    notes = recbias(*run).stderr
    assert notes.count("will take roughly") == 1 and "bpr:epochs=50 costs most" in notes.splitlines()[0]
    assert "will take" not in recbias(*run).stderr  # all is cached


@pytest.mark.parametrize(
    ("function", "step"),
    [("reading.delimited._parse", "reading a file"), ("output.folder.as_csv", "writing the results")],
)
def test_running_out_of_memory_names_the_step(recbias, monkeypatch, function, step):
    def fail(*arguments):
        raise MemoryError

    Path("log.csv").write_text("user,item\na,1\nb,2\n")
    monkeypatch.setattr(f"recbias_cli.{function}", fail)
    assert f"out of memory while {step}" in recbias("stats", "--dataset", "log.csv", status=1).stderr


def test_a_user_with_far_more_items_than_all_others_is_pointed_out():
    log, robot = frame_of(SMALL)[["user", "item"]], pd.DataFrame({"user": "robot", "item": map(str, range(20_000))})
    assert not api.stats(api.Setup(log)).facts["notes"]
    assert "'robot' has 20,000 items" in api.stats(api.Setup(pd.concat([log, robot]))).facts["notes"][0]
