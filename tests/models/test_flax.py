"""Linen and NNX modules give the pure functions' results, and work inside a larger model."""

import flax.linen as nn
import flax.serialization
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import reed_jax
from reed_jax import Config, InputError
from tests.models.problems import ENTITIES, FACTS, RELATIONS, TRIPLES, close
from tests.models.test_layers import A, K, random_graph
from tests.models.test_network import RENAMED

KEY = jax.random.key(0)
ASKED = np.array([[0, 1, 2], [6, 0, 3]])


class LinenModel(nn.Module):
    @nn.compact
    def __call__(self, graph, relations, weights):
        layer = reed_jax.linen.RampLayer(5, phi=jnp.tanh, name="layer")
        graph, relations = layer(graph, relations, weights)
        td = reed_jax.linen.TDDecoder(2, 4, name="td")(graph.nodes, relations, ASKED)
        sm = reed_jax.linen.SMDecoder(2, name="sm")(graph.nodes, ASKED)
        return td, sm, nn.Dense(3, name="head")(graph.nodes)


class NnxModel(nnx.Module):
    def __init__(self, rngs):
        self.layer = reed_jax.nnx.RampLayer(len(R), A, K, 5, phi=jnp.tanh, rngs=rngs)
        self.td = reed_jax.nnx.TDDecoder(2, 5, 5, 4, rngs=rngs)
        self.sm = reed_jax.nnx.SMDecoder(2, 5, rngs=rngs)
        self.head = nnx.Linear(5, 3, rngs=rngs)

    def __call__(self, graph, relations, weights):
        graph, relations = self.layer(graph, relations, weights)
        H = graph.nodes
        return self.td(H, relations, ASKED), self.sm(H, ASKED), self.head(H)


R = np.cos(np.arange(4 * K)).reshape(4, K)
ARGUMENTS = (random_graph(1), R, np.linspace(-1, 1, 23))


@jax.jit
def pure(layer, td, sm):
    graph, relations = reed_jax.ramp_layer(layer, *ARGUMENTS, phi=jnp.tanh)
    H = graph.nodes
    return reed_jax.td_scores(td, H, relations, ASKED), reed_jax.sm_scores(sm, H, ASKED)


def check_one_clipped_step(before, after):
    """The step doubles every leaf, and then matrices of ours are clipped to norm 0.7."""
    clipped = 0
    for part, leaves in before.items():
        for name, array in leaves.items():
            expected = 2 * np.asarray(array)
            if part != "head":
                norms = np.linalg.norm(expected, axis=(-2, -1), keepdims=True)
                expected = expected * np.minimum(1, 0.7 / norms)
                clipped += (norms > 0.7).sum()
            close(after[part][name], expected, 1e-5)
    assert clipped > 10


CLIPPED = optax.chain(optax.sgd(-1.0), reed_jax.normalize_weights(normalization="clip", norm=0.7))


def test_linen_layers():
    params = jax.jit(LinenModel().init)(KEY, *ARGUMENTS)["params"]
    actual = jax.jit(LinenModel().apply)({"params": params}, *ARGUMENTS)
    close(actual[:2], pure(params["layer"], params["td"], params["sm"]), 1e-5)
    updates, _ = jax.jit(CLIPPED.update)(params, CLIPPED.init(params), params)
    check_one_clipped_step(params, optax.apply_updates(params, updates))


def test_nnx_layers():
    model = nnx.jit(lambda: NnxModel(nnx.Rngs(0)))()
    actual = nnx.jit(lambda model: model(*ARGUMENTS))(model)
    close(actual[:2], pure(model.layer, model.td, model.sm), 1e-5)
    before = nnx.to_pure_dict(nnx.state(model))
    optimizer = nnx.Optimizer(model, CLIPPED, wrt=nnx.Param)
    nnx.jit(lambda model, optimizer: optimizer.update(model, nnx.state(model)))(model, optimizer)
    check_one_clipped_step(before, nnx.to_pure_dict(nnx.state(model)))


CONFIG = Config(layers=1, dim=4, decoder="sm")
NETWORK, OTHER = (reed_jax.build_network(CONFIG, x, ENTITIES, RELATIONS) for x in (FACTS, RENAMED))


class Calibrated(nn.Module):
    @nn.compact
    def __call__(self, network, triples):
        return nn.Dense(2)(reed_jax.ReedModule()(network, triples))


@jax.jit
def terms(weights):
    return (
        reed_jax.measure_factors(NETWORK, weights, 5, 13).s,
        reed_jax.explicit_bound(NETWORK, weights, 5, 13, 0.5).log_gap,
    )


def test_a_reed_module_inside_another_is_normalized_and_bounded():
    variables = jax.jit(Calibrated().init)(KEY, NETWORK, TRIPLES)
    params = variables["params"]
    own = {kind: tree["ReedModule_0"] for kind, tree in variables.items()}
    close(terms(variables), terms(reed_jax.ReedModule.weights(own)))

    normalize = reed_jax.normalize_weights(NETWORK, variables["rest"], "rescale", 3.0)
    optimizer = optax.chain(optax.sgd(0.1), normalize)
    updates, state = jax.jit(optimizer.update)(params, optimizer.init(params), params)
    after = optax.apply_updates(params, updates)
    close(after["Dense_0"]["kernel"], 0.9 * params["Dense_0"]["kernel"], 1e-6)
    close(np.linalg.norm(after["ReedModule_0"]["decoder"]["true/Ubar_r"][1]), 3.0, 1e-5)
    close(terms(reed_jax.Weights(after, state[-1].rest))[0], 3.0, 1e-5)

    with pytest.raises(InputError, match="made for another graph"):
        jax.eval_shape(Calibrated().apply, variables, OTHER, TRIPLES)


def test_variables_as_release_0_1_0_named_them_still_work():
    variables = jax.jit(reed_jax.ReedModule().init)(KEY, NETWORK, TRIPLES)
    rest = {name.split("@")[0]: x for name, x in variables["rest"]["encoder"].items()}
    old = {"params": variables["params"], "rest": {"encoder": rest}}
    apply = jax.jit(reed_jax.ReedModule().apply)
    close(apply(old, NETWORK, TRIPLES), apply(variables, NETWORK, TRIPLES))
    close(terms(old), terms(variables))
    zeros = jax.tree.map(np.zeros_like, variables)
    restored = flax.serialization.from_bytes(zeros, flax.serialization.to_bytes(old))
    close(terms(restored), terms(variables))


@pytest.mark.parametrize("bridged", [False, True])
def test_a_network_as_an_nnx_module(bridged):
    if bridged:
        module = nnx.bridge.ToNNX(reed_jax.ReedModule(), rngs=nnx.Rngs(0))
        module.lazy_init(NETWORK, TRIPLES)
    else:
        module = nnx.jit(lambda: reed_jax.nnx.ReedModule(NETWORK, rngs=nnx.Rngs(0)))()
    weights = reed_jax.find_weights(NETWORK, module)
    assert all(np.asarray(x).any() for x in jax.tree.leaves(weights))
    actual = nnx.jit(lambda module: module(NETWORK, TRIPLES))(module)
    close(actual, jax.jit(reed_jax.scores)(NETWORK, weights, TRIPLES), 1e-5)
    close(terms(nnx.state(module)), terms(weights))
    with pytest.raises(InputError, match="made for another graph"):
        module(OTHER, TRIPLES)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
@pytest.mark.parametrize("limit", [1, 400])
def test_half_precision_matrices_are_clipped_as_others_are(dtype, limit):
    params = {"W_0": jnp.full((64, 64), 5, dtype)}  # of norm 320
    clip = reed_jax.normalize_weights(normalization="clip", norm=limit)
    updates, _ = clip.update(jax.tree.map(jnp.zeros_like, params), clip.init(params), params)
    after = optax.apply_updates(params, updates)["W_0"]
    assert after.dtype == dtype
    assert np.linalg.norm(np.asarray(after, float)) == pytest.approx(min(320, limit), rel=0.01)
