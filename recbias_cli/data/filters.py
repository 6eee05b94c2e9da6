"""Cut a data set down to its active users and items."""

from dataclasses import replace

import numpy as np

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import Inapplicable, InputError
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


def restrict_to(log: Ratings, kept: Ratings) -> Ratings:
    """The rows of the users and items that `kept` has."""
    users = positions(log.user_ids, kept.user_ids) >= 0
    items = positions(log.item_ids, kept.item_ids) >= 0
    return log.select(users[log.users] & items[log.items]).compact()


def keep_liked(data: Ratings, lowest: float) -> Ratings:
    """Ratings as implicit feedback: each from `lowest` up is one interaction. So is a test pair without a rating."""
    liked = data.select(~(data.values < lowest)).compact()
    if not len(liked):
        raise InputError(f"no rating is {lowest:g} or more; lower --liked")
    return replace(liked, values=np.ones(len(liked)), levels=None)
