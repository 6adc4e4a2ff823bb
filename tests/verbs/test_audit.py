"""Most tests replace the learner by one that is instant, and records what it is shown."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import reed_jax
from reed_jax import InputError, certify, sample
from reed_jax.curate.verbs import certify as certifying
from tests.verbs.world import FACTS, TINY, TRIPLES, TRUTH, triples_of, with_labels, write_csv

GRAPH = [*FACTS[::4], ("outsider", "rival", "7")]
POOL = [triple for triple in TRIPLES if triple not in GRAPH]
pytestmark = pytest.mark.usefixtures("shown")


@pytest.fixture
def rows(tmp_path):
    write_csv(tmp_path / "pool.csv", POOL)
    return with_labels(sample("pool.csv", "sheet.csv", n=100, seed=1).draw.rows)


def test_a_real_audit_bounds_the_real_errors(rows, monkeypatch, tmp_path):
    monkeypatch.setattr(certifying, "ReedLearner", certifying.ReedLearner.__base__)
    graph, pool = with_labels(TRIPLES[::3]), TRIPLES[::-1]
    _, draw = sample(pool, graph=graph, n=150, seed=0)
    sheet = with_labels(draw.rows)
    audit = certify(sheet, pool, "out", graph=graph, draw=draw, precision=0.8, **TINY)
    verdicts, certificate = audit.verdicts, audit.certificate
    rest = [t for t in pool if t not in draw.rows and t not in TRIPLES[::3]]
    assert triples_of(verdicts) == rest
    wrong = np.sum(verdicts["verdict"] != [TRUTH[triple] for triple in rest])
    assert wrong / len(rest) <= audit.certified_unseen_error < 0.2
    k, n = certificate.terms["certifying_errors"], certificate.num_certifying
    tails = stats.hypergeom.cdf(k, n + len(rest), k + certificate.max_errors + np.arange(2), n)
    assert tails[0] > 0.05 >= tails[1]
    accepted = triples_of(reed_jax.read_triples("out/accepted.csv").frame())
    assert np.mean([TRUTH[triple] for triple in accepted]) >= audit.certified_precision >= 0.8
    np.testing.assert_allclose(reed_jax.predict("out/model", rest)["score"], verdicts["score"])
    stored = json.loads((tmp_path / "out/certificate.json").read_bytes())
    assert stored.items() >= audit.as_dict().items()


@pytest.mark.parametrize("name", ["sheet.csv", "done.xlsx", "inbox/done.tsv"])
def test_the_record_is_found_by_content(rows, name, tmp_path, monkeypatch):
    sample("pool.csv", "other.csv", n=300, seed=1)
    frame = pd.DataFrame(sorted(rows), columns=["head", "relation", "tail", "label"])
    reed_jax.write_table(frame.assign(comment="checked"), name, overwrite=True)
    (tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a" / "b")
    audit = certify(tmp_path / name, POOL)
    assert audit.is_guarantee
    assert audit.draw.path.name == "sheet.csv.draw.json"


def spare(rows):
    return with_labels([t for t in POOL if t not in [row[:3] for row in rows]][:3])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: (rows[1:], POOL), "missing from the sheet: 1,"),
        (lambda rows: ([(*rows[0][:3], ""), *rows[1:]], POOL), "no label: 1,"),
        (lambda rows: (rows[3:] + spare(rows), POOL), "cannot stand in for them: 3,"),
        (lambda rows: (rows, [*POOL, GRAPH[0]]), "not the same"),
        (lambda rows: (rows, [t for t in POOL if t != spare(rows)[0][:3]]), "not the same"),
    ],
)
def test_an_altered_draw_is_no_guarantee_even_if_attested(rows, change, words, tmp_path):
    audit = certify(*change(rows), "out", attest_uniform=True)
    report = audit.as_dict()
    assert report["is_guarantee"] is False
    assert report["certified_unseen_error"] is report["certified_precision"] is None
    assert "Not a guarantee" in audit.explain()
    assert words in audit.explain()
    assert not (tmp_path / "out/accepted.csv").exists()


def test_harmless_changes_give_the_same_audit(rows, shown):
    expected = certify(rows, POOL)
    rest = [t for t in POOL if t not in [row[:3] for row in rows]]
    added = [*spare(rows), ("A stranger", "rival", "7", True)]
    lying = [(*triple, not TRUTH[triple]) for triple in POOL]
    for sheet, pool in (
        (rows + added, POOL),
        (rows[::-1] * 2, POOL * 2),
        (rows, rest),
        (rows, lying),
    ):
        audit = certify(sheet, pool)
        assert audit.is_guarantee
        assert audit.certificate == expected.certificate
        assert audit.verdicts.equals(expected.verdicts)
        assert shown[-1] == shown[0]
    assert "Ignored 4 labelled rows" in certify(rows + added, POOL).explain()


def test_without_a_record_the_user_must_attest():
    rows = with_labels(POOL[::5])
    assert "--attest-uniform" in certify(rows, POOL).explain()
    assert not certify(rows, POOL).is_guarantee
    assert certify(rows, POOL, attest_uniform=True).certificate.sampling == "attested"
    assert certify(rows, POOL[1::5], attest_uniform=True).is_guarantee
    assert not certify(rows, POOL[9:], attest_uniform=True).is_guarantee
    assert not certify([*rows, (*POOL[1], "")], POOL, attest_uniform=True).is_guarantee


def test_an_edited_record_is_refused(rows):
    draw = reed_jax.Draw.read(reed_jax.sample(POOL, "s.csv", n=100, seed=1).draw.path)
    with pytest.raises(InputError, match="was edited"):
        certify(rows[1:], POOL, draw=dataclasses.replace(draw, rows=draw.rows[1:]))


def test_the_learner_sees_no_certifying_label(rows, shown):
    certify(rows, POOL, graph=GRAPH)
    _, vocabulary, known, train, *_ = shown[0]
    assert set(known) == set(GRAPH)
    assert list(vocabulary.entities) == sorted({name for t in POOL + GRAPH for name in t[::2]})
    flipped = [row if row[:3] in train else (*row[:3], not row[3]) for row in rows]
    certify(flipped, POOL[::-1], graph=GRAPH[::-1])
    assert shown[1] == shown[0]


def test_labels_copied_into_the_graph_cannot_leak(rows, shown):
    certify(rows, POOL, graph=GRAPH)
    copied = [row[:3] for row in rows + spare(rows) if row[3]]
    audit = certify(rows, POOL, graph=GRAPH + copied)
    assert shown[1] == shown[0]
    assert not audit.is_guarantee  # whoever copied them may have added their inverses too
    assert "changed after the draw" in audit.explain()
    assert audit.counts["known_in_pool"] == len(copied)
    assert audit.verdicts["known"].sum() == sum(row[3] for row in spare(rows)) > 0


def test_a_graph_that_overlaps_the_pool_by_chance_keeps_the_guarantee(rows, shown):
    audit = certify(rows, POOL, graph=GRAPH + POOL[::3])
    assert audit.is_guarantee
    assert audit.counts["known_in_pool"] == len(POOL[::3])


def test_a_graph_that_grew_after_a_recorded_draw_voids_the_guarantee(shown):
    _, draw = sample(POOL, graph=GRAPH, n=100)
    rows = with_labels(draw.rows)
    assert certify(rows, POOL, graph=GRAPH[::-1], draw=draw).is_guarantee
    inverses = [(tail, f"inverse of {r}", head) for head, r, tail, label in rows if label]
    audit = certify(rows, POOL, graph=GRAPH + inverses, draw=draw)
    assert audit.certified_unseen_error is None
    assert "not the one that `reed sample` was given" in audit.explain()


def test_known_candidates_can_be_left_out_before_the_draw(shown):
    _, draw = sample(TRIPLES, graph=GRAPH, n=100)
    assert (draw.pool_size, draw.known_left_out) == (len(POOL), len(GRAPH) - 1)
    rows = with_labels(draw.rows)
    assert certify(rows, TRIPLES, graph=GRAPH, draw=draw).is_guarantee
    assert set(shown[0][2]) == set(GRAPH)
    assert not certify(rows, TRIPLES, graph=GRAPH[1:], draw=draw).is_guarantee
    assert "--graph" in certify(rows, TRIPLES, draw=draw).explain()


def test_each_file_may_have_its_own_layout(tmp_path):
    pool, columns = write_csv(tmp_path / "c.csv", POOL, "ABC"), "head=A,relation=B,tail=C"
    rows = with_labels(sample(pool, "s.csv", n=50, columns=columns).draw.rows)
    sheet, graph = write_csv(tmp_path / "s.csv", rows), write_csv(tmp_path / "g.csv", GRAPH)
    assert certify(sheet, pool, graph=graph).is_guarantee
    assert certify(sheet, pool, columns=columns).is_guarantee
    with pytest.raises(InputError, match="--options-for"):
        certify(sheet, pool, graph=graph, columns=columns)
    assert certify(sheet, pool, graph=graph, columns=columns, options_for="candidates").is_guarantee


def test_an_unlabelled_sheet_or_a_used_folder_stops_before_training(rows, shown):
    with pytest.raises(InputError, match="0 labelled rows"):
        certify("sheet.csv", "pool.csv")
    certify(rows, POOL, "out")
    with pytest.raises(InputError, match="--overwrite"):
        certify(rows, POOL, "out")
    assert len(shown) == 1
