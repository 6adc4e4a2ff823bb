"""A user's `init` and `apply` get training, ranks, certificates and the measured bound."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.test_util import check_grads

import reed_jax
from reed_jax import Config, InputError, TripleModel
from tests import small
from tests.models.problems import close

DATA = reed_jax.resplit(small.dataset(), 3)
CONFIG = Config(loss="cross-entropy", epochs=60, learning_rate=0.05)
E, R = small.ENTITIES, small.RELATIONS


def init(key, graph, triples):
    entities, relations = jax.random.split(key)
    return {"E": jax.random.normal(entities, (E, 4)), "R": [jax.random.normal(relations, (R, 4))]}


def apply(params, graph, triples):
    h, r, t = triples.T
    return jnp.sum(params["E"][h] * params["R"][0][r] * params["E"][t], axis=1)


DISTMULT = TripleModel(init, apply)


class Linen(nn.Module):
    @nn.compact
    def __call__(self, graph, triples):
        H = nn.Embed(E, 4)(jnp.arange(len(graph.nodes)))
        graph, _ = reed_jax.linen.RampLayer(4)(graph._replace(nodes=H), jnp.eye(2 * R + 1))
        return reed_jax.linen.SMDecoder(R)(nn.LayerNorm()(graph.nodes), triples)


class Nnx(nnx.Module):
    """It also holds a random stream, whose arrays are not real numbers."""

    def __init__(self, rngs):
        self.embed = nnx.Embed(E, 4, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs, deterministic=True)
        self.decoder = reed_jax.nnx.SMDecoder(R, 4, rngs=rngs)

    def __call__(self, graph, triples):
        return self.decoder(self.dropout(self.embed(jnp.arange(E))), triples)


KINDS = {
    "plain": DISTMULT,
    "linen": TripleModel(Linen().init, Linen().apply),
    "nnx": TripleModel(lambda key, *_: Nnx(nnx.Rngs(key)), lambda model, *given: model(*given)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_trains_and_is_bounded_and_its_parameters_come_back(kind):
    model = reed_jax.train(DATA, CONFIG, model=KINDS[kind])
    assert model.history.losses[-1] < model.history.losses[0] / 2
    graph = reed_jax.add_inverses_and_self_loops(
        reed_jax.triples_to_graph(DATA.train.positives[: len(model.facts)], np.zeros((E, 0))), R
    )
    own = jax.jit(KINDS[kind].apply)(model.params, graph, DATA.full.triples)
    close(model.margins(DATA.full.triples), own if kind == "plain" else own[:, 1] - own[:, 0], 1e-4)
    figures = reed_jax.measure(model, draws=2)
    assert figures["measured_is_guarantee"] and "log10_order_term" not in figures


def test_it_is_trained_ranked_and_bounded_as_the_built_in_model_that_it_equals():
    """DistMult's margin is its true score less its false one."""
    config = CONFIG.replace(layers=0, decoder="distmult", dim=4, normalization="none", negatives=2)
    network = reed_jax.network_for(DATA, config)

    def same(params, graph, triples):
        h, r, t = triples.T
        ends = params["entities"][h] * params["entities"][t]
        return jnp.sum(ends * (params["true/r"] - params["false/r"])[r], axis=1)

    own = TripleModel(lambda key, *_: reed_jax.init_weights(network, key).params, same)
    ours, theirs = (
        reed_jax.train(DATA, config.replace(graph_share=0), model=x) for x in (None, own)
    )
    close(theirs.history.losses, ours.history.losses, 1e-4)
    assert reed_jax.rank(theirs) == pytest.approx(reed_jax.rank(ours))
    kls = [reed_jax.measured_bound(x, deviations=0.1, draws=1).kl for x in (ours, theirs)]
    assert kls[0] == pytest.approx(kls[1], rel=1e-3)


def test_the_bound_is_differentiable_in_the_users_pytree(float64):
    network = reed_jax.network_for(DATA, CONFIG, model=DISTMULT)
    centre, params = reed_jax.initial_weights(network, CONFIG), init(jax.random.key(5), None, None)

    @jax.jit
    def estimate(params):
        data = (DATA.full.triples, DATA.train.labels)
        key = jax.random.key(0)
        return reed_jax.measured_bound_estimate(key, network, params, centre, 0.2, *data).bound

    check_grads(estimate, (params,), order=1, modes=["rev"], eps=1e-6)


def test_a_certificate_is_for_a_graph_without_the_held_out_triples():
    result = reed_jax.certify_split(DATA, CONFIG.replace(graph_share=1), model=DISTMULT)
    certificate = result.certificate
    assert certificate.is_guarantee
    assert len(result.model.facts) < certificate.num_train < DATA.train.size
    assert np.mean(result.verdicts != DATA.unseen.labels) <= certificate.bound < 1


TABLE = np.zeros((E, R, E), np.float32)
TABLE[*DATA.train.triples.T] = 2.0 * DATA.train.labels - 1


@pytest.mark.parametrize(
    "model",
    [
        TripleModel(init, lambda p, g, t: apply(p, g, t) + 99 * jnp.asarray(TABLE)[*t.T]),
        TripleModel(init, jax.jit(lambda p, g, t: apply(p, g, t) + 99 * jnp.asarray(TABLE)[*t.T])),
        TripleModel(lambda *_: {"table": TABLE}, lambda p, g, t: p["table"][*t.T]),
    ],
    ids=["apply", "jitted apply", "init"],
)
def test_a_model_that_brings_data_of_its_own_gets_no_guarantee(model):
    config = CONFIG.replace(epochs=1)
    bound = reed_jax.measured_bound(
        reed_jax.train(DATA, config, model=model), deviations=0.1, draws=1
    )
    certificate = reed_jax.certify_split(DATA, config, model=model).certificate
    assert bound.noisy_error < 0.1 and certificate.terms["certifying_errors"] == 0
    for caveats in (bound.caveats, certificate.objections):
        assert "reads an array of shape [11, 3, 11]" in " ".join(caveats)


def test_dropout_gets_a_key_in_training_only():
    def noisy(params, graph, triples, key=None):
        return apply(params, graph, triples) + (0 if key is None else jax.random.normal(key))

    still = CONFIG.replace(epochs=3, learning_rate=1e-30)
    model = reed_jax.train(DATA, still, model=TripleModel(init, noisy))
    assert len(set(model.history.losses)) == 3
    close(model.margins(DATA.test.triples), apply(model.params, None, DATA.test.triples), 1e-5)


def test_it_moves_to_a_graph_of_other_entities():
    def by_degree(weights, graph, triples):
        return weights * jnp.bincount(graph.senders, length=len(graph.nodes))[triples[:, 0]]

    own = TripleModel(lambda *_: jnp.ones(()), by_degree)
    model = reed_jax.train(DATA, CONFIG.replace(epochs=0), model=own)
    more = reed_jax.Vocabulary((*DATA.vocabulary.entities, "new"), DATA.vocabulary.relations)
    moved = reed_jax.transfer(model, dataclasses.replace(DATA, vocabulary=more))
    degrees = 1 + np.bincount(DATA.train.positives[:, ::2].ravel(), minlength=E + 1)
    assert moved.margins(np.arange(E + 1)[:, None] * [1, 0, 0]).tolist() == degrees.tolist()


def hiding(params, graph, triples):
    """Counts a head's edges, without those that are among the triples of this call."""
    edges = jnp.stack([graph.senders, graph.edges, graph.receivers], axis=1)
    is_hidden = (edges[:, None] == triples[None]).all(axis=2).any(axis=1)
    return params * jnp.bincount(graph.senders, 1.0 * ~is_hidden, length=E)[triples[:, 0]]


def test_a_linen_call_gets_the_key_for_its_dropout():
    class Dropping(nn.Module):
        @nn.compact
        def __call__(self, graph, triples, key=None):
            rows = nn.Embed(E, 8)(triples[:, 0])
            return nn.Dropout(0.5, deterministic=key is None)(rows, rng=key).sum(axis=1)

    module, still = Dropping(), CONFIG.replace(epochs=3, learning_rate=1e-30)
    model = reed_jax.train(DATA, still, model=TripleModel(module.init, module.apply))
    assert len(set(model.history.losses)) == 3


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Linen(), r"must be a reed_jax.TripleModel\(init, apply\), but is a Linen"),
        (TripleModel(init, lambda *given: apply(*given).sum()), r"gave shape \[\] for 3 triples"),
        (TripleModel(lambda *_: {}, lambda p, g, t: 1.0 * t[:, 0]), "no array of real numbers"),
        (
            TripleModel(init, lambda *given: jax.nn.standardize(apply(*given))),
            "beside other triples",
        ),
        (TripleModel(lambda *_: jnp.ones(()), hiding), "beside other triples"),
        (TripleModel(init, lambda p, g, t: apply(p, g, t) / len(t)), "beside other triples"),
        (TripleModel(lambda *_: [1.0, 1j], lambda p, g, t: p[0] * t[:, 0]), "complex numbers"),
    ],
    ids=["module", "shape", "no parameters", "batch norm", "hiding", "length", "complex"],
)
def test_a_model_that_cannot_be_used_is_refused_with_the_way_in(model, message):
    with pytest.raises(InputError, match=message):
        reed_jax.rank(reed_jax.train(DATA, CONFIG.replace(epochs=0), model=model))


def test_what_needs_the_matrices_or_the_config_names_the_way_in(tmp_path):
    params = init(jax.random.key(0), None, None)
    with pytest.raises(InputError, match=r"TripleModel\(init, apply\)"):
        reed_jax.as_model(small.model()[0], params, DATA, Config())
    network = reed_jax.network_for(DATA, CONFIG, model=DISTMULT)
    with pytest.raises(InputError, match="Use `measured_bound`"):
        reed_jax.tight_bound(network, params, DATA.full.triples, 80, 0.5)
    with pytest.raises(InputError, match=r"Keep `model\.params`"):
        reed_jax.save_model(reed_jax.as_model(network, params, DATA, CONFIG), tmp_path)
