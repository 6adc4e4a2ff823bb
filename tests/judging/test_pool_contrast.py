import numpy as np

from reed_jax.curate.evidence.gathering import Facts
from reed_jax.curate.judging.pool_contrast import likeness_to_facts


def test_a_pools_own_kind_of_mistake_shows_without_a_label():
    """Facts stay within a camp of 30. Half of the candidates cross between camps."""
    pairs = np.random.default_rng(0).permutation([(h, 0, t) for h in range(90) for t in range(h)])
    is_true = pairs[:, 0] // 30 == pairs[:, 2] // 30
    facts = Facts(pairs[is_true][:900], 90, 1)
    pool = np.concatenate([pairs[is_true][900:1200], pairs[~is_true][:300]])
    likeness = likeness_to_facts(facts, pool, facts.evidence(pool), seed=0)
    assert np.mean((likeness > 0) == (np.arange(600) < 300)) > 0.9
