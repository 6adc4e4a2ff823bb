"""`certify` with its real judge: columns, lopsided pools and new entities."""

import numpy as np
import pandas as pd
import pytest

import reed_jax
from reed_jax import InputError, certify, sample
from tests.verbs.world import TINY, triples_of

RNG = np.random.default_rng(0)
POOL = pd.DataFrame(
    {
        "head": [f"h{i}" for i in range(400)],
        "relation": "r",
        "tail": [f"t{i % 9}" for i in range(400)],
    }
).assign(confidence=RNG.random(400).round(3))
QUICK = TINY | {"epochs": 4, "negatives": 2, "evidence": True}


def labelled(truth, pool=POOL):
    sheet, draw = sample(pool, n=200, seed=0)
    return sheet.assign(label=sheet["head"].map(dict(zip(pool["head"], truth, strict=True)))), draw


@pytest.mark.slow
@pytest.mark.parametrize("precision", [None, 0.8])
def test_a_label_free_prior_works_with_or_without_an_accepted_set(precision):
    sheet, draw = labelled(np.arange(400) % 25 > 0)
    options = {"method": "pac-bayes", "prior": "label-free", "precision": precision}
    audit = certify(sheet, POOL, "out", draw=draw, **QUICK | options)
    assert (audit.certificate.method, audit.accepted is None) == ("pac-bayes", precision is None)


@pytest.mark.parametrize("options", [{}, {"evidence": False}, {"method": "disagreement"}], ids=str)
def test_a_pool_that_is_nearly_all_true_is_not_called_false(options):
    truth = np.arange(400) % 25 > 0
    sheet, draw = labelled(truth)
    verdicts = certify(sheet, POOL, draw=draw, **QUICK | options).verdicts
    expected = truth[verdicts["head"].str[1:].astype(int)]
    assert np.sum(verdicts["verdict"] != expected) <= np.sum(~expected) + 10


def test_a_column_is_learned_and_a_new_entity_is_marked():
    sheet, draw = labelled(POOL["confidence"] > 0.5)
    audit = certify(sheet, POOL, "out", draw=draw, use="Confidence", **QUICK)
    assert audit.certified_unseen_error < 0.2
    assert set(pd.read_csv("out/verdicts.csv")["note"]) == {"untrained head"}
    again = reed_jax.predict("out/model", POOL.merge(audit.verdicts[["head"]]))
    assert triples_of(again) == triples_of(audit.verdicts)
    np.testing.assert_allclose(again["score"], audit.verdicts["score"], atol=1e-5)


@pytest.mark.usefixtures("shown")
def test_a_column_that_changed_after_the_draw_is_refused():
    sheet, _ = labelled(POOL["confidence"] > 0.5)
    assert "confidence" not in sample(POOL, "sheet.csv", n=200, seed=0, use="confidence").sheet
    marked = POOL.assign(checked=POOL["head"].isin(sheet.loc[sheet["label"], "head"]))
    assert certify(sheet, marked[::-1], use="confidence").is_guarantee
    for pool, options, message in (
        (marked, {"use": "confidence,checked"}, "'checked' as it is now"),
        (POOL.assign(confidence=marked["checked"]), {}, "'confidence' as it is now"),
        (POOL[~POOL["head"].isin(sheet["head"])], {}, "whole file of candidates"),
        (POOL, {"method": "pac-bayes"}, "certifies ReED alone"),
    ):
        with pytest.raises(InputError, match=message):
            certify(sheet, pool, **{"use": "confidence"} | options)


def test_pure_noise_gives_no_claim_that_beats_chance():
    truth = np.random.default_rng(1).random(400) < 0.5
    sheet, draw = labelled(truth)
    audit = certify(sheet, POOL, draw=draw, use="confidence", precision=0.8, **QUICK)
    assert audit.certified_unseen_error > 0.5
    assert audit.true_share.low < truth.mean() < audit.true_share.high
    assert not audit.verdicts["accepted"].any()
