import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from recbias_cli.studies.common.experiment import Experiment
from tests.support import ROOT, SMALL_NAME

HEAD = 'version = 1\nstudy = "simulate"\n'


@pytest.mark.parametrize("path", sorted((ROOT / "experiments").glob("*.toml")), ids=lambda path: path.stem)
def test_each_published_experiment_is_valid_and_has_a_make_target(path):
    assert Experiment.read(path).title != path.stem
    assert re.search(rf"^\w[\w -]*: {path.stem}\b", (ROOT / "Makefile").read_text(), re.MULTILINE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('study = "stats"', "version must be 1"),
        ('version = 1\nstudy = "simulat"', "did you mean 'simulate'"),
        (HEAD + "iter = 3", "unknown key 'iter'; did you mean 'iters'"),
        (HEAD + 'iters = "many"', "iters must be a whole number"),
        (HEAD + "top_n = 0", "top_n must be at least 1"),
        (HEAD + 'algo = ["bpr:omga=1"]', "algo: unknown bpr parameter 'omga'"),
        (HEAD + "algo = 3", "algo must be text"),
        (HEAD + 'published = "absent.csv"', "published: cannot read"),
        (HEAD + "iters = ", "line 3"),
    ],
)
def test_a_mistake_is_reported_by_key(recbias, text, message):
    Path("mine.toml").write_text(text + "\n")
    assert message in recbias("run", "mine.toml", status=2).stderr


def test_paths_are_relative_to_the_file(files, recbias):
    Path("here").mkdir()
    Path("here/mine.toml").write_text(
        'version = 1\nstudy = "tune"\ndataset = "../train.csv"\ntest = "../test.csv"\n'
        'algo = "ease"\n[grid]\nlambda = [5, 50]\n'
    )
    recbias("run", "here/mine.toml")
    assert pd.read_csv("results/train/mine/tune.csv")["lambda"].tolist() == [5, 50]


def test_the_comparison_finds_each_published_row(recbias):
    rows = [
        "23,demo,item-avg,,rmse,1",
        "23,demo,item-avg,pba_lambda=0.10,rmse,2",
        "23,demo,bpr,,rmse,3",
        "23,ml1m,item-avg,,rmse,4",
    ]
    Path("paper.csv").write_text("\n".join(["table,dataset,algorithm,setting,metric,value", *rows]))
    Path("mine.toml").write_text(
        'version = 1\nstudy = "pba"\nalgo = "item-avg"\nsample_users = 100\nlambdas = [0.5, 0.1]\n'
        'published = "paper.csv"\n'
    )
    recbias("run", "mine.toml", "--out", ".")
    compared, ours = pd.read_csv("comparison.csv"), pd.read_csv("table22_pba.csv")["rmse"][[0, 2]]
    assert compared["ours"].tolist() == ours.tolist()
    assert compared["difference"].tolist() == pytest.approx((ours - [1, 2]).tolist())


def test_missing_data_is_skipped_and_listed_last(recbias):
    Path("mine.toml").write_text(f'version = 1\nstudy = "stats"\ndataset = "{SMALL_NAME}"')
    files = [ROOT / "experiments" / "netflix_accuracy.toml", "mine.toml"]
    recbias("run", *files, status=2)
    last = recbias("run", *files, "--skip-missing").stderr.splitlines()[-1]
    assert last.startswith("Skipped netflix_accuracy") and "combined_data_*.txt" in last
    assert len(list(Path("results").glob("*/mine/table03_dataset.csv"))) == 1


def test_make_runs_a_table_on_other_data(tmp_path):
    options = [f"DATASET={SMALL_NAME}", f"OUT={tmp_path}", f"RECBIAS={sys.executable} -m recbias_cli", "INSTALLED="]
    subprocess.run(["make", "-C", ROOT, "table7", *options], check=True, capture_output=True)
    assert {path.suffix for path in tmp_path.glob("*/*/table07_popularity_filter.*")} == {".csv", ".tex", ".md"}


def test_a_study_that_the_data_cannot_support_is_skipped_too(recbias):
    Path("clicks.csv").write_text("user,item\n1,1\n1,2\n2,1\n2,3\n")
    files = [ROOT / "experiments" / name for name in ("pba.toml", "dataset.toml")]
    assert "Skipped pba: cannot run" in recbias("run", *files, "--dataset", "clicks.csv", "--skip-missing").stderr
    assert Path("results/clicks/dataset/table03_dataset.csv").exists()


def test_make_refuses_an_old_python_at_once_and_clears_what_it_left(tmp_path):
    Path("sitecustomize.py").write_text("import sys; sys.version_info = (3, 9, 0)")
    make = ["make", "-C", ROOT, "install", f"VENV={tmp_path / 'venv'}"]
    old = subprocess.run([*make, f"PYTHON=PYTHONPATH={tmp_path} {sys.executable}"], capture_output=True, text=True)
    assert old.returncode and "needs Python 3.11 to 3.14, not 3.9" in old.stderr
    assert not Path("venv").exists()
    Path("venv").mkdir()
    Path("venv/pyvenv.cfg").touch()
    subprocess.run([*make, "PYTHON=true"], capture_output=True)  # passes the check, and installs nothing
    assert not Path("venv").exists()
