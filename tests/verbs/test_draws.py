import collections
import json
import pathlib

import pytest
from scipy import stats

from reed_jax import Draw, InputError, read_triples, sample
from reed_jax.curate.audit.draws import Pool
from tests.verbs.world import FACTS, TRIPLES, contents, triples_of, with_labels, write_csv


def test_every_pair_is_equally_likely():
    table = read_triples(TRIPLES[:6])
    pool = Pool(table.vocabulary, table.triples)
    counts = collections.Counter(frozenset(pool.draw(2, seed)) for seed in range(3000))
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
