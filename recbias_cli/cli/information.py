"""The commands that run no study."""

from collections.abc import Iterable
from typing import Any

import click

from recbias_cli.cli.options import Command, given, options_for
from recbias_cli.messages import counted
from recbias_cli.output import listings
from recbias_cli.output import report as reports
from recbias_cli.output.table import Table
from recbias_cli.output.terminal import show_table
from recbias_cli.parameters import parameters
from recbias_cli.running.cache import Cache
from recbias_cli.settings import DataOptions, RunningOptions

CACHE_OPTIONS = {name: parameters(RunningOptions)[name] for name in ("cache_dir", "cache_size")}


def _show(tables: Iterable[Table]) -> None:
    click.echo("\n\n".join(map(show_table, tables)))


@click.command(cls=Command)
@click.argument("folder", metavar="DIR")
@click.option("--title", metavar="TEXT", help="The heading of the first page.")
def report(folder: str, title: str | None) -> None:
    """One HTML page from the results in DIR."""
    click.echo(reports.report(folder, title))


@click.command(cls=Command, params=options_for({"data_dir": parameters(DataOptions)["data_dir"]}))
def datasets(data_dir: str | None) -> None:
    """The named data sets, and which are at hand."""
    _show(listings.datasets(DataOptions(data_dir=data_dir).data_dir))


@click.command(cls=Command)
@click.argument("name", required=False)
def algorithms(name: str | None) -> None:
    """The algorithms and re-rankers, or one's parameters."""
    _show(listings.algorithms(name))


@click.command(cls=Command)
def metrics() -> None:
    """The metrics, their units, and which way is better."""
    _show(listings.metrics())


@click.command(cls=Command, params=options_for(CACHE_OPTIONS))
@click.argument("action", type=click.Choice(["info", "clear"]), default="info")
def cache(action: str, **values: Any) -> None:
    """Inspect or clear the result cache."""
    options = RunningOptions(**given(values, CACHE_OPTIONS))
    store = Cache(options.cache_dir, options.cache_size)
    if action == "clear":
        store.trim(0)
    sizes = [entry.st_size for entry in store.entries().values()]
    size = f"{sum(sizes) / 1e6:,.1f} MB of at most {store.bound / 1e6:,.0f} MB"
    click.echo(f"{store.folder}: {counted(len(sizes), 'result')}, {size}")
