"""Signs of life during long work."""

import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from recbias_cli.messages import one_line

WORTH_SAYING = 60  # seconds


def progress_bar(total: int | None, unit: str, quiet: bool) -> "tqdm[Any]":
    seconds = 0.2 if sys.stderr.isatty() else 20  # a log file needs no animation
    return tqdm(
        total=total, unit=unit, disable=quiet, delay=1, mininterval=seconds, miniters=1, leave=False, smoothing=0
    )


def say(line: str) -> None:
    write = tqdm.write if sys.stderr.isatty() else print  # the first redraws the progress bar below it
    write(one_line(line), file=sys.stderr)
    sys.stderr.flush()


def announce(costs: Mapping[str, float], seconds: float) -> bool:
    """Say how long the work will take, if that is long, and which algorithm has the highest of the `costs`."""
    if seconds < WORTH_SAYING:
        return False
    minutes = round(seconds / 60)
    dearest = max(costs, key=costs.__getitem__)
    length = "a minute" if minutes < 2 else f"{minutes} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
    share = (
        f"; {dearest} costs most ({costs[dearest] / sum(costs.values()):.0%})" if len(costs) > 1 else f" for {dearest}"
    )
    say(f"This will take roughly {length}{share}")
    return True
