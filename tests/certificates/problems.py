"""The small problem that the tests of the protocol share."""

import numpy as np

from benchmarks.cheap_learners import Voter, synthetic_pool
from reed_jax import certify_pool
from reed_jax.options.certificate import CertifyOptions

SIZE = 900
LABELLED, UNSEEN = map(
    synthetic_pool(SIZE).take, np.split(np.random.default_rng(3).permutation(SIZE), [500])
)
METHODS = [
    {"method": "holdout"},
    {"method": "disagreement"},
    *({"method": m, "prior": p} for m in ("pac-bayes", "best") for p in ("learned", "label-free")),
]


def certify(
    learner=None,
    labelled=LABELLED,
    unlabelled=UNSEEN.triples,
    sampling="recorded",
    caveats=(),
    **options,
):
    learner, options = learner or Voter(SIZE), CertifyOptions(**options)
    return certify_pool(learner, labelled, unlabelled, options, sampling=sampling, caveats=caveats)


class Spy(Voter):
    """Keeps the name and arguments of every call."""

    def __init__(self, size=SIZE):
        super().__init__(size)
        self.calls = {}

    def fit(self, train, pool):
        self.calls["fit"] = (train, pool)
        return super().fit(train, pool)

    def refit(self, start, labelled, unlabelled):
        self.calls["refit"] = (labelled, unlabelled)
        return super().refit(start, labelled, unlabelled)

    def family(self, start, train, pool):
        self.calls["family"] = (train, pool)
        return super().family(start, train, pool)

    def posterior(self, family, *arguments):
        self.calls["posterior"] = arguments
        self.priors, self.chosen = family.priors, super().posterior(family, *arguments)
        return self.chosen
