"""Bayesian Personalized Ranking (Rendle et al. 2009) with the 2015 paper's popularity sampling."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import erf, erfinv

from recbias_cli.data.ratings import Ratings, inverse_permutation
from recbias_cli.models.base import Dial, FactorModel
from recbias_cli.numerics import LANES, Array, Rng, aligned_zeros, kernel, padded
from recbias_cli.parameters import param

BATCH = 4096  # triples drawn at a time, few enough to stay in the processor's cache


@dataclass
class Bpr(FactorModel):
    """BPR as in the 2015 paper, with optional popularity sampling, inverse-propensity weights or PDA.

    Each step draws a user, an item i of theirs and an item j that they have not rated, and climbs
    ln sigmoid(b_i - b_j + p_u . (q_i - q_j)) less the L2 penalties.

    With m_i an item's popularity as a share of the highest, `ips` weighs each step by 1 / m_i^ips (Saito 2020).
    `pda` trains on the scores ELU'(s_ui) m_i^pda, and ranks by ELU'(s_ui) m_i^pda_keep (Zhang et al. 2021).
    """

    dials = (Dial("omega", (0.5, 1, 1.5, 2.5)), Dial("ips", (0.25, 0.5, 0.75, 1)), Dial("pda", (0.05, 0.1, 0.2, 0.4)))
    effort = 4

    factors: int = param(100, "Latent factors.", 1, 4096, search="8..256:log")
    epochs: int = param(100, "Epochs, each of as many draws as there are ratings.", 1, 100_000)
    rate: float = param(0.05, "The learning rate.", low=0, search="0.005..0.1:log")
    penalty: float = param(0.0025, "The L2 penalty on the user and the liked item.", low=0, search="0.0005..0.05:log")
    penalty_neg: float = param(0.00025, "The L2 penalty on the other item.", low=0, search="0.00005..0.05:log")
    spread: float = param(0.1, "The standard deviation of the first factors.", low=0)
    omega: float = param(0.0, "Draw the liked item from the user's less popular ones; 0 is uniform.", low=0)
    omega_neg: float = param(0.0, "Draw the other item from the more popular ones; 0 is uniform.", low=0)
    ips: float = param(0.0, "The power of the popularity that is an item's propensity; 0 is no weighting.", 0, 2)
    ips_cap: float = param(10.0, "The most that a step may weigh, where the mean is 1.", low=1)
    pda: float = param(0.0, "The power of the popularity that training sets aside; 0 is none.", 0, 1)
    pda_keep: float = param(0.0, "The power of the popularity that the lists get back; 0 is the paper's PD.", 0, 1)

    @property
    def is_product(self) -> bool:
        return not self.pda_keep

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        sampler = Sampler(train, self.omega, self.omega_neg)
        p, q = (self._start(count, rng) for count in (train.n_users, train.n_items))
        bias = np.zeros(train.n_items, dtype=np.float32)
        registers = (0,) * (p.shape[1] // LANES)
        settings = np.array([self.rate, self.penalty, self.penalty_neg], dtype=np.float32)
        self.shares = train.popularity / train.popularity.max()
        ascending = np.argsort(sampler.place)
        weights = self.step_weights(train)[ascending].astype(np.float32) if self.ips else None
        scales = (self.shares**self.pda)[ascending].astype(np.float32) if self.pda else None
        draws = self.epochs * len(train) if len(sampler.users) else 0
        for done in range(0, draws, BATCH):
            _climb(sampler.draw(min(BATCH, draws - done), rng), p, q, bias, settings, registers, weights, scales)
        of_items = np.column_stack([q[:, : self.factors], bias])[sampler.place]
        return np.column_stack([p[:, : self.factors], np.ones(len(p))]), of_items

    def step_weights(self, train: Ratings) -> Array:
        """For each liked item. Their mean over the draws is 1 before the cap, so the rate keeps its meaning."""
        weights = train.popularity.astype(float) ** -self.ips
        return np.asarray(np.minimum(self.ips_cap, weights / train.user_average(weights[train.items]).mean()))

    def score(self, users: Array) -> Array:
        scores = super().score(users)
        if self.is_product:
            return scores
        positive = np.maximum(scores, 0) + np.exp(np.minimum(scores, 0))
        return np.asarray(positive * self.shares**self.pda_keep, dtype=np.float32)

    def memory(self, data: Ratings) -> float:
        return super().memory(data) + 30 * len(data)

    def _start(self, count: int, rng: Rng) -> Array:
        vectors = aligned_zeros((count, padded(self.factors)), np.float32)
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
        offsets = train.users.astype(np.int64) * train.n_items
        sizes = train.profile_sizes[train.users]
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
    """In several short passes without a branch, so that the cache misses overlap."""
    count = shares.shape[1]
    last = np.uint32(len(table) - 1)
    triples = np.empty((3, count), np.uint32)
    wanted = np.empty(count, np.int32)
    liked = np.empty(count, np.uint32)  # rows of the table
    guided = np.empty(count, np.uint32)
    for at in range(count):
        user = np.uint32(users[np.uint32(shares[0, at] * len(users))])
        start = indptr[user]
        size = indptr[user + 1] - indptr[user]
        nth = min(int(shares[1, at] * size), size - 1)
        unrated = n_items - size
        triples[0, at] = user
        triples[1, at] = nth
        liked[at] = start + nth
        wanted[at] = max(0, unrated - 1 - int(shares[2, at] * unrated))
        guided[at] = start + int(wanted[at] * size / unrated)
    for at in range(count):
        triples[1, at] += table[liked[at], 0]
        guided[at] = table[guided[at], 1]
    for _ in range(2):  # most counts are complete after so many steps
        for at in range(count):
            passed = guided[at]
            guided[at] += (passed < indptr[triples[0, at] + 1]) & (table[min(passed, last), 0] <= wanted[at])
    for at in range(count):
        start = indptr[triples[0, at]]
        end = indptr[triples[0, at] + 1]
        passed = guided[at]
        while passed < end and table[passed, 0] <= wanted[at]:
            passed += 1
        triples[2, at] = wanted[at] + passed - start
    return triples


@kernel
def _climb(
    triples: Array,
    p: Array,
    q: Array,
    bias: Array,
    settings: Array,
    registers: tuple[int, ...],
    weights: Array | None,
    scales: Array | None,
) -> None:
    """The branches for what is None are left out when compiling."""
    width = len(registers) * LANES  # a tuple's length is known when compiling, so the loops unroll
    rate = settings[0]
    zero = np.float32(0)
    one = np.float32(1)
    keep = one - rate * settings[1]
    keep_neg = one - rate * settings[2]
    for at in range(triples.shape[1]):
        u, i, j = triples[0, at], triples[1, at], triples[2, at]
        margin = bias[i] - bias[j]
        slope = one
        slope_neg = one
        for f in range(width):
            margin += p[u, f] * (q[i, f] - q[j, f])
        if scales is not None:
            score = bias[i]
            for f in range(width):
                score += p[u, f] * q[i, f]
            score_neg = score - margin
            slope = scales[i] * np.exp(min(score, zero))
            slope_neg = scales[j] * np.exp(min(score_neg, zero))
            margin = slope + scales[i] * max(score, zero) - slope_neg - scales[j] * max(score_neg, zero)
        step = rate / (one + np.exp(margin))
        if weights is not None:
            step *= weights[i]
        bias[i] = keep * bias[i] + step * slope
        bias[j] = keep_neg * bias[j] - step * slope_neg
        for f in range(width):
            user, liked, other = p[u, f], q[i, f], q[j, f]
            p[u, f] = keep * user + step * (slope * liked - slope_neg * other)
            q[i, f] = keep * liked + step * slope * user
            q[j, f] = keep_neg * other - step * slope_neg * user
