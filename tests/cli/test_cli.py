import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from recbias_cli.datasets.named import DATASETS
from recbias_cli.metrics.registry import METRICS
from recbias_cli.models.registry import MODELS
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.study_index import STUDIES
from tests.support import ROOT, SMALL_NAME


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("accuracy --algo funksvd", "did you mean 'funk-svd'"),
        ("accuracy --algo bpr:omgea=1", "did you mean 'omega'"),
        ("accuracy --algo bpr:omega", "key=value"),
        ("accuracy --algo bpr:omega=nan", "must be a number"),
        ("accuracy --algo bpr:factors=0", "at least 1"),
        ("accuracy --algo bpr --algo bpr", "twice"),
        ("accuracy --algo xquad", "bpr+xquad"),
        ("accuracy --rerank xquod", "did you mean 'xquad'"),
        ("accuracy --rerank xquad --top-n 100", "candidates"),
        ("accuracy --dataset ml1n", "did you mean 'ml1m'"),
        ("accuracy --dataset absent.csv", "no such file"),
        ("accuracy --dataset empty.csv", "is empty"),
        ("accuracy --dataset .", "without a table"),
        ("accuracy --out empty.csv/results", "cannot write"),
        ("accuracy --cache-dir empty.csv", "cannot write"),
        ("accuracy --folds 3 --holdout 0.2", "one split"),
        ("accuracy --holdout 20", "at most"),
        ("accuracy --top-n 5000", "at most 1,000"),
        ("accuracy --relevant 6", "lower --relevant"),
        ("accuracy --min-user 5000", "no rating is left"),
        ("accuracy --feedback implicit --algo fm-als", "implicit feedback"),
        ("accuracy --seeed 1", "--seed"),
        ("recommend --user nobody", "no user 'nobody'"),
        ("simulate --acceptance 2", "at most 1"),
        ("tune --grid epochs=1,2", "--algo"),
        ("tune --algo bpr --grid epoch=1,2", "did you mean 'epochs'"),
        ("pba --algo bpr", "predicts no ratings"),
        ("pba --lambdas 0.1,x", "must be a number"),
        ("audit", "--recs"),
        ("mitigate --max-loss 2", "0.02 is 2%"),
        ("mitigate --objective rmse", "bias metric"),
        ("mitigate --recs empty.csv", "--test"),
        ("mitigate --top-n 4,10 --keep-top 10", "leaves none"),
        ("mitigate --top-n 4,x", "whole number"),
        ("run absent.toml", "cannot read"),
        ("accuracy --dataset a --dataset b", "--dataset takes one value"),
        ("run absent.toml --seed=1 --seed 2", "--seed takes one value"),
    ],
)
def test_bad_input_gives_one_line_before_any_work(recbias, arguments, message):
    Path("empty.csv").touch()
    [line] = recbias(*arguments.split(), status=2).stderr.splitlines()
    assert message in line
    assert [path.name for path in Path().iterdir()] == ["empty.csv"]


@pytest.mark.parametrize(
    ("study", "table"),
    [
        ("accuracy", "table04_accuracy"),
        ("popularity --min-support 9", "table06_popularity"),
        ("simulate --iters 1", "simulation_summary"),
    ],
)
def test_a_model_that_diverges_is_named_and_the_others_are_written(recbias, study, table):
    arguments = (*study.split(), "--dataset", SMALL_NAME, "--algo", "funk-svd:rate=5", "--out", ".")
    assert "funk-svd:rate=5 diverged" in recbias(*arguments, status=1).stderr
    assert "funk-svd:rate=5 diverged" in recbias(*arguments, "--algo", "pop-rank", status=1).stderr
    assert pd.read_csv(f"{table}.csv")["algorithm"].tolist() == ["pop-rank"]


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("algorithms", [*MODELS, *RERANKERS]),
        ("metrics", METRICS),
        ("datasets", DATASETS),
        ("algorithms bpr", ["omega_neg"]),
    ],
)
def test_the_listings_name_everything(recbias, command, names):
    lines = recbias(*command.split()).stdout.splitlines()
    assert set(names) <= {line.partition(" ")[0] for line in lines}
    assert max(map(len, lines)) <= 100


def test_a_command_offers_only_the_options_that_it_uses(recbias):
    helps = {name: recbias(name, "--help").stdout for name in STUDIES}
    assert all("Data:" in text and "--dataset" in text for text in helps.values())
    assert "--algo" not in helps["stats"] and "--folds" not in helps["mitigate"]
    assert "--folds" in helps["accuracy"] and "Default: 50." in helps["simulate"]
    assert "stats has no use for --algo" in recbias("stats", "--dataset", SMALL_NAME, "--algo", "bpr").stderr
    assert "takes no --folds" in recbias("mitigate", "--folds", 3, status=2).stderr


def test_help_loads_no_heavy_library():
    check = "import sys, recbias_cli.cli as cli; cli.main(['--help'], standalone_mode=False); "
    check += "sys.exit(bool({'numpy', 'pandas', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_quiet_says_nothing_on_standard_error(recbias):
    assert recbias("coverage", "--dataset", SMALL_NAME, "--algo", "pop-rank", "--quiet").stderr == ""


def test_a_late_import_of_linear_algebra_escapes_no_limit_on_threads():
    check = "import recbias_cli.cli.studies; from threadpoolctl import threadpool_info; before = threadpool_info(); "
    check += "import scipy.linalg; assert len(threadpool_info()) == len(before)"
    subprocess.run([sys.executable, "-c", check], check=True, cwd=ROOT)


def test_a_title_that_the_output_cannot_encode_is_escaped(monkeypatch):
    Path("log.csv").write_text("user,item\n1,1\n2,2\n")
    Path("items.csv").write_text("item,title\n1,A\n2,浜崎 Björk\n", encoding="utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    arguments = ["recommend", "--dataset", "log.csv", "--items", "items.csv", "--algo", "pop-rank", "--user", "1"]
    done = subprocess.run([sys.executable, "-m", "recbias_cli", *arguments], capture_output=True, check=True)
    assert "\\u6d5c\\u5d0e Björk" in done.stdout.decode("cp1252")
