"""Click options from declared parameters, and a command that lists them in groups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import click

from recbias_cli.output.folder import FORMATS
from recbias_cli.parameters import Parameter, flag


class Option(click.Option):
    def __init__(self, names: Sequence[str], group: str = "Options", **settings: Any) -> None:
        super().__init__(names, **settings)
        self.group = group


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one. Click would silently keep the last."""
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                raise click.UsageError(f"{option.opts[0]} takes one value, but is given {count} times")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                groups.setdefault(getattr(option, "group", "Output"), []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


def options_for(declared: Mapping[str, Parameter], group: str = "Options", hidden: bool = False) -> list[Option]:
    return [
        Option(
            [flag(name)],
            group,
            help=_help(parameter),
            metavar=None if parameter.type is bool else parameter.metavar or "|".join(parameter.choices),
            is_flag=parameter.type is bool,
            multiple=parameter.repeatable,
            hidden=hidden,
        )
        for name, parameter in declared.items()
    ]


def _help(parameter: Parameter) -> str:
    parts = [parameter.help]
    if parameter.repeatable:
        parts.append("Repeatable.")
    if parameter.default and parameter.type is not bool:
        default = parameter.default if isinstance(parameter.default, tuple) else [parameter.default]
        parts.append(f"Default: {','.join(map(str, default))}.")
    if parameter.variable:
        parts.append(f"Or set {parameter.variable}.")
    return " ".join(parts)


def output_options() -> list[Option]:
    return [
        Option(["--out"], "Output", metavar="DIR", help="Where the files go; by default under results/<dataset>."),
        Option(
            ["--format", "formats"],
            "Output",
            type=click.Choice(FORMATS),
            multiple=True,
            help="Also write tables or figures in this format. Repeatable.",
        ),
    ]


def given(values: Mapping[str, Any], declared: Mapping[str, Parameter]) -> dict[str, Any]:
    """Those of the declared options that the user did give. The others keep their declared defaults."""
    found = {name: values.get(name) for name in declared}
    return {name: _parsed(value, declared[name]) for name, value in found.items() if value not in (None, False, ())}


def _parsed(value: Any, parameter: Parameter) -> Any:
    if parameter.is_table:
        return _grid(value)
    return [part.strip() for part in value.split(",")] if parameter.is_list and not parameter.repeatable else value


def _grid(axes: Sequence[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for axis in axes:
        key, _, listed = axis.partition("=")
        if not listed:
            raise click.UsageError(f"write key=v1,v2, not {axis!r}")
        values.setdefault(key.strip(), []).extend(value.strip() for value in listed.split(","))
    return values
