"""Experiment files from Python."""

from pathlib import Path

from recbias_cli.output.result import Result
from recbias_cli.studies.common.experiment import Experiment


def run(file: str | Path, **overrides: object) -> Result:
    """Run an experiment file. `overrides` are fields of `Setup`, which take the place of the file's.

    >>> _ = Path("mine.toml").write_text('version = 1\\nstudy = "stats"')
    >>> run("mine.toml", dataset="synthetic:users=50,items=40,ratings=600")
    <stats on synthetic:users=50,items=40,ratings=600: table03_dataset, long_tail>
    """
    return Experiment.read(file, overrides).run()
