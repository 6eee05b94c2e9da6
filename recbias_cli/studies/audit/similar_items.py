"""The audit of "similar items" lists. Each belongs to an item, its anchor, in place of a user."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import group_by_all
from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, counted
from recbias_cli.metrics import bias
from recbias_cli.metrics.by_column import column_metrics, columns_in
from recbias_cli.metrics.evaluation import evaluate, stacked
from recbias_cli.metrics.intervals import changes_table, estimate
from recbias_cli.metrics.registry import METRICS, Metric, select
from recbias_cli.metrics.shown import Fold, Protocol, ShownLists
from recbias_cli.numerics import Array, mean_of, ratio, stream
from recbias_cli.output.summary import Summary
from recbias_cli.output.table import Table
from recbias_cli.ranking import yardsticks
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.running.runner import Runner
from recbias_cli.settings import Setup
from recbias_cli.studies.audit.changes import TOO_FEW
from recbias_cli.studies.audit.first_page import with_checks
from recbias_cli.studies.audit.gate import unsoundness
from recbias_cli.studies.audit.options import AuditOptions
from recbias_cli.studies.audit.subjects import AuditedLists
from recbias_cli.studies.common.breakdowns import column_tables, exposure_table
from recbias_cli.studies.common.declaration import Draft
from recbias_cli.studies.common.limits import Limit
from recbias_cli.studies.common.preparation import prepare
from recbias_cli.studies.common.summaries import changed_figures, concentration, costs, exposure_bars, key_figures
from recbias_cli.studies.common.wording import listed, percent, short

OF_EXPOSURE = (
    *("items_recommended", "catalogue_share", "gini", "gini_binned", "entropy", "list_overlap", "diversity"),
    *("avg_popularity", "tail_share", "tail_items", "novelty"),
    *("weighted_gini", "weighted_tail_share", "weighted_popularity", "top_blockbusters"),
)
MAIN = ["items_recommended", "unreached_items", "gini", "avg_popularity", "popularity_lift", "tail_share"]
CARDS = ["catalogue_share", "tail_share", "list_overlap"]
CHECKS = {  # by what an audit of users' lists calls them
    "unknown_users": "unknown_anchors",
    "missing_users": "missing_anchors",
    "seen_items": "self_links",
    **{name: name for name in ("unknown_items", "repeated_items", "tied_scores", "short_lists", "long_lists")},
}
NAMED = 3  # items in a sentence


def popularity_lift(shown: ShownLists) -> float:
    """How much more popular the listed items are than their anchors; 1 means twice."""
    lists = bias.avg_popularity(shown)
    return float(ratio(mean_of(lists), mean_of(shown.train.popularity[shown.keys[~np.isnan(lists)]])) - 1)


def unreached_items(shown: ShownLists) -> float:
    return shown.train.n_items - bias.items_recommended(shown)


OF_ANCHORS = {
    "popularity_lift": replace(METRICS["popularity_lift"], compute=popularity_lift),
    "unreached_items": Metric(unreached_items, "Unreached items", "lower", "items", "lists", "bias"),
}


def audit_similar_items(setup: Setup, options: AuditOptions, runner: Runner) -> Draft:
    if options.recs is None or setup.algo or setup.rerank or setup.names_a_split:
        raise InputError(
            "--anchor item takes lists from --recs. They belong to no user, so --algo and --test do not apply"
        )
    limits = [Limit.parse(text, options.baseline is not None) for text in options.fail_if]
    loaded, workload = prepare(setup, tested=False)
    groupings = group_by_all(loaded.dataset, [*setup.by, *columns_in(limit.column for limit in limits)])
    if of_users := [one.name for one in groupings if one.of == "user"]:
        raise InputError(f"--by {of_users[0]} is a column of the users, and these lists belong to items")
    metrics = select(OF_EXPOSURE) | OF_ANCHORS | column_metrics(groupings, tested=False)
    for limit in limits:
        limit.check_column(metrics if limit.relative else [*metrics, "anchors", *CHECKS.values()])
    known = loaded.known(workload.split.data)
    files = options.read_files(known, setup.recs_columns)
    runner.descriptions |= {one.name: {"file": one.source} for one in files}
    workload = workload.at(options.length(files, setup))
    anchors = np.unique(np.concatenate([one.user_ids for one in files]))
    new = anchors[positions(anchors, known.item_ids) < 0]  # their lists lead somewhere too
    data = workload.split.train().with_ids(workload.split.data.user_ids, new)
    anchored = _without_test(_items_as_users(data), replace(workload.protocol, keep_seen=False))
    subjects = [AuditedLists.read(one, anchored, known.item_ids) for one in files]

    by_label = {one.label: _shown_for(one, one.users, data) for one in subjects}
    references = _yardsticks(data, subjects, setup.seed)
    rows = {
        label: {"anchors": len(shown.keys), **evaluate(shown, metrics).means}
        for label, shown in (by_label | references).items()
    }
    checks = {one.label: {name: one.checks[usual] for usual, name in CHECKS.items()} for one in subjects}
    for one in files:
        checks[one.name]["unknown_anchors"] = int(np.count_nonzero(positions(one.user_ids, new) >= 0))
    changes = {one.label: _changes(subjects[0], one, data, metrics, setup.seed) for one in subjects[1:]}
    tables = _tables(by_label, rows, checks, changes)
    tables += column_tables(by_label | references, groupings, metrics, dict.fromkeys(rows, np.zeros(0, int)))

    gated = subjects[options.baseline is not None :]
    failed = {
        one.label: list(_breaches(one, limits, rows[one.label] | checks[one.label], changes.get(one.label), options))
        for one in gated
    }
    said = {
        label: list(_findings(label, shown, rows[label], checks[label], changes.get(label)))
        for label, shown in by_label.items()
    }
    label = next((label for label in failed if failed[label]), subjects[-1].label)
    popular = next(iter(references))
    bands, bars = exposure_bars(
        by_label[label].train, {"Bestsellers only": references[popular].exposure, label: by_label[label].exposure}
    )
    page = Summary(
        label,
        concentration(by_label[label], short(label)),
        key_figures(CARDS, rows[label], rows[popular], "Bestsellers only"),
        bands,
        bars,
        {"Where the lists lead": said[label]},
    )
    if label in changes:
        figures = changed_figures(CARDS, changes[label], metrics, len(by_label[label].keys))
        page = replace(
            page, figures=figures, blocks={**page.blocks, "What got worse": list(costs(changes[label], metrics))}
        )
    page = with_checks(page, failed[label], False, bool(limits))
    breaches = [breach for found in failed.values() for breach in found]
    return Draft(loaded, workload, tables, [one for found in said.values() for one in found], breaches, summary=page)


def _items_as_users(data: Ratings) -> Ratings:
    """Each item as a user who has just that item, so that its list is checked as a user's is."""
    items = np.arange(data.n_items, dtype=np.int32)
    return Ratings(data.item_ids, data.item_ids, items, items, np.ones(data.n_items))


def _without_test(data: Ratings, protocol: Protocol) -> Fold:
    return Fold(data, data.select(np.arange(0)), protocol)


def _shown_for(subject: AuditedLists, anchors: Array, data: Ratings) -> ShownLists:
    """A list does not lead to its own anchor, so that place is empty."""
    lists = subject.lists[anchors]
    fold = _without_test(data.reindexed(data.user_ids, subject.fold.train.item_ids), subject.fold.protocol)
    return ShownLists(fold, anchors, np.where(lists == anchors[:, None], EMPTY, lists), keyed_by="item")


def _yardsticks(data: Ratings, subjects: Sequence[AuditedLists], seed: int) -> dict[str, ShownLists]:
    anchored = _items_as_users(data)
    protocol = subjects[0].fold.protocol
    anchors = np.unique(np.concatenate([one.users for one in subjects]))
    lists = {
        "pop-rank": yardsticks.in_order(anchored, data.by_popularity, protocol.top_n),
        "random": yardsticks.at_random(anchored, protocol.top_n, stream(seed, "yardstick")),
    }
    taken = [one.label for one in subjects]
    fold = _without_test(data, protocol)
    return {
        name + " (yardstick)" * (name in taken): ShownLists(fold, anchors, items[anchors], keyed_by="item")
        for name, items in lists.items()
    }


def _changes(
    baseline: AuditedLists, subject: AuditedLists, data: Ratings, metrics: Mapping[str, Metric], seed: int
) -> pd.DataFrame:
    """By metric, paired over the anchors that have a list in both."""
    both = np.intersect1d(baseline.users, subject.users)
    if len(both) < TOO_FEW:
        raise InputError(
            f"{baseline.label} and {subject.label} share {counted(len(both), 'anchor')}: too few to compare"
        )
    ordered = {name: metrics[name] for name in [*MAIN, *metrics]}
    before, after = (estimate(_shown_for(one, both, data), ordered, seed) for one in (baseline, subject))
    return changes_table(before, after, ("baseline", "value"), ordered).assign(anchors=len(both)).set_index("metric")


def _breaches(
    subject: AuditedLists,
    limits: Sequence[Limit],
    row: Mapping[str, float],
    changes: pd.DataFrame | None,
    options: AuditOptions,
) -> Iterator[str]:
    for reason in unsoundness(subject, options.tolerance, options.listed_only, "items") if limits else ():
        yield f"{subject.label}: its lists are not sound enough to be measured: {reason}"
    for limit in limits:
        if limit.relative and changes is not None:
            yield from limit.breaches(subject.label, changes["value"][limit.column], changes["baseline"][limit.column])
        else:
            yield from limit.breaches(subject.label, row[limit.column], np.nan)


def _by_anchor(shown: ShownLists) -> pd.DataFrame:
    rows = []
    for group, chosen in {"head": shown.train.head[shown.keys], "tail": ~shown.train.head[shown.keys]}.items():
        part = shown.only(chosen)
        means = evaluate(
            part, select(["avg_popularity", "tail_share"]) | {"popularity_lift": OF_ANCHORS["popularity_lift"]}
        ).means
        popularity = float(mean_of(shown.train.popularity[part.keys]))
        rows.append({"group": group, "anchors": len(part.keys), "anchor_popularity": popularity, **means})
    return pd.DataFrame(rows)


def _unreached(shown: ShownLists) -> pd.DataFrame:
    """The most popular first."""
    data = shown.train
    items = np.flatnonzero(shown.exposure == 0)
    items = items[np.argsort(-data.popularity[items], kind="stable")]
    titles = "" if data.titles is None else data.titles[items]
    return pd.DataFrame({"item": data.item_ids[items], "title": titles, "popularity": data.popularity[items]})


def _tables(
    by_label: Mapping[str, ShownLists],
    rows: Mapping[str, Mapping[str, float]],
    checks: Mapping[str, Mapping[str, int]],
    changes: Mapping[str, pd.DataFrame],
) -> list[Table]:
    summary, odd = (pd.DataFrame([{"algorithm": label, **row} for label, row in one.items()]) for one in (rows, checks))
    found = [name for name in CHECKS.values() if odd[name].any()]
    by_anchor, unreached = (
        stacked({label: table(shown) for label, shown in by_label.items()}) for table in (_by_anchor, _unreached)
    )
    tables = [
        Table("audit", "The audit of similar items", summary, ["algorithm", "anchors", *MAIN]),
        Table("audit_anchors", "By the anchor's popularity", by_anchor),
        Table(
            "audit_unreached", "The items that no list leads to", unreached, printed=bool(len(unreached)), rows_shown=10
        ),
        Table("audit_checks", "Oddities in the lists", odd, ["algorithm", *found], printed=bool(found)),
        exposure_table(by_label),
    ]
    if changes:
        frame = stacked({label: table.reset_index() for label, table in changes.items()})
        title = f"Relative changes from {next(iter(by_label))}, with 95% intervals"
        tables.insert(1, Table("audit_changes", title, frame, rows_shown=len(MAIN)))
    return tables


def _findings(
    label: str, shown: ShownLists, row: Mapping[str, float], checks: Mapping[str, int], changes: pd.DataFrame | None
) -> Iterator[str]:
    label = short(label)
    yield f"The lists of {label} lead to items {1 + row['popularity_lift']:.2f} times as popular as their anchors."
    if np.isfinite(upwards := 1 - _by_anchor(shown)["tail_share"][1]):
        yield f"From a less popular item, {percent(upwards)} of the links of {label} lead to a popular one."
    if len(unreached := _unreached(shown)):
        names = [short(title or item) for item, title in unreached[["item", "title"]].head(NAMED).to_numpy()]
        count = f"{len(unreached):,} of the {counted(shown.train.n_items, 'item')}"
        share = percent(len(unreached) / shown.train.n_items)
        yield f"No list of {label} leads to {count} ({share}). The most popular: {listed(names)}."
    else:
        yield f"The lists of {label} lead to every item."
    if checks["long_lists"]:
        cut = counted(checks["long_lists"], "longer list")
        yield f"Only the first {shown.protocol.top_n} places count, so {cut} of {label} may lead further; see --top-n."
    if checks["missing_anchors"]:
        yield f"Items without a list of their own in {label}: {checks['missing_anchors']:,}."
    if checks["self_links"]:
        yield f"Places in {label} that hold the list's own anchor, and count as empty: {checks['self_links']:,}."
    if changes is not None:
        both = counted(changes["anchors"].iloc[0], "anchor")
        yield f"The comparison of {label} is paired, over the {both} with a list in both."
