"""The commands that run no study."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from recbias_cli.cli.options import given, setup_options
from recbias_cli.cli.program import main
from recbias_cli.messages import counted
from recbias_cli.settings import Setup

if TYPE_CHECKING:
    from recbias_cli.studies.result import Table


def _show(tables: "Iterable[Table]") -> None:
    from recbias_cli.output.terminal import show_table

    click.echo("\n\n".join(map(show_table, tables)))


@main.command()
@click.argument("folder", metavar="DIR")
def report(folder: str) -> None:
    """One HTML page from the results in DIR."""
    from recbias_cli.output.report import report

    click.echo(report(folder))


@main.command(params=setup_options(["data_dir"]))
def datasets(data_dir: str | None) -> None:
    """The named data sets, and which are at hand."""
    from recbias_cli.studies import catalogue

    _show(catalogue.datasets(Setup(data_dir=data_dir).data_dir))


@main.command()
@click.argument("name", required=False)
def algorithms(name: str | None) -> None:
    """The algorithms and re-rankers, or one's parameters."""
    from recbias_cli.studies import catalogue

    _show(catalogue.algorithms(name))


@main.command()
def metrics() -> None:
    """The metrics, their units, and which way is better."""
    from recbias_cli.studies import catalogue

    _show(catalogue.metrics())


@main.command(params=setup_options(["cache_dir", "cache_size"]))
@click.argument("action", type=click.Choice(["info", "clear"]), default="info")
def cache(action: str, **values: Any) -> None:
    """Inspect or clear the result cache."""
    from recbias_cli.running.cache import Cache

    setup = Setup(**given(values))
    store = Cache(setup.cache_dir, setup.cache_size)
    if action == "clear":
        store.trim(0)
    sizes = [entry.st_size for entry in store.entries().values()]
    size = f"{sum(sizes) / 1e6:,.1f} MB of at most {store.bound / 1e6:,.0f} MB"
    click.echo(f"{store.folder}: {counted(len(sizes), 'result')}, {size}")
