import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbias_cli import api, numerics
from recbias_cli.running import cache, memory
from tests.support import ROOT, SMALL, SMALL_NAME, frame_of, tables_in

RUN = ("--dataset", SMALL_NAME, "--algo", "bpr:epochs=5", "--algo", "fm-mcmc:sweeps=8", "--algo", "item-knn")


def summary(dataset=SMALL_NAME, **options):
    return api.accuracy(api.Setup(dataset, no_cache=True, **options))["table14_summary"]


def test_results_depend_neither_on_jobs_nor_on_the_cache(recbias):
    recbias("accuracy", *RUN, "--jobs", 1, "--no-cache", "--out", "one")
    recbias("accuracy", *RUN, "--jobs", 2, "--out", "two")
    assert "0 fits computed, 12 taken" in recbias("accuracy", *RUN, "--out", "cached").stderr
    assert tables_in("one") == tables_in("two") == tables_in("cached")
    assert "0 fits computed" in recbias("popularity", *RUN).stderr


def test_a_row_depends_neither_on_other_algorithms_nor_on_row_order_or_blocks(monkeypatch):
    alone = summary(frame_of(SMALL), algo="funk-svd:epochs=3")
    monkeypatch.setattr(numerics, "BLOCK_CELLS", 1000)
    others = summary(
        frame_of(SMALL).sample(frac=1, random_state=0), algo=["funk-svd:epochs=3", "random"], rerank=["xquad"]
    )
    pd.testing.assert_frame_equal(alone, others.head(1), rtol=1e-5)


@pytest.mark.parametrize(
    "change",
    [("--seed", 1), ("--top-n", 101), ("--relevant", 4), ("--min-item", 20), ("--seen", "keep"), ("--folds", 3)],
)
def test_whatever_decides_a_result_is_in_its_key(recbias, change):
    recbias("coverage", *RUN[:4])
    assert ", 0 taken" in recbias("coverage", *RUN[:4], *change).stderr


@pytest.mark.parametrize("change", [("--top-n", 5), ("--top-n", 100), ("--rerank", "xquad"), ("--rerank", "pba")])
def test_another_cut_off_or_re_ranker_fits_nothing(recbias, change):
    recbias("accuracy", *RUN)
    assert "0 fits computed" in recbias("accuracy", *RUN, *change, "--out", "cached").stderr
    recbias("accuracy", *RUN, *change, "--no-cache", "--out", "fresh")
    assert tables_in("cached") == tables_in("fresh")


def test_parameters_and_code_are_in_the_key_but_spelling_is_not(recbias, monkeypatch):
    recbias("coverage", *RUN[:4])
    assert ", 4 taken" in recbias("coverage", *RUN[:3], "bpr:omega=0,epochs=5").stderr
    assert ", 0 taken" in recbias("coverage", *RUN[:3], "bpr:omega=1,epochs=5").stderr
    monkeypatch.setattr(cache, "code_digest", lambda: "another version")
    assert ", 0 taken" in recbias("coverage", *RUN[:4]).stderr


def test_a_cached_run_measures_nothing_and_needs_no_compiler(recbias):
    recbias("accuracy", *RUN, "--out", "first")
    arguments = ["accuracy", *map(str, RUN), "--out", "again"]
    check = f"import sys; from recbias_cli.cli import main; main({arguments}, standalone_mode=False); "
    check += "sys.exit(bool({'numba', 'sklearn'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert tables_in("first") == tables_in("again")


@pytest.mark.parametrize("change", [("--attention", "flat"), ("--gini-bin", 7), ("--head", 0.5), ("--relevant", 3)])
def test_cached_figures_follow_what_leaves_the_lists_alone(recbias, change):
    recbias("accuracy", *RUN, "--out", "before")
    recbias("accuracy", *RUN, *change, "--out", "cached")
    recbias("accuracy", *RUN, *change, "--no-cache", "--out", "fresh")
    assert tables_in("before") != tables_in("cached") == tables_in("fresh")


def test_a_model_without_random_numbers_is_fitted_once(recbias):
    algorithms = [part for name in ("slope-one", "user-knn", "baseline", "svd:epochs=1") for part in ("--algo", name)]
    assert "6 fits computed" in recbias("accuracy", "--dataset", SMALL_NAME, "--holdout", 0.2, *algorithms).stderr


def test_damaged_entries_are_computed_again(recbias):
    recbias("accuracy", *RUN, "--out", "before")
    fits = [path for path in sorted(Path("cache/results").iterdir()) if b"test_scores" in path.read_bytes()]
    cut, flipped, swapped, other, *_ = fits
    content = bytearray(flipped.read_bytes())
    content[500] ^= 1
    flipped.write_bytes(content)
    cut.write_bytes(cut.read_bytes()[:1000])
    swapped.write_bytes(other.read_bytes())
    assert "3 fits computed" in recbias("accuracy", *RUN, "--out", "after").stderr
    assert tables_in("before") == tables_in("after")


def test_the_cache_drops_what_was_unused_longest_and_only_its_own(recbias):
    store, keys = cache.Cache("cache"), [cache.key_of(number) for number in range(3)]
    for age, key in enumerate(keys):
        store.put(key, {"x": np.zeros(1000)})
        os.utime(store.folder / f"{key}.npz", (age, age))
    (store.folder / "mine.npz").write_text("keep")
    store.get(keys[0])
    cache.Cache("cache", 17_000 / 1e9).trim()
    assert [store.get(key) is not None for key in keys] == [True, False, True]
    assert "2 results" in recbias("cache").stdout
    assert "0 results" in recbias("cache", "clear").stdout
    assert [path.name for path in store.folder.iterdir()] == ["mine.npz"]


def test_a_run_keeps_the_cache_within_its_bound(recbias):
    recbias("coverage", *RUN, "--cache-size", 0.0002)
    assert 0 < sum(path.stat().st_size for path in Path("cache/results").iterdir()) <= 200_000


def test_a_full_disk_leaves_earlier_results_whole(recbias, monkeypatch):
    recbias("coverage", *RUN, "--out", "out")
    before, synced = {path: path.read_bytes() for path in Path("out").iterdir()}, []

    def fill_up(descriptor):
        synced.append(descriptor)
        if len(synced) == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    assert "No space left" in recbias("coverage", *RUN[:4], "--out", "out", status=1).stderr
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_what_cannot_fit_is_refused_or_left_out(recbias):
    wide = ("--dataset", "synthetic:users=500,items=9000,ratings=100000", "--memory", 0.7)
    error = recbias("coverage", *wide, "--algo", "slope-one", status=2).stderr
    assert "needs about" in error and "--min-item" in error
    assert not Path("cache").exists()
    assert "Left out slope-one: it needs about" in recbias("recommend", *wide, "--user", 1, "--jobs", 1).stderr


def test_workers_are_reduced_to_fit(recbias):
    assert "allows 1 of 2 workers" in recbias("coverage", *RUN, "--jobs", 2, "--memory", 0.6).stderr


@pytest.mark.skipif(not Path("/proc/self/cgroup").exists(), reason="needs Linux")
def test_a_containers_memory_limit_counts(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    (tmp_path / "memory.max").write_text("1000000000\n")
    assert memory.available() < 1e9


def test_on_large_data_a_deeper_fit_is_not_reused(recbias, monkeypatch):
    monkeypatch.setattr("recbias_cli.running.candidates.MOST_CELLS", 1000)
    arguments = ("recommend", "--dataset", SMALL_NAME, "--algo", "bpr:epochs=2", "--top-n")
    computed = ["1 fit computed" in recbias(*arguments, length).stderr for length in (50, 10, 10)]
    assert computed == [True, True, False]
