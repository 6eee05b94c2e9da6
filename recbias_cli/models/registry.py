"""Every algorithm by name. Help, checks, the docs' tables and the conformance tests derive from here."""

from recbias_cli.models.averages import RfRec, WeightedAverage
from recbias_cli.models.base import Model
from recbias_cli.models.baselines import ItemAverage, PopRank, Random, Trending
from recbias_cli.models.bpr import Bpr
from recbias_cli.models.content import Content
from recbias_cli.models.ease import Ease
from recbias_cli.models.fm import FmAls, FmMcmc
from recbias_cli.models.implicit_models import ImplicitAls, ImplicitBpr, ImplicitKnn
from recbias_cli.models.koren import KorenMF
from recbias_cli.models.rank_als import RankAls
from recbias_cli.models.surprise_models import predictors
from recbias_cli.models.walks import Rp3Beta

# An algorithm's place here fixes its colour and marker in figures: add new ones at the end.
MODELS: dict[str, type[Model]] = {
    "pop-rank": PopRank,
    "item-avg": ItemAverage,
    "weighted-avg": WeightedAverage,
    "rf-rec": RfRec,
    "slope-one": predictors.SlopeOne,
    "user-knn": predictors.UserKnn,
    "item-knn": predictors.ItemKnn,
    "funk-svd": predictors.FunkSvd,
    "koren-mf": KorenMF,
    "fm-als": FmAls,
    "fm-mcmc": FmMcmc,
    "bpr": Bpr,
    "content": Content,
    "implicit-bpr": ImplicitBpr,
    "implicit-als": ImplicitAls,
    "random": Random,
    "svd": predictors.Svd,
    "rank-als": RankAls,
    "ease": Ease,
    "rp3beta": Rp3Beta,
    "svdpp": predictors.SvdPlusPlus,
    "nmf": predictors.Nmf,
    "baseline": predictors.Baseline,
    "knn-baseline": predictors.KnnBaseline,
    "co-clustering": predictors.CoClustering,
    "implicit-knn": ImplicitKnn,
    "trending": Trending,
}

# The 2015 paper's thirteen, the reading of FM (MCMC) that it measured, implicit's two, and a yardstick.
DEFAULT = (
    *("pop-rank", "item-avg", "weighted-avg", "rf-rec", "slope-one", "user-knn", "item-knn", "funk-svd"),
    *("koren-mf", "fm-als", "fm-mcmc", "fm-mcmc:average=false", "bpr", "content"),
    *("implicit-bpr", "implicit-als", "random"),
)
