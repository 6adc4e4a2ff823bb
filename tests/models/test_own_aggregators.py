"""Aggregators that are registered from outside the package."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

import reed_jax
from reed_jax import extend
from reed_jax.graphs import OWN_AGGREGATORS
from reed_jax.options.config import AGGREGATORS
from tests import small


def _inverse_degree(graph, num_nodes):
    return 1 / np.bincount(graph.receivers, minlength=num_nodes)[graph.receivers]


def _maximum(messages, receivers, num_nodes):
    largest = jraph.segment_max(messages, receivers, num_nodes)
    return jnp.where(jnp.isneginf(largest), 0, largest)


@pytest.fixture(scope="module", autouse=True)
def registered():
    own = {
        "own-mean": {"weights": _inverse_degree},
        "short": {"weights": lambda graph, _: np.ones(2)},
        "own-max": {"function": _maximum},
        "own-sum": {"function": jraph.segment_sum},
    }
    for name, how in own.items():
        extend.register_aggregator(name, **how)
    yield
    for name in own:
        AGGREGATORS.remove(name)
        del OWN_AGGREGATORS[name]


def _config(aggregator, **options):
    options = {"decoder": "sm", "layers": 1, "dim": 4, "epochs": 3, "norm": 2, **options}
    return reed_jax.Config(aggregator=aggregator, learning_rate=0.1, **options)


def _network(aggregator, **options):
    return reed_jax.network_for(small.dataset(), _config(aggregator, **options))


def test_own_weights_give_the_network_of_the_built_in_that_they_spell_out():
    jax.tree.map(np.testing.assert_array_equal, _network("own-mean"), _network("mean"))


@pytest.mark.slow
def test_a_function_trains_as_the_built_in_that_it_spells_out(tmp_path):
    own, built_in = (reed_jax.train(small.dataset(), _config(x)) for x in ("own-sum", "sum"))
    np.testing.assert_allclose(own.history.losses, built_in.history.losses, rtol=1e-5)
    reed_jax.save_model(own, tmp_path)
    assert reed_jax.load_model(tmp_path).model.network.architecture == own.network.architecture


def test_a_maximum_is_taken_over_each_nodes_messages():
    network = _network("own-max", inputs="embedding", phi="identity")
    weights = jax.jit(reed_jax.init_weights)(network, jax.random.key(0))
    p, graph = jax.device_get((weights.params, network.graph))
    H, R, types = p["entities"], p["relations"], graph.edges.relations
    messages = np.einsum("ea,eab->eb", H[graph.senders], p["layer0/W_r"][types])
    messages += np.einsum("ea,eab->eb", R[types], p["layer0/U_r"][types])
    largest = np.stack([messages[graph.receivers == v].max(axis=0) for v in range(len(H))])
    actual = jax.jit(reed_jax.encode)(network, weights).entities
    np.testing.assert_allclose(actual, H @ p["layer0/W_0"][0] + largest, atol=1e-5)


@pytest.mark.parametrize("name", ["measure_factors", "explicit_bound", "tight_bound"])
def test_a_function_gets_no_margin_bound(name):
    network = _network("own-max")
    weights = jax.eval_shape(reed_jax.init_weights, network, jax.random.key(0))
    rest = {"measure_factors": (5, 9), "explicit_bound": (5, 9, 0.5)}
    rest["tight_bound"] = (small.dataset().full.triples, 5, 0.5)
    with pytest.raises(reed_jax.InputError, match="weighted sum"):
        jax.eval_shape(lambda w: getattr(reed_jax, name)(network, w, *rest[name]), weights)


def test_a_function_is_not_stacked_sampled_or_sharded_as_a_sum():
    keys = [reed_jax.stack_key(_config(name)) for name in ("sum", "own-mean", "own-max")]
    assert keys[0] == keys[1] != keys[2]
    with pytest.raises(reed_jax.InputError, match="Use --neighbours 0"):
        _network("own-max", neighbours=2)
    with pytest.raises(reed_jax.InputError, match="Train on one device"):
        reed_jax.train(small.dataset(), _config("own-max"), devices=jax.devices() * 2)
    with pytest.raises(reed_jax.InputError, match="has no edge weights"):
        facts = np.zeros((1, 3), int)
        reed_jax.build_network(_config("sum"), facts, 1, 1, layer_aggregators=["own-max"])


def test_a_wrong_aggregator_is_refused():
    with pytest.raises(reed_jax.InputError, match="either `weights` or `function`"):
        extend.register_aggregator("neither")
    with pytest.raises(reed_jax.InputError, match="'mean' exists already"):
        extend.register_aggregator("mean", weights=_inverse_degree)
    with pytest.raises(reed_jax.InputError, match="Return a weight for each edge"):
        _network("short")
