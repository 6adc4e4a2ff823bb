"""From facts alone, the judge refuses every kind of false triple, and keeps the true ones."""

import dataclasses

import numpy as np
import pytest

import reed_jax
from reed_jax import predict
from reed_jax.curate.judging.features import Candidates
from reed_jax.data.triple_sets import name_rows
from tests.judging.town import QUICK, other_land, town_facts
from tests.verbs.world import triples_of

# A couple trusts each other and themselves. Each also owes or paid one person of another couple.
OTHERS = np.random.default_rng(0).permutation(800)
DEBTS = [(f"p{p}", ("owes", "paid")[p % 2], f"p{q}") for p, q in enumerate(OTHERS) if p < q - 1]
SELVES = [(f"p{p}", "trusts", f"p{q}") for p in range(300) for q in (p, p ^ 1)]
FACTS = town_facts(800) + DEBTS + SELVES
ONE_WAY = [fact for fact in FACTS if fact[1] not in ("spouse", "trusts")][::3]


@pytest.fixture(scope="module")
def fitted():
    return reed_jax.fit(FACTS, **QUICK | {"epochs": 20})


def called_true(model, rows):
    return predict(model, rows)["verdict"].mean()


@pytest.mark.parametrize(
    "false",
    [
        [(t, r, h) for h, r, t in ONE_WAY],
        [(t, r, h) for h, r, t in DEBTS],
        [(h, r, h) for h, r, _ in FACTS[::5] if r != "trusts"],
        [(h, {"lives": "citizen"}.get(r, "lives"), t) for h, r, t in ONE_WAY],
        [(h, {"owes": "paid", "paid": "owes"}[r], t) for h, r, t in DEBTS],
        [(t, {"owes": "paid", "paid": "owes"}[r], h) for h, r, t in DEBTS],
        [other_land(fact) for fact in ONE_WAY if fact[1] == "citizen"],
    ],
    ids=["backwards", "alike ends", "loop", "relation", "alike relation", "both", "tail"],
)
def test_false_triples_are_called_false(fitted, false):
    assert called_true(fitted, false) < 0.1


@pytest.mark.parametrize(
    "kind",
    [lambda h, r, t: r == "spouse", lambda h, r, t: h == t, lambda h, r, t: r == "citizen"],
    ids=["mutual", "reflexive", "one way"],
)
def test_held_out_facts_are_called_true(fitted, kind):
    held = name_rows(fitted.dataset.vocabulary, fitted.dataset.unseen.positives)
    assert called_true(fitted, [fact for fact in held if kind(*fact)]) > 0.8


def test_an_explanation_leads_with_the_slip(fitted):
    head, relation, tail = DEBTS[0]
    table = reed_jax.explain(fitted, [(tail, relation, head), (head, relation, head)])
    assert "the other way round" in table["against"][0]
    assert "to itself" in table["against"][1]


@pytest.mark.parametrize("has_judge", [True, False])
def test_only_a_reflexive_relation_completes_an_entity_with_itself(fitted, has_judge):
    model = fitted if has_judge else fitted.model
    for relation, count in (("spouse", 0), ("trusts", 1)):
        found = reed_jax.complete(model, head="p0", relation=relation, top=1000)
        assert triples_of(found).count(("p0", relation, "p0")) == count


def test_a_training_fact_is_scored_without_itself(fitted):
    """ReED's score for it is replaced by nonsense, and nothing changes."""
    judge, facts = fitted.judge, fitted.dataset.train.positives[:50]
    parts = judge.weigher.parts
    with_reed = {"reed+evidence": parts["reed+evidence+names"], **parts}
    judge = dataclasses.replace(judge, weigher=judge.weigher._replace(parts=with_reed))
    for triples, is_swayed in ((facts, False), (fitted.dataset.test.positives[:50], True)):
        candidates = Candidates(triples)
        features = judge.featurizer.features(candidates)
        altered = features._replace(numbers=features.numbers.assign(reed_margin=1e6))
        scores = [judge.log_odds(candidates, x) for x in (features, altered)]
        assert (scores[0] != scores[1]).any() == is_swayed


@pytest.mark.slow
def test_labels_overrule_the_graph_on_reverses():
    """The graph holds each marriage one way only, and the labels say that it goes both ways."""
    facts = [fact for fact in town_facts() if fact[1] != "spouse" or int(fact[0][1:]) % 2]
    reverses = [fact[::-1] for fact in facts if fact[1] == "spouse"]
    rows = [(*fact, True, "train") for fact in facts]
    for (head, relation, tail), other in zip(reverses[:50], reverses[50:], strict=False):
        rows += [(head, relation, tail, True, "valid"), (head, relation, other[2], False, "valid")]
    model = reed_jax.fit([("head", "relation", "tail", "label", "split"), *rows], **QUICK)
    assert called_true(model, reverses[100:]) > 0.9
