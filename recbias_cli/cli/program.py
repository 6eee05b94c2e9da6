"""The `recbias` command, and how any failure becomes one line and an exit status."""

import atexit
import gc
import io
import logging
import os
import sys
from collections import Counter
from typing import Any

import click

from recbias_cli import __version__
from recbias_cli.messages import RESUME, SHRINK, RecbiasError, log

INTERRUPTED = 130


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        write = tqdm.write if sys.stderr.isatty() else print  # the first redraws the progress bar below it
        write(one_line(record.getMessage()), file=sys.stderr)


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one. Click would silently keep the last."""
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                raise click.UsageError(f"{option.opts[0]} takes one value, but is given {count} times")
        return super().parse_args(ctx, args)


class Program(click.Group):
    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Studies first, in the order in which they are defined."""
        return sorted(self.commands, key=lambda name: not any(one.name == "out" for one in self.commands[name].params))

    def invoke(self, ctx: click.Context) -> Any:
        notes = Notes()
        log.addHandler(notes)
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message, status = error.format_message(), error.exit_code
        except RecbiasError as error:
            if os.environ.get("RECBIAS_DEBUG"):
                raise
            message, status = str(error), error.status
        except KeyboardInterrupt:
            message, status = f"interrupted. {RESUME}", INTERRUPTED
        except MemoryError:
            message, status = f"out of memory; {SHRINK}", 1
        except BrokenPipeError:
            raise  # Click ends quietly
        except OSError as error:
            message, status = str(error), 1
        finally:
            log.removeHandler(notes)
        click.echo(f"Error: {one_line(message)}", err=True)
        ctx.exit(status)


def one_line(message: str) -> str:
    return "".join(character if character.isprintable() else " " for character in message)


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="recbias")
def main() -> None:
    """Show what recommenders really recommend: popularity bias, coverage, feedback loops, and what a fix costs.

    Start with `recbias accuracy`, which runs on synthetic data, or `recbias audit --help` for your own lists.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot take every title
        sys.stdout.reconfigure(errors="backslashreplace")
    # Collecting cycles while the libraries load, and again at exit, would be a fifth of a cached run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
