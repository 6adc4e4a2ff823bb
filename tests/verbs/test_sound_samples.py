"""What `certify` makes of a sample that only looks uniform, and what a uniform one tells."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import reed_jax
from reed_jax import certify, sample
from tests.verbs.world import TRIPLES, TRUTH, triples_of, with_labels, write_csv

pytestmark = pytest.mark.usefixtures("shown")
ROWS = with_labels(TRIPLES[::5])
REST = [triple for i, triple in enumerate(TRIPLES) if i % 5]


def objections(*files, **options):
    audit = certify(*files, attest_uniform=True, **options)
    assert audit.is_guarantee == (audit.true_share is not None) == (audit.precisions is not None)
    return " ".join(audit.certificate.objections)


def test_an_attested_sample_of_repeated_rows_is_no_guarantee():
    assert "3 rows repeat another" in objections(ROWS, TRIPLES + TRIPLES[:3])
    assert "2 rows repeat another" in objections(ROWS + ROWS[:2], REST)
    assert not objections(ROWS + ROWS, TRIPLES)  # two people labelled one sample


@pytest.mark.parametrize("pool", [TRIPLES, REST])
def test_dropping_disputed_rows_voids_an_attested_sample(pool):
    disputed = [*ROWS, (*ROWS[0][:3], not ROWS[0][3])]
    assert "drop removed triples from the sample: 1," in objections(
        disputed, pool, conflicts="drop"
    )
    assert not objections(disputed, TRIPLES, conflicts="false")


def test_dropping_disputed_rows_voids_a_recorded_sample():
    draw = sample(TRIPLES, n=60).draw
    rows = with_labels(draw.rows)
    disputed = [*rows, (*rows[0][:3], not rows[0][3])]
    found = objections(disputed, TRIPLES, draw=draw, conflicts="drop")
    assert "drop removed" in found
    assert "missing" not in found


def test_one_run_gives_the_accepted_set_of_every_precision():
    certify(ROWS, TRIPLES, "out", attest_uniform=True, precision=0.99)
    table = pd.read_csv("out/precisions.csv", keep_default_na=False, dtype=str).astype(
        {"certified_precision": float}
    )
    named = triples_of(reed_jax.read_triples("out/precisions.csv").frame())
    targets = table["certified_precision"].unique()
    assert len(targets)
    for target in (0.01, *targets):
        audit = certify(ROWS, TRIPLES, attest_uniform=True, precision=target)
        chosen = [
            t for t, p in zip(named, table["certified_precision"], strict=True) if p >= target
        ]
        assert chosen == triples_of(audit.accepted)


def test_the_true_share_is_the_hypergeometric_interval(reed, tmp_path):
    pool = write_csv(tmp_path / "pool.csv", TRIPLES)
    drawn = reed("sample", pool, "-n", 100, "--seed", 2, "--out", "sheet.csv", "--json")
    rows = reed_jax.Draw.read(tmp_path / "sheet.csv.draw.json").rows
    sheet = write_csv(tmp_path / "sheet.csv", with_labels(rows))
    share = reed("certify", sheet, "--candidates", pool, "--out", "out", "--json")["true_share"]
    assert list(share["per_relation"]) == ["peer of", "rival"]
    for relation, found in [(None, share), *share["per_relation"].items()]:
        size = sum(relation in (None, triple[1]) for triple in TRIPLES)
        labels = [TRUTH[row] for row in rows if relation in (None, row[1])]
        law = stats.hypergeom(size, np.arange(size + 1), len(labels))
        kept = np.flatnonzero((law.cdf(sum(labels)) > 0.025) & (law.sf(sum(labels) - 1) > 0.025))
        assert (found["low"], found["high"]) == (kept[0] / size, kept[-1] / size)
        assert found["estimate"] == np.mean(labels)
    assert (share["high"] - share["low"]) / 2 == pytest.approx(drawn["true_share_margin"], abs=3e-3)


def test_a_certificate_says_how_much_of_its_pool_was_generated():
    data = reed_jax.load_dataset([triple for triple in TRIPLES[::3] if TRUTH[triple]])
    draw = sample(data, n=40).draw
    certificate = certify([(*t, True) for t in draw.rows], data, draw=draw).certificate
    assert certificate.generated_share == 0.5
    assert "(50.0%) are generated negatives" in certificate.explain()
    assert certify(ROWS, TRIPLES).certificate.generated_share == 0
