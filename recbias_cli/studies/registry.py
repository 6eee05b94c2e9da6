"""Every study by name."""

from collections.abc import Callable

from recbias_cli.studies.accuracy import accuracy
from recbias_cli.studies.audit import audit
from recbias_cli.studies.coverage import coverage
from recbias_cli.studies.longtail import longtail
from recbias_cli.studies.mitigate import mitigate
from recbias_cli.studies.pba import pba
from recbias_cli.studies.popularity import popularity
from recbias_cli.studies.recommend import recommend
from recbias_cli.studies.result import Result
from recbias_cli.studies.simulate import simulate
from recbias_cli.studies.stats import stats
from recbias_cli.studies.tune import tune

_ALL: list[Callable[..., Result]] = [
    stats,
    recommend,
    accuracy,
    popularity,
    coverage,
    simulate,
    tune,
    pba,
    longtail,
    audit,
    mitigate,
]
STUDIES = {study.__name__: study for study in _ALL}
