import itertools

import numpy as np
import pytest
from scipy import stats

from benchmarks.cheap_learners import synthetic_pool
from reed_jax.certificates.acceptance import accept, thresholds
from reed_jax.certificates.split import whole_pool
from reed_jax.records import Labelled
from tests.certificates.problems import LABELLED, UNSEEN, Spy, certify


def test_thresholds_are_quantiles_of_the_positive_margins():
    margins = np.concatenate([np.arange(-50.0, 101), [np.nan]])
    assert thresholds(margins).tolist() == [1, 6, 11, 21, 31, 41, 51, 61, 76, 91]
    assert thresholds(np.array([2.0, 2.0, -1.0])).tolist() == [2]
    assert np.isfinite(thresholds(np.array([np.inf]))).all()


@pytest.mark.parametrize("target", [0.6, 0.75, 0.8])
def test_accepts_the_largest_set_that_passes_at_its_share_of_delta(target):
    spy = Spy()
    result = certify(spy, precision=target)
    train, pool = spy.calls["fit"]
    held = LABELLED.take(~np.isin(LABELLED.triples[:, 0], train.triples[:, 0]))
    passing = []
    for threshold in thresholds(result.model.margins(pool)):
        labels = held.labels[result.model.margins(held.triples) >= threshold]
        n, k, u = len(labels), np.sum(~labels), np.sum(result.margins >= threshold)
        false = np.sum(stats.hypergeom.cdf(k, n + u, k + np.arange(u + 1), n) > 0.05 / 2 / 10) - 1
        if (u - false) / u >= target:
            passing.append((u, false))
    assert (result.acceptance.num_accepted, result.acceptance.max_false) == max(passing)
    assert result.accepted.sum() == result.acceptance.num_accepted
    assert result.margins[result.accepted].min() > result.margins[~result.accepted].max()
    assert UNSEEN.labels[result.accepted].mean() >= result.acceptance.precision >= target


def test_says_plainly_when_nothing_can_be_certified():
    result = certify(precision=0.99)
    assert not result.accepted.any()
    assert (result.acceptance.threshold, result.acceptance.precision) == (None, None)
    assert result.acceptance.explain().startswith("None of the 400 unlabelled triples can be")
    assert certify(precision=result.acceptance.best_precision).accepted.any()


def test_exact_coverage_over_every_split():
    labels = np.array([1, 0, 1, 1, 0, 1, 1, 0, 1, 1, 0, 1], bool)
    pool, margins, delta = Labelled(synthetic_pool(12).triples, labels), np.arange(1.0, 13), 0.5
    false_claims = []
    for rows in map(list, itertools.combinations(range(12), 7)):
        split = whole_pool(pool.take(rows), np.delete(pool.triples, rows, axis=0))
        _, accepted = accept(margins, split, 0.4, delta, sampling="recorded", caveats=())
        truth = np.delete(labels, rows)[accepted]
        false_claims.append(truth.sum() < 0.4 * len(truth))
    assert 0 < np.mean(false_claims) <= delta
