"""The Python interface: the same studies that the command line runs, with DataFrames in and out.

>>> from recbias_cli import api
>>> result = api.stats(api.Setup(dataset="synthetic:users=50,items=40,ratings=600"))
>>> int(result["table03_dataset"]["users"][0])
50
"""

from pathlib import Path
from typing import Any

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError, RecbiasError
from recbias_cli.output.folder import save
from recbias_cli.output.report import report
from recbias_cli.settings import Setup
from recbias_cli.studies.accuracy import accuracy
from recbias_cli.studies.audit import audit
from recbias_cli.studies.coverage import coverage
from recbias_cli.studies.experiment import Experiment
from recbias_cli.studies.longtail import longtail
from recbias_cli.studies.mitigate import mitigate
from recbias_cli.studies.pba import pba
from recbias_cli.studies.popularity import popularity
from recbias_cli.studies.recommend import recommend
from recbias_cli.studies.result import Result
from recbias_cli.studies.simulate import simulate
from recbias_cli.studies.stats import stats
from recbias_cli.studies.tune import tune

__all__ = [
    "InputError",
    "Ratings",
    "RecbiasError",
    "Result",
    "Setup",
    "accuracy",
    "audit",
    "coverage",
    "longtail",
    "mitigate",
    "pba",
    "popularity",
    "recommend",
    "report",
    "run",
    "save",
    "simulate",
    "stats",
    "tune",
]


def run(file: str | Path, **overrides: Any) -> Result:
    """Run an experiment file. `overrides` are fields of `Setup`."""
    return Experiment.read(file, **overrides).run()
