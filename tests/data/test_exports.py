"""The exports of graph tools give the right triples, or a question whose answer does."""

import json
import logging

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reed_jax import inspect, load_dataset, read_triples
from reed_jax.errors import InputError
from tests.data.samples import advised, as_trained_on, rows_of, text, true, write
from tests.data.test_formats import workbook

ABC = [("a", "likes", "b"), ("b", "knows", "c"), ("c", "likes", "b")]
LABELLED = [(*ABC[0], True), (*ABC[1], False), (*ABC[2], True)]


def table(header, pattern, rows=ABC):
    """CSV in which {0}, {1} and {2} are the triple, {i} counts, and {y} is 1, 0, 1."""
    lines = [pattern.format(*row, i=i, y=(i + 1) % 2, n=i % 2) for i, row in enumerate(rows)]
    return "\n".join([header, *lines] if header else lines) + "\n"


CONVENTIONS = {
    "neo4j": table(":START_ID,:END_ID,:TYPE,source,relation", "{0},{2},{1},wiki,x"),
    "neo4j with names": table("who:START_ID(P),target,:TYPE,what:END_ID(P)", "{0},x,{1},{2}"),
    "apoc": '_id,name,_start,_end,_type\n"7","Ann",,,\n' + table("", ",,{0},{2},{1}"),
    "kgx": table("id,subject,subject_label,predicate,object,relation", "e{i},{0},x,{1},{2},RO:{i}"),
    "gephi": table("Source,Target,Type,Id,Label,Weight", "{0},{2},Directed,{i},{1},1.0"),
    "gephi without labels": table("Source,Target,Type,Label,relation", "{0},{2},Undirected,,{1}"),
    "kgtk": table("id,node1,label,node2,node1;label,relation", "e{i},{0},{1},{2},x,y"),
    "cskg": table("id,node1,relation,node2,node1;label,relation;label", "e{i},{0},{1},{2},x,{1}s"),
    "hetionet": table("source,metaedge,target", "{0},{1},{2}"),
    "a source without a target": table("source,from,relation,to", "wiki,{0},{1},{2}"),
    "src and a source": table("src,rel,dst,source", "{0},{1},{2},wiki"),
    "names beside ids": table("source,source_name,rel,rel_type,target", "{0},Ann,{1},x,{2}"),
    "dates": table("source,relation,target,start,end", "{0},{1},{2},2001,2002"),
    "ids that agree": table("head_id,head,relation,tail_id,tail", "Q{0},{0},{1},Q{2},{2}"),
    "a rule": "S,P,O\n---,---,---\n" + table("", "{0},{1},{2}"),
    "markdown": "| head | relation | tail |\n|:--|---|--:|\n" + table("", "| {0} | {1} | {2} |"),
    "json lines": table("", '{{"tail": "{2}", "head": "{0}", "relation": "{1}", "p": [{i}]}}'),
    "apoc json": '{"type": "node", "id": "0", "labels": ["P"]}\n'
    + table(
        "",
        '{{"type": "relationship", "label": "{1}",'
        ' "start": {{"id": "{0}"}}, "end": {{"id": "{2}"}}}}',
    ),
}


@pytest.mark.parametrize("tool", CONVENTIONS)
def test_a_tools_convention_settles_its_columns(tmp_path, tool):
    assert rows_of(write(tmp_path, CONVENTIONS[tool])) == ABC


FLIPPED = [(*row[:3], not row[3]) for row in LABELLED]
MANY = [(f"e{i}", "r", f"e{i + 1}") for i in range(600)]
IDS = [("0", "5", "9"), ("1", "5", "8"), ("2", "5", "7")]
# The content, any option given, and what each piece of advice in the message must lead to.
QUESTIONS = {
    "namesakes": (
        table("source_id,source_name,relation,target_id,target_name", "{0},Ann,{1},{2},N{i}"),
        {},
        [true([("Ann", r, f"N{i}") for i, (_, r, _) in enumerate(ABC)]), true(ABC)],
    ),
    "namesakes at two ends": (
        "head_id,head name,rel,tail_id,tail name\nQ1,Ann,r,Q2,Ann\n",
        {},
        [[("Ann", "r", "Ann", True)], [("Q1", "r", "Q2", True)]],
    ),
    "two relations": (
        table("source,relation,predicate,target", "{0},x,{1},{2}"),
        {},
        [true([(h, "x", t) for h, _, t in ABC]), true(ABC)],
    ),
    "type or label": (
        table("source,target,type,label", "{0},{2},edge,{1}"),
        {},
        [true(ABC), true([(h, "edge", t) for h, _, t in ABC])],
    ),
    "two labels": (
        table("head,relation,tail,label,Correct?", "{0},{1},{2},{y},{n}"),
        {},
        [LABELLED, FLIPPED],
    ),
    "unnamed labels": (
        table("head,relation,tail,seen it", "{0},{1},{2},{y}"),
        {},
        [LABELLED, FLIPPED, true(ABC)],
    ),
    "labels that come late": (
        table("head,relation,tail,seen it", "{0},{1},{2},yes", MANY) + "a,r,b,no\n",
        {},
        [
            [*true(MANY), ("a", "r", "b", False)],
            [*[(*row, False) for row in MANY], ("a", "r", "b", True)],
            true([*MANY, ("a", "r", "b")]),
        ],
    ),
    "namesakes with concept ids": (
        "SUBJECT_CUI,SUBJECT_NAME,PREDICATE,OBJECT_CUI,OBJECT_NAME\nC1,cold,r,C2,cold\n",
        {},
        [[("cold", "r", "cold", True)], [("C1", "r", "C2", True)]],
    ),
    "labels beyond the list": (
        table("", "{0},{2},{1},{y}"),
        {"columns": "head,tail,relation"},
        [LABELLED, FLIPPED, true(ABC)],
    ),
    "labels beside named columns": (
        table("A b,C,D,ok", "{0},{1},{2},{y}"),
        {"columns": "A b,C,D"},
        [LABELLED, FLIPPED, true(ABC)],
    ),
    "weights after sorted ids": (
        table("", "{0},{1},{2},0.{i}5", IDS),
        {},
        [true(IDS)],
    ),
    "times and padding": (table("", "{2},{1},{0},0,0", IDS), {}, [true([t[::-1] for t in IDS])]),
    "a confidence": (table("", "{0},{1},{2},0.{i}5,x"), {}, [true(ABC)]),
    "an odd split": (table("head,relation,tail,split", "{0},{1},{2},fold{i}"), {}, [true(ABC)]),
    "an odd negation": (table("head,relation,tail,negated", "{0},{1},{2},by"), {}, [true(ABC)]),
}


@pytest.mark.parametrize("case", QUESTIONS)
def test_each_piece_of_advice_gives_what_it_promises(tmp_path, case):
    content, options, outcomes = QUESTIONS[case]
    path = write(tmp_path, content)
    with pytest.raises(InputError) as question:
        as_trained_on(path, **options)
    assert [as_trained_on(path, **each) for each in advised(str(question.value))] == outcomes


def test_gephis_type_is_never_the_relation(tmp_path):
    path = write(tmp_path, table("Source,Target,Type,Kind", "{0},{2},Directed,{1}"))
    with pytest.raises(InputError, match="--columns relation=Kind"):
        read_triples(path)
    assert rows_of(path, columns="relation=Kind") == ABC


def test_columns_means_what_it_says(tmp_path):
    padded = write(tmp_path, table("", "{0},{1},{2},7,0"))
    assert rows_of(padded, columns="head,relation,tail,_") == ABC
    assert list(read_triples(padded, columns="head,relation,tail,day").extras) == [
        "day",
        "column_5",
    ]
    kgx = write(tmp_path, CONVENTIONS["kgx"])
    assert rows_of(kgx, columns="subject,predicate,object") == ABC
    assert read_triples(kgx, columns="subject,relation,object").names(0) == ("a", "RO:0", "b")


def test_a_negated_row_is_false_and_a_blank_label_stays_blank(tmp_path):
    content = "subject,predicate,object,negated\na,likes,b,\nb,knows,c,True\nc,likes,b,false\n"
    assert rows_of(write(tmp_path, content)) == LABELLED
    assert rows_of(write(tmp_path, content), columns="negated=none") == ABC
    both = "head,relation,tail,label,negated\na,r,b,1,1\na,r,c,1,0\na,r,d,0,0\na,r,e,,1\n"
    assert [row[3] for row in rows_of(write(tmp_path, both))] == [False, True, False, None]


@pytest.mark.parametrize(
    "content",
    [
        table(":START_ID,:TYPE,:END_ID,negated:boolean", "{0},{1},{2},{n}"),
        table("subject,predicate,object,Negation", "{0},{1},{2},{n}").replace("0", "None"),
        table("subject_id,predicate_id,predicate_modifier,object_id", "{0},{1},{n},{2}")
        .replace("1", "Not")
        .replace("0", ""),
        table(
            "",
            '{{"label": "{1}", "start": {{"id": "{0}"}}, "end": {{"id": "{2}"}},'
            ' "properties": {{"negated": {n}}}}}',
        ),
    ],
    ids=["neo4j", "pandas", "sssom", "apoc json"],
)
def test_each_tools_negation_makes_a_row_false(tmp_path, content):
    assert rows_of(write(tmp_path, content)) == LABELLED


def test_a_column_of_counts_is_not_taken_for_labels(tmp_path):
    content = table("head,relation,tail,count", "{0},{1},{2},1", MANY) + "a,r,b,0\na,r,c,2\n"
    assert len(as_trained_on(write(tmp_path, content))) == len(MANY) + 2


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        ("<urn:a> <urn:p> <urn:b> .\n", ".nt"),
        ("# a dump\n<urn:a>\t<urn:p>\t<urn:b>\t<urn:g>\t.\r\n", ".nq"),
        ("@prefix : <urn:> .\n:a :p :b .\n", ".ttl"),
    ],
)
def test_rdf_under_another_name_is_not_cut_into_cells(tmp_path, content, suffix):
    assert rows_of(write(tmp_path, content)) == [("urn:a", "urn:p", "urn:b")]
    assert rows_of(write(tmp_path, content, "g" + suffix)) == [("urn:a", "urn:p", "urn:b")]


def test_one_line_says_which_columns_were_used_and_left(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "reed_jax"):
        read_triples(path := write(tmp_path, CONVENTIONS["gephi"]))
    assert caplog.messages == [
        f"{path}: used 'Source' as head, 'Target' as tail, 'Label' as relation;"
        " left 'Type', 'Id', 'Weight'."
    ]


@pytest.mark.parametrize(
    "content",
    [
        ":START_ID(Person),:END_ID(Film),:TYPE\n1,1,saw\n2,1,saw\n",
        "head_type,head,relation,tail_type,tail\nPerson,1,saw,Film,1\nPerson,2,saw,Film,1\n",
    ],
)
def test_ids_of_two_types_are_noticed_and_can_be_kept_apart(tmp_path, caplog, content):
    path = write(tmp_path, content)
    assert inspect(path)["entities"] == 2
    assert "--typed-names" in caplog.text
    with pytest.raises(InputError, match="--typed-names"):
        load_dataset(path)
    expected = [("Person:1", "saw", "Film:1"), ("Person:2", "saw", "Film:1")]
    assert rows_of(path, typed_names=True) == expected
    with pytest.raises(InputError, match="head_type"):
        read_triples(ABC, typed_names=True)


def test_sparql_results_have_the_names_of_the_same_triples_in_rdf(tmp_path, caplog):
    terms = [
        ("<urn:a>", "<urn:p>", tail) for tail in ("<urn:b>", '"x, \\"y\\""', '"z"@en-GB', "07")
    ]
    lines = "".join("\t".join(row) + "\n" for row in terms)
    expected = rows_of(write(tmp_path, lines.replace("\n", " .\n"), "g.ttl"))
    assert expected[1][2] == '"x, "y""'
    assert rows_of(write(tmp_path, "?drug\t?does\t?what\n" + lines)) == expected
    resaved = text([("?s", "?p", "?o"), *terms], "\t")
    assert rows_of(write(tmp_path, resaved)) == expected
    assert rows_of(write(tmp_path, lines))[0] == terms[0]
    assert "--rdf-terms" in caplog.text
    assert rows_of(write(tmp_path, lines), rdf_terms=True) == expected


def test_a_note_beside_a_row_rides_along(tmp_path):
    rows = [("head", "relation", "tail"), *ABC[:2], (*ABC[2], None, "check this")]
    frame = read_triples(workbook(tmp_path, data=rows)).frame()
    assert frame.iloc[:, 5:].to_dict("list") == {"column_5": ["", "", "check this"]}


def test_a_formula_without_its_value_is_no_name(tmp_path):
    rows = [("head", "relation", "tail", "note"), ("a", "r", "b", "=A2")]
    path = workbook(tmp_path, data=rows)
    assert rows_of(path) == [("a", "r", "b")]
    book = openpyxl.load_workbook(path)
    book["data"]["C2"] = '=A2&"x"'
    book.save(path)
    with pytest.raises(InputError, match=r"row 2: the formula .* no saved value"):
        read_triples(path)


def test_json_lines_keep_their_lines_types_and_late_keys(tmp_path):
    records = [
        {"head": 2**70, "relation": "r", "tail": "007", "label": True},
        {"tail": "b", "relation": "r", "head": "a", "label": None, "by": {"name": "é", "n": [1]}},
    ]
    path = write(tmp_path, "\n\n".join(map(json.dumps, records)), "g.ndjson")
    assert read_triples(path).frame().to_numpy().tolist() == [
        [str(2**70), "r", "007", True, 1, "", ""],
        ["a", "r", "b", pd.NA, 3, "é", "[1]"],
    ]
    assert (
        rows_of(write(tmp_path, "\n".join(["```json", *map(json.dumps, ABC), "```"]), "g.jsonl"))
        == ABC
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"head": "a", "relation": "r"', "not valid JSON"),
        ('{"head": "a", "relation": "r"}', "no tail"),
        ('{"head": "a", "relation": "r", "tail": ["b", "c"]}', "is not a name"),
        ('["a", "r", "b"]', "every record must be an object"),
        ("[" * 10**5, "nested too deeply"),
    ],
    ids=range(5),
)
def test_a_broken_json_line_is_named(tmp_path, line, message):
    first = '{"head": "a", "relation": "r", "tail": "b"}\n'
    with pytest.raises(InputError, match=f"line 2.*{message}"):
        read_triples(write(tmp_path, first + line, "g.jsonl"))


NAMES = st.text("aZ09-{}<>'/éß£½€“", min_size=1, max_size=4)


@given(st.lists(NAMES, min_size=1, max_size=4), st.sampled_from(["utf-8", "cp1252", "utf-16"]))
def test_names_need_not_look_like_prose_to_be_decoded(tmp_path, names, encoding):
    rows = [(f"x{name} y", "r", "b") for name in [*names, "é"]]
    content = text(rows, "\t").encode(encoding)
    if encoding != "cp1252" or content.decode(errors="ignore").isascii():
        assert rows_of(write(tmp_path, content)) == rows


FEATURES = {"a": [1.5, 0], "b": [-2, 0.25], "c": [3, 1e3]}


@pytest.mark.parametrize(
    "content",
    [
        "entity,x,y\nc,3,1e3\nstranger,0,0\na,1.5,0\nb,-2,.25\n",
        "3 2\na 1.5 0\nb -2 0.25\nc 3 1000\n",
        "name;x;y\r\na;1,5;0\r\nb;\N{MINUS SIGN}2;0,25\r\nc;3;1000\r\n",
        ",name,x,y\n0,a,1.5,0\n1,b,-2,0.25\n2,c,3,1000\n",
        "x,y,name\n1.5,0,a\n-2,0.25,b\n3,1000,c\n",
        ",0,1\na,1.5,0\nb,-2,0.25\nc,3,1000\n",
        "".join(json.dumps({"id": name, "vector": x}) + "\n" for name, x in FEATURES.items()),
        json.dumps(FEATURES, indent=1),
        pd.DataFrame(FEATURES).T,
    ],
    ids=range(9),
)
def test_entity_features_follow_the_names(tmp_path, content):
    source = write(tmp_path, content) if isinstance(content, str) else content
    dataset = load_dataset(LABELLED, entity_features=source)
    assert dataset.entity_features.tolist() == list(FEATURES.values())
    assert inspect(ABC, entity_features=source)["entity_features"] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,1\nb,2\n", "no row for 1 of the 3 entities, such as 'c'"),
        ("a,1\nb,2\nc,high\n", "line 3.*'high'"),
        ("a,nan\nb,2\nc,1\n", "line 1.*not finite"),
        ("a,1,2\nb,2\nc,3,4\n", "line 2 has 1 numbers"),
        ("a,1\nb,2\nc,3\na,4\n", "line 4.*two rows"),
        ("a;0,5;1\nb;12.000;1\nc;3;1\n", "line 2.*'12.000'.*decimal comma"),
        (b"a,1\n\x81,3\n", "No option reaches.*UTF-8"),
    ],
)
def test_wrong_entity_features(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(LABELLED, entity_features=write(tmp_path, content))
