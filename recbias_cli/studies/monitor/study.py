"""Read a log twice, compare its arms or its periods, and check the limits."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from recbias_cli.data.splits import unsplit
from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import Inapplicable, InputError, log
from recbias_cli.metrics.by_column import columns_in
from recbias_cli.output.table import Table
from recbias_cli.reading.impression_columns import parse_columns
from recbias_cli.reading.impressions import Layout, check_clicks_are_of_items, flags_clicks, open_log, pattern_for
from recbias_cli.reading.interactions import Reading
from recbias_cli.reading.pieces import Piece
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import DataOptions, MetricOptions, RunningOptions, Setup
from recbias_cli.studies.common.declaration import Draft, study
from recbias_cli.studies.common.limits import Limit
from recbias_cli.studies.monitor import arms, findings, gate, items, tables
from recbias_cli.studies.monitor.changes import changes
from recbias_cli.studies.monitor.clicks import Clicks
from recbias_cli.studies.monitor.measures import MEASURES
from recbias_cli.studies.monitor.options import MonitorOptions
from recbias_cli.studies.monitor.samples import Contrast
from recbias_cli.studies.monitor.summed import Summed, sum_up
from recbias_cli.studies.monitor.traffic import scan
from recbias_cli.tabular.names import ARM, plain

NOTABLE_ITEMS = 10  # of each kind


@study(MonitorOptions, uses=[DataOptions, "by", MetricOptions, RunningOptions])
def monitor(setup: Setup, options: MonitorOptions, runner: Runner) -> Draft:
    """What production really showed, period by period and arm by arm, from a log of impressions.

    Each arm is compared with the control. With one arm, each period is compared with the earlier ones.

    >>> shown = pd.DataFrame({"request": [1, 1, 2, 2], "item": ["a", "b", "a", "c"], "click": [1, 0, 0, 0]})
    >>> monitor(log=shown)["monitor"][["period", "requests", "click_rate", "items_recommended"]]
      period  requests  click_rate  items_recommended
    0    all         2        0.25                  3
    """
    limits = [Limit.parse(text, has_baseline=True) for text in options.fail_if]
    gate.check_columns([limit for limit in limits if not columns_in([limit.column])], MEASURES)  # a slip costs no wait
    layout, pieces, clicks = _open(setup, options)
    traffic = scan(layout, pieces, clicks, setup, options)
    planned = options.planned_shares(traffic.arms)
    summed = sum_up(layout, pieces, traffic, setup, [*setup.by, *columns_in(limit.column for limit in limits)])
    gate.check_columns(limits, summed.measures)

    arm_sizes, faults = (
        arms.check_arms(traffic, planned, findings.unit_of(summed)) if options.arm else (pd.DataFrame(), {})
    )
    warnings = [findings.about_fault(fault, breaks) for fault, breaks in faults.items()]
    for warning in warnings:
        log.warning(warning)
    moved = changes(summed)
    found = _tables(summed, moved, arm_sizes)
    breaches = [f"the experiment, which is broken: {fault}" for fault, breaks in faults.items() if breaks and limits]
    breaches += gate.breaches(limits, found["monitor"].frame, traffic.latest, [moved[one] for one in summed.headlines])

    page = findings.first_page(
        summed, {name: table.frame for name, table in found.items()}, moved, options.every or "week"
    )
    sentences = [*warnings, page.verdict, *(one for block in page.blocks.values() for one in block), *page.notes]
    verdict = " ".join([*warnings, *["A limit is crossed."] * bool(breaches), page.verdict])
    page = replace(page, verdict=verdict, alarm=any(faults.values()) or bool(breaches))
    workload = Workload(unsplit(summed.data), summed.protocol, setup.seed)
    loaded = Loaded(summed.dataset, summed.dataset, setup, Reading(), {})
    shown = [replace(table, about_lists=False) for table in found.values()]
    facts = _facts(summed)
    return Draft(loaded, workload, shown, sentences, breaches, summary=page, name=layout.source, facts=facts)


def _open(setup: Setup, options: MonitorOptions) -> tuple[Layout, Sequence[Piece], Clicks | None]:
    """A log that has several types of event is its own file of clicks, if it has no other."""
    assert options.log is not None
    told = parse_columns("--log-columns", options.log_columns, options.arm)
    layout, pieces = open_log(options.log, told, options.showings and pattern_for(options.showings))
    if options.every and "time" not in layout.roles:
        raise InputError(f"--every needs times, but {layout.source} {layout} has none; see --log-columns time=NAME")
    if options.arm is None and (options.control or options.shares is not None):
        raise InputError("--control and --shares need --arm, the column that has the arms")
    if options.arm is None and (likely := [name for name in layout.header if plain(name) in ARM]):
        log.warning(f"All rows count as one arm; to compare those in column {likely[0]!r}, name it with --arm")
    if options.arm and not layout.has_people:
        log.warning("No column names the user, so the intervals are too narrow if users return; see --log-columns")
    if options.clicks is not None:
        told = parse_columns("--clicks-columns", options.clicks_columns)
        return layout, pieces, Clicks.read(options.clicks, told, setup.events, layout)
    if layout.events and not told.columns.get("click") and (setup.events or not flags_clicks(layout, pieces)):
        told = parse_columns("--log-columns", options.log_columns)  # a click is in the arm of its showing
        told = replace(told, columns={**told.columns, "click": ""})
        unflagged = replace(layout, roles={role: one for role, one in layout.roles.items() if role != "click"})
        with suppress(Inapplicable):
            return unflagged, pieces, Clicks.read(options.log, told, setup.events, layout)
        if "click" not in layout.roles:
            log.warning(f"{layout.source} has no event of the type click; name the types that count with --events")
    check_clicks_are_of_items(layout, pieces)
    return layout, pieces, None


def _tables(summed: Summed, moved: Mapping[Contrast, pd.DataFrame], arm_sizes: pd.DataFrame) -> dict[str, Table]:
    main = tables.main_table(summed)
    found = [main]
    if len(arm_sizes) > 1:
        found.append(Table("monitor_arms", "The arms", arm_sizes, printed=False))
    if moved:
        every_change = pd.concat(moved.values(), ignore_index=True)
        found.append(tables.changes_table(every_change, summed))
        if len(summed.traffic.periods) > 1:
            found.append(tables.trend_table(main.frame, every_change, summed.traffic.periods))
    found += [tables.item_groups_table(summed, one) for one in summed.groupings if one.of == "item"]
    found += [tables.user_groups_table(summed, one) for one in summed.of_users]
    every_item = items.item_table(summed.by_place, summed.data, summed.has_clicks)
    if summed.has_clicks:
        if summed.layout.has_places:
            found.append(tables.places_table(summed))
        if len(notable := items.notable(every_item, NOTABLE_ITEMS)):
            title = "Items with many clicks from few showings, or the reverse"
            found.append(Table("monitor_notable_items", title, notable, printed=False))
    found.append(Table("monitor_items", "Every item", every_item, printed=False))
    return {table.name: table for table in found}


def _facts(summed: Summed) -> dict[str, object]:
    """The log's checksum is that of its requests and its items' counts."""
    checksum = hashlib.sha256(summed.traffic.keys.data)
    checksum.update(summed.by_place.by_item(summed.by_place.slices)[:2].tobytes())
    data = {
        "sha256": checksum.hexdigest(),
        "source": checksum.hexdigest(),
        "users": int(summed.traffic.is_user.sum()),
        "items": summed.data.n_items,
        "showings": int(summed.sums.slices["showings"].sum()),
    }
    protocol = {**vars(summed.protocol), "head": str(summed.data.head_rule), "split": "a log of impressions"}
    return {"data": data, "protocol": protocol}
