"""Most tests replace the learner by one that is instant, and records what it is shown."""

import dataclasses
import json
import pathlib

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


def test_a_real_audit_bounds_the_real_errors(monkeypatch, tmp_path):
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
    assert tails[0] > certificate.delta >= tails[1]
    accepted = triples_of(reed_jax.read_triples("out/accepted.csv").frame())
    assert np.mean([TRUTH[triple] for triple in accepted]) >= audit.certified_precision >= 0.8
    true = [triple for triple in draw.rows if TRUTH[triple]]
    assert sorted(accepted) == sorted(true + triples_of(verdicts[verdicts["accepted"]]))
    np.testing.assert_allclose(reed_jax.predict("out/model", rest)["score"], verdicts["score"])
    stored = json.loads((tmp_path / "out/certificate.json").read_bytes())
    assert stored.items() >= audit.as_dict().items()


def test_all_the_claims_share_one_delta(rows):
    audit = certify(rows, POOL, delta=0.1)
    parts = (audit.true_share, audit.acceptance, audit.certificate)
    assert sum(part.delta for part in parts) == pytest.approx(0.1) == audit.as_dict()["delta"]
    assert audit.explain().startswith(
        "With 90% confidence, all of these hold together.\n\nAccuracy"
    )
    assert audit.explain().count("confidence") == 1


@pytest.mark.parametrize("name", ["sheet.csv", "done.xlsx", "inbox/done.tsv"])
def test_the_record_is_found_by_content(rows, name, tmp_path, monkeypatch):
    sample("pool.csv", "other.csv", n=300, seed=1)
    frame = pd.DataFrame(sorted(rows), columns=["head", "relation", "tail", "label"])
    reed_jax.write_table(frame.assign(comment="checked"), name, overwrite=True)
    (tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a" / "b")
    audit = certify(tmp_path / name, POOL)
    assert (audit.draw.path.name, audit.delta) == ("sheet.csv.draw.json", 0.05)


def spare(rows):
    return with_labels([t for t in POOL if t not in [row[:3] for row in rows]][:3])


@pytest.mark.parametrize(
    "gaps",
    [
        lambda rows: [(*row[:3], "") for row in rows],
        lambda rows: [(*row[:3], "I don't know") for row in rows],
        lambda rows: [(*row[:3], label) for row in rows for label in (True, False)],
        lambda rows: [],
    ],
)
def test_a_row_without_a_clear_label_counts_at_its_worst(rows, gaps):
    """The instant model ignores its labels, so each way of filling the gaps can be tried."""
    low = {"precision": 0.3}
    found = certify(gaps(rows[:20]) + rows[20:], POOL, **low)
    model_says = found.fitted.model.margins
    ids = reed_jax.read_triples([row[:3] for row in rows[:20]]).ids(found.fitted.model.vocabulary)
    true, false, contrary = (
        certify([(*r[:3], x) for r, x in zip(rows, labels, strict=False)] + rows[20:], POOL, **low)
        for labels in ([True] * 20, [False] * 20, (model_says(ids) < 0).tolist())
    )
    assert (found.true_share.low, found.true_share.high) == (
        false.true_share.low,
        true.true_share.high,
    )
    assert found.certificate.max_errors == contrary.certificate.max_errors
    assert found.acceptance.best_precision == false.acceptance.best_precision > 0
    assert found.counts["blank"] + found.counts["disputed"] == found.true_share.unsure == 20


def test_labels_that_come_later_tighten_the_same_try(rows, shown):
    first = certify(rows[20:], POOL, "out", precision=0.5)
    second = certify(rows, POOL, "out", precision=0.5, overwrite=True)
    assert shown[1] == shown[0]
    assert second.certified_unseen_error < first.certified_unseen_error
    assert len(second.accepted) > len(first.accepted)
    corrected = [(*row[:3], True) for row in rows]
    third = certify(corrected, POOL, "out", precision=0.5, overwrite=True)
    assert third.counts["disputed"] == second.counts["labelled_false"]
    assert third.true_share.low == second.true_share.low


def test_other_seeds_and_other_labelled_samples_are_other_tries(rows):
    assert certify(rows, POOL).delta == certify(rows[::-1], POOL, "out").delta == 0.05
    assert "With 90% confidence" in certify(rows, POOL, certify_seed=1).explain()
    assert certify(rows, POOL, accuracy_only=True).delta == 0.05
    for seed, replace in ((2, False), (3, True)):
        again = with_labels(sample(POOL, "b.csv", n=100, seed=seed, overwrite=replace).draw.rows)
        write_csv(pathlib.Path("b.csv"), again)
    assert certify(rows, POOL, accuracy_only=True).delta == 0.15
    assert certify(rows, POOL).delta == 0.2  # two other samples, and one other model


def test_a_label_that_changes_in_another_folder_makes_another_try(rows):
    assert certify(rows[9:], POOL, "a", accuracy_only=True).delta == 0.05
    assert certify(rows, POOL, "b", accuracy_only=True).delta == 0.05
    second_thoughts = [(*rows[0][:3], not rows[0][3]), *rows[1:]]
    assert certify(second_thoughts, POOL, "c", accuracy_only=True).delta == 0.1


def test_columns_that_were_not_named_before_the_draw_pay_for_the_choice():
    pool = pd.DataFrame(POOL, columns=["head", "relation", "tail"]).assign(a=1, b=2, c=3, d=4)
    draw = sample(pool, n=50, use="a").draw
    named, chosen = (
        certify(with_labels(draw.rows), pool, draw=draw, use=use) for use in (None, "b,c")
    )
    assert (named.acceptance.delta, chosen.acceptance.delta) == (0.025, 0.025 / 6)
    assert chosen.certificate.delta == named.certificate.delta / 6


@pytest.mark.parametrize("pool", [[*POOL, GRAPH[0]], POOL[:50] + POOL[60:]])
def test_other_candidates_are_refused_even_if_attested(rows, pool, reed, tmp_path):
    files = (write_csv(tmp_path / "s.csv", rows), "--candidates", write_csv(tmp_path / "c", pool))
    assert "not the same" in reed("certify", *files, "--attest-uniform", "--out", "out", status=2)
    assert not (tmp_path / "out").exists()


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
        assert (audit.certificate, audit.delta) == (expected.certificate, 0.05)
        assert audit.verdicts.equals(expected.verdicts)
        assert shown[-1] == shown[0]
    assert "were not drawn: 4," in certify(rows + added, POOL).explain()


def test_an_edited_record_is_refused(rows):
    draw = reed_jax.Draw.read(reed_jax.sample(POOL, "s.csv", n=100, seed=1).draw.path)
    with pytest.raises(InputError, match="was edited"):
        certify(rows[1:], POOL, draw=dataclasses.replace(draw, rows=draw.rows[1:]))


def test_the_learner_sees_no_certifying_label(shown):
    rows = with_labels(sample(POOL, "s.csv", graph=GRAPH, n=100, seed=0).draw.rows)
    certify(rows, POOL, graph=GRAPH)
    _, vocabulary, known, train, *_ = shown[0]
    assert set(known) == set(GRAPH)
    assert list(vocabulary.entities) == sorted({name for t in POOL + GRAPH for name in t[::2]})
    flipped = [row if row[:3] in train else (*row[:3], not row[3]) for row in rows]
    certify(flipped, POOL[::-1], graph=GRAPH[::-1])
    assert shown[1] == shown[0]


def test_labels_in_a_graph_that_the_draw_did_not_record_cannot_leak(shown):
    pool = [(f"h{i}", "r", f"t{i}") for i in range(300)]
    graph = [(f"h{i}", "near", f"h{i + 1}") for i in range(99)]
    rows = [(*row, i % 2 == 0) for i, row in enumerate(sample(pool, "s.csv", n=60).draw.rows)]
    inverses = [(tail, "inverse", head) for head, _, tail, label in rows if label]
    certify(rows, pool, graph=graph)
    audit = certify(rows, pool, graph=[*graph, rows[0][:3], *inverses[1:3]])
    assert shown[1] == shown[0]
    assert (audit.counts["known_in_pool"], audit.counts["known_withheld"]) == (1, 2)
    with pytest.raises(InputError, match="changed after the draw"):
        certify(rows, pool, graph=graph + inverses)
    assert certify(rows, pool, graph=graph + pool[::3]).verdicts["known"].sum() > 60


def test_known_candidates_are_left_out_before_the_draw_and_the_graph_is_fixed(shown):
    _, draw = sample(TRIPLES, graph=GRAPH, n=100)
    assert (draw.pool_size, draw.known_left_out) == (len(POOL), len(GRAPH) - 1)
    rows = with_labels(draw.rows)
    certify(rows, TRIPLES, graph=GRAPH[::-1], draw=draw)
    assert set(shown[0][2]) == set(GRAPH)
    for graph, message in (
        (GRAPH[1:], "not the same"),
        (None, "and the --graph"),
        ([*GRAPH, ("e1", "inverse", "e0")], "not the one that `reed sample` was given"),
    ):
        with pytest.raises(InputError, match=message):
            certify(rows, TRIPLES, graph=graph, draw=draw)


def test_each_file_may_have_its_own_layout(tmp_path):
    pool, columns = write_csv(tmp_path / "c.csv", POOL, "ABC"), "head=A,relation=B,tail=C"
    rows = with_labels(sample(pool, "s.csv", n=50, columns=columns).draw.rows)
    sheet, graph = write_csv(tmp_path / "s.csv", rows), write_csv(tmp_path / "g.csv", GRAPH)
    with pytest.raises(InputError, match="--options-for"):
        certify(sheet, pool, graph=graph, columns=columns)
    foreign = write_csv(tmp_path / "f.csv", [row[::-1] for row in rows], ["ok", *"CBA"])
    for audit in (
        certify(sheet, pool, graph=graph),
        certify(sheet, pool, columns=columns),
        certify(sheet, pool, graph=graph, columns=columns, options_for="candidates"),
        certify(foreign, pool, columns=f"{columns},label=ok", options_for="labelled"),
    ):
        assert audit.counts["labelled_true"] == sum(row[3] for row in rows)


def test_an_unlabelled_sheet_or_a_used_folder_stops_before_training(rows, shown):
    with pytest.raises(InputError, match="0 labelled rows"):
        certify("sheet.csv", "pool.csv")
    with pytest.raises(InputError, match="needs a clear label"):
        certify(rows[1:], POOL, method="pac-bayes")
    certify(rows, POOL, "out")
    with pytest.raises(InputError, match="--overwrite"):
        certify(rows, POOL, "out")
    with pytest.raises(InputError, match="holds the verdicts"):
        reed_jax.Auditor(POOL, "out").step()
    assert len(shown) == 1


def test_an_audit_goes_on_from_a_sample_that_measured_accuracy(rows):
    certify(rows, POOL, "out", accuracy_only=True)
    status = reed_jax.Auditor(POOL, "out", budget=150, judge=lambda x: np.zeros(len(x))).step()
    assert (status.labels_used, status.next_sheet.name, status.notes) == (100, "round-2.xlsx", [])
    with pytest.raises(InputError, match="never replaced"):
        certify(rows, POOL, "out", overwrite=True)
