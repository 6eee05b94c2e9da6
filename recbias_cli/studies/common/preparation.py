"""From a `Setup` to what a study runs: the split data, the protocol and the algorithms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recbias_cli.data import splits
from recbias_cli.data.ratings import Ratings
from recbias_cli.data.splits import HOLDOUT, Holdout, Split
from recbias_cli.datasets.loading import Loaded, load
from recbias_cli.messages import Inapplicable, InputError, counted, log
from recbias_cli.metrics.shown import Protocol
from recbias_cli.models.registry import DEFAULT
from recbias_cli.numerics import stream
from recbias_cli.ranking.base import Reranker
from recbias_cli.reading.sources import describe
from recbias_cli.running.algorithms import Algorithm, Part, parse_all, parse_reranker
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import TOP_N, Setup

FOLDS = 4
FAR_TOO_ACTIVE = 5000  # items of one user


@dataclass(frozen=True)
class NamedAlgorithms:
    """The algorithms and re-rankers that the user named. Parse them before the data is read: a slip costs no wait."""

    algorithms: list[Algorithm]
    rerankers: list[Part[Reranker]]

    @classmethod
    def parse(cls, setup: Setup) -> "NamedAlgorithms":
        return cls(parse_all(setup.algo), [parse_reranker(spec) for spec in setup.rerank])

    def to_run(self, runner: Runner, workload: Workload, default: Sequence[str] = DEFAULT) -> list[Algorithm]:
        """Those that were named, else the defaults that apply; each followed by its `--rerank` variants."""
        algorithms = self.algorithms or applicable(runner, workload, parse_all(default))
        return checked(runner, workload, NamedAlgorithms(algorithms, self.rerankers).with_variants())

    def with_variants(self) -> list[Algorithm]:
        variants: dict[str, Algorithm] = {}
        for algorithm in self.algorithms:
            reranked = [] if algorithm.reranker else [algorithm.reranked(reranker) for reranker in self.rerankers]
            variants |= {variant.label: variant for variant in (algorithm, *reranked)}
        return list(variants.values())


def applicable(runner: Runner, workload: Workload, algorithms: Sequence[Algorithm]) -> list[Algorithm]:
    """Those that can run on this data; a note says why the others cannot."""
    obstacles = {algorithm: runner.obstacle(algorithm, workload) for algorithm in algorithms}
    if all(obstacles.values()):
        checked(runner, workload, algorithms)
    for reason in dict.fromkeys(filter(None, obstacles.values())):
        names = dict.fromkeys(algorithm.model.name for algorithm in algorithms if obstacles[algorithm] == reason)
        log.warning(f"Left out {', '.join(names)}: {reason}")
    return [algorithm for algorithm in algorithms if not obstacles[algorithm]]


def checked(runner: Runner, workload: Workload, algorithms: Sequence[Algorithm]) -> list[Algorithm]:
    for algorithm in algorithms:
        if reason := runner.obstacle(algorithm, workload):
            raise Inapplicable(f"cannot run {algorithm.label}: {reason}")
        if algorithm.reranker:
            check_candidates(algorithm.reranker.instance.candidates, workload.protocol.top_n)
    return list(algorithms)


def check_candidates(candidates: int, top_n: int) -> None:
    if candidates <= top_n:
        raise InputError(f"a re-ranker needs more candidates ({candidates}) than --top-n; raise its candidates")


def with_a_split(setup: Setup) -> Setup:
    """With the usual holdout, unless it names a split."""
    return setup if setup.names_a_split else replace(setup, holdout=HOLDOUT)


def prepare(setup: Setup, tested: bool = True, refits: bool = True) -> tuple[Loaded, Workload]:
    """Read and split the data. If no split is named, a `tested` study gets folds and any other no test part.

    A study that `refits` its models after choosing trains them on a validation file too.
    """
    loaded = load(setup, by_time=setup.order != "random", has_test=setup.test is not None)
    return loaded, _workload(setup, loaded, tested, refits)


def prepare_by_time(setup: Setup, validates: bool, refits: bool = True) -> tuple[Loaded, Workload]:
    """As `prepare` without folds, but a holdout of the user's own log goes by time unless `--split` says otherwise.

    A study that `validates` splits the training part again, so the times must allow that too.
    """
    if setup.split or not setup.holdout:
        return prepare(setup, tested=False, refits=refits)
    loaded = load(setup, by_time=True)
    data = loaded.dataset.log
    has_time_column = data.times is not None or data.no_times != Ratings.no_times
    if loaded.dataset.is_user_log and has_time_column:
        reason = data.untimed or _obstacle_to_time(setup, data, validates)
        if reason is None:
            log.warning("Splitting by time, so that no model sees the future; say --split random for a random split")
            return loaded, _workload(replace(setup, split="time"), loaded)
        repeats = "" if loaded.unfiltered.totals is None else ". Repeats are therefore added up"
        log.warning(f"Splitting at random, which lets a model see the future, and not by time: {reason}{repeats}")
    loaded = loaded.in_full()
    return loaded, _workload(setup, loaded)


def _obstacle_to_time(setup: Setup, data: Ratings, validates: bool) -> str | None:
    """Why a part that is held out by time would have nothing to measure."""
    lowest = lowest_relevant(setup.relevant, data, data)
    inner = ["validation"] * (2 if validates else 0)  # a fix learns on one part, and is chosen on another
    for part in ["test", *inner]:
        try:
            split = splits.time_holdout(data, setup.holdout or HOLDOUT)
        except InputError:
            return f"too many times are equal to hold out a {part} part"
        data = split.training_log()
        held = split.test()
        measured = data.profile_sizes[held.users] > 0
        if not (measured if lowest is None else measured & (held.values >= lowest)).any():
            return f"no user with a history would have a relevant {part} item"
    return None


def _workload(setup: Setup, loaded: Loaded, tested: bool = True, refits: bool = True) -> Workload:
    data = loaded.dataset.log
    holdout = Holdout(setup.holdout or HOLDOUT, setup.order, setup.seed)
    if setup.test is not None:
        workload = _with_test_file(setup, loaded, refits)
    else:
        if setup.holdout or setup.order != "random":
            split = holdout.of(data, "test")
        elif setup.folds or tested:
            split = splits.cross_validation(data, setup.folds or FOLDS, stream(setup.seed, "folds"))
        else:
            split = splits.unsplit(data.merged())
        workload = Workload(split, _protocol(setup, split), setup.seed, holdout)
    _point_out_robots(workload.split.data)
    if (workload.split.tested_in >= 0).any():
        _check_test_part(workload.split, workload.protocol)
    return workload


def _point_out_robots(data: Ratings) -> None:
    sizes = data.profile_sizes
    user = int(data.profile_sizes.argmax())
    if sizes[user] >= max(FAR_TOO_ACTIVE, 50 * np.quantile(sizes, 0.99)):
        log.warning(
            f"User {data.user_ids[user]!r} has {sizes[user]:,} items, where 99% have at most "
            f"{np.quantile(sizes, 0.99):,.0f}. If that is a robot or a shared account, remove it: it sways most models"
        )


def _with_test_file(setup: Setup, loaded: Loaded, refits: bool) -> Workload:
    assert setup.test is not None
    train = loaded.dataset.log
    keep_seen = setup.seen == "keep"
    validation = None
    test = loaded.read_held_out(setup.test, setup.test_columns)
    if setup.validation is not None:
        held = loaded.read_held_out(setup.validation, setup.test_columns)
        validation = splits.given_test(train, held, describe(setup.validation), keep_seen)
        test = splits.apart_from(test, held, describe(setup.test), keep_seen)
        train = _with_ratings(validation.data, train) if refits else train
    split = splits.given_test(train, test, describe(setup.test), keep_seen)
    order = setup.split or splits.order_between(train, test)
    ids = train.user_ids, train.item_ids
    protocol = _protocol(setup, split)
    if validation and protocol.relevant is not None and (validation.test().values < protocol.relevant).all():
        raise InputError(f"no validation rating is {protocol.relevant:g} or more; lower --relevant")
    return Workload(split, protocol, setup.seed, Holdout(HOLDOUT, order, setup.seed), validation, ids)


def _with_ratings(data: Ratings, train: Ratings) -> Ratings:
    """A validation pair without a rating is relevant, so the final model learns it as the lowest relevant rating."""
    unrated = np.isnan(data.values)
    if unrated.any():
        log.warning(f"The validation data has no ratings, so the final model learns its pairs as {train.top_fifth:g}")
    return replace(data, values=np.where(unrated, train.top_fifth, data.values))


def _protocol(setup: Setup, split: Split) -> Protocol:
    relevant = lowest_relevant(setup.relevant, split.data, split.data)
    keep_seen = setup.seen == "keep"
    return Protocol(
        setup.top_n or TOP_N, relevant, setup.gini_bin, setup.gini_normalise, keep_seen, setup.attention_curve
    )


def lowest_relevant(given: float | str | None, train: Ratings, test: Ratings) -> float | None:
    """As given, or the first rating of the scale's top fifth. None if every test pair is relevant."""
    unrated = np.isnan(test.values).any()
    if unrated and isinstance(given, float):
        raise InputError("--relevant needs test ratings; without them every test pair is relevant")
    if given is not None:
        return given if isinstance(given, float) else None
    return None if unrated or train.implicit else train.top_fifth


def _check_test_part(split: Split, protocol: Protocol) -> None:
    data = split.data
    tested = split.tested_in >= 0
    if protocol.relevant is not None and data.values[tested].max() < protocol.relevant:
        raise InputError(f"no test rating is {protocol.relevant:g} or more; lower --relevant")
    if protocol.keep_seen and len(data.merged()) == len(data):
        log.warning("No user has an item twice, so with --seen keep a seen item in a list is always a miss")
    trained = np.bincount(data.users[split.tested_in != 0], minlength=data.n_users)
    tested_users = np.flatnonzero(np.bincount(data.users[split.tested_in == 0]))
    new = int(np.count_nonzero(trained[tested_users] == 0))
    if new == len(tested_users):
        raise InputError("no test user has a training rating; keep users with more than one, with --min-user 2")
    if new:
        log.warning(
            f"Of {counted(len(tested_users), 'test user')}{' in the first fold' * (split.folds > 1)}, {new:,} "
            f"{'has' if new == 1 else 'have'} no history. "
            "Algorithms are compared on the others, and these are the group 'new'"
        )
