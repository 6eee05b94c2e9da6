"""Real processes, really killed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support import SMALL_NAME, tables_in

pytestmark = [pytest.mark.long, pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")]
STUDY = ["simulate", "--iters", "20", "--dataset", "synthetic:users=400,items=200,ratings=12000", "--jobs", "2"]
STUDY += ["--algo", "bpr", "--algo", "funk-svd"]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def some_rounds_are_cached():
    return len(list(Path("cache/results").glob("*.npz"))) >= 6


@pytest.fixture
def start():
    started = []

    def start(*arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", *arguments],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    subprocess.run(
        [sys.executable, "-m", "recbias_cli", *STUDY, "--no-cache", "--out", folder], check=True, capture_output=True
    )
    return tables_in(folder)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [("ctrl-c", 130, "interrupted"), ("kill -9", -9, ""), ("dead worker", 1, "a worker died")],
)
def test_an_interrupted_run_leaves_nothing_behind_and_resumes(start, recbias, undisturbed, how, status, message):
    recbias("simulate", "--dataset", SMALL_NAME, "--algo", "random", "--iters", 1, "--no-cache", "--out", "out")
    earlier = {path: path.read_bytes() for path in Path("out").iterdir()}
    run = start("recbias_cli", *STUDY, "--out", "out")
    wait_for(some_rounds_are_cached)
    children = psutil.Process(run.pid).children(recursive=True)
    if how == "ctrl-c":
        os.killpg(run.pid, signal.SIGINT)
    else:
        (
            run if how == "kill -9" else next(child for child in children if "LokyProcess" in " ".join(child.cmdline()))
        ).kill()
    errors = run.communicate(timeout=60)[1]
    assert run.returncode == status
    assert message in errors and "Traceback" not in errors
    wait_for(lambda: all(map(is_gone, children)), 10)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == earlier
    assert ", 0 taken" not in recbias(*STUDY, "--out", "out").stderr
    assert tables_in("out") == undisturbed


def test_two_runs_share_a_cache(start, undisturbed):
    runs = [start("recbias_cli", *STUDY, "--out", out) for out in "ab"]
    assert [run.wait(120) for run in runs] == [0, 0]
    assert tables_in("a") == tables_in("b") == undisturbed


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_tables(start, undisturbed, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    start("distributed.cli.dask_scheduler", *local, "--port", "0", "--scheduler-file", "scheduler.json")
    with distributed.Client(scheduler_file="scheduler.json", timeout=60) as client:
        address = client.scheduler.address
        options = [*local, "--no-nanny", "--nthreads", "1", "--local-directory", str(tmp_path)]
        workers = [start("distributed.cli.dask_worker", address, *options) for _ in range(2)]
        client.wait_for_workers(2, timeout=60)
        run = start("recbias_cli", *STUDY, "--scheduler", address, "--out", "out")
        wait_for(some_rounds_are_cached)
        held = client.run(lambda: len(sys.modules["recbias_cli.running.workers"].received))
        workers[0].kill()
        assert run.poll() is None
        errors = run.communicate(timeout=120)[1]
        assert run.returncode == 0, errors
        assert list(held.values()) == [1, 1]
        assert list(client.run(lambda: len(sys.modules["recbias_cli.running.workers"].received)).values()) == [0]
    assert tables_in("out") == undisturbed
