import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from recbias_cli.cli import main
from tests.support import SMALL, write_ratings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
REAL_DATA = Path(os.environ.get("RECBIAS_DATA_DIR") or Path(__file__).parents[1] / "shared" / "data").resolve()


def pytest_itemcollected(item):
    if "real_data" in item.fixturenames:
        item.add_marker("long")
    if item.get_closest_marker("long"):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder, cache and data folder, and reaches no network."""
    for name in [name for name in os.environ if name.startswith("RECBIAS_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECBIAS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("RECBIAS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RECBIAS_MIRROR", "nowhere://")  # no such scheme: a download fails without a connection
    monkeypatch.setattr("recbias_cli.datasets.archives.RETRIES", 0)
    monkeypatch.setenv("COLUMNS", "100")


@pytest.fixture
def real_data(monkeypatch):
    def folder(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"needs the real data set {name} in RECBIAS_DATA_DIR")
        monkeypatch.setenv("RECBIAS_DATA_DIR", str(REAL_DATA))
        return REAL_DATA / name

    return folder


@pytest.fixture
def recbias():
    """Run the command line in this process, and check its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def files():
    """Synthetic train.csv and test.csv in the working folder."""
    from recbias_cli.data.splits import random_holdout
    from recbias_cli.numerics import stream

    split = random_holdout(SMALL, 0.25, stream(1))
    write_ratings(split.train(), "train.csv")
    write_ratings(split.test(), "test.csv")
