"""RAMP on the query through `train`, `rank`, `transfer`, `save_model` and the certificates."""

import functools

import numpy as np
import optax
import pandas as pd
import pytest

import reed_jax
from reed_jax import Config, InputError
from reed_jax.options import CERTIFY_METHODS

SHORT = {"encoder": "query-ramp", "layers": 2, "dim": 8, "epochs": 4, "learning_rate": 0.05}


def family_rows(prefix="", seed=0, names=("parent", "grandparent")):
    """Random trees, where only the second relation is held out. It follows from the first."""
    rng = np.random.default_rng(seed)
    parents = {child: rng.integers(max(0, child - 20), child) for child in range(1, 250)}
    rows = [(child, names[0], parent, "train") for child, parent in parents.items()]
    for child, parent in parents.items():
        if parent in parents:
            split = rng.choice(["train", "valid", "test"], p=[0.6, 0.2, 0.2])
            rows.append((child, names[1], parents[parent], split))
    frame = pd.DataFrame(rows, columns=["head", "relation", "tail", "split"])
    frame[["head", "tail"]] = frame[["head", "tail"]].map(f"{prefix}e{{}}".format)
    return frame


@functools.cache
def families(*arguments):
    return reed_jax.load_dataset(family_rows(*arguments))


@functools.cache
def trained():
    return reed_jax.train(families(), reed_jax.practical_config(families(), **SHORT))


def test_it_learns_a_rule_and_applies_it_to_new_entities_and_new_relations():
    assert reed_jax.rank(trained())["mrr"] > 0.9
    assert reed_jax.measure(trained())["test_accuracy"] > 0.9
    other = families("x", 1, ("manager", "director"))
    assert reed_jax.rank(reed_jax.transfer(trained(), other))["mrr"] > 0.9

    config = trained().config.replace(epochs=0)
    assert reed_jax.rank(reed_jax.train(families(), config))["mrr"] < 0.6


def test_weights_for_each_relation_need_its_name():
    model = reed_jax.train(families(), trained().config.replace(sharing="none", epochs=0))
    assert reed_jax.transfer(model, families("x", 1)).vocabulary.entities[0].startswith("x")
    with pytest.raises(InputError, match="'director'"):
        reed_jax.transfer(model, families("x", 1, ("parent", "director")))


def test_a_saved_model_gives_the_same_margins(tmp_path):
    reed_jax.save_model(trained(), tmp_path / "model")
    triples = families().full.triples
    loaded = reed_jax.load_model(tmp_path / "model").model
    np.testing.assert_array_equal(loaded.margins(triples), trained().margins(triples))


def test_the_defaults_hide_a_whole_pair_where_only_training_facts_have_twins():
    rows = [(f"a{i}", r, f"b{i}", "train") for i in range(60) for r in ("has", "holds")]
    rows += [(f"a{i}", "has", f"b{i + 1}", "valid") for i in range(40)]
    data = reed_jax.load_dataset(pd.DataFrame(rows, columns=["head", "relation", "tail", "split"]))
    assert reed_jax.practical_config(data, encoder="query-ramp").hide == "pair"
    assert trained().config.hide == "fact"


def test_a_line_search_is_refused():
    config = trained().config.replace(schedule="constant")
    with pytest.raises(InputError, match="line search"):
        reed_jax.train(families(), config, optimizer=optax.lbfgs())


@pytest.mark.parametrize(
    "method",
    [pytest.param(x, marks=[pytest.mark.slow] * (x != "holdout")) for x in CERTIFY_METHODS],
)
def test_a_config_with_the_papers_other_defaults_trains_and_is_certified(method):
    data = reed_jax.resplit(families(), 1)
    config = Config(encoder="query-ramp", layers=1, dim=4, epochs=3)
    result = reed_jax.certify_split(data, config, reed_jax.CertifyOptions(method=method))
    assert result.certificate.is_guarantee
    assert result.certificate.bound >= np.mean(result.verdicts != data.unseen.labels)
