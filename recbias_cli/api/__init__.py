"""The Python interface: the studies that the command line runs, and their parts on their own.

>>> from recbias_cli import api
>>> train, test = api.load("synthetic:users=200,items=150,ratings=6000").split(holdout=0.2)
>>> lists = api.Recommender("ease").fit(train).recommend(top_n=10)
>>> api.evaluate(lists, train, test, top_n=[5, 10], metrics=["ndcg_all", "gini"]).columns.tolist()
['top_n', 'ndcg_all', 'gini']
"""

from recbias_cli.api.data import load
from recbias_cli.api.evaluation import evaluate
from recbias_cli.api.experiments import run
from recbias_cli.api.recommender import Recommender
from recbias_cli.data.dataset import Dataset
from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError, RecbiasError
from recbias_cli.output.folder import save
from recbias_cli.output.report import report
from recbias_cli.output.result import Result
from recbias_cli.running.fixes import Fix
from recbias_cli.settings import Setup
from recbias_cli.studies.accuracy import accuracy
from recbias_cli.studies.audit.study import audit
from recbias_cli.studies.compare.study import compare
from recbias_cli.studies.coverage import coverage
from recbias_cli.studies.longtail import longtail
from recbias_cli.studies.mitigate.study import mitigate
from recbias_cli.studies.monitor.study import monitor
from recbias_cli.studies.pba import pba
from recbias_cli.studies.popularity import popularity
from recbias_cli.studies.recommend import recommend
from recbias_cli.studies.refresh import refresh
from recbias_cli.studies.simulate import simulate
from recbias_cli.studies.stats import stats
from recbias_cli.studies.tune import tune

__all__ = [
    "Dataset",
    "Fix",
    "InputError",
    "Ratings",
    "RecbiasError",
    "Recommender",
    "Result",
    "Setup",
    "accuracy",
    "audit",
    "compare",
    "coverage",
    "evaluate",
    "load",
    "longtail",
    "mitigate",
    "monitor",
    "pba",
    "popularity",
    "recommend",
    "refresh",
    "report",
    "run",
    "save",
    "simulate",
    "stats",
    "tune",
]
