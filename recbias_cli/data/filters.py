"""Cut a data set down to its active users and items."""

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import Inapplicable
from recbias_cli.numerics import Rng


def keep_active(data: Ratings, min_user: int, min_item: int, one_pass: bool = False) -> Ratings:
    """Drop users and items with too few ratings, until none is left or, with `one_pass`, once."""
    while True:
        keep = (data.profile_sizes >= min_user)[data.users] & (data.popularity >= min_item)[data.items]
        if not keep.any():
            raise Inapplicable(f"no rating is left with --min-user {min_user} and --min-item {min_item}")
        if keep.all():
            return data.compact()
        data = data.select(keep)
        if one_pass:
            return data.compact()


def sample_users(data: Ratings, count: int, rng: Rng) -> Ratings:
    return data.select(np.isin(data.users, rng.permutation(data.n_users)[:count])).compact()
