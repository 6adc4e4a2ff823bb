"""What `certify_pool` asks of a model. The arguments are all that a learner may know.

Every array of triples is int32 [n, 3], read-only, and sorted by (head, relation, tail), so that
neither its order nor its content tells the certifying triples from the unseen ones. A learner must
not bring labels of the pool with it, in a graph, a filter for negatives or tuned settings.

The calls come in this order, each at most once, and only the last sees a certifying label:

    holdout                  fit
    disagreement             fit, refit
    pac-bayes, learned       fit, family, posterior
    pac-bayes, label-free    family, posterior (with fit between them for `best` or a precision)
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from reed_jax.records import Labelled


class Classifier(Protocol):
    """A trained model, as a certificate sees it."""

    def margins(self, triples: np.ndarray) -> np.ndarray:
        """float64 [n]: above 0 says true, below 0 false. Both 0 and NaN count as errors."""


class Gaussian(NamedTuple):
    """N(mean, diag(std^2)) over a flat vector of weights."""

    mean: np.ndarray  # float64 [d]
    std: np.ndarray | float  # float64 [d], or one number for all; above 0


class PriorFamily(NamedTuple):
    """The networks that pac-bayes chooses among, fixed before any certifying label is seen."""

    priors: Sequence[Gaussian]  # the choice of one costs ln(len(priors))
    classifier: Callable[[np.ndarray], Classifier]  # from float64 [d] weights; a pure function


class Posterior(NamedTuple):
    """The law that pac-bayes draws its model from, and the prior that it is measured against."""

    prior: int  # index into `PriorFamily.priors`
    gaussian: Gaussian


Model = TypeVar("Model", bound=Classifier)


class Learner(Protocol[Model]):
    """Only the methods that the chosen certificate calls need to exist."""

    def fit(self, train: Labelled, pool: np.ndarray) -> Model:
        """Trains g on `train`. `pool` is every other triple, certifying and unseen mixed."""

    def refit(self, start: Model, labelled: Labelled, unlabelled: np.ndarray) -> Model:
        """Trains f on all the labels, and leaves g = `start` as it is.

        Each unlabelled triple on which f differs from g adds to the bound.
        """

    def family(self, start: Model | None, train: Labelled, pool: np.ndarray) -> PriorFamily:
        """Declares the priors, and the map from weights to a classifier.

        For a learned prior `start` is `fit(train, pool)`. For a label-free one it is None, `train`
        is empty and `pool` is the whole pool.
        """

    def posterior(
        self,
        family: PriorFamily,
        train: Labelled,
        certifying: Labelled,
        num_unseen: int,
        budget_offset: float,
    ) -> Posterior:
        """Trains Q, and leaves `family` as it is. The weights are drawn from Q by the caller.

        The value to minimise is `reed_jax.bounds.smooth_unseen_error_bound(q, KL(Q||P) +
        budget_offset, m, m + num_unseen)`, with q the error on the m `certifying` triples.
        """
