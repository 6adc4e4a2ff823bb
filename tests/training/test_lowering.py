"""Every compiled path lowers for TPU and CUDA, which needs neither."""

import functools

import jax
import jax.export
import pytest

import reed_jax
from reed_jax import Config
from reed_jax.training.inputs import StaticOptions, TracedOptions, batch_stream, training_arrays
from reed_jax.training.loop import init_state, next_batches, run_steps
from reed_jax.training.objective import batch_loss
from reed_jax.training.untrained import Untrained
from tests import small

DATA = small.dataset()


def lowered(function, *arguments):
    """The exported program's text. Arguments go in flat, so that no type needs registering."""
    leaves, structure = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *xs: jax.tree.leaves(function(*structure.unflatten(xs))))
    exported = jax.export.export(flat, platforms=["tpu", "cuda"])(*leaves)
    assert exported.platforms == ("tpu", "cuda")
    return exported.mlir_module()


@pytest.mark.parametrize(
    "options",
    [
        {"decoder": "td"},
        {"decoder": "sm", "products": "bfloat16", "normalization": "clip", "bound_penalty": 0.1},
        {
            "decoder": "hole",
            "encoder": "compgcn-corr",
            "batches": 2,
            "negatives": 2,
            "dropout": 0.1,
        },
        {"decoder": "transh", "layers": 0, "loss": "one-vs-all", "batches": 2},
        {"decoder": "complex", "neighbours": 2, "batches": 2},
    ],
    ids=lambda options: options["decoder"],
)
def test_the_training_step_lowers(options):
    config, _, _, network = Untrained.of(DATA, Config(dim=4, **options))
    arrays, static, traced = (
        training_arrays(network, config, DATA.train),
        StaticOptions.of(config),
        TracedOptions.of(config),
    )
    state = jax.eval_shape(lambda: init_state(static, network, traced, None))
    batches = next_batches(batch_stream(DATA.train, config, 0), 1)
    text = lowered(
        functools.partial(run_steps, static, batch_loss), arrays, traced, state, batches, 1
    )
    assert "stablehlo.while" in text
    assert ("bf16" in text) == (config.products == "bfloat16")


@pytest.mark.parametrize(
    "options", [{"decoder": "td"}, {"decoder": "sm", "inputs": "features"}], ids=str
)
def test_the_bound_terms_and_their_gradients_lower(options):
    def terms(weights, network):
        factors = reed_jax.measure_factors(network, weights, 80, 120)
        return (
            reed_jax.log_order_term(factors, 0.5)
            + reed_jax.log_simplified_term(factors)
            + reed_jax.explicit_bound(network, weights, 80, 120, 0.5).log_gap
            + reed_jax.tight_bound(network, weights, DATA.full.triples, 80, 0.5).log_gap
        )

    network, weights = small.model(layers=1, **options)
    assert "stablehlo.scatter" in lowered(jax.value_and_grad(terms), weights, network)
