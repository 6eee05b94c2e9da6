"""The loops of `serving`, compiled for many users at once."""

from recbias_cli.numerics import kernel
from recbias_cli.ranking.affinity import affinities
from recbias_cli.ranking.ranker import top_n
from recbias_cli.serving import Loops

PLAIN = Loops()
COMPILED = Loops(
    best=lambda values, n: top_n(values, n).items,
    affinities=affinities,
    weighted_logs=kernel(PLAIN.weighted_logs),
    continued=kernel(PLAIN.continued),
    promotions=kernel(PLAIN.promotions),
    merged=kernel(PLAIN.merged),
    priced_lists=kernel(PLAIN.priced_lists),
    descend=kernel(PLAIN.descend),
)
