"""Write a result, print it, and say how it went."""

import logging
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from recbias_cli.files import check_writable
from recbias_cli.messages import log
from recbias_cli.output.folder import as_json, save
from recbias_cli.output.result import Result
from recbias_cli.output.terminal import show_result
from recbias_cli.settings import Setup
from recbias_cli.threads import using_threads

FAILED = 1
LIMIT_CROSSED = 3


def deliver(study: Callable[[], Result], setup: Setup, folder: Path, formats: Sequence[str], json: bool = False) -> int:
    """Run the study, and return the exit status."""
    log.setLevel(logging.WARNING if setup.quiet else logging.INFO)
    check_writable(folder.expanduser())
    result = study()
    with using_threads(setup.jobs):
        files = save(result, folder, formats, shlex.join(["recbias", *sys.argv[1:]]))
    click.echo(as_json(result) if json else show_result(result))
    log.info(f"Wrote {len(files)} files to {folder}")
    for label, reason in result.failures.items():
        log.error(f"Error: {label} {reason}")
    for breach in result.breaches:
        log.error(f"Limit crossed by {breach}")
    return LIMIT_CROSSED if result.breaches else FAILED if result.failures else 0
