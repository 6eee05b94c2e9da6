"""Bayesian Personalized Ranking (Rendle et al. 2009) with the 2015 paper's popularity sampling."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import erf, erfinv

from recbias_cli.data.ratings import Ratings, inverse_permutation
from recbias_cli.models.base import Dial, FactorModel
from recbias_cli.numerics import Array, Rng, aligned_zeros, kernel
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

    factors: int = param(100, "Latent factors.", 1, 4096)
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
            _climb(sampler.draw(min(BATCH, draws - done), rng), p, q, bias, settings, (0,) * (p.shape[1] // LANES))
        of_items = np.column_stack([q[:, : self.factors], bias])[sampler.place]
        return np.column_stack([p[:, : self.factors], np.ones(len(p))]), of_items

    def memory(self, data: Ratings) -> float:
        return super().memory(data) + 30 * len(data)

    def _start(self, count: int, rng: Rng) -> Array:
        vectors = aligned_zeros((count, math.ceil(self.factors / LANES) * LANES), np.float32)
        vectors[:, : self.factors] = rng.normal(0, self.spread, (count, self.factors))
        return vectors


class Sampler:
    """Draws (user, liked item, other item). Items are numbered by `place`, least popular first."""

    def __init__(self, train: Ratings, omega: float, omega_neg: float) -> None:
        self.omegas = omega, omega_neg
        self.place = inverse_permutation(np.argsort(train.popularity, kind="stable"))
        self.users = np.flatnonzero(train.profile_sizes < train.n_items).astype(np.int32)
        self.indptr = train.indptr
        # A rated item's gap is how many unrated items come before it. The k-th unrated item is then
        # k + the number of gaps up to k, so no draw is ever rejected. Each user's range of k is cut
        # into as many parts as they have ratings, and a guide says where each part's count starts.
        offsets, sizes = train.users.astype(np.int64) * train.n_items, train.profile_sizes[train.users]
        nth = np.arange(len(train)) - train.indptr[train.users]
        gaps = np.sort(offsets + self.place[train.items]) - nth
        guide = np.searchsorted(gaps, offsets + nth * (train.n_items - sizes) // sizes)
        self.table = np.column_stack([gaps - offsets, guide]).astype(np.int32)

    def draw(self, count: int, rng: Rng) -> Array:
        shares = rng.random((3, count))
        for row, omega in enumerate(self.omegas, 1):
            if omega:  # equation 3, as a share of the list: |N(0, 1 / omega^2)|, given that it is under 1
                shares[row] = erfinv(shares[row] * erf(omega / math.sqrt(2))) * (math.sqrt(2) / omega)
        return _triples(shares, self.users, self.indptr, self.table, len(self.place))


@kernel
def _triples(shares: Array, users: Array, indptr: Array, table: Array, n_items: int) -> Array:
    count = shares.shape[1]
    triples = np.empty((3, count), np.uint32)
    wanted, guided = np.empty((2, count), np.int32)
    for at in range(count):  # no branch here, so that the cache misses overlap
        user = users[np.uint32(shares[0, at] * len(users))]
        start, size = indptr[user], indptr[user + 1] - indptr[user]
        liked, unrated = min(int(shares[1, at] * size), size - 1), n_items - size
        triples[0, at], triples[1, at] = user, table[start + liked, 0] + liked
        wanted[at] = max(0, unrated - 1 - int(shares[2, at] * unrated))
        guided[at] = table[start + int(wanted[at] * size / unrated), 1]
    for at in range(count):
        start, end, passed = indptr[triples[0, at]], indptr[triples[0, at] + 1], guided[at]
        while passed < end and table[passed, 0] <= wanted[at]:
            passed += 1
        triples[2, at] = wanted[at] + passed - start
    return triples


@kernel
def _climb(triples: Array, p: Array, q: Array, bias: Array, settings: Array, registers: tuple[int, ...]) -> None:
    width = len(registers) * LANES  # a tuple's length is known when compiling, so the loops unroll
    rate, one = settings[0], np.float32(1)
    keep, keep_neg = one - rate * settings[1], one - rate * settings[2]
    for at in range(triples.shape[1]):
        u, i, j = triples[0, at], triples[1, at], triples[2, at]
        margin = bias[i] - bias[j]
        for f in range(width):
            margin += p[u, f] * (q[i, f] - q[j, f])
        step = rate / (one + np.exp(margin))
        bias[i], bias[j] = keep * bias[i] + step, keep_neg * bias[j] - step
        for f in range(width):
            user, liked, other = p[u, f], q[i, f], q[j, f]
            p[u, f] = keep * user + step * (liked - other)
            q[i, f] = keep * liked + step * user
            q[j, f] = keep_neg * other - step * user
