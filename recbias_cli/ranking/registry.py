"""Every re-ranker by name."""

from recbias_cli.ranking.balancing import Calibrated, XQuad
from recbias_cli.ranking.base import Reranker
from recbias_cli.ranking.pba import Pba
from recbias_cli.ranking.portable import Portable
from recbias_cli.ranking.pricing import Discount, Exposure, Gems
from recbias_cli.ranking.worth import Worth

RERANKERS: dict[str, type[Reranker]] = {
    "xquad": XQuad,
    "calibrated": Calibrated,
    "discount": Discount,
    "exposure": Exposure,
    "pba": Pba,
    "gems": Gems,
    "worth": Worth,
    "portable": Portable,
}
