"""The combiner on simulated numbers, whose true log odds are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from reed_jax import Labelled, Vocabulary
from reed_jax.curate.evidence.gathering import FoldedGraph
from reed_jax.curate.judging.combining import combine
from reed_jax.curate.judging.encoding import Encoding
from reed_jax.curate.judging.features import Features
from reed_jax.curate.judging.pool_judge import PoolJudge, likeness_to_facts
from reed_jax.evaluation.classification import calibration, classification_metrics


def simulated(size, truth, seed):
    rng = np.random.default_rng(seed)
    names = ["graph_score", "a", "b", "reed_margin", "reed_among_tails", "reed_among_heads"]
    numbers = pd.DataFrame(rng.normal(size=(size, 6)), columns=names).assign(relation=0)
    log_odds = truth(numbers).to_numpy()
    return Features(numbers), rng.random(size) < special.expit(log_odds), log_odds


def learned(size, truth):
    known, labels, _ = simulated(size, truth, 0)
    unseen, unseen_labels, log_odds = simulated(4000, truth, 1)
    encoding = Encoding.of(unseen, 1)
    chosen, part = next(iter(combine(encoding.sources(known), labels, 0).parts.items()))
    sources = encoding.sources(unseen)
    found = part.log_odds(sources)
    np.testing.assert_allclose(part.effects(sources).sum(axis=1), found, atol=1e-6)
    return chosen, found, unseen_labels, log_odds


@pytest.mark.parametrize("size", [0, 3, 30])
def test_few_labels_lean_on_the_graph(size):
    _, found, _, truth = learned(size, lambda x: x.graph_score + x.reed_margin)
    assert np.corrcoef(found, truth)[0, 1] > 0.7


def test_many_labels_find_what_no_line_can():
    chosen, found, _, truth = learned(3000, lambda x: 3 * np.sign(x.a * x.b) - x.graph_score)
    assert "evidence" in chosen
    assert np.mean((found > 0) == (truth > 0)) > 0.9


def test_scores_are_log_odds():
    _, found, labels, _ = learned(2000, lambda x: 2 * x.a.abs() - 1.5 + x.graph_score)
    assert calibration(found, labels)["error"] < 0.04 < calibration(found + 1, labels)["error"]


def test_useless_sources_do_not_spoil_the_best():
    _, found, labels, truth = learned(400, lambda x: 3 * x.reed_margin)
    assert calibration(found, labels)["log_loss"] < calibration(truth, labels)["log_loss"] + 0.03


def test_a_graph_that_does_not_help_loses_its_weight():
    """Before any label the scores lean on it, with a slope of 0.3."""
    _, found, _, _ = learned(600, lambda x: 0 * x.a + 1)
    assert found.std() < 0.2
    assert found.mean() == pytest.approx(1, abs=0.3)


def test_calibration_by_hand():
    report = calibration(special.logit([0.25, 0.25, 0.95]), np.array([True, False, True]))
    assert report["error"] == pytest.approx((2 * 0.25 + 0.05) / 3)
    assert report["log_loss"] == pytest.approx(-np.log(0.25 * 0.75 * 0.95) / 3)


def random_pool(entities=None, **how):
    pool = np.unique(np.random.default_rng(0).integers([300, 3, 300], size=(600, 3)), axis=0)
    names = Vocabulary(entities or tuple(map(str, range(300))), ("a", "b", "c"))
    return PoolJudge(names, Labelled.empty(), pool, **how), len(pool)


def test_without_a_signal_the_commoner_label_stands():
    judge, size = random_pool()
    labels = np.random.default_rng(1).random(size) < 0.96
    for count in (30, 200):
        verdicts = judge.log_odds(np.arange(count), labels[:count]) > 0
        assert np.mean(verdicts != labels) <= np.mean(~labels) + 0.01


def test_a_pool_learns_a_column_and_keeps_its_work(tmp_path, monkeypatch):
    values = np.random.default_rng(1).random(random_pool()[1])
    how = {"columns": pd.DataFrame({"c": values.astype(str)}), "cache": tmp_path}
    first = random_pool(**how)[0].log_odds(np.arange(60), values[:60] > 0.5)
    assert np.mean((first > 0) == (values > 0.5)) > 0.9
    monkeypatch.setattr(PoolJudge, "_numbers", None)
    again = random_pool(**how)[0].log_odds(np.arange(60), values[:60] > 0.5)
    np.testing.assert_array_equal(again, first)
    monkeypatch.undo()
    (path,) = tmp_path.glob("*.parquet")
    path.write_bytes(path.read_bytes()[:-20])
    mended = random_pool(**how)[0].log_odds(np.arange(60), values[:60] > 0.5)
    np.testing.assert_array_equal(mended, first)


def test_a_pool_learns_from_the_relation_and_from_a_names_prefix():
    judge, size = random_pool(tuple(f"{'ab'[i % 2]}:n{i}" for i in range(300)))
    labels = (judge.pool[:, 1] == 0) | (judge.pool[:, 2] % 2 == 0)
    scores = judge.log_odds(np.arange(100), labels[:100])
    assert classification_metrics(scores[100:size], labels[100:])["auc"] > 0.97


@pytest.mark.parametrize(("title", "sign"), [("Confidence", 1), ("error_score", -1), ("page", 0)])
def test_a_confidence_ranks_a_pool_before_any_label(title, sign):
    values = np.random.default_rng(1).random(random_pool()[1])
    judge, _ = random_pool(columns=pd.DataFrame({title: values.astype(str)}))
    assert judge.ranks_without_labels == bool(sign)
    assert np.corrcoef(judge.log_odds([], []), values)[0, 1] == pytest.approx(sign, abs=0.25)


def test_a_pools_own_kind_of_mistake_shows_without_a_label():
    """Facts stay within a camp of 30. Half of the candidates cross between camps."""
    pairs = np.random.default_rng(0).permutation([(h, 0, t) for h in range(90) for t in range(h)])
    is_true = pairs[:, 0] // 30 == pairs[:, 2] // 30
    facts = FoldedGraph(pairs[is_true][:900], 90, 1)
    pool = np.concatenate([pairs[is_true][900:1200], pairs[~is_true][:300]])
    likeness = likeness_to_facts(facts, pool, facts.evidence(pool), seed=0)
    assert np.mean((likeness > 0) == (np.arange(600) < 300)) > 0.9
