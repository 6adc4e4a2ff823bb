"""The perturbation bounds must survive real noise, and the gaps must be differentiable."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import reed_jax
from reed_jax import extend
from reed_jax.bounds import tight
from reed_jax.bounds.arithmetic import Ball
from reed_jax.bounds.checking import largest_movement
from reed_jax.bounds.margin import assemble
from reed_jax.bounds.order import explicit_polynomial
from reed_jax.models.forward import all_representations
from reed_jax.options.config import DECODER_NAMES, ENCODER_NAMES
from tests import small

M, MARGIN = 80, 0.5
TRIPLES = small.dataset().full.triples
SHALLOW = [{"layers": 0, "decoder": name} for name in DECODER_NAMES if name not in ("td", "sm")]
ENCODED = [{"layers": 1, "encoder": name, "decoder": "transe"} for name in ENCODER_NAMES[1:-1]]
GENERIC = [
    {"decoder": "td", "layers": 2, "rho": "tanh", "psi": "elu"},
    {"decoder": "sm", "layers": 1, "aggregator": "sum", "inputs": "features"},
    {"decoder": "td", "layers": 0, "inputs": "one-hot"},
    {"decoder": "sm", "layers": 1, "sharing": "basis", "entity_floor": 0.3},
    {"decoder": "td", "layers": 1, "sharing": "block"},
    {"decoder": "sm", "layers": 1, "sharing": "shared"},
]


def name_of(options):
    return "-".join(map(str, options.values()))


def block_norms(leaf, array):
    return np.linalg.norm(np.reshape(array, (-1, *leaf.block_sides)), 2, axis=(1, 2))


@jax.jit
def claims(network, weights, sigmas):
    plan = tight.noise_plan(network, TRIPLES)
    drift = tight.drift_function(
        network, weights.params, plan, all_representations(network, weights.params)
    )
    factors = reed_jax.measure_factors(network, weights, M, len(TRIPLES))
    polynomial = explicit_polynomial(network, factors)
    return (
        plan.radii,
        jax.lax.map(drift, sigmas),
        factors.s,
        polynomial.log_value,
        polynomial.degree,
    )


@pytest.mark.parametrize("options", GENERIC + ENCODED + SHALLOW, ids=name_of)
def test_no_noise_moves_a_score_further_than_claimed(options, float64):
    ratio = largest_movement(*small.model(**options), TRIPLES)
    assert 0.02 < ratio <= 1 + 1e-9  # the attack is strong enough to expose a wrong constant


def test_noise_stays_in_range_at_least_half_the_time():
    network, _ = small.model(layers=1, dim=12)
    radii, rng = jax.jit(tight.noise_plan)(network, TRIPLES).radii, np.random.default_rng(0)

    def largest_ratio():
        return max(
            np.max(
                block_norms(x, rng.normal(size=x.shape))
                / np.where(radii[x.name], radii[x.name], np.inf)
            )
            for x in network.architecture.leaves
        )

    assert 0.7 < np.median([largest_ratio() for _ in range(100)]) < 1


def test_the_radii_pay_for_the_number_of_matrices():
    """At width 1 each block is one normal number, so the chance that all stay in is exact."""
    triples = np.stack([np.zeros(400, int), np.arange(400), np.ones(400, int)], axis=1)
    config = reed_jax.Config(layers=0, decoder="rescal", dim=1)
    network = reed_jax.build_network(config, triples, 2, 400)
    radii = np.concatenate(list(jax.jit(tight.noise_plan)(network, triples).radii.values()))
    assert np.count_nonzero(radii) == 802
    assert 0.5 <= np.prod(stats.chi(1).cdf(radii)) < 0.99


def test_blocks_that_reach_no_score_cost_nothing():
    network, _ = small.model(decoder="sm", layers=1)
    radii = jax.jit(tight.noise_plan)(network, TRIPLES[TRIPLES[:, 1] != 1]).radii
    assert not radii["layer0/U_0"].any()  # SM never reads R
    assert (np.asarray(radii["layer0/W_0"]) > 0).tolist() == [True] * 10 + [False]
    assert (np.asarray(radii["true/Ubar_r"]) > 0).tolist() == [True, False, True]


def test_spectral_norm_bounds_are_just_above_the_svd(float64):
    rng = np.random.default_rng(0)
    matrices = np.stack(
        [*rng.normal(size=(3, 5, 9)) * 1e3, np.eye(5, 9), np.ones((5, 9)), np.zeros((5, 9))]
    )
    exact, bounds = np.linalg.norm(matrices, 2, axis=(1, 2)), tight.spectral_norm_bounds(matrices)
    assert (bounds >= exact * (1 - 1e-14)).all()
    np.testing.assert_allclose(bounds, exact, rtol=0.002, atol=1e-100)


def test_a_product_of_balls_is_attained_by_scalars():
    product = Ball(np.array([2.0]), np.array([0.5])) * Ball(np.array([3.0]), np.array([0.25]))
    assert (product.size.item(), product.drift.item()) == (6, 2.5 * 3.25 - 6)


@pytest.mark.parametrize("options", [GENERIC[1], GENERIC[2], ENCODED[3]], ids=name_of)
def test_gaps_are_ordered_add_up_and_match_finite_differences(options, float64):
    network, weights = small.model(**options)

    def terms(weights):
        sizes = (network, weights, M, len(TRIPLES))
        explicit = reed_jax.explicit_bound(*sizes, MARGIN)
        tightened = reed_jax.tight_bound(network, weights, TRIPLES, M, MARGIN)
        smooth = reed_jax.measure_factors(*sizes, sharpness=8.0)
        logs = [explicit.log_gap, tightened.log_gap, reed_jax.log_order_term(smooth, MARGIN)]
        return jnp.stack(logs) @ np.array([1.0, 10.0, 100.0]), (explicit, tightened, smooth.s)

    both = jax.jit(jax.value_and_grad(terms, has_aux=True))
    (_, (explicit, tightened, smooth_s)), grads = both(weights)
    rng = np.random.default_rng(2)
    step = jax.tree.map(lambda x: 1e-6 * rng.normal(size=x.shape), weights)
    ahead, behind = (both(jax.tree.map(op, weights, step))[0][0] for op in (np.add, np.subtract))
    slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, grads, step)))
    np.testing.assert_allclose(slope, (ahead - behind) / 2, rtol=1e-5)

    assert tightened.log_kl < explicit.log_kl
    for bound in (explicit, tightened):
        np.testing.assert_allclose(sum(bound.breakdown), bound.log_gap)
    radii, drifts, s, *_ = claims(network, weights, np.exp(np.full(3, tightened.log_sigma)))
    np.testing.assert_allclose(drifts.max(), MARGIN / 4, rtol=1e-9)
    squares = sum(
        np.sum(np.asarray(weights.params[k])[np.asarray(r) > 0] ** 2) for k, r in radii.items()
    )
    np.testing.assert_allclose(
        np.exp(tightened.log_kl), squares / np.exp(2 * tightened.log_sigma) / 2
    )
    assert s < smooth_s < 2 * s


def test_an_outside_subclass_does_not_inherit_a_norm_that_it_breaks():
    class Louder(extend.Diagonal):
        def multiply(self, factors, rows):
            return 10 * rows * factors[None] ** 2

    assert not Louder.linear
    with pytest.raises(reed_jax.InputError, match="Louder does not define `norm`"):
        Louder(()).norm({}, None)

    class Mixin:
        multiply = Louder.multiply

    class Mixed(Mixin, extend.Diagonal):
        pass

    with pytest.raises(reed_jax.InputError, match="Mixed does not define `norm`"):
        Mixed(()).norm({}, None)


def test_a_table_cannot_pass_for_a_matrix():
    """Its bound is its longest row, which is less than its spectral norm."""
    family = extend.Shared((extend.Leaf("W", (3, 2), 1.0),))
    with pytest.raises(reed_jax.InputError, match="is a table"):
        family.own({"W": np.ones((3, 2))}, np.ones((5, 3)), None)


def test_the_confidence_term_pays_for_the_grid_of_sigma(float64):
    """With a negligible KL, the gap is that of the constants, at the grid point below sigma."""
    logs = {"log_length": -50.0, "log_sigma": -3.0003, "log_radius": 0.0, "log_graph": 0.0}
    bound = assemble(**logs, margin=MARGIN, m=100, N=200, delta=0.05)
    k = np.ceil(3.0003 * 1024)
    exact = np.sqrt(0.5 / 200 * np.log(4 * 97.69 / 0.05 * 2 * (k + 1) * (k + 2)))
    assert exact < np.exp(bound.log_gap) < exact * 1.0001
    steps = np.abs(np.arange(-(10**6), 10**6))
    assert np.sum(1 / (2.0 * (steps + 1) * (steps + 2))) < 1


@pytest.mark.parametrize("options", [*GENERIC[3:], *ENCODED, *SHALLOW], ids=name_of)
def test_each_norm_holds_for_weights_that_all_point_one_way(options):
    """Equal entries give circulants and sums of bases their largest norm; noise rarely does."""
    options = {**options, "inputs": "embedding", "bases": 3}
    architecture = small.model(**options)[0].architecture
    params = {leaf.name: np.full(leaf.shape, 0.7, np.float32) for leaf in architecture.leaves}
    blocks = {x.name: Ball.of(block_norms(x, params[x.name])) for x in architecture.leaves}
    side = architecture.decoder.sides[1]
    family = architecture.layers[0].entity_message if architecture.layers else side
    family = family.head if isinstance(family, extend.Distance) else family
    count, relations = (7 if architecture.layers else 3), np.full((7, 4), 0.7, np.float32)
    matrices = jax.jit(family.dense, static_argnums=(2, 3))(params, relations, count, 4)
    claimed = Ball.of(family.norm(blocks, Ball.of(1.4))).size
    assert (np.linalg.norm(matrices, 2, axis=(1, 2)) <= np.asarray(claimed) * 1.00001).all()
