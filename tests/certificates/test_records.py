import dataclasses
import json

import pytest

from reed_jax.certificates.wording import SAMPLING, confidence
from tests.certificates.problems import LABELLED, METHODS, certify


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("precision", [0.7, 1.0])
def test_records_survive_json_and_explain_themselves(method, precision):
    result = certify(precision=precision, **method)
    for record in (result.certificate, result.acceptance):
        entries = json.loads(json.dumps(record.as_dict(), allow_nan=False))
        assert entries == record.as_dict()
        assert type(record).from_dict(entries) == record
        assert "97.5% confidence" in record.explain()
    assert result.certificate.as_dict()["bound"] == result.certificate.max_errors / 400


@pytest.mark.parametrize("sampling", SAMPLING)
@pytest.mark.parametrize("caveats", [(), ("The graph holds certifying triples.",)])
def test_only_a_uniform_draw_without_caveats_is_a_guarantee(sampling, caveats):
    result = certify(sampling=sampling, caveats=caveats, precision=0.7)
    expected = sampling in ("recorded", "attested") and not caveats
    for record in (result.certificate, result.acceptance):
        assert record.is_guarantee == record.as_dict()["is_guarantee"] == expected
        assert record.explain().startswith("With 97.5%" if expected else "Not a guarantee.")
        assert all(caveat in record.explain() for caveat in caveats)


def test_words_round_to_the_safe_side():
    result = certify(precision=0.7)
    certificate = dataclasses.replace(result.certificate, max_errors=601, num_unseen=10_000)
    acceptance = dataclasses.replace(result.acceptance, max_false=1, num_accepted=10_000)
    assert "at most 601 of the 10,000 unlabelled triples (6.1%)" in certificate.explain()
    assert "at least 99.9% of the 10,000 accepted" in acceptance.explain()
    assert "both hold together is at least 95%" in acceptance.explain()
    levels = [confidence(0.001), confidence(0.1), confidence(1e-40), confidence(0.6, claims=2)]
    assert levels == ["99.9%", "90%", "99.9999999999%", "0%"]


def test_the_bound_is_judged_against_the_commoner_label():
    certificate = certify().certificate
    assert certificate.majority_error == pytest.approx(
        min(LABELLED.labels.mean(), 1 - LABELLED.labels.mean())
    )
    assert "estimated from the labelled triples" in certificate.explain()
    for max_errors, beats in ((39, True), (40, False)):
        judged = dataclasses.replace(certificate, num_true=450, max_errors=max_errors)
        assert judged.beats_majority == beats
        assert ("does not beat" not in judged.explain()) == beats
