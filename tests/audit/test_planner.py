"""The planner voids nothing, so these tests are about how much it accepts."""

import numpy as np
import pytest
from scipy import special

from benchmarks.audit import run_audit, run_rival, synthetic
from reed_jax.curate.audit.planner import risks_of


def test_risks_follow_the_labels_where_a_judge_is_too_sure():
    rng = np.random.default_rng(0)
    log_odds = np.sort(rng.normal(4, 2, 4000))[::-1]
    chances = special.expit(log_odds / 2 - 1)
    depths = (np.arange(4000) + 0.5) / 4000
    risks = risks_of(log_odds, depths, rng.random(4000) < chances)
    np.testing.assert_allclose(risks, 1 - chances, atol=0.04)


@pytest.mark.parametrize(("share", "precision", "least"), [(0.85, 0.85, 0.85), (0.6, 0.8, 2)])
def test_an_audit_keeps_up_with_a_fixed_sequence_of_tests(share, precision, least):
    """It is about level where the target is the pool's own rate, and far ahead above that."""
    rows = synthetic(4000, share).rows
    log_odds = special.logit(share) + 0.7 * (special.logit(rows["confidence"].to_numpy()) - 1)
    truth, case = rows["label"].to_numpy(), (300, precision)
    ours = [run_audit(lambda *labels: log_odds, truth, *case, seed)[0] for seed in range(8)]
    rivals = [run_rival(rows, "confidence", *case, seed)[0] for seed in range(100)]
    assert np.mean(ours) > least * np.mean(rivals)
