"""The gradient through a layout of several buckets, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import reed_jax
from reed_jax.models.forward import for_decoder
from reed_jax.ops.layouts import lay_out_triples
from tests.models.problems import weights_of


@pytest.mark.parametrize("decoder", ["td", "sm"])
def test_gradient_of_margins_in_several_buckets(decoder, float64):
    rng = np.random.default_rng(0)
    # One relation is large enough for a bucket of its own. It has few tails, so SM starts there.
    large = np.stack([np.arange(450), np.zeros(450, int), np.arange(450) % 210], axis=1)
    facts = np.concatenate([large, rng.integers([0, 1, 0], [450, 4, 450], (19, 3))])
    config = reed_jax.Config(decoder=decoder, layers=1, dim=5, inputs="embedding", phi="tanh")
    network, queries = (
        reed_jax.build_network(config, facts, 450, 4),
        lay_out_triples(facts, "buckets"),
    )
    layout = reed_jax.lay_out(network, "buckets")
    assert len(queries.tails.tiling.groups) > 1 and len(layout.tiling.groups) > 1
    assert queries.tails.num_rows < queries.heads.num_rows
    architecture, params = network.architecture, weights_of(network).params

    def loss(params, network, queries):
        encoded = for_decoder(network, reed_jax.encode(network, params, layout=layout))
        margins = architecture.decoder.margins(params, encoded, queries)
        return jnp.sin(margins).sum(), (
            margins,
            architecture.decoder.scores(params, encoded, queries),
        )

    run = jax.jit(jax.value_and_grad(loss, has_aux=True))
    (_, (margins, scores)), grads = run(params, network, queries)
    np.testing.assert_allclose(margins, np.diff(scores)[:, 0], atol=1e-12)
    for name, x in params.items():
        step = 1e-6 * rng.normal(size=x.shape)
        up, down = (
            float(run(params | {name: x + s}, network, queries)[0][0]) for s in (step, -step)
        )
        assert np.sum(np.asarray(grads[name]) * step) == pytest.approx((up - down) / 2, rel=1e-5)
