"""Time recbias beside its peers, and on its own: python bench.py PEERS_PYTHON EVALUATORS_PYTHON [PART ...].

Each part writes a CSV beside this file. docs/benchmarks.md explains the method.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from impressions import write_log
from scipy import sparse
from shop import write_shop

from recbias_cli import api
from recbias_cli.data.ratings import Ratings
from recbias_cli.running import memory
from recbias_cli.running.algorithms import parse
from recbias_cli.running.shortcuts import top_of_factors
from recbias_cli.serving import Fix
from recbias_cli.studies.common.preparation import prepare
from recbias_cli.threads import using_threads

HERE = Path(__file__).resolve().parent
RECBIAS = [sys.executable, "-m", "recbias_cli"]
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LK_NUM_THREADS", "LK_NUM_BACKEND_THREADS")
ONE_THREAD = dict.fromkeys(THREADS, "1")
Row = dict[str, Any]

SURPRISE = ("funk-svd", "slope-one", "item-knn", "user-knn")
MATCHES = [  # job, peer, and for how many users the peer ranks (None for all)
    *((job, "Surprise", 60) for job in SURPRISE),
    *((job, "LensKit", 1000) for job in ("item-knn", "user-knn", "implicit-als", "pop-rank")),
    *((job, "Cornac", None) for job in ("funk-svd", "bpr", "ease")),
    ("fm-mcmc", "myFM", None),
    *((job, "implicit", None) for job in ("implicit-bpr", "implicit-als")),
]
STUDIES = (
    "stats",
    "recommend",
    "accuracy",
    "popularity",
    "coverage",
    "simulate",
    "tune",
    "pba",
    "longtail",
    "audit",
    "compare",
)
AT_SCALE = (
    *("pop-rank", "item-avg", "weighted-avg", "rf-rec", "item-knn", "funk-svd", "koren-mf", "fm-als", "fm-mcmc"),
    *("bpr", "rank-als", "implicit-als", "ease", "rp3beta"),
)


def timed(*command: object, environment: dict[str, str] | None = None) -> Row:
    """A whole process: its seconds, and the peak memory of it or of its largest child."""
    with tempfile.TemporaryDirectory() as scratch:
        # Through a small parent, since a child's peak starts from that of the process that forks it.
        meter = "import resource, subprocess, sys, time; start = time.perf_counter(); "
        meter += "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        meter += "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        arguments = [sys.executable, "-c", meter, *map(str, command)]
        done = subprocess.run(
            arguments, cwd=scratch, env=os.environ | (environment or {}), capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    seconds, peak = map(float, done.stdout.split())
    return {"seconds": seconds, "peak_gb": peak * (1 if sys.platform == "darwin" else 1024) / 1e9}


def frame_of(data: Ratings) -> pd.DataFrame:
    return pd.DataFrame({"user": data.users, "item": data.items, "rating": data.values})


def in_process(function: Any, *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def peers(folder: Path) -> Iterator[Row]:
    split = prepare(api.Setup("ml1m"))[1].split
    train, test = frame_of(split.train()), frame_of(split.test())
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    by_size, stock = np.argsort(split.train().profile_sizes), 0.0
    ours = {}
    for job in dict.fromkeys(job for job, _, _ in MATCHES):
        api.recommend(
            api.Setup(train.head(5000), job, no_cache=True)
        )  # imports and kernels, as the peers' are not timed
        ours[job] = in_process(api.recommend, api.Setup(train, job, no_cache=True, jobs=1, quiet=True))
    for job, peer, count in MATCHES:
        count = count or len(by_size)
        users = by_size[((np.arange(count) + 0.5) * len(by_size) / count).astype(int)]
        pd.DataFrame({"user": users}).to_csv(folder / "users.csv", index=False)
        timed(Path(sys.argv[1]).absolute(), HERE / "peers.py", peer, job, folder, environment=ONE_THREAD)
        theirs = json.loads((folder / "timing.json").read_text())
        total = theirs["fit"] + theirs["rank"] * len(by_size) / count
        stock += total * (peer == "Surprise")
        tested = test[test["user"].isin(users)]
        own = api.accuracy(api.Setup(train, job, test=tested, no_cache=True, quiet=True))["table04_accuracy"]
        audited = api.audit(api.Setup(train, test=tested), folder / "lists.csv")["audit"]
        yield {
            **{"job": job, "peer": peer, "peer_users": count, "peer_fit": theirs["fit"], "peer_total": total},
            **{"recbias": ours[job], "times_faster": total / ours[job], "peer_rmse": theirs["rmse"]},
            **{"rmse": own["rmse"][0], "peer_ndcg": audited["ndcg_all"][0], "ndcg": own["ndcg_all"][0]},
        }
    four = [part for job in SURPRISE for part in ("--algo", job)]
    whole = timed(*RECBIAS, "recommend", "--dataset", folder / "train.csv", *four, "--jobs", 1, "--no-cache")["seconds"]
    yield {
        "job": "all four, whole process",
        "peer": "Surprise",
        "peer_total": stock,
        "recbias": whole,
        "times_faster": stock / whole,
    }


def evaluators(folder: Path) -> Iterator[Row]:
    data = api.load("synthetic:users=50000,items=10000,ratings=5000000").split()
    train, test = (frame_of(part.interactions)[["user", "item"]] for part in data)
    lists = api.Recommender("rp3beta").fit(train).recommend()[["user", "item", "rank"]]
    lists = lists[lists["user"].isin(test["user"])]
    for name, frame in {"train": train, "test": test, "lists": lists}.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    for peer in ("RecTools", "ranx"):
        theirs = json.loads(subprocess.check_output([sys.argv[2], HERE / "evaluators.py", peer, folder]))
        measure = partial(api.evaluate, metrics=list(theirs["metrics"]))
        ours, seconds = measure(lists, train, test).iloc[0], in_process(measure, lists, train, test)
        yield {
            **{"peer": peer, "peer_total": theirs["seconds"], "recbias": seconds},
            "times_faster": theirs["seconds"] / seconds,
            "same_values": all(np.isclose(ours[name], value, rtol=1e-3) for name, value in theirs["metrics"].items()),
        }


def shop(folder: Path) -> Iterator[Row]:
    log, test = ("--no-cache", "--dataset", folder / "events.csv"), ("--test", folder / "test.csv")
    commands = {
        "stats": ["stats", *log],
        **{
            f"recommend, {name}": ["recommend", *log, "--algo", name]
            for name in ("pop-rank", "rp3beta", "implicit-als")
        },
        "rp3beta, with a user who has half of the items": [
            "recommend",
            *log[:2],
            folder / "heavy.csv",
            "--algo",
            "rp3beta",
        ],
        "accuracy --test, rp3beta": ["accuracy", *log, *test, "--algo", "rp3beta"],
    }
    rows: dict[str, Row] = {job: {"job": job} for job in commands}
    for label, share in (("tenth", 0.1), ("full", 1)):
        write_shop(folder, share)
        for job, arguments in commands.items():
            measured = timed(*RECBIAS, *arguments)
            rows[job] |= {f"{label}_seconds": measured["seconds"]} | (
                {"peak_gb": measured["peak_gb"]} if share == 1 else {}
            )
    yield from rows.values()
    yield from _top_ten(api.load(folder / "events.csv").interactions)


def beside_release(folder: Path, job: str, *arguments: object, runs: int = 1) -> Row:
    """A command of release 0.2.0 and of today's code, in turns. Each has its cache, and its best time counts."""
    if not (folder / "recbias_020").exists():
        runpy.run_path(str(HERE.parent / "releases.py"))["unpack"](folder)
    old, new = [], []
    for _ in range(runs):
        for package, times in (("recbias_020", old), ("recbias_cli", new)):
            paths = os.pathsep.join([str(folder), str(HERE.parents[1])])
            environment = {"PYTHONPATH": paths, "RECBIAS_CACHE_DIR": str(folder / "caches" / package)}
            environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
            times.append(timed(sys.executable, "-m", package, *arguments, environment=environment))
    before, now = (min(one["seconds"] for one in times) for times in (old, new))
    return {"job": job, "0.2.0": before, "recbias": now, "times_faster": before / now, "peak_gb": new[0]["peak_gb"]}


def everyday(folder: Path) -> Iterator[Row]:
    """Beside release 0.2.0. Each first runs on small data, so that its kernels are compiled."""
    for study in (["accuracy", "--folds", 2], ["simulate", "--iters", 1]):
        beside_release(folder, "", *study, "--dataset", "synthetic:users=300,items=200,ratings=9000", "--jobs", 1)
    predictors = [part for name in SURPRISE for part in ("--algo", name)]
    ml1m = ["--dataset", "ml1m"]
    for job, arguments, runs in (
        ("stats --dataset ml100k", ["stats", "--dataset", "ml100k"], 3),
        ("accuracy --dataset ml1m, empty cache", ["accuracy", *ml1m], 1),
        ("the same, cached", ["accuracy", *ml1m], 3),
        ("popularity --dataset ml1m, cached", ["popularity", *ml1m], 1),
        ("accuracy --holdout 0.25, Surprise's four, ml1m", ["accuracy", *ml1m, "--holdout", 0.25, *predictors], 1),
        ("simulate --iters 50 (demo, synthetic)", ["simulate", "--iters", 50], 1),
    ):
        yield beside_release(folder, job, *arguments, runs=runs)


def mitigate(folder: Path) -> Iterator[Row]:
    """Beside release 0.2.0. Each first runs on small data, so that its kernels are compiled."""

    def compared(job: str, *arguments: object) -> Row:
        return beside_release(folder, job, "mitigate", *arguments, "--no-cache")

    shop = ["--dataset", folder / "events.csv", "--test", folder / "test.csv", "--recs"]
    write_shop(folder, 0.02)
    compared("", *shop, folder / "candidates.csv")
    compared("", "--dataset", "ml100k", "--algo", "fm-als")
    for n in (10, 100):
        yield compared(f"ml1m, fm-als, top {n}", "--dataset", "ml1m", "--algo", "fm-als", "--top-n", n)
    for share in (0.1, 1):
        write_shop(folder, share)
        yield compared(f"{30 * share:g} million candidates", *shop, folder / "candidates.csv")


def serving(folder: Path) -> Iterator[Row]:
    """One request at a time, for a thousand users."""
    for name in ("lastfm", "ml1m"):
        data = api.load(name)
        result = api.mitigate(api.Setup(data, "ease", relevant="any", quiet=True), candidates=200)
        histories = data.to_frame().groupby("user")["item"].agg(list)
        candidates = api.Recommender("ease").fit(data).recommend(histories.index[:1000], 200).groupby("user")
        requests = [(own["item"].tolist(), own["score"].tolist(), histories[user]) for user, own in candidates]
        for label, kind in (("serving.Fix", Fix), ("api.Fix", api.Fix)):
            fix = kind.load(result.documents["setting.json"])
            median, slow = np.quantile([1e6 * in_process(fix.rerank, *request) for request in requests], [0.5, 0.99])
            yield {"data": name, "class": label, "median_microseconds": median, "99th_percentile": slow}


def monitor(folder: Path) -> Iterator[Row]:
    """Beside DuckDB, which is in the evaluators' environment."""
    duckdb = Path(sys.argv[2]).absolute(), HERE / "impressions.py"
    for rows in (10**5, 10**7, 10**8):
        write_log(log := folder / str(rows), rows)
        ours = timed(*RECBIAS, "monitor", "--log", log, "--arm", "arm")
        if rows > 10**5:  # which compiles the kernels
            same, plain = timed(*duckdb, log), timed(*duckdb, log, "plain")
            yield {"million_rows": rows // 10**6, **ours, "duckdb": same["seconds"], "duckdb_gb": same["peak_gb"]} | {
                "times_as_long": ours["seconds"] / same["seconds"],
                "duckdb_plain": plain["seconds"],
            }


def _top_ten(train: Ratings) -> Iterator[Row]:
    """From the same factors, on two threads. implicit ranks for every twentieth user, and its time is scaled up."""
    from implicit.cpu.als import AlternatingLeastSquares

    matrix = sparse.csr_matrix(train.pattern)
    with using_threads(2):
        model = AlternatingLeastSquares(factors=100, num_threads=2, random_state=0)
        model.fit(matrix, show_progress=False)
        start = time.perf_counter()
        ours = top_of_factors(model.user_factors, model.item_factors, (train.indptr, train.items), 10)
        yield {"job": "top 10 from ALS factors", "full_seconds": time.perf_counter() - start}
    users, start = np.arange(0, train.n_users, 20), time.perf_counter()
    _, scores = model.recommend(users, matrix[users])
    yield {"job": "the same by implicit's recommend", "full_seconds": 20 * (time.perf_counter() - start)}
    assert np.allclose(scores, ours.scores[users], rtol=1e-3, atol=1e-6)


def commands(folder: Path) -> Iterator[Row]:
    for study in STUDIES:
        row: Row = {"command": study}
        options = {"simulate": {"iters": 5}, "compare": {"trials": 5}}.get(study, {})
        flags = [part for key, value in options.items() for part in (f"--{key}", value)]
        for name in ("ml100k", "ml1m"):
            arguments = ["--dataset", name, "--algo", "fm-als", "--no-cache", "--out", folder / name, *flags]
            row[f"{name}_cli"] = timed(*RECBIAS, study, *arguments)["seconds"]
            setup = api.Setup(name, "fm-als", no_cache=True, quiet=True)
            row[f"{name}_python"] = in_process(getattr(api, study), setup, **options)
        yield row
    row = {"command": "report"}
    for name in ("ml100k", "ml1m"):
        row[f"{name}_cli"] = timed(*RECBIAS, "report", folder / name)["seconds"]
        row[f"{name}_python"] = in_process(api.report, folder / name)
    yield row


def scale(folder: Path) -> Iterator[Row]:
    rows: dict[str, Row] = {name: {"algorithm": name} for name in AT_SCALE}
    for label, users, ratings in (("quarter", 17_500, 2_500_000), ("full", 70_000, 10_000_000)):
        data = api.load(f"synthetic:users={users},items=10000,ratings={ratings}").interactions
        frame_of(data).to_parquet(folder / "scale.parquet")
        for name, row in rows.items():
            arguments = ["--dataset", folder / "scale.parquet", "--algo", name, "--holdout", 0.2, "--no-cache"]
            measured = timed(*RECBIAS, "accuracy", *arguments)
            row |= {f"{label}_seconds": measured["seconds"]}
            if label == "full":
                yield row | {
                    "peak_gb": measured["peak_gb"],
                    "estimate_gb": memory.needed(parse(name).model.instance, data, 100) / 1e9,
                }


PARTS = {
    part.__name__: part for part in (peers, evaluators, everyday, mitigate, serving, monitor, shop, commands, scale)
}

if __name__ == "__main__":
    if folder := os.environ.get("RECBIAS_DATA_DIR"):
        os.environ["RECBIAS_DATA_DIR"] = str(Path(folder).resolve())
    for name in sys.argv[3:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            results = []
            for result in PARTS[name](Path(scratch)):
                print(result, flush=True)
                results.append(result)
        pd.DataFrame(results).to_csv(HERE / f"{name}.csv", index=False, float_format="%.4f")
