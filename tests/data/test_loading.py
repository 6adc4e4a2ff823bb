"""Merging, negatives and splits, checked with sets of names."""

import collections
import itertools
import json
import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from reed_jax import inspect, load_dataset, read_triples, resplit
from reed_jax.data.merging import distinct
from reed_jax.data.negatives import sample_negatives
from reed_jax.errors import InputError
from tests.data.samples import HEADER, named, rows_of, text, write

GRAPH = [(f"e{i}", f"r{i % 3}", f"e{(7 * i + 1) % 60}") for i in range(50)]
REPEATS = [
    ("a", "r", "b", ""),
    ("b", "r", "c", "1"),
    ("a", "r", "b", "0"),
    ("b", "r", "c", "0"),
    ("c", "r", "d", "1"),
    ("c", "r", "d", "1"),
    ("x", "q", "y", ""),
]


def test_uniform_split_of_facts_and_their_negatives():
    dataset = load_dataset(GRAPH + GRAPH[:5])
    rows = named(dataset, dataset.full)
    assert (dataset.train.size, dataset.valid.size, dataset.test.size) == (80, 10, 10)
    assert len({row[:3] for row in rows}) == 100
    assert {row[:3] for row in rows if row[3]} == set(GRAPH)
    assert (dataset.split, dataset.generated_negatives) == ("uniform", ("train", "valid", "test"))
    assert dataset.train.triples.dtype == np.int32


@pytest.mark.parametrize("split", ["uniform", "cover"])
def test_result_depends_on_the_seed_and_not_on_row_order(split):
    shuffled = random.Random(0).sample(GRAPH, len(GRAPH))
    first = load_dataset(GRAPH, split=split).fingerprint
    assert load_dataset(shuffled, split=split).fingerprint == first
    assert load_dataset(GRAPH, split=split, split_seed=1).fingerprint != first


def test_every_subset_is_equally_likely_to_be_held_out():
    dataset = load_dataset([(*t, i < 2) for i, t in enumerate(GRAPH[:6])])
    draws = (resplit(dataset, seed) for seed in range(1500))
    counts = collections.Counter(tuple(named(d, d.unseen)) for d in draws)
    assert len(counts) == 6 * 5
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


def test_resplit_forgets_the_stored_split():
    dataset = load_dataset(GRAPH, split="cover", valid_share=0.2)
    again = resplit(dataset, 3)
    assert (again.split, again.split_seed, again.valid.size, again.test.size) == (
        "uniform",
        3,
        20,
        10,
    )
    assert sorted(named(again, again.full)) == sorted(named(dataset, dataset.full))
    assert resplit(resplit(dataset, 9), 3).fingerprint == again.fingerprint
    options = {"split": "uniform", "split_seed": 3, "valid_share": 0.2}
    assert load_dataset(dataset, **options).fingerprint == again.fingerprint
    assert load_dataset(dataset) is dataset


@pytest.mark.parametrize("share", [0.1, 0.45])
def test_cover_puts_a_fact_of_every_name_in_training(share):
    dataset = load_dataset(GRAPH, split="cover", valid_share=share, test_share=share)
    facts = dataset.train.positives
    assert set(facts[:, ::2].ravel()) == set(range(dataset.num_entities))
    assert set(facts[:, 1]) == {0, 1, 2}
    assert len(set(named(dataset, dataset.full))) == dataset.full.size == 100
    assert min(dataset.valid.size, dataset.test.size) >= 10


CUBE = list(itertools.product(range(4), range(2), range(4)))


@settings(deadline=None, derandomize=True)
@given(st.permutations(CUBE), st.integers(1, 32), st.integers(0, 8))
def test_negatives_are_new_distinct_and_short_only_if_none_is_left(cube, size, others):
    facts, known = cube[:size], cube[size : size + others]

    def free(fact):
        rest = cube[size + others :]
        return {t for t in rest if t[:2] == fact[:2] or t[1:] == fact[1:]}

    def sample():
        rng, extra = np.random.default_rng(0), np.array(known, int).reshape(-1, 3)
        return list(map(tuple, sample_negatives(np.array(facts), 4, 2, rng, known=extra).tolist()))

    possible = set().union(*map(free, facts))
    if not possible:
        with pytest.raises(InputError, match="too dense"):
            sample()
        return
    negatives = sample()
    assert len(set(negatives)) == len(negatives) <= size
    assert set(negatives) <= possible
    assert sum(free(fact) <= set(negatives) for fact in facts) >= size - len(negatives)


def test_the_last_free_triple_is_found_and_the_shortage_reported(caplog):
    facts = np.array(list(itertools.product(range(60), [0], range(60)))[1:])
    assert sample_negatives(facts, 60, 1, np.random.default_rng(0)).tolist() == [[0, 0, 0]]
    assert "3,598 of 3,599" in caplog.text


def test_unlabelled_rows_are_neither_trained_on_nor_made_negatives(caplog):
    pairs = list(itertools.product("abcd", repeat=2))
    rows = [(h, "r", t, True if h == t else None) for h, t in pairs if (h, t) != ("a", "b")]
    dataset = load_dataset([*rows, ("z", "q", "a", None)])
    assert [row for row in named(dataset, dataset.full) if not row[3]] == [("a", "r", "b", False)]
    assert dataset.vocabulary == (tuple("abcd"), ("r",))
    assert "Left out 12 triples" in caplog.text


def test_conflicts_are_reported_with_their_lines(tmp_path):
    with pytest.raises(InputError, match=r"line 3 \(true\).*line 5 \(false\)\n.*--conflicts"):
        load_dataset(write(tmp_path, text([HEADER, *REPEATS])))


@pytest.mark.parametrize(
    ("choice", "kept"),
    [("true", [("b", "r", "c", True)]), ("false", [("b", "r", "c", False)]), ("drop", [])],
)
def test_an_option_settles_conflicts(choice, kept, caplog):
    merged = distinct(read_triples(REPEATS), choice)
    rest = [("a", "r", "b", False), ("c", "r", "d", True), ("x", "q", "y", None)]
    assert rows_of(merged.table) == kept + rest
    assert (merged.duplicates, merged.conflicts, merged.leaks) == (3, 1, 0)
    assert "Duplicate rows merged: 3" in caplog.text


def test_inspect_counts_and_describes(tmp_path):
    path = write(tmp_path, text([("Title",), HEADER, *REPEATS], ";").encode("utf-16"))
    report = json.loads(json.dumps(inspect(path)))
    counts = {"rows": 7, "entities": 6, "relations": 2, "positives": 1, "negatives": 1}
    counts |= {"unlabelled": 1, "duplicates": 3, "conflicts": 1, "leaks": 0}
    assert report.items() >= counts.items()
    how = {"encoding": "utf-16le", "delimiter": "semicolon", "header_line": 2}
    assert report["files"][0].items() >= how.items()
    assert report["examples"]["conflicts"][0]["triple"] == ["b", "r", "c"]
    assert inspect(path, conflicts="true")["positives"] == 2


def test_a_split_column_gives_the_splits(tmp_path):
    dataset = load_dataset(GRAPH)
    again = load_dataset(read_triples(dataset).frame())
    assert again.split == "given"
    for split in ("train", "valid", "test"):
        assert named(again, getattr(again, split)) == named(dataset, getattr(dataset, split))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (GRAPH, {"split": "given"}, "no splits of its own"),
        (GRAPH, {"split_sede": 1}, "Did you mean 'split_seed'"),
        (GRAPH, {"valid_share": 0.5, "test_share": 0.5}, "leave nothing"),
        (GRAPH[:1], {}, "too few"),
        ([(*t, False) for t in GRAPH], {}, "no true triple"),
        ([HEADER, *GRAPH], {}, "no labelled triple"),
    ],
)
def test_unusable_data(rows, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(rows, **options)


def test_options_import_nothing_heavy():
    code = "import sys, reed_jax.options.data; print({'numpy', 'pandas', 'jax'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
