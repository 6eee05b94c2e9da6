"""Time one peer on one job, in the peers' own environment: python peers.py PEER JOB FOLDER.

Reads train.csv, test.csv and users.csv (those to rank for) from FOLDER, and writes the peer's
lists.csv and timing.json there. Imports and reading the files are not timed.
"""

import heapq
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

N = 10
Rank = Callable[[np.ndarray], list[tuple[int, int, float]]]
Predict = Callable[[pd.DataFrame], np.ndarray] | None
FitTask = Callable[[pd.DataFrame], tuple[Rank, Predict]]


def matrix_of(train: pd.DataFrame) -> Any:
    return sparse.csr_matrix((np.ones(len(train), np.float32), (train["user"], train["item"])))


def block_ranker(train: pd.DataFrame, score: Callable[[np.ndarray], np.ndarray]) -> Rank:
    """NumPy's top-N over a peer's fitted factors: faster than those peers' own ranking."""

    def rank(users: np.ndarray) -> list[tuple[int, int, float]]:
        seen, scores = matrix_of(train), score(users)
        scores[seen[users].nonzero()] = scores[:, seen.getnnz(axis=0) == 0] = -np.inf
        items = np.argpartition(scores, -N)[:, -N:]
        return list(zip(users.repeat(N), items.ravel(), np.take_along_axis(scores, items, 1).ravel(), strict=True))

    return rank


def stock_surprise(job: str) -> FitTask:
    import surprise

    def knn(name: str, user_based: bool) -> Any:
        options = {"name": name, "user_based": user_based, "min_support": 3}
        return surprise.KNNWithMeans(k=100, sim_options=options, verbose=False)

    def fit(train: pd.DataFrame) -> tuple[Rank, Predict]:
        trainset = surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset()
        start = ((trainset.global_mean - 1) / 100) ** 0.5
        algo = {
            "funk-svd": surprise.SVD(100, 50, biased=False, init_mean=start, init_std_dev=0.0015, random_state=0),
            "slope-one": surprise.SlopeOne(),
            "item-knn": knn("cosine", False),
            "user-knn": knn("pearson", True),
        }[job].fit(trainset)
        items = [trainset.to_raw_iid(inner) for inner in trainset.all_items()]

        def best(user: int) -> list[tuple[int, int, float]]:
            seen = {items[inner] for inner, _ in trainset.ur[trainset.to_inner_uid(user)]}
            rows = ((user, item, algo.predict(user, item, clip=False).est) for item in items if item not in seen)
            return heapq.nlargest(N, rows, key=lambda row: row[2])

        def predict(test: pd.DataFrame) -> np.ndarray:
            return np.array([answer.est for answer in algo.test(list(test.itertuples(index=False)))])

        return lambda users: [row for user in users.tolist() for row in best(user)], predict

    return fit


def lenskit(job: str) -> FitTask:
    from lenskit import als, basic, batch, data, knn, topn_pipeline

    def fit(train: pd.DataFrame) -> tuple[Rank, Predict]:
        scorer = {
            "item-knn": knn.ItemKNNScorer(max_nbrs=100),
            "user-knn": knn.UserKNNScorer(max_nbrs=100),
            "implicit-als": als.ImplicitMFScorer(embedding_size=100, epochs=15, regularization=0.01, weight=1),
            "pop-rank": basic.PopScorer(),
        }[job]
        pipeline = topn_pipeline(scorer, n=N, predicts_ratings="knn" in job)
        pipeline.train(data.from_interactions_df(train.rename(columns={"user": "user_id", "item": "item_id"})))

        def rank(users: np.ndarray) -> list[tuple[int, int, float]]:
            lists = batch.recommend(pipeline, users.tolist(), N, n_jobs=1).to_df()
            return list(lists[["user_id", "item_id", "score"]].itertuples(index=False))

        def predict(test: pd.DataFrame) -> np.ndarray:
            pairs = test.rename(columns={"user": "user_id", "item": "item_id"})[["user_id", "item_id"]]
            answers = batch.predict(pipeline, data.ItemListCollection.from_df(pairs, ["user_id"]), n_jobs=1).to_df()
            return pairs.merge(answers, how="left")["score"].to_numpy()

        return rank, predict if "knn" in job else None

    return fit


def cornac(job: str) -> FitTask:
    from cornac import data, models

    def fit(train: pd.DataFrame) -> tuple[Rank, Predict]:
        shape = train["user"].max() + 1, train["item"].max() + 1
        same = [{key: key for key in range(size)} for size in shape]
        columns = tuple(train[name].to_numpy(copy=True) for name in ("user", "item", "rating"))
        ones = (*columns[:2], np.ones(len(train)))
        dataset = data.Dataset(*shape, *same, ones if job == "ease" else columns, seed=0)
        if job == "ease":
            model = models.EASE(lamb=500, posB=False, verbose=False).fit(dataset)
            return block_ranker(train, lambda users: model.U[users] @ model.B), None
        if job == "bpr":
            model = models.BPR(k=100, max_iter=100, learning_rate=0.05, lambda_reg=0.0025, seed=0).fit(dataset)
        else:
            model = models.MF(k=100, max_iter=50, learning_rate=0.005, use_bias=False, seed=0).fit(dataset)
        p, q, bias = model.u_factors, model.i_factors, model.i_biases

        def predict(test: pd.DataFrame) -> np.ndarray:
            return np.sum(p[test["user"]] * q[test["item"]], axis=1)

        return block_ranker(train, lambda users: p[users] @ q.T + bias), None if job == "bpr" else predict

    return fit


def myfm(job: str) -> FitTask:
    from myfm import MyFMRegressor

    def fit(train: pd.DataFrame) -> tuple[Rank, Predict]:
        n_users, n_items = train["user"].max() + 1, train["item"].max() + 1

        def features(pairs: pd.DataFrame) -> Any:
            columns = np.column_stack([pairs["user"], n_users + pairs["item"]]).ravel()
            parts = np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)
            return sparse.csr_matrix(parts, (len(pairs), n_users + n_items))

        model = MyFMRegressor(rank=8, init_stdev=0.3)
        model.fit(features(train), train["rating"].to_numpy(), n_iter=50, n_kept_samples=45)
        v, w = np.hstack(model.V_samples).astype(np.float32), model.w_samples.mean(axis=0)
        rank = block_ranker(train, lambda users: v[users] @ v[n_users:].T / 45 + w[n_users:])
        return rank, lambda test: model.predict(features(test))

    return fit


def implicit(job: str) -> FitTask:
    from implicit.cpu import als, bpr

    def fit(train: pd.DataFrame) -> tuple[Rank, Predict]:
        kind, matrix = (
            als.AlternatingLeastSquares if "als" in job else bpr.BayesianPersonalizedRanking,
            matrix_of(train),
        )
        model = kind(num_threads=1, random_state=0)
        model.fit(matrix, show_progress=False)

        def rank(users: np.ndarray) -> list[tuple[int, int, float]]:
            items, scores = model.recommend(users, matrix[users], N)
            return list(zip(users.repeat(N), items.ravel(), scores.ravel(), strict=True))

        return rank, None

    return fit


PEERS = {"Surprise": stock_surprise, "LensKit": lenskit, "Cornac": cornac, "myFM": myfm, "implicit": implicit}


def main(peer: str, job: str, folder: Path) -> None:
    train, test, users = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "test", "users"))
    fit = PEERS[peer](job)
    start = time.perf_counter()
    rank, predict = fit(train)
    fitted = time.perf_counter()
    lists = rank(users["user"].to_numpy())
    ranked = time.perf_counter()
    pd.DataFrame(lists, columns=["user", "item", "score"]).to_csv(folder / "lists.csv", index=False)
    test = test[test["user"].isin(users["user"])]
    errors = np.nan if predict is None else np.clip(predict(test), 1, 5) - test["rating"].to_numpy()
    timing = {"fit": fitted - start, "rank": ranked - fitted, "rmse": float(np.sqrt(np.mean(np.square(errors))))}
    (folder / "timing.json").write_text(json.dumps(timing))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
