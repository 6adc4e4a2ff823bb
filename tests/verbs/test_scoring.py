import collections

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reed_jax
from reed_jax import InputError, Labelled, complete, evaluate, predict
from reed_jax.evaluation.classification import baseline_verdicts, classification_metrics
from tests.verbs.world import ENTITIES, FACTS, TRIPLES, TRUTH, triples_of, with_labels


@pytest.fixture(scope="module")
def tables(fitted):
    return reed_jax.export(fitted)


@pytest.fixture(scope="module")
def score(tables):
    """DistMult's formula, on the exported vectors."""
    entities, relations = tables["entities"].set_index("entity"), tables["relations"]
    relations = relations.set_index("relation")

    def score(head, relation, tail):
        row = relations.loc[relation]
        vector = row.filter(like="true/").to_numpy() - row.filter(like="false/").to_numpy()
        margin = (entities.loc[head] * entities.loc[tail]).to_numpy() @ vector
        return row["slope"] * (margin - row["threshold"])

    return score


@given(st.lists(st.tuples(st.integers(-2, 2), st.booleans())))
def test_metrics_equal_their_definitions(rows):
    rows = [*rows, (1, True), (0, False)]
    cells = collections.Counter((margin > 0, label) for margin, label in rows)
    true, false = ([m for m, label in rows if label == side] for side in (True, False))
    recall = cells[True, True] / len(true)
    precision = cells[True, True] / (cells[True, True] + cells[True, False])
    metrics = classification_metrics(*map(np.array, zip(*rows, strict=True)))
    assert metrics["accuracy"] == pytest.approx((cells[1, 1] + cells[0, 0]) / len(rows))
    assert metrics["balanced_accuracy"] == pytest.approx((recall + cells[0, 0] / len(false)) / 2)
    assert metrics["f1"] == pytest.approx(2 / (1 / precision + 1 / recall))
    wins = [(a > b) + (a == b) / 2 for a in true for b in false]
    assert metrics["auc"] == pytest.approx(np.mean(wins))


def test_baselines_by_hand():
    triples = np.array([[0, r, 0] for r in (0, 1, 1, 2, 2)])
    verdicts = baseline_verdicts(Labelled(triples, np.array([1, 0, 0, 1, 0], bool)), 4)
    assert verdicts["majority"].tolist() == [False] * 4
    assert verdicts["relation_only"].tolist() == [True, False, False, False]


def test_own_data_in_any_order_scores_the_test_split(fitted, data, tables):
    report, test = evaluate(fitted), tables["test"]
    assert evaluate(fitted, data) == evaluate(fitted, with_labels(TRIPLES[::-1] * 2)) == report
    assert (report["scored"], report["triples"], report["in_training"]) == ("test split", 48, 0)
    assert report["accuracy"] > 0.9
    assert report["per_relation"]["rival"]["triples"] == (test["relation"] == "rival").sum()
    relabelled = [(*TRIPLES[0], not TRUTH[TRIPLES[0]]), *with_labels(TRIPLES[1:])]
    assert evaluate(fitted, relabelled)["triples"] == len(TRIPLES)


def test_nothing_is_fitted_on_the_scored_labels(fitted, tables):
    rows = with_labels(triples_of(tables["test"]))
    report = evaluate(fitted, rows)
    flipped = evaluate(fitted, [(*row[:3], not row[3]) for row in rows])
    for metric in ("accuracy", "auc", "majority_accuracy", "relation_only_accuracy"):
        assert flipped[metric] == pytest.approx(1 - report[metric])


def test_other_data_reports_overlap_unknown_names_and_blanks(fitted, tables):
    train, valid, test = (triples_of(tables[split]) for split in ("train", "valid", "test"))
    wrong = [(*triple, not TRUTH[triple]) for triple in train[:5] + valid[:2]]
    rows = [*wrong, *with_labels(test[1:]), (*test[0], None), ("stranger", "rival", "7", True)]
    report = evaluate(fitted, rows)
    counts = [report[k] for k in ("triples", "in_training", "in_validation", "unlabelled")]
    assert counts == [54, 5, 2, 1]
    assert (report["unknown"], report["unknown_names"]) == (1, ["stranger"])
    assert report["accuracy_on_new"] == evaluate(fitted, with_labels(test[1:]))["accuracy"]
    with pytest.raises(InputError, match="'stranger'"):
        evaluate(fitted, rows[-1:])


def test_a_file_of_facts_gets_recall_and_ranks(fitted, score):
    facts = FACTS[:6]
    report = evaluate(fitted, facts, ranking=True)
    assert report["accuracy"] == np.mean([score(*fact) > 0 for fact in facts])
    assert report["auc"] is report["f1"] is None
    ranks = [
        1 + sum(score(*rival) > score(h, r, t) for rival in rivals if not TRUTH.get(rival))
        for h, r, t in facts
        for rivals in ([(e, r, t) for e in ENTITIES], [(h, r, e) for e in ENTITIES])
    ]
    assert report["ranking"]["mean_rank"] == pytest.approx(np.mean(ranks))


def test_predictions_keep_order_and_mark_unknown_names(fitted, score):
    rows = [
        ("7", "rival", "007"),
        ("07", "likes", "NA"),
        ("NA", "rival", "NA"),
        ("7", "rival", "007"),
    ]
    frame = pd.DataFrame(rows, columns=["head", "relation", "tail"]).assign(label="whatever")
    table = predict(fitted, frame)
    assert triples_of(table) == rows
    expected = [score(*rows[0]), np.nan, score(*rows[2]), score(*rows[0])]
    np.testing.assert_allclose(table["score"], expected, atol=1e-5)
    assert table["verdict"].isna().tolist() == [False, True, False, False]
    assert table["known"].tolist() == [True, pd.NA, pd.NA, True]
    assert table["note"].tolist() == ["", "unknown head, relation", "", ""]


def test_completions_are_the_best_scores(fitted, score):
    queries = [("?", "rival", "NA"), ("nobody", "rival", "?"), ("=1+1", "peer of", "?")]
    table = complete(fitted, queries, top=3)
    best_first = sorted(TRIPLES, key=lambda triple: -score(*triple))  # they hold no loop
    heads = [triple for triple in best_first if triple[1:] == ("rival", "NA")][:3]
    tails = [triple for triple in best_first if triple[:2] == ("=1+1", "peer of")][:3]
    assert triples_of(table) == [*heads, queries[1], *tails]
    assert table["rank"].tolist() == [1, 2, 3, pd.NA, 1, 2, 3]
    assert table["note"][3] == "unknown head"
    np.testing.assert_allclose(table["score"][:3], [score(*t) for t in heads], atol=1e-5)
    new = complete(fitted, head="NA", relation="rival", new_only=True)
    assert new.empty


@pytest.mark.parametrize(
    "asked", [{"head": "7"}, {"queries": TRIPLES[:1]}, {"head": "7", "relation": "r", "tail": "7"}]
)
def test_a_query_has_exactly_one_gap(fitted, asked):
    with pytest.raises(InputError, match="either"):
        complete(fitted, **asked)
