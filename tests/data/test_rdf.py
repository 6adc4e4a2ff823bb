"""RDF comes in as it was written, and true triples go out into a real store."""

import pandas as pd
import pyoxigraph as ox
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reed_jax import read_triples, write_table
from reed_jax.errors import InputError
from tests.data.samples import HEADER, rows_of, write
from tests.data.test_writing import NAMES

XSD = "http://www.w3.org/2001/XMLSchema#"


def stored(path):
    store = ox.Store()
    store.load(path=path)
    return {tuple(map(str, row)) for row in store.query("SELECT ?s ?p ?o { ?s ?p ?o }")}


def test_literals_keep_their_spelling(tmp_path):
    tails = ["007", "7", '"x"@en-GB', '"x"@en', '"x"', '"x"^^xsd:string', '"\\"@A \\"^^a:string"']
    content = f"@prefix xsd: <{XSD}> . <urn:a> <urn:p> {', '.join(tails)}, '\0' ."
    assert [row[2] for row in rows_of(write(tmp_path, content, "g.ttl"))] == [
        *(f'"{number}"^^<{XSD}integer>' for number in ("007", "7")),
        *tails[2:5],
        f'"x"^^<{XSD}string>',
        '""@A "^^a:string"',
        '"\0"',
    ]


def test_n_quads_with_the_least_white_space(tmp_path):
    content = '<urn:a><urn:p>"x"<urn:g>.\n # a comment\n_:é<urn:p>_:1.b. # another\n'
    frame = read_triples(write(tmp_path, content, "g.nq")).frame().drop(columns="label")
    assert frame.to_numpy().tolist() == [
        ["urn:a", "urn:p", '"x"', 1, "urn:g"],
        ["_:é", "urn:p", "_:1.b", 3, ""],
    ]


def test_two_turtle_files_share_no_blank_node(tmp_path):
    write(tmp_path, "_:ann <urn:in> <urn:Oslo> . _:bob <urn:in> <urn:Rome> .", "train.ttl")
    write(tmp_path, "_:bob <urn:at> <urn:Rome> .", "test.ttl")
    assert len({row[0] for row in rows_of(tmp_path)}) == 3


@pytest.mark.parametrize("suffix", [".nt", ".ttl"])
def test_only_true_rows_reach_the_store_and_each_name_is_one_term(tmp_path, suffix):
    rows = [
        ("http://x.org/a", "http://x.org/p", '"say "hi"\n"@en', True),
        ("São Paulo", "part of", "a> . <urn:x> <urn:y> <urn:z", True),
        ('"quoted"', "urn:p", f'"7"^^<{XSD}integer>', True),
        ("urn:a", "urn:p", "urn:false", False),
        ("urn:a", "urn:p", "urn:blank", None),
    ]
    write_table(pd.DataFrame(rows, columns=HEADER), path := tmp_path / f"g{suffix}", base="urn:my:")
    assert stored(path) == {
        ("<http://x.org/a>", "<http://x.org/p>", '"say \\"hi\\"\\n"@en'),
        (
            "<urn:my:S%C3%A3o%20Paulo>",
            "<urn:my:part%20of>",
            "<urn:my:a%3E%20.%20%3Curn%3Ax%3E%20%3Curn%3Ay%3E%20%3Curn%3Az>",
        ),
        ("<urn:my:%22quoted%22>", "<urn:p>", f'"7"^^<{XSD}integer>'),
    }


@pytest.mark.parametrize(
    ("columns", "tails"),
    [
        ({"negated": [True, False]}, ["<urn:c>"]),
        ({"verdict": True, "input_negated": ["NOT", ""]}, ["<urn:c>"]),
        ({"accepted": True, "input_negated": ["NOT", ""]}, ["<urn:b>", "<urn:c>"]),
    ],
)
def test_only_an_audit_overrules_a_rows_negation(tmp_path, columns, tails):
    frame = pd.DataFrame({"head": "urn:a", "relation": "urn:p", "tail": ["urn:b", "urn:c"]})
    write_table(frame.assign(**columns), path := tmp_path / "g.nt")
    assert sorted(row[2] for row in stored(path)) == tails


def test_a_blank_node_is_written_with_a_warning_that_a_store_will_not_know_it(tmp_path, caplog):
    frame = pd.DataFrame([("urn:a", "urn:p", "urn:b"), ("_:b1", "urn:p", "urn:b")])
    write_table(frame[:1].set_axis(HEADER[:3], axis=1), tmp_path / "named.nt")
    assert not caplog.text
    write_table(frame.set_axis(HEADER[:3], axis=1), tmp_path / "blank.nt")
    assert "new blank nodes" in caplog.text


TERMS = NAMES | st.sampled_from(["_:a", "urn:x-reed:a", "GO:1", '"a"', '"a"@en', "a b:c"])


@settings(max_examples=60)
@given(st.lists(st.tuples(TERMS, TERMS, TERMS), min_size=1, max_size=4, unique=True))
def test_any_names_load_into_a_store_and_read_back(tmp_path, rows):
    write_table(pd.DataFrame(rows, columns=HEADER[:3]), path := tmp_path / "g.nt", overwrite=True)
    assert len(stored(path)) == len(rows)
    assert rows_of(path) == rows


def test_what_cannot_be_rdf_is_refused(tmp_path):
    frame = pd.DataFrame([("a", "r", "b", "perhaps")], columns=HEADER)
    with pytest.raises(InputError, match="'perhaps' is not a label"):
        write_table(frame, tmp_path / "g.nt")
    with pytest.raises(InputError, match="head, relation and tail"):
        write_table(frame[["head"]], tmp_path / "g.nt")
    with pytest.raises(InputError, match="--base"):
        write_table(frame, tmp_path / "g.nt", base="my graph")
    assert not list(tmp_path.iterdir())
