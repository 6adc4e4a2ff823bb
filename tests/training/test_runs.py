"""Whole runs: early stopping, resuming, divergence, memory and the measured errors."""

import dataclasses

import jax
import numpy as np
import pytest

import reed_jax
from reed_jax import Config
from reed_jax.evaluation.ranking import filtered_ranks
from reed_jax.evaluation.thresholds import fit_thresholds
from reed_jax.models.scorer import Scorer
from reed_jax.training.train import start_run
from tests import small

DATA = small.dataset()
CONFIG = Config(
    layers=0, decoder="distmult", dim=4, epochs=60, batches=3, learning_rate=0.05, norm=3
)
PRACTICAL = CONFIG.replace(
    negatives=2, dropout=0.1, weight_decay=0.1, schedule="cosine", check_every=2
)


@pytest.fixture(scope="module")
def model():
    return reed_jax.train(DATA, CONFIG)


def test_training_finds_the_planted_rule(model):
    assert model.history.losses[-1] < model.history.losses[0] / 3
    assert np.mean((model.margins(DATA.unseen.triples) > 0) == DATA.unseen.labels) > 0.85


def test_measured_errors_follow_their_definitions(model):
    model = dataclasses.replace(model, weights=jax.tree.map(lambda x: x + 0.15, model.weights))
    scores = np.asarray(jax.jit(reed_jax.scores)(model.network, model.weights, DATA.full.triples))
    rows, y = np.arange(120), DATA.full.labels.astype(int)
    right, other = scores[rows, y], scores[rows, 1 - y]
    empirical, wrong = np.mean(right[:80] <= 0.5 + other[:80]), right <= other
    result = reed_jax.measure(model, DATA)
    assert len({empirical, wrong.mean(), wrong[80:].mean(), wrong[:80].mean()}) == 4
    expected = {
        "empirical_loss": empirical,
        "expected_loss": wrong.mean(),
        "generalization_error": wrong.mean() - empirical,
        "same_margin_gap": wrong.mean() - wrong[:80].mean(),
        "unseen_error": wrong[80:].mean(),
        "test_accuracy": 1 - wrong[100:].mean(),
        "majority_error": DATA.unseen.labels.mean(),
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert 0 < result["log10_tight_bound"] < result["log10_margin_bound"]
    validated = dataclasses.replace(model, config=model.config.replace(patience=1))
    assert reed_jax.measure(validated, DATA)["unseen_error"] == pytest.approx(wrong[100:].mean())


def test_weights_that_are_not_finite_get_no_bound(model):
    broken = dataclasses.replace(model, weights=jax.tree.map(lambda x: x * np.nan, model.weights))
    with pytest.raises(reed_jax.DivergedError, match="not finite"):
        reed_jax.measure(broken, DATA)


def test_divergence_is_an_error():
    with pytest.raises(reed_jax.DivergedError, match=r"diverged by epoch \d.*--learning-rate"):
        reed_jax.train(DATA, CONFIG.replace(norm=1e30))


def test_a_job_too_large_is_refused_before_it_starts():
    with pytest.raises(reed_jax.InputError, match=r"needs about \d+\.\d GB.*--dim"):
        reed_jax.train(DATA, Config(dim=200_000))


@pytest.mark.parametrize("monitor", ["accuracy", "mrr"])
def test_early_stopping_keeps_the_best_check(monitor):
    model = reed_jax.train(DATA, PRACTICAL.replace(patience=3, monitor=monitor))
    epochs, values = np.array(model.history.checks).T
    assert epochs[-1] == model.history.kept_epoch + 3 * 2 < 60
    known = np.concatenate([DATA.train.positives, DATA.valid.positives])
    value = {
        "accuracy": np.mean((model.margins(DATA.valid.triples) > 0) == DATA.valid.labels),
        "mrr": np.mean(1 / filtered_ranks(model.scorer, DATA.valid.positives, known)),
    }
    assert value[monitor] == pytest.approx(values.max())


def test_a_restored_run_ends_with_the_same_weights():
    config = PRACTICAL.replace(patience=9)
    first, second = start_run(DATA, config), start_run(DATA, config)
    for _ in range(3):
        first.advance()
    second.restore(first.snapshot())
    ends = first.finish(), second.finish()
    jax.tree.map(np.testing.assert_array_equal, *(end.weights for end in ends))
    assert ends[0].history[:3] == ends[1].history[:3]


def test_training_never_reads_the_test_triples():
    config, flipped = PRACTICAL.replace(patience=3, thresholds="fitted"), DATA.test.take(slice(5))
    other = dataclasses.replace(DATA, test=flipped._replace(labels=~flipped.labels))
    margins = [reed_jax.train(data, config).margins(DATA.full.triples) for data in (DATA, other)]
    np.testing.assert_array_equal(*margins)


def test_the_penalty_lowers_the_tightened_bound():
    free = CONFIG.replace(normalization="none")
    models = (reed_jax.train(DATA, free.replace(bound_penalty=weight)) for weight in (1e-9, 0.3))
    plain, penalized = (reed_jax.measure(model, DATA)["log10_tight_bound"] for model in models)
    assert penalized < plain - 0.3


def test_filtered_ranks_equal_a_count_with_ties():
    network, weights = small.model(layers=0, decoder="distmult")
    weights.params["entities"] = (
        weights.params["entities"].at[5:].set(weights.params["entities"][:6])
    )
    scorer, facts, known = Scorer(network, weights), DATA.test.positives, DATA.train.positives
    true, expected = set(map(tuple, np.concatenate([facts, known]).tolist())), []
    for h, r, t in facts.tolist():
        own = scorer.margins(np.array([[h, r, t]])).round(10)
        for rivals in ([(e, r, t) for e in range(11)], [(h, r, e) for e in range(11)]):
            margins = scorer.margins(np.array([x for x in rivals if x not in true])).round(10)
            expected.append(1 + np.sum(margins > own) + np.sum(margins == own) / 2)
    assert any(rank % 1 for rank in expected)
    assert filtered_ranks(scorer, facts, known).ravel().tolist() == expected


def test_thresholds_recover_each_relations_cut_and_slope():
    rng, offsets = np.random.default_rng(0), np.array([-2.0, 1.0, 3.0])
    relations, margins = rng.integers(3, size=9000), rng.normal(0, 3, 9000)
    steepness = np.array([2.0, 1.0, 1.5])
    labels = rng.logistic(size=9000) < steepness[relations] * (margins - offsets[relations])
    valid = reed_jax.Labelled(np.stack([relations] * 3, axis=1), labels)
    cuts, slopes = fit_thresholds(margins, valid, 4)
    np.testing.assert_allclose(cuts[:3], offsets, atol=0.15)
    np.testing.assert_allclose(slopes, [*steepness, steepness.mean()], atol=0.2)
    assert cuts[3] == pytest.approx(steepness @ offsets / steepness.sum(), abs=0.2)


def test_ids_out_of_range_are_refused(model):
    with pytest.raises(reed_jax.InputError, match="Triple 1 has tail id 11"):
        model.margins(np.array([[0, 0, 0], [0, 0, 11]]))
