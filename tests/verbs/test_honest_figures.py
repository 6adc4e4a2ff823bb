"""Neither reversed facts nor thresholds fitted on the scored labels may flatter a model."""

import numpy as np
import pytest

import reed_jax
from reed_jax import Labelled, evaluate, predict
from reed_jax.data.triple_sets import name_rows
from reed_jax.evaluation.thresholds import cross_fitted, fit_thresholds
from tests.verbs.world import FACTS, TINY, TINY_FLAGS, TRIPLES, write_csv


def test_inspect_counts_reverses_in_the_same_and_in_an_inverse_relation():
    chain = [(f"e{i}", f"e{i + 1}") for i in range(12)]
    train = [(a, "parent", b) for a, b in chain] + [(b, "child", a) for a, b in chain[2:]]
    train += [("x", "near", "y"), ("x", "owes", "z"), ("z", "near", "z")]
    test = [("e1", "child", "e0"), ("y", "near", "x"), ("z", "near", "x"), ("y", "near", "y")]
    rows = [(*t, "train") for t in train] + [(*t, "test") for t in test]
    report = reed_jax.inspect([("head", "relation", "tail", "split"), *rows])
    assert (report["reversed"], report["reversed_in_training"]) == (2 * 11 + 2, 2)
    assert reed_jax.inspect(train + test)["reversed_in_training"] is None


def test_evaluate_and_fit_give_the_accuracy_without_reversed_facts(fitted, reed, data, saved):
    dataset = fitted.dataset
    trained = set(name_rows(dataset.vocabulary, dataset.train.positives))

    def rest(part):
        rows = name_rows(dataset.vocabulary, part.triples)
        return [row for row in rows if row not in FACTS or row[::-1] not in trained]

    rows, report, summary = rest(dataset.test), evaluate(fitted), fitted.summary()
    assert 0 < len(rows) < 48
    assert report["reversed_in_training"] == summary["test_reversed_in_training"] == 48 - len(rows)
    assert summary["reversed_in_training"] == 48 - len(rest(dataset.valid))
    # With one label changed, the accuracy of the rest differs from that of the whole.
    tested = name_rows(dataset.vocabulary, dataset.test.triples)
    wrong = next(row for row in rows if row not in FACTS)
    labels = {row: row in FACTS for row in tested} | {wrong: True}
    right = predict(fitted, rows)["verdict"] == [labels[row] for row in rows]
    other = evaluate(fitted, [(*row, label) for row, label in labels.items()])
    assert other["accuracy_without_reversed"] == pytest.approx(right.mean())
    assert other["accuracy_without_reversed"] != other["accuracy"]
    assert "have their reverse in training" in reed("evaluate", saved)
    assert "also occur in reverse" in reed("inspect", data)


def test_no_label_has_a_part_in_its_own_score():
    rng = np.random.default_rng(0)
    valid = Labelled(rng.integers(20, size=(60, 3)), rng.random(60) < 0.5)
    margins = rng.normal(size=60)
    scores = cross_fitted(margins, valid, 20)
    for row in range(0, 60, 12):
        flipped = valid._replace(labels=valid.labels ^ (np.arange(60) == row))
        changed = cross_fitted(margins, flipped, 20) != scores
        assert changed.any()
        assert not changed[row]


def test_noise_is_at_chance_when_each_relation_has_one_true_and_one_false_triple():
    triples = np.repeat(np.arange(400), 6).reshape(800, 3)
    valid = Labelled(triples, np.arange(800) % 2 == 0)
    scores = cross_fitted(np.random.default_rng(0).normal(size=800), valid, 400)
    assert abs(np.mean((scores > 0) == valid.labels) - 0.5) < 0.06


def test_random_triples_get_a_validation_accuracy_near_one_half():
    rng = np.random.default_rng(0)
    rows = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in rng.integers(400, size=(2000, 3))]
    data, options = reed_jax.load_dataset(rows), TINY | {"epochs": 20}
    del options["evidence"]
    model = reed_jax.train(data, reed_jax.practical_config(data, **options))
    valid, margins = data.valid, model.scorer.margins(data.valid.triples)
    by_heart = fit_thresholds(margins, valid, 400).apply(margins, valid.triples[:, 1])
    assert np.mean((by_heart > 0) == valid.labels) > 0.75
    figures = list(dict(model.history.checks).values())
    assert figures == pytest.approx([0.5] * 2, abs=0.08)


def test_ranking_tells_its_progress(fitted):
    told = []
    evaluate(fitted, FACTS[:7], ranking=True, progress=lambda *counts: told.append(counts))
    assert told == [(7, 14), (14, 14)]


def test_features_that_tell_the_camps_apart_reach_the_saved_model(reed, data, tmp_path):
    names = list(dict.fromkeys(head for head, _, _ in TRIPLES))
    camps = {name: [1.0, (-1.0) ** i] for i, name in enumerate(names)}
    features = write_csv(tmp_path / "x.csv", [(name, *x) for name, x in camps.items()], "nxy")
    reed("fit", data, "--entity-features", features, "--out", "m", *TINY_FLAGS)
    fitted = reed_jax.load_model("m")
    assert fitted.model.config.inputs == "features"
    assert fitted.dataset.entity_features.tolist() == [camps[name] for name in sorted(names)]
    assert evaluate(fitted)["accuracy"] > 0.9
