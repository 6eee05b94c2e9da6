"""Bayesian Personalized Ranking (Rendle et al. 2009) with the 2015 paper's popularity sampling."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import erf, erfinv

from recbias_cli.data.ratings import Ratings, ranks
from recbias_cli.models.base import Dial, FactorModel
from recbias_cli.numerics import Array, Rng, kernel
from recbias_cli.parameters import param

BATCH = 4096  # triples drawn at a time, few enough to stay in the processor's cache
LANES = 16  # rows are padded with zeros to whole SIMD registers


@dataclass
class Bpr(FactorModel):
    """BPR as in the 2015 paper, with optional popularity sampling.

    Each step draws a user, an item i of theirs and an item j that they have not rated, and climbs
    ln sigmoid(b_i - b_j + p_u . (q_i - q_j)) less the L2 penalties.
    """

    dial = Dial("omega", (0.5, 1, 1.5, 2.5))
    effort = 4

    factors: int = param(100, "Latent factors.", 1, 10_000)
    epochs: int = param(100, "Epochs, each of as many draws as there are ratings.", 1, 100_000)
    rate: float = param(0.05, "The learning rate.", low=0)
    penalty: float = param(0.0025, "The L2 penalty on the user and the liked item.", low=0)
    penalty_neg: float = param(0.00025, "The L2 penalty on the other item.", low=0)
    spread: float = param(0.1, "The standard deviation of the first factors.", low=0)
    omega: float = param(0.0, "Draw the liked item from the user's less popular ones; 0 is uniform.", low=0)
    omega_neg: float = param(0.0, "Draw the other item from the more popular ones; 0 is uniform.", low=0)

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        sampler = Sampler(train, self.omega, self.omega_neg)
        p, q = (self._start(count, rng) for count in (train.n_users, train.n_items))
        bias = np.zeros(train.n_items, dtype=np.float32)
        settings = np.array([self.rate, self.penalty, self.penalty_neg], dtype=np.float32)
        draws = self.epochs * len(train) if len(sampler.users) else 0
        for done in range(0, draws, BATCH):
            _climb(sampler.draw(min(BATCH, draws - done), rng), p, q, bias, settings)
        of_items = np.column_stack([q[:, : self.factors], bias])[sampler.place]
        return np.column_stack([p[:, : self.factors], np.ones(len(p))]), of_items

    def _start(self, count: int, rng: Rng) -> Array:
        width = math.ceil(self.factors / LANES) * LANES
        memory = np.zeros(count * width + LANES, dtype=np.float32)
        aligned = -memory.ctypes.data // memory.itemsize % LANES
        vectors = memory[aligned : aligned + count * width].reshape(count, width)
        vectors[:, : self.factors] = rng.normal(0, self.spread, (count, self.factors))
        return vectors


class Sampler:
    """Draws (user, liked item, other item). Items are numbered by `place`, least popular first."""

    def __init__(self, train: Ratings, omega: float, omega_neg: float) -> None:
        self.omegas = omega, omega_neg
        self.place = ranks(np.argsort(train.popularity, kind="stable"))
        self.users = np.flatnonzero(train.profile_sizes < train.n_items).astype(np.int32)
        self.indptr = train.indptr
        pairs = np.sort(train.users.astype(np.int64) * train.n_items + self.place[train.items])
        # Of each rated item, how many unrated ones come before it. A search in these finds the
        # k-th unrated item, so no draw is ever rejected.
        self.gaps = (pairs % train.n_items - np.arange(len(train)) + train.indptr[train.users]).astype(np.int32)

    def draw(self, count: int, rng: Rng) -> Array:
        shares = rng.random((3, count))
        for row, omega in enumerate(self.omegas, 1):
            if omega:  # equation 3, as a share of the list: |N(0, 1 / omega^2)|, given that it is under 1
                shares[row] = erfinv(shares[row] * erf(omega / math.sqrt(2))) * (math.sqrt(2) / omega)
        return _triples(shares, self.users, self.indptr, self.gaps, len(self.place))


@kernel
def _triples(shares: Array, users: Array, indptr: Array, gaps: Array, n_items: int) -> Array:
    count = shares.shape[1]
    triples = np.empty((3, count), np.uint32)
    first, low, span, wanted = np.empty((4, count), np.int32)
    longest = 1
    for at in range(count):
        user = users[np.uint32(shares[0, at] * len(users))]
        start, size = indptr[np.uint32(user)], indptr[np.uint32(user + 1)] - indptr[np.uint32(user)]
        liked, unrated = min(int(shares[1, at] * size), size - 1), n_items - size
        triples[0, at], triples[1, at] = user, gaps[np.uint32(start + liked)] + liked
        first[at], low[at], span[at] = start, start, size
        wanted[at] = max(0, unrated - 1 - int(shares[2, at] * unrated))
        longest = max(longest, size)
    while longest > 1:  # all binary searches in step, without a branch
        for at in range(count):
            half = span[at] >> 1
            low[at] += half * (gaps[np.uint32(low[at] + half)] <= wanted[at])
            span[at] -= half
        longest -= longest >> 1
    for at in range(count):
        triples[2, at] = wanted[at] + low[at] - first[at] + (gaps[np.uint32(low[at])] <= wanted[at])
    return triples


@kernel
def _climb(triples: Array, p: Array, q: Array, bias: Array, settings: Array) -> None:
    rate, one = settings[0], np.float32(1)
    keep, keep_neg = one - rate * settings[1], one - rate * settings[2]
    for at in range(triples.shape[1]):
        u, i, j = triples[0, at], triples[1, at], triples[2, at]
        margin = bias[i] - bias[j]
        for f in range(p.shape[1]):
            margin += p[u, f] * (q[i, f] - q[j, f])
        step = rate / (one + np.exp(margin))
        bias[i], bias[j] = keep * bias[i] + step, keep_neg * bias[j] - step
        for f in range(p.shape[1]):
            user, liked, other = p[u, f], q[i, f], q[j, f]
            p[u, f] = keep * user + step * (liked - other)
            q[i, f] = keep * liked + step * user
            q[j, f] = keep_neg * other - step * user
