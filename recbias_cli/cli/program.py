"""The `recbias` command, and how any failure becomes one line and an exit status."""

import atexit
import functools
import gc
import importlib
import io
import logging
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import click

from recbias_cli import __version__
from recbias_cli.messages import RESUME, SHRINK, RecbiasError, log, one_line, unknown
from recbias_cli.study_index import STUDIES

INTERRUPTED = 130
STEPS = {
    "reading": "reading a file",
    "datasets": "preparing the data",
    "models": "fitting a model",
    "running": "making the lists",
    "ranking": "ranking the candidates",
    "metrics": "measuring the lists",
    "output": "writing the results",
}
OTHER_COMMANDS = {  # each one's module, and its line in the help
    "run": ("studies", "Run experiment files."),
    "report": ("information", "One HTML page from a folder of results."),
    "datasets": ("information", "The named data sets, and which are at hand."),
    "algorithms": ("information", "The algorithms and re-rankers, or one's parameters."),
    "metrics": ("information", "The metrics, their units, and which way is better."),
    "cache": ("information", "Inspect or clear the result cache."),
}


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from recbias_cli.progress import say

        say(record.getMessage())


class Program(click.Group):
    """It imports a command when that is called, so that its own help needs no heavy library."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*STUDIES, *OTHER_COMMANDS]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name in STUDIES:
            return cast(click.Command, _imported("studies").study_command(name))
        if name not in OTHER_COMMANDS:
            raise unknown("command", name, self.list_commands(ctx))
        return cast(click.Command, getattr(_imported(OTHER_COMMANDS[name][0]), name))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Studies"):
            formatter.write_dl([(name, study.summary) for name, study in STUDIES.items()])
        with formatter.section("Other commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in OTHER_COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # Collecting cycles while the libraries load, and again at exit, would be a fifth of a cached run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        notes = Notes()
        log.addHandler(notes)
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message = error.format_message()
            status = error.exit_code
        except RecbiasError as error:
            if os.environ.get("RECBIAS_DEBUG"):
                raise
            message = str(error)
            status = error.status
        except KeyboardInterrupt:
            message = f"interrupted. {RESUME}"
            status = INTERRUPTED
        except MemoryError as error:
            message = f"out of memory{_step(error)}; {SHRINK}"
            status = 1
        except BrokenPipeError:
            raise  # Click ends quietly
        except OSError as error:
            message = str(error)
            status = 1
        finally:
            log.removeHandler(notes)
        click.echo(f"Error: {one_line(message)}", err=True)
        ctx.exit(status)


@functools.cache
def _imported(module: str) -> ModuleType:
    """What the libraries make as they load lives until exit, so no time is spent on looking for garbage in it."""
    gc.disable()
    try:
        return importlib.import_module(f"recbias_cli.cli.{module}")
    finally:
        gc.freeze()
        gc.enable()


def _step(error: BaseException) -> str:
    """What was being done, by the innermost layer that the error passed through."""
    folders = [Path(frame.filename).parent for frame in traceback.extract_tb(error.__traceback__)]
    steps = [STEPS[folder.name] for folder in folders if folder.name in STEPS and folder.parent.name == "recbias_cli"]
    return f" while {steps[-1]}" if steps else ""


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="recbias")
def main() -> None:
    """Show what recommenders really recommend: popularity bias, coverage, feedback loops, and what a fix costs.

    Start with `recbias accuracy`, which runs on synthetic data, or `recbias audit --help` for your own lists.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot take every title
        sys.stdout.reconfigure(errors="backslashreplace")
