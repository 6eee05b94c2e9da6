"""Content-based filtering."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import ModelError
from recbias_cli.models.algebra import sparse_dot
from recbias_cli.models.base import Model
from recbias_cli.numerics import Array, Rng, blocks, ratio


@dataclass
class Content(Model):
    """The TF-IDF cosine between an item and the mean of those that the user liked.

    Liked means rated at or above the user's own mean; with implicit feedback, every item of theirs.
    """

    library = "recbias, scikit-learn"
    needs = "text"
    is_random = False

    def fit(self, train: Ratings, rng: Rng) -> None:
        if train.text_vectors is None:
            raise ModelError("found no word in the items' text")
        self.vectors = sparse.csr_array(train.text_vectors, dtype=np.float32)
        self.liked = (
            train if train.implicit else train.select(train.values >= train.user_means[train.users] - 1e-9)
        ).pattern

    def score(self, users: Array) -> Array:
        scores = np.empty((len(users), self.vectors.shape[0]), dtype=np.float32)
        for block in blocks(len(users), self.vectors.shape[1]):
            profiles = (self.liked[users[block]] @ self.vectors).toarray().T
            profiles *= ratio(1, np.linalg.norm(profiles, axis=0))
            scores[block] = sparse_dot(self.vectors, profiles).T
        scores[:, np.diff(self.vectors.indptr) == 0] = np.nan
        return scores
