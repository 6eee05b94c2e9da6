"""The command line: parse, call a study, write. Heavy libraries are imported by the command that needs them."""

from recbias_cli.cli.program import main

__all__ = ["main"]
