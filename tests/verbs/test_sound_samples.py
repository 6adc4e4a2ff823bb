"""What `certify` makes of a sample that only looks uniform, and what a sound one tells."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import reed_jax
from reed_jax import InputError, certify, sample
from reed_jax.curate.audit.accuracy import most_in_strata
from tests.verbs.world import TRIPLES, TRUTH, triples_of, with_labels, write_csv

pytestmark = pytest.mark.usefixtures("shown")
ROWS = with_labels(TRIPLES[::5])
REST = [triple for i, triple in enumerate(TRIPLES) if i % 5]


def test_without_a_record_the_user_must_attest():
    with pytest.raises(InputError, match="--attest-uniform"):
        certify(ROWS, TRIPLES)
    for files in ((ROWS, TRIPLES), (ROWS, REST), (ROWS + ROWS, TRIPLES)):  # the last by two people
        audit = certify(*files, attest_uniform=True)
        assert (audit.certificate.sampling, audit.counts["candidates"]) == ("attested", 480)
        assert "you attested" in audit.explain()


@pytest.mark.parametrize(
    ("rows", "pool", "message"),
    [
        (ROWS, TRIPLES + TRIPLES[:3], "3 rows repeat another"),
        (ROWS + ROWS[:2], REST, "2 rows repeat another"),
        (ROWS, TRIPLES[9:], "not among the candidates: 2,"),
        (with_labels(TRIPLES[:90:2]), TRIPLES, "a uniform sample would have about 22"),
    ],
)
def test_an_attested_sample_that_cannot_be_uniform_is_refused(rows, pool, message):
    with pytest.raises(InputError, match=message):
        certify(rows, pool, attest_uniform=True)


def test_one_run_gives_the_accepted_set_of_every_precision():
    audit = certify(ROWS, TRIPLES, "out", attest_uniform=True, precision=0.3)
    table = reed_jax.read_triples("out/precisions.csv").frame()
    precisions = table["certified_precision"].astype(float)
    assert precisions.nunique() > 2
    assert sorted(triples_of(table[precisions >= 0.3])) == sorted(triples_of(audit.accepted))
    for target in precisions.unique():
        assert np.mean([TRUTH[row] for row in triples_of(table[precisions >= target])]) >= target


def test_accuracy_is_the_hypergeometric_interval_and_needs_no_model(reed, tmp_path, shown):
    pool = write_csv(tmp_path / "pool.csv", TRIPLES)
    drawn = reed("sample", pool, "-n", 100, "--seed", 2, "--out", "sheet.csv", "--json")
    rows = reed_jax.Draw.read(tmp_path / "sheet.csv.draw.json").rows
    sheet = write_csv(tmp_path / "sheet.csv", with_labels(rows))
    command = ("certify", sheet, "--candidates", pool, "--out", "out", "--accuracy-only", "--json")
    share = reed(*command)["true_share"]
    assert not shown
    assert list(share["per_relation"]) == list(pd.read_csv("out/accuracy.csv")["relation"])
    for relation, found in [(None, share), *share["per_relation"].items()]:
        size = sum(relation in (None, triple[1]) for triple in TRIPLES)
        labels = [TRUTH[row] for row in rows if relation in (None, row[1])]
        law, tail = stats.hypergeom(size, np.arange(size + 1), len(labels)), 0.05 / 4
        tail /= 1 if relation is None else 2  # so the six tails add up to 0.05
        kept = np.flatnonzero((law.cdf(sum(labels)) > tail) & (law.sf(sum(labels) - 1) > tail))
        assert (found["low"], found["high"]) == (kept[0] / size, kept[-1] / size)
        assert found["estimate"] == np.mean(labels)
    assert (share["high"] - share["low"]) / 2 == pytest.approx(drawn["true_share_margin"], abs=3e-3)


def test_an_even_sample_measures_rare_relations_and_weighs_them_by_their_size(shown):
    sizes = {"common": 2000, "rare": 100, "tiny": 4}
    pool = [(f"h{i}", name, f"t{i}") for name, size in sizes.items() for i in range(size)]
    draw = sample(pool, n=104, even=True, seed=0).draw
    audit = certify([(*row, row[1] == "common") for row in draw.rows], pool, draw=draw)
    share = audit.true_share
    assert [part.labelled for part in share.per_relation.values()] == [50, 50, 4]
    assert 0.85 < share.low < share.estimate == 2000 / 2104 < share.high < 0.97
    assert (audit.accepted, shown) == (None, [])


def test_the_bound_for_strata_on_every_small_pool():
    sizes, drawn, delta, worst = np.array([14, 6]), np.array([3, 3]), 0.3, 0
    outcomes = np.array(list(itertools.product(range(4), repeat=2)))
    bounds = np.array([most_in_strata(found, drawn, sizes, delta) for found in outcomes])
    for marked in itertools.product(range(15), range(7)):
        chances = stats.hypergeom.pmf(outcomes, sizes, marked, drawn).prod(axis=1)
        worst = max(worst, chances[bounds < sum(marked)].sum())
    assert delta / 3 < worst <= delta


def test_a_certificate_says_how_much_of_its_pool_was_generated():
    data = reed_jax.load_dataset([triple for triple in TRIPLES[::3] if TRUTH[triple]])
    draw = sample(data, n=40).draw
    audit = certify([(*t, True) for t in draw.rows], data, draw=draw)
    assert audit.certificate.generated_share == 0.5
    assert f"generated negatives: {draw.pool_size // 2}." in audit.explain()
