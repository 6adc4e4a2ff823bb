"""The measured bound of RAMP on the query: what reaches its graph and prior, and what it covers."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

import reed_jax
from reed_jax import Labelled
from reed_jax.evaluation import assumptions
from reed_jax.models.leaves import Weights

DATA = reed_jax.load_dataset("umls")
SHORT = {"encoder": "query-ramp", "loss": "bound", "layers": 0, "epochs": 2}
PRIORS = ("data-free", "learned")


def config_for(prior, **options):
    return reed_jax.practical_config(DATA, **SHORT | options, bound_prior=prior)


@functools.cache
def trained(prior):
    return reed_jax.train(DATA, config_for(prior))


@pytest.mark.parametrize("prior", PRIORS)
def test_the_bound_is_for_the_saved_network_and_can_be_computed_again(prior, tmp_path):
    model = trained(prior)
    row = reed_jax.measure(model)
    assert row["measured_is_guarantee"]
    assert row["unseen_error"] < row["measured_unseen_bound"] < 0.3

    reed_jax.save_model(model, tmp_path / "model")
    again = reed_jax.measured_bound(reed_jax.load_model(tmp_path / "model").model)
    assert again.is_guarantee and again.weights.unseen == row["measured_unseen_bound"]
    assert again.num_counted == DATA.train.size - DATA.train.size // 2
    np.testing.assert_array_equal(again.drawn.params["counts"], model.params["counts"])


@pytest.mark.parametrize("prior", PRIORS)
def test_changed_weights_do_not_inherit_the_bound(prior):
    model = trained(prior)
    opposite = Weights({"counts": -model.params["counts"]}, {})
    result = reed_jax.measured_bound(dataclasses.replace(model, weights=opposite))
    assert result.weights.unseen > 0.8


def test_no_counted_or_unseen_triple_reaches_the_graph_or_the_prior(monkeypatch):
    """All of them are replaced, and the split is still taken for one that the library drew."""
    monkeypatch.setattr(assumptions, "is_as_drawn", lambda _: True)
    aside, rng = DATA.train.size // 2, np.random.default_rng(0)
    sizes = [DATA.num_entities, DATA.num_relations, DATA.num_entities]

    def noise(count):
        return Labelled(rng.integers(0, sizes, (count, 3), np.int32), rng.random(count) < 0.3)

    train = Labelled.join([DATA.train.take(slice(aside)), noise(DATA.train.size - aside)])
    other = dataclasses.replace(
        DATA, train=train, valid=noise(DATA.valid.size), test=noise(DATA.test.size)
    )
    options = SHORT | {"layers": 1, "epochs": 1, "queries": 16, "bound_prior": "learned"}
    first, second = (
        reed_jax.train_on_bound(data, reed_jax.practical_config(data, **options)).model
        for data in (DATA, other)
    )
    assert first.config == second.config
    jax.tree.map(np.testing.assert_array_equal, first.network, second.network)
    jax.tree.map(np.testing.assert_array_equal, first.posterior.centre, second.posterior.centre)
    assert not np.array_equal(first.params["counts"], second.params["counts"])

    tuned = first.params | {"W": first.params["W"] + 0.1}
    changed = dataclasses.replace(first, weights=Weights(tuned, {}))
    assert (
        reed_jax.measured_bound(changed, deviations=0.1, draws=1).deviations.keys() == tuned.keys()
    )


def test_on_another_split_it_is_no_guarantee():
    assert not reed_jax.measured_bound(
        trained("learned"), reed_jax.resplit(DATA, 1), draws=2
    ).is_guarantee


def test_a_prior_from_other_triples_is_no_guarantee():
    model = trained("learned")
    moved = dataclasses.replace(model, posterior=model.posterior._replace(learned_from="others"))
    assert "other triples" in reed_jax.measured_bound(moved).caveats[0]


def test_a_learned_prior_needs_a_uniform_split():
    with pytest.raises(reed_jax.InputError, match="resplit"):
        reed_jax.train(dataclasses.replace(DATA, split="given"), config_for("learned"))
