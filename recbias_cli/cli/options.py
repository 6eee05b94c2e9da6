"""Click options. Those that studies share are made from the fields of `Setup`."""

from collections.abc import Callable, Collection
from typing import Any

import click

from recbias_cli.parameters import convert, parameters
from recbias_cli.settings import ENVIRONMENT, FORMATS, Setup


def setup_options(names: Collection[str] | None = None) -> list[click.Parameter]:
    options: list[click.Parameter] = []
    for name, parameter in parameters(Setup).items():
        if names is None or name in names:
            flag = parameter.type is bool
            default = f" Default: {parameter.default}." if parameter.default and not flag else ""
            variable = f" Or set {ENVIRONMENT[name]}." if name in ENVIRONMENT else ""
            options.append(
                click.Option(
                    [f"--{name.replace('_', '-')}"],
                    help=parameter.help + default + variable,
                    metavar=None if flag else parameter.metavar or "|".join(parameter.choices),
                    is_flag=flag,
                    multiple=parameter.default == (),
                )
            )
    return options


def output_options() -> list[click.Parameter]:
    return [
        click.Option(["--out"], metavar="DIR", help="Where the files go; by default under results/<dataset>."),
        click.Option(
            ["--format", "formats"],
            type=click.Choice(FORMATS),
            multiple=True,
            help="Also write tables or figures in this format. Repeatable.",
        ),
    ]


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that the user did give."""
    return {name: value for name, value in values.items() if value is not None and value is not False and value != ()}


def numbers(kind: type) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """A callback that reads `1,2,3`."""

    def read(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
        return None if text is None else [convert(part, kind, option.opts[0]) for part in text.split(",")]

    return read


def grid(ctx: click.Context, option: click.Parameter, axes: tuple[str, ...]) -> dict[str, list[str]] | None:
    values: dict[str, list[str]] = {}
    for axis in axes:
        key, _, listed = axis.partition("=")
        if not listed:
            raise click.BadParameter(f"write key=v1,v2, not {axis!r}")
        values.setdefault(key.strip(), []).extend(value.strip() for value in listed.split(","))
    return values or None
