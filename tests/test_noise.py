"""On uniformly random triples, with the negatives that the library makes, nothing beats chance.

`fit`, `evaluate`, `suspects` and the audit meet noise in their own tests.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import reed_jax
from experiments import sweep
from reed_jax import Config
from reed_jax.models.query import COUNTS

SIZES = {"sparse": (3000, 600, 30), "dense": (3000, 50, 5)}  # triples, entities and relations
CHANCE = 0.5 - 0.06  # three standard deviations, for 600 test triples
pytestmark = pytest.mark.parametrize("kind", SIZES)


def facts(kind):
    count, entities, relations = SIZES[kind]
    ids = np.random.default_rng(0).integers(0, [entities, relations, entities], (count, 3))
    return pd.DataFrame(ids, columns=["head", "relation", "tail"]).map("n{}".format)


@functools.cache
def noise(kind):
    return reed_jax.load_dataset(facts(kind))


def error(model, data):
    return np.mean((model.margins(data.test.triples) > 0) != data.test.labels)


def test_a_sweep_with_its_certificates_and_measured_bounds(kind, tmp_path):
    facts(kind).to_csv(tmp_path / "noise.csv", index=False)
    flags = "--decoder sm --layers 1 --dim 8 --norm 10 --epochs 150 --learning-rate 0.02 --seeds 0"
    where = ["--dataset", str(tmp_path / "noise.csv"), "--out", str(tmp_path / "runs")]
    assert sweep.main([*flags.split(), *where, "--certify", "holdout", "--no-report"]) == 0
    (run,) = pd.read_csv(tmp_path / "runs/results.csv").itertuples()
    assert run.training_error < 0.4 and run.is_guarantee and run.measured_is_guarantee
    assert min(run.unseen_error, run.certified_unseen_error, run.measured_unseen_bound) > CHANCE


def test_the_practical_defaults(kind):
    data = noise(kind)
    model = reed_jax.train(data, reed_jax.practical_config(data, dim=8, epochs=20))
    assert reed_jax.measure(model, draws=0)["unseen_error"] > CHANCE
    assert reed_jax.rank(model)["mean_rank"] > 0.3 * data.num_entities


def test_a_model_that_looks_for_a_negatives_own_fact_in_the_graph(kind):
    data = noise(kind)

    def apply(weights, graph, triples):
        h, r, t = triples.T
        shape = (data.num_entities, 2 * data.num_relations + 1)
        has = jnp.zeros(shape).at[graph.senders, graph.edges].set(1)
        head, tail = has[h, r], has[t, r + data.num_relations]
        return jnp.stack([head, tail, head * tail, jnp.ones(len(h))], axis=1) @ weights

    own = reed_jax.TripleModel(lambda key, *_: jax.random.normal(key, (4,)), apply)
    config = Config(loss="cross-entropy", epochs=200, learning_rate=0.05)
    if kind == "sparse":  # the pool does give the trick away
        network = reed_jax.network_for(data, config, model=own)
        assert (
            error(reed_jax.as_model(network, np.array([-2.0, -2, 0, 1]), data, config), data) < 0.4
        )

    assert error(reed_jax.train(data, config, model=own), data) > CHANCE
    assert reed_jax.certify_split(data, config, model=own).certificate.bound > CHANCE
    model, deviations = reed_jax.train_on_bound(data, config, model=own)
    assert error(model, data) > CHANCE
    assert reed_jax.measured_bound(model, deviations=deviations, draws=20).best_draw.unseen > CHANCE


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "cross-entropy"}, {"loss": "bound"}, {"loss": "bound", "bound_prior": "learned"}],
    ids=str,
)
def test_ramp_on_the_query(kind, options):
    """Its counts could tell which triples share an end with a fact. No layer is needed for that."""
    data = noise(kind)
    config = reed_jax.practical_config(data, encoder="query-ramp", layers=0, epochs=4, **options)
    row = reed_jax.measure(reed_jax.train(data, config), draws=2)
    assert min(row["unseen_error"], row.get("measured_unseen_bound", 1)) > CHANCE


def test_weights_that_tell_generated_negatives_by_luck_get_no_bound(kind):
    data = noise(kind)
    config = reed_jax.practical_config(data, encoder="query-ramp", loss="bound", layers=0)
    weights = np.zeros((1 + len(COUNTS), 1), np.float32)
    weights[[1 + COUNTS.index("constant"), 1 + COUNTS.index("has edges")], 0] = [-1, -1]
    model = reed_jax.as_model(reed_jax.network_for(data, config), {"counts": weights}, data, config)
    assert kind == "dense" or error(model, data) < 0.4
    result = reed_jax.measured_bound(model, deviations=0.05, draws=2)
    assert min(result.bound, *result.weights, *result.noisy, *result.best_draw) > 0.5
    assert reed_jax.measure(model, draws=0)["fair_error"] > CHANCE


def test_a_sweep_certifies_nothing_where_corruptions_come_as_labels(kind, tmp_path):
    full = noise(kind).full
    frame = pd.DataFrame(full.triples, columns=["head", "relation", "tail"]).map("n{}".format)
    frame.assign(label=full.labels).to_csv(tmp_path / "noise.csv", index=False)
    flags = "--encoder query-ramp --loss bound --layers 0 --epochs 4 --seeds 0 1 --no-report"
    where = ["--dataset", str(tmp_path / "noise.csv"), "--out", str(tmp_path / "runs")]
    assert sweep.main([*flags.split(), *where]) == 0
    runs = pd.read_csv(tmp_path / "runs/results.csv")
    assert kind == "dense" or runs["unseen_error"].max() < 0.4  # it does learn the trick
    assert (runs[["measured_unseen_bound", "validation_unseen_bound"]] > 0.5).all(axis=None)
