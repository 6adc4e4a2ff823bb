"""JSON, GraphML and the RDF syntaxes give one graph, and reach nothing beyond their own file."""

import gzip
import json
import subprocess
import sys

import pandas as pd
import pyoxigraph as ox
import pytest

from reed_jax import InputError, load_dataset, read_triples
from reed_jax.io.text import MAX_LINE
from tests.data.samples import FACTS, HEADER, rows_of, write

FRAME = pd.DataFrame(FACTS, columns=HEADER[:3])
RECORDS = FRAME.to_dict("records")


def graph_document(facts):
    def node(name):
        return {"id": name, "type": "Thing", "properties": {}}

    return {
        "nodes": [node(head) for head, _, _ in facts],
        "relationships": [{"source": node(h), "target": node(t), "type": r} for h, r, t in facts],
        "source": {"page_content": "A text.", "metadata": {}},
    }


JSON = {
    "records": json.dumps(RECORDS, indent=2),
    "lists": json.dumps(FACTS),
    "lists with a header": json.dumps([HEADER[:3], *FACTS]),
    "under a key": json.dumps({"text": "A text.", "triples": RECORDS}),
    "in a code fence": f"```json\n{json.dumps(RECORDS, indent=1)}\n```\n",
    "langchain": json.dumps(graph_document(FACTS)),
    "langchain, many": json.dumps([graph_document(x) for x in (FACTS[:2], [], FACTS[2:])]),
    "langchain, by line": "\n".join(json.dumps(graph_document(x)) for x in (FACTS[:2], FACTS[2:])),
    "networkx": json.dumps(
        {
            "directed": True,
            "multigraph": False,
            "nodes": [{"id": "NA"}],
            "links": [{"relation": r, "source": h, "target": t} for h, r, t in FACTS],
        }
    ),
    "pandas": FRAME.to_json(),
    "pandas, split": FRAME.iloc[:, ::-1].to_json(orient="split"),
    "columns": json.dumps(FRAME.to_dict("list")),
}


@pytest.mark.parametrize("name", ["g.json", "g.txt"])
@pytest.mark.parametrize("form", JSON)
def test_json_documents(tmp_path, form, name):
    assert rows_of(write(tmp_path, JSON[form], name)) == FACTS


def test_a_verdict_on_a_document_is_not_lost(tmp_path):
    tasks = [{"triples": RECORDS[:3], "answer": "accept"}, {"triples": FACTS[:0], "answer": ""}]
    tasks.append({"triples": RECORDS[3:], "answer": "reject"})
    with pytest.raises(InputError, match=r"label=document\.answer"):
        load_dataset(write(tmp_path, json.dumps(tasks), "g.json"))


TURTLE = """@prefix : <http://x.org/> .
:a :knows _:x . _:x :name "Zoë \\"B\\""@fr . :a :code 007 ; :note "a < b" ."""


def as_syntax(syntax):
    return ox.serialize(ox.parse(TURTLE, ox.RdfFormat.TURTLE), format=syntax)


@pytest.mark.parametrize(
    ("syntax", "names"),
    [
        (ox.RdfFormat.RDF_XML, "g.rdf g.owl g.xml g.txt g.rdf.gz"),
        (ox.RdfFormat.JSON_LD, "g.jsonld g.json g.owl"),
        (ox.RdfFormat.TRIG, "g.trig"),
        (ox.RdfFormat.TURTLE, "g.owl g.n3"),
    ],
)
def test_each_rdf_syntax_gives_the_names_of_turtle(tmp_path, syntax, names):
    expected, content = rows_of(write(tmp_path, TURTLE, "g.ttl")), as_syntax(syntax)
    for name in names.split():
        path = write(tmp_path, gzip.compress(content) if "gz" in name else content, name)
        assert rows_of(path) == expected


def test_trig_keeps_the_names_of_its_graphs(tmp_path):
    content = "<urn:g> { <urn:a> <urn:p> [] } <urn:a> <urn:p> <urn:b> ."
    frame = read_triples(write(tmp_path, content, "g.trig")).frame()
    assert frame[["tail", "graph"]].to_numpy().tolist() == [["_:b1", "urn:g"], ["urn:b", ""]]


def test_sparql_json_gives_the_names_of_turtle(tmp_path):
    store = ox.Store()
    store.load(TURTLE.replace("_:x", ":x").replace("007", "7"), ox.RdfFormat.TURTLE)
    expected = rows_of(write(tmp_path, store.dump(format=ox.RdfFormat.N_QUADS), "g.nq"))
    for names in ("?s ?p ?o", "?who ?does ?what"):
        results = store.query(f"SELECT {names} {{ {names} }}")
        path = write(tmp_path, results.serialize(format=ox.QueryResultsFormat.JSON), "g.json")
        assert sorted(rows_of(path)) == sorted(expected)


def graphml(body, doctype=""):
    return f"""<?xml version="1.0" encoding="UTF-8"?>{doctype}
    <graphml xmlns="http://graphml.graphdrawing.org/xmlns">
      <key id="k" for="edge" attr.name="relation"><default>near</default></key>
      <key id="s" for="edge" attr.name="source_id"/><key id="n" for="node" attr.name="name"/>
      <graph edgedefault="undirected">{body}</graph>
    </graphml>"""


def test_graphml_keeps_each_edge_as_it_is_written(tmp_path):
    body = """<node id="1"><data key="n">Ash</data></node>
      <node id="2"><data key="n">Elm</data><graph><edge source="2" target="2"/></graph></node>
      <edge source="2" target="1"><data key="k">rules</data><data key="s">page 7</data></edge>
      <edge source="2" target="1"/>"""
    path = write(tmp_path, graphml(body), "g.graphml")
    assert rows_of(path) == [("2", "near", "2"), ("2", "rules", "1"), ("2", "near", "1")]
    assert rows_of(path, columns="head=source.name,tail=target.name")[1] == ("Elm", "rules", "Ash")
    bare = '<graphml><graph><edge source="a" target="b"/></graph></graphml>'
    assert rows_of(write(tmp_path, bare, "g.xml")) == [("a", "linked to", "b")]


def rdf_xml(text, doctype=""):
    return f"""<?xml version="1.0"?>{doctype}
    <r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:x="urn:">
      <r:Description r:about="urn:a"><x:p>{text}</x:p></r:Description></r:RDF>"""


def edge_to(name, doctype=""):
    return graphml(f'<edge source="a" target="b"><data key="k">{name}</data></edge>', doctype)


@pytest.mark.parametrize("document", [rdf_xml, edge_to])
def test_xml_expands_its_own_entities_within_bounds_and_no_others(tmp_path, document):
    def read(text, entities):
        return rows_of(write(tmp_path, document(text, f"<!DOCTYPE d [{entities}]>"), "g.xml"))

    assert "mine" in str(read("&e;", '<!ENTITY e "mine">'))
    other = write(tmp_path, "private", "other.txt")
    with pytest.raises(InputError, match="cannot be read as XML"):
        read("&e;", f'<!ENTITY e SYSTEM "{other.as_uri()}">')
    tenfold = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(7))
    with pytest.raises(InputError, match="amplification"):
        read("&e7;", '<!ENTITY e0 "0123456789">' + tenfold)
    assert len(read("unused", '<!ENTITY e0 "0123456789">' + tenfold)) == 1


def test_json_ld_loads_no_context_from_elsewhere(tmp_path):
    context = write(tmp_path, '{"@context": {"p": "urn:p"}}', "context.json")
    document = {"@context": context.as_uri(), "@id": "urn:a", "p": "b"}
    with pytest.raises(InputError, match="opens no other file"):
        read_triples(write(tmp_path, json.dumps(document), "g.jsonld"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.rdf", rdf_xml("x").partition("</r:Description>")[0], "XML.*line 3"),
        ("g.owl", '<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "neither RDF/XML"),
        ("g.json", json.dumps(RECORDS, indent=1)[:-20], "not valid JSON"),
        ("g.json", json.dumps({"edges": RECORDS, "facts": RECORDS}), "Keep one list"),
        ("g.json", json.dumps([*RECORDS, {"head": "a", "relation": "r"}]), "row 7.*no tail"),
        ("g.jsonld", '{"urn:p":' * 5000 + "1" + "}" * 5000, "nested too deeply"),
        ("g.graphml", graphml("<hyperedge/>"), "hyperedges"),
        ("g.rdf", rdf_xml("x").replace('"urn:"', f'"urn:{"x" * 1000}"'), "namespace is longer"),
    ],
    ids=range(8),
)
def test_a_broken_document_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_triples(write(tmp_path, content, name))


def test_the_limit_on_length_is_for_a_row_and_not_for_a_line_of_many(tmp_path):
    rows = [(f"a{i}", "r", "b" * 10_000) for i in range(MAX_LINE // 10_000 + 1)]
    assert rows_of(write(tmp_path, json.dumps(rows), "g.json")) == rows
    long = "b" * MAX_LINE
    for content in (json.dumps([["a", "r", long]]), rdf_xml(long), edge_to(long)):
        with pytest.raises(InputError, match="row 1 is longer than the limit"):
            read_triples(write(tmp_path, content))


def test_prefixes_cannot_swell_a_file_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("reed_jax.io.text.ALLOWANCE", 2**20)
    content = f"@prefix : <urn:{'x' * 10_000}> . :a :p {', '.join([':b'] * 1000)} ."
    with pytest.raises(InputError, match="unpacks to more than"):
        read_triples(write(tmp_path, content, "g.trig"))


LOADS = """
import sys
import reed_jax

def loaded(*prefixes):
    return {name for name in sys.modules if name.startswith(prefixes)}

LATE = ("pyoxigraph", "openpyxl", "pyarrow.parquet")
reed_jax.measure, reed_jax.train, reed_jax.ramp_layer
import reed_jax.io.atomic
writer = {"reed_jax.io.atomic", "reed_jax.io.ownership", "reed_jax.io.versioned"}
assert loaded("reed_jax.io.", "bs4", "xopen", *LATE) <= writer, loaded("reed_jax.io.")
reed_jax.write_table(reed_jax.read_triples([("a", "r", "b")]).frame(), "g.csv")
assert not loaded("bs4", *LATE)
reed_jax.read_triples("g.csv")
assert loaded("bs4") and not loaded(*LATE)
"""


@pytest.mark.slow
def test_a_readers_library_is_loaded_only_for_its_files(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    subprocess.run([sys.executable, "-c", LOADS], cwd=tmp_path, check=True)
