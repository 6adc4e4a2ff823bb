"""A certificate on a data set says which triples it covers, and its split is a fresh one."""

import dataclasses
import json
import pathlib

import pytest

import reed_jax
from reed_jax.curate.audit.accuracy import interval
from reed_jax.data.splits import is_as_drawn
from tests.verbs.world import FACTS, TRIPLES


@pytest.mark.parametrize("seed", [0, 4])
@pytest.mark.parametrize("split", ["uniform", "cover"])
def test_resplit_never_gives_back_a_split_that_was_loaded(seed, split):
    data = reed_jax.load_dataset(FACTS, split=split, split_seed=seed)
    loaded = {tuple(triple) for triple in data.unseen.triples}
    for start in (data, reed_jax.resplit(data, 9)) if seed == 0 else (data,):
        fresh = {tuple(triple) for triple in reed_jax.resplit(start, seed).unseen.triples}
        assert len(fresh & loaded) < 0.4 * len(loaded)  # 0.2 by chance


def test_a_split_covers_its_held_out_rows_and_no_blank_one():
    rows = [(*triple, "true") for triple in FACTS[:50]] + [(*t, "") for t in TRIPLES[-30:]]
    config = reed_jax.Config(layers=0, decoder="distmult", dim=2, epochs=1)
    options = reed_jax.CertifyOptions(precision=0.5)
    result = reed_jax.certify_split(reed_jax.load_dataset(rows), config, options)
    text = result.certificate.explain()
    assert "of the 20 validation and test triples" in text
    assert "blank label are not covered" in text
    assert "50 of the pool's 100 triples (50.0%) are generated" in text
    assert "unlabelled" not in text + result.acceptance.explain()


def test_the_records_of_the_first_release_open():
    path = pathlib.Path(__file__).parents[1] / "release/0.1.0/audit/certificate.json"
    stored = json.loads(path.read_bytes())
    certificate = reed_jax.Certificate.from_dict(stored["certificate"])
    assert (certificate.bound, certificate.generated_share) == (
        stored["certificate"]["bound"],
        None,
    )
    assert reed_jax.Acceptance.from_dict(stored["acceptance"]).num_accepted == stored["accepted"]


def test_a_relation_with_no_label_or_no_other_triple_has_the_plain_interval():
    unseen, complete = interval(0, 0, 0, 7, 0.05), interval(3, 1, 4, 4, 0.05)
    assert (unseen.low, unseen.high, unseen.estimate) == (0, 1, None)
    assert complete.low == complete.high == 0.75


def test_a_drawn_split_can_be_told_from_a_reordered_one():
    data = reed_jax.load_dataset(FACTS)
    assert all(map(is_as_drawn, (data, reed_jax.resplit(data, 0), reed_jax.resplit(data, 5))))
    assert not is_as_drawn(dataclasses.replace(data, train=data.train.take(slice(None, None, -1))))
