import collections
import dataclasses
import json
import pathlib

import pandas as pd
import pytest
from scipy import stats

from reed_jax import Draw, InputError, certify, read_triples, sample
from reed_jax.curate.audit.pool import Inputs, Pool
from tests.verbs.world import FACTS, TRIPLES, contents, triples_of, with_labels, write_csv


def test_every_pair_is_equally_likely():
    pool, draw = Pool(Inputs(read_triples(TRIPLES[:6]), None), []), sample(TRIPLES[:6], n=2).draw
    draws = (dataclasses.replace(draw, seed=seed).drawn_from(pool, 2) for seed in range(3000))
    counts = collections.Counter(map(frozenset, draws))
    assert len(counts) == 15
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_the_draw_ignores_order_repeats_and_labels():
    plain = sample(TRIPLES, n=50, seed=3).draw
    assert len(set(plain.rows)) == 50
    assert sample(TRIPLES[::-1] + TRIPLES[:99] * 5, n=50, seed=3).draw == plain
    conflicting = with_labels(TRIPLES) + [(*triple, False) for triple in FACTS]
    assert sample(conflicting, n=50, seed=3).draw == plain


def test_a_fresh_seed_is_recorded(tmp_path):
    first, second = sample(TRIPLES, tmp_path / "s.csv", n=50), sample(TRIPLES, n=50)
    assert first.draw.rows != second.draw.rows
    record = Draw.read(tmp_path / "s.csv.draw.json")
    assert record == first.draw == sample(TRIPLES, n=50, seed=record.seed).draw
    sheet = read_triples(tmp_path / "s.csv").frame()
    assert triples_of(sheet) == list(record.rows)
    assert sheet["label"].isna().all()


def test_a_record_of_format_1_is_still_the_draw_of_its_seed():
    record = Draw.read(pathlib.Path(__file__).parent / "format_1" / "sheet.csv.draw.json")
    assert sample(TRIPLES, n=len(record.rows), seed=record.seed).draw == record
    audit = certify(with_labels(record.rows), TRIPLES, draw=record, accuracy_only=True)
    assert audit.true_share.labelled == len(record.rows)


def test_a_record_of_format_1_keeps_its_rows_and_its_claim_on_unlabelled_triples(shown):
    """Its keys come from the seed and the triples alone."""
    pool = pd.DataFrame(TRIPLES, columns=["head", "relation", "tail"]).assign(confidence=0.5)
    new, bare = sample(pool, n=200, seed=0).draw, sample(TRIPLES, n=200, seed=0).draw
    old = dataclasses.replace(new, rows=bare.rows, format_version=1)
    audit = certify(with_labels(old.rows), pool, draw=old, precision=0.2)
    assert audit.certified_precision == audit.acceptance.precision >= 0.2


def test_a_column_or_a_graph_that_may_know_a_draws_labels_gets_another_draw():
    pool = pd.DataFrame(TRIPLES, columns=["head", "relation", "tail"])
    first = set(sample(pool, n=100, seed=0).draw.rows)
    fitted = pool.assign(guess=[triple in first for triple in TRIPLES])
    for again in (
        sample(fitted, n=100, seed=0),
        sample(pool, graph=[("a", "b", "c")], n=100, seed=0),
    ):
        assert len(first & set(again.draw.rows)) < 35  # 21 by chance


def test_sampling_replaces_nothing_unasked(tmp_path):
    candidates = write_csv(tmp_path / "c.csv", TRIPLES)
    sample(candidates, "s.csv", n=5)
    (tmp_path / "s.csv").rename("labelled.csv")
    before = contents(tmp_path)
    for out, asked in (("labelled.csv", False), ("s.csv", False), ("c.csv", True)):
        with pytest.raises(InputError, match=r"--out|another name"):
            sample(candidates, out, n=5, overwrite=asked)
    with pytest.raises(InputError, match="nothing to certify"):
        sample(candidates, "all.csv", n=len(TRIPLES))
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 9}, "Upgrade"), ({"n": 4}, "damaged"), ({"rows": 1}, "damaged")],
)
def test_a_bad_record_is_refused(change, message):
    path = sample(TRIPLES, "s.csv", n=5).draw.path
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        Draw.read(path)
