"""The measured bound of real models, its differentiable estimate, and training on it."""

import dataclasses
import functools
import math

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

import reed_jax
from reed_jax import Config, InputError
from reed_jax.backends import in_float64, widened
from reed_jax.bounds.noise import fit_gaussians, in_float64_arrays
from reed_jax.evaluation.assumptions import count_triples
from reed_jax.options.config import DECODER_NAMES, ENCODER_NAMES
from tests import small

DATA = reed_jax.resplit(small.dataset(), 3)
CONFIG = Config(decoder="sm", layers=1, dim=4, norm=2.0, epochs=30, learning_rate=0.03)


@functools.cache
def trained():
    return reed_jax.train(DATA, CONFIG)


def errors(model, part):
    return np.mean(~(model.margins(part.triples) * (2 * part.labels - 1) > 0))


def figures(result):
    return (result.bound, result.weights, result.noisy, result.best_draw, result.kl)


def flipped(part):
    return part._replace(labels=~part.labels)


def test_the_prior_is_centred_where_training_starts():
    """With a vanishing step, training only normalizes, unread rows included."""
    still = reed_jax.train(DATA, CONFIG.replace(epochs=1, learning_rate=1e-30))
    centre = reed_jax.initial_weights(still.network, CONFIG)
    assert centre.rest["layer0/W_r"].max() > 1
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-5), centre, still.weights)
    assert reed_jax.measured_bound(still, deviations=1.0, draws=1).kl < 1e-6


def test_the_triples_that_built_the_graph_are_not_counted():
    model = trained()
    result = reed_jax.measured_bound(model)
    aside = DATA.train.take(slice(80 - result.num_counted))
    assert result.is_guarantee and aside.labels[-1]
    assert aside.positives.tolist() == model.facts.tolist()
    assert count_triples(model, DATA).log_graphs == pytest.approx(math.log(3 * 80))
    assert reed_jax.measured_bound(model, graph_is_fixed=True, draws=1).num_counted == 80
    assert result.memoriser == (40 / 120, 1)
    assert result.explain().startswith("With 95% confidence")
    assert result.explain().splitlines()[5].split()[-3:] == ["memorises", "33.4%", "100.0%"]


def test_no_label_of_an_unseen_triple_is_read():
    other = dataclasses.replace(DATA, valid=flipped(DATA.valid), test=flipped(DATA.test))
    ours, theirs = (reed_jax.measured_bound(trained(), data) for data in (DATA, other))
    assert figures(ours) == figures(theirs)
    assert figures(ours) != figures(reed_jax.measured_bound(trained(), seed=1))


def test_a_split_that_cannot_be_replayed_gives_no_guarantee():
    by_label = DATA.train.take(np.argsort(~DATA.train.labels, kind="stable"))
    for change in ({"train": by_label}, {"split": "given"}, {"split": "cover"}, {"split_seed": 4}):
        result = reed_jax.measured_bound(trained(), dataclasses.replace(DATA, **change), draws=1)
        assert (result.is_guarantee, result.num_counted, len(result.caveats)) == (False, 80, 2)
        assert result.explain().startswith("This is not a guarantee.")


@pytest.mark.parametrize("seed", [0, 5])
def test_the_splits_that_the_library_draws_are_known_to_be_uniform(seed):
    loaded = reed_jax.load_dataset(DATA, split="uniform", split_seed=seed)
    config = Config(layers=0, dim=2, decoder="distmult")
    network = reed_jax.network_for(DATA, config)
    model = reed_jax.as_model(network, reed_jax.initial_weights(network, config), DATA, config)
    for data in (loaded, reed_jax.resplit(loaded, 0), reed_jax.resplit(loaded, 5)):
        assert count_triples(model, data) == ((0, data.train.size, 24), math.log(3), ())


def test_a_graph_that_could_hold_other_labels_gives_no_guarantee():
    model = trained()
    edges = model.network.graph.edges
    graph = model.network.graph._replace(edges=edges._replace(weights=2 * edges.weights))
    suspects = [dataclasses.replace(model, network=model.network.replace(graph=graph))]
    for facts in (DATA.train.positives[1:], DATA.full.positives, DATA.train.triples):
        network = reed_jax.build_network(CONFIG, facts, small.ENTITIES, small.RELATIONS)
        suspects.append(dataclasses.replace(model, network=network, facts=facts))
    for suspect in suspects:
        (caveat,) = count_triples(suspect, DATA).caveats
        assert "message graph" in caveat


def test_measure_reports_the_bound_beside_the_memorisers():
    result, columns = reed_jax.measured_bound(trained(), draws=16), reed_jax.measure(trained())
    assert 10 ** columns["log10_measured_bound"] == pytest.approx(result.bound)
    assert columns["expected_loss"] < result.bound < 10 ** columns["log10_tight_bound"]
    assert columns["measured_unseen_bound"] == result.weights.unseen >= columns["unseen_error"]
    assert columns["memoriser_bound"] == 1 / 3
    assert "log10_measured_bound" not in reed_jax.measure(trained(), draws=0)


METHODS = [{"encoder": name, "layers": 1} for name in ENCODER_NAMES]
METHODS += [{"decoder": name, "layers": 0} for name in DECODER_NAMES]


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS, ids=lambda method: next(iter(method.values())))
def test_every_method_has_a_bound_and_can_train_on_it(method):
    config = Config(dim=4, epochs=3, graph_share=0.3, **method)
    model, deviations = reed_jax.train_on_bound(DATA, config)
    for given in (deviations, None):
        result = reed_jax.measured_bound(model, deviations=given, draws=4)
        assert result.is_guarantee and errors(model, DATA.full) <= result.bound < 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "`draws` must be a whole number of at least 1"),
        ({"seed": -1}, "`seed` must be"),
        ({"delta": 1.0}, "delta must be above 0"),
        ({"deviations": 0.0}, "finite and above 0"),
        ({"deviations": np.ones(3)}, "one for each weight"),
        ({"deviations": {"W": 0.1}}, "must name the leaves false/Ubar_r, "),
        ({"centre": {}}, "no array named"),
    ],
)
def test_bad_arguments_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        reed_jax.measured_bound(trained(), **options)


def estimator(model, **options):
    centre = reed_jax.initial_weights(model.network, model.config)

    def estimate(key, params, deviations):
        data = (DATA.full.triples, DATA.train.labels)
        return reed_jax.measured_bound_estimate(
            key, model.network, params, centre, deviations, *data, **options
        )

    return estimate


def test_the_estimate_is_near_the_bound():
    model, keys = trained(), jax.random.split(jax.random.key(0), 200)
    result = reed_jax.measured_bound(model, deviations=0.2, graph_is_fixed=True, draws=200)
    many = jax.jit(jax.vmap(estimator(model, softness=1e-4), (0, None, None)))
    estimate = jax.tree.map(np.mean, many(keys, model.weights, 0.2))
    assert estimate.bound == pytest.approx(result.bound, abs=0.03)
    assert estimate.noisy_error == pytest.approx(result.noisy_error, abs=0.02)
    assert 0 <= result.kl - estimate.kl < 2 * len(model.weights.params)


def test_the_estimates_derivatives_match_finite_differences():
    model = trained()
    estimate = estimator(model)
    with in_float64():
        params = widened(model.weights.params)
        deviations = {name: np.full(x.shape, 0.2) for name, x in params.items()}
        at = jax.jit(lambda *point: sum(estimate(jax.random.key(0), *point)[:2]))
        check_grads(at, (params, deviations), order=1, modes=["rev"], eps=1e-6)


def two_camps():
    """A triple is true if its two ends are in the same camp, and the reverse for relation 1."""
    triples = np.argwhere(np.ones((30, 2, 30))).astype(np.int32)
    pool = reed_jax.Labelled(triples, triples.sum(axis=1) % 2 == 0)
    vocabulary = reed_jax.Vocabulary(tuple(map(str, range(30))), ("same", "other"))
    parts = (pool.take(slice(1400)), reed_jax.Labelled.empty(), pool.take(slice(1400, None)))
    return reed_jax.resplit(reed_jax.Dataset("camps", vocabulary, *parts), 1)


def test_training_on_the_bound_certifies_unseen_triples():
    data = two_camps()
    config = Config(decoder="sm", layers=1, dim=4, graph_share=0, epochs=600, learning_rate=0.05)
    model, deviations = reed_jax.train_on_bound(data, config.replace(dropout=0.5))
    result = reed_jax.measured_bound(model, deviations=deviations, draws=100)
    assert result.is_guarantee and (model.config.normalization, model.config.dropout) == ("none", 0)
    assert errors(model, data.unseen) <= result.weights.unseen < 0.5
    assert errors(result.drawn, data.unseen) <= result.best_draw.unseen < result.noisy.unseen < 0.5

    # The drawn model is the one that was bounded.
    on_training = errors(result.drawn, data.train)
    assert result.best_draw.overall == pytest.approx(
        (14 * on_training + 4 * result.best_draw.unseen) / 18
    )
    centre = reed_jax.initial_weights(model.network, model.config).params
    arrays = [in_float64_arrays(params, "") for params in (model.weights.params, centre)]
    gaussians = fit_gaussians(arrays[0], deviations, arrays[1])
    assert result.kl == pytest.approx(sum(leaf.kl() for leaf in gaussians.values()))


def test_the_pools_graph_is_the_same_for_every_split():
    config = CONFIG.replace(epochs=0)
    splits = [DATA, reed_jax.resplit(DATA, 4)]
    first, second = (reed_jax.train_on_bound(x, config, graph="pool").model for x in splits)
    same = functools.partial(jax.tree.map, np.testing.assert_array_equal)
    same((first.network, first.weights), (second.network, second.weights))
    assert count_triples(first, DATA) == ((0, 80, 40), math.log(3), ())
    with pytest.raises(InputError, match="'training' or 'pool'"):
        reed_jax.train_on_bound(DATA, config, graph="all")


@pytest.mark.slow
def test_a_stack_of_public_layers_is_bounded_on_the_users_word():
    graph = reed_jax.triples_to_graph(DATA.train.positives[:5], nodes=np.eye(small.ENTITIES))
    layer = reed_jax.init_ramp(jax.random.key(0), small.RELATIONS, small.ENTITIES, 3, 2)
    decoder = reed_jax.init_sm(jax.random.key(1), small.RELATIONS, 2)
    network, weights = reed_jax.stack_network([layer], decoder, graph, np.eye(3), "sum", learned=[])
    model = reed_jax.as_model(network, weights, DATA, Config())
    assert not reed_jax.measured_bound(model, draws=1).is_guarantee
    assert reed_jax.measured_bound(model, deviations=1.0, graph_is_fixed=True).is_guarantee
