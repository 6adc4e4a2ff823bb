"""Columns get their roles by what they hold, and pasted advice gives the right reading."""

import itertools
import random

import pandas as pd
import pytest

from reed_jax import InputError, read_triples
from tests.data.samples import advised, as_trained_on, rows_of, true, write

TOWNS = [a + b for a in ("Ash", "Elm", "Oak", "Yew") for b in ("ford", "ton", " Bay", "by")]
_PAIRS = random.Random(0).sample(list(itertools.permutations(TOWNS, 2)), 60)
FACTS = [(h, ("near", "trades with", "rules")[i % 3], t) for i, (h, t) in enumerate(_PAIRS)]
GENES = [(f"G{TOWNS.index(h)}0", r, f"G{TOWNS.index(t)}0") for h, r, t in FACTS]
IDS = [(str(TOWNS.index(h)), str(i % 3), str(TOWNS.index(t))) for i, (h, _, t) in enumerate(FACTS)]
CURES = [(f"drug{i % 13}", ("treats", "causes")[i % 2], f"ill{i % 17}") for i in range(60)]


def file(folder, header, pattern, rows):
    """{0}, {1} and {2} are the triple; {i} counts, {p} is a fraction and {n} a large integer."""
    lines = [
        pattern.format(*row, i=i, p=f"0.{i * 37 % 97:02}", n=150 + i * 37 % 800, y=i % 2)
        for i, row in enumerate(rows)
    ]
    return write(folder, "\n".join([header, *lines]).lstrip("\n") + "\n")


def edges(rows):
    return [(head, "linked to", tail) for head, _, tail in rows]


EDGE_LISTS = {
    "two columns": ("", "{0}\t{2}", FACTS),
    "two columns of ids": ("# Directed graph of towns\n# From\tTo", "{0}\t{2}", IDS),
    "spaces and comments": ("% sym unweighted\n% 60 16 16", "{0} {2}", IDS),
    "two kinds of entity": ("", "{0},{2}", CURES),
    "weights": ("", "{0},{2},{p}", FACTS),
    "ids and weights": ("", "{0} {2} {p}", IDS),
    "numbered rows": ("", "{i},{0},{2}", FACTS),
    "named ends": ("from,to", "{0},{2}", FACTS),
    "padding": ("from, to", "{0}, {2}", FACTS),
    "twins the other way round": ("gene2,gene1,score", "{2},{0},{n}", GENES),
    "a title": ("Roads\n\nfrom,to", "{0},{2}", FACTS),
    "ends the other way round": ("target,weight,source", "{2},{p},{0}", FACTS),
    "gephi": ("Source,Target,Type,Id,Label,Weight", "{0},{2},Directed,{i},,1", FACTS),
    "twin titles": ("gene1 gene2 textmining combined_score", "{0} {2} {y}0 {n}", GENES),
    "twin titles of few rows": ("id_a,id_b,score", "{0},{2},{n}", IDS[:2]),
    "unknown titles": ("regulator\tregulated", "{0}\t{2}", GENES),
    "a score of two kinds": ("drug,illness,score", "{0},{2},{p}", CURES),
    "descriptions": ("id,source,target,text", "x{n},{0},{2},It is said that {0} {1} {2}.", FACTS),
    "readable names of two kinds": (
        "item,itemLabel,value,valueLabel",
        "{0},a {0},{2},a {2}",
        CURES,
    ),
    "readable names": ("town,townLabel,twin,twinLabel", "{0},Mr {0},{2},Mr {2}", GENES),
}


@pytest.mark.parametrize("case", EDGE_LISTS)
def test_an_edge_list_is_a_graph_of_one_relation(tmp_path, case):
    rows = EDGE_LISTS[case][2]
    assert rows_of(file(tmp_path, *EDGE_LISTS[case])) == edges(rows)


def test_a_mistyped_weight_changes_nothing(tmp_path):
    path = file(tmp_path, "", "{0},{2},{p}", FACTS)
    path.write_text(path.read_text().replace("0.37", "about 0.4"))
    assert rows_of(path) == edges(FACTS)


def test_edge_lists_in_memory():
    pairs = [row[::2] for row in FACTS]
    frame = pd.DataFrame(pairs, columns=["u", "v"]).assign(weight=0.5)
    assert (
        rows_of(pairs) == rows_of([("source", "target"), *pairs]) == rows_of(frame) == edges(FACTS)
    )


def test_an_edge_lists_label_is_its_truth_or_its_relation(tmp_path):
    path = file(tmp_path, "source,target,label", "{0},{2},{y}", FACTS)
    assert rows_of(path) == [(*row, i % 2 == 1) for i, row in enumerate(edges(FACTS))]
    assert read_triples(path, columns="relation=3").vocabulary.relations == ("0", "1")
    assert rows_of(file(tmp_path, "source,target,label", "{0},{2},{1}", FACTS)) == FACTS
    signs = [("a", "positive", "b"), ("b", "negative", "c")]
    assert rows_of(file(tmp_path, "source,target,label", "{0},{2},{1}", signs)) == signs


def test_the_top_of_a_sorted_file_does_not_mislead(tmp_path):
    rows = [(f"P{i}", "", f"P{j}") for i in range(3) for j in range(600) if i != j]
    assert rows_of(file(tmp_path, "", "{0} {2} {p}", rows)) == edges(rows)


MISPLACED = {
    "relations last": ("", "{0},{2},{1}", FACTS),
    "relations last, in a tiny graph": ("", "{0},{2},{1}", ["arb", "brc", "cqa"]),
    "relations last, among ids": ("", "{0} {2} {1}", IDS),
    "relations last, between two kinds": ("", "{0},{2},{1}", CURES),
    "relations first": ("", "{1},{0},{2}", FACTS),
    "a confidence first": ("", "{p}\t{0}\t{1}\t{2}", FACTS),
    "a row's address first": ("", '/e/{i}\t{1}\t{0}\t{2}\t{{"weight": {p}}}', FACTS),
    "a sentence first": ("", "It is often said that {0} {1} {2}\t{0}\t{1}\t{2}", FACTS),
    "a date first": ("", "2020-01-0{y},{0},{1},{2}", CURES),
    "unknown titles": ("gene a,gene b,how,score", "{0},{2},{1},{n}", GENES),
    "unknown titles in order": ("town,does,whom", "{0},{1},{2}", FACTS),
    "an unknown title for the relation": ("source,target,how,weight", "{0},{2},{1},{p}", FACTS),
    "a title like the head's": ("town,town_role,other", "{0},{1},{2}", FACTS),
    "relations as ids": ("src,dst,etype,weight", "{0},{2},{1},{p}", IDS),
}


@pytest.mark.parametrize("case", MISPLACED)
def test_the_first_advice_gives_the_right_reading(tmp_path, case):
    path = file(tmp_path, *MISPLACED[case])
    with pytest.raises(InputError, match="cannot tell") as question:
        read_triples(path)
    assert as_trained_on(path, **advised(str(question.value))[0]) == true(MISPLACED[case][2])


def test_the_advice_on_the_order_keeps_the_labels(tmp_path):
    path = file(tmp_path, "", "{0},{2},{1},{y}", FACTS)
    with pytest.raises(InputError) as question:
        read_triples(path)
    (options,) = advised(str(question.value))
    assert rows_of(path, **options) == [(*row, i % 2 == 1) for i, row in enumerate(FACTS)]


def test_whole_numbers_may_be_scores_or_relations(tmp_path):
    path = file(tmp_path, "", "{0} {2} {n}", GENES)
    with pytest.raises(InputError) as question:
        read_triples(path, header=False)
    as_relations, as_scores = advised(str(question.value))
    assert rows_of(path, **as_scores) == edges(GENES)
    assert rows_of(path, **as_relations)[0][1] == "150"


@pytest.mark.parametrize("pattern", ["{i},r{y}{1},{2}", "{i} {i}1 {y}", "{0},2020-01-0{y},{2}"])
def test_no_column_of_three_is_dropped_on_a_guess(tmp_path, pattern):
    rows = [(h, f"{r}{i % 4}", t) for i, (h, r, t) in enumerate(FACTS)]
    with pytest.raises(InputError, match="cannot tell"):
        read_triples(file(tmp_path, "", pattern, rows))


def test_an_edges_data_as_networkx_writes_it_is_no_relation(tmp_path):
    path = file(tmp_path, "", "{0} {2} {{'weight': {y}}}", IDS)
    with pytest.raises(InputError) as question:
        read_triples(path)
    assert [rows_of(path, **each) for each in advised(str(question.value))] == [edges(IDS)]


def test_without_a_likely_answer_the_columns_are_shown(tmp_path):
    with pytest.raises(InputError, match="3: 60 values, such as 'c0'") as question:
        read_triples(file(tmp_path, "", "a{i},b{i},c{i},d{i}", FACTS))
    assert not advised(str(question.value))


@pytest.mark.parametrize(
    "pattern", ["{p}: ({0}; {1}; {2})", "('{0}', '{1}', '{2}'),", "<{0}|{1}|{2}>"]
)
def test_brackets_around_triples_never_become_names(tmp_path, pattern):
    with pytest.raises(InputError, match="brackets"):
        read_triples(file(tmp_path, "", pattern, FACTS))


IN_ORDER = {
    "ids": IDS,
    "sorted ids": sorted(IDS),
    "ids of two kinds": [(str(i % 10), str(i % 5), str(10 + i % 11)) for i in range(60)],
    "two kinds": CURES,
    "measurements": [(h, ("area", "height")[i % 2], f"{i}.5") for i, (h, _, _) in enumerate(FACTS)],
    "codes with a point": [(f"{i % 9}.1", "is a", f"{i % 7}.1") for i in range(60)],
    "one tail": [(town, "is a", "town") for town in TOWNS * 2],
    "facts about relations": [*FACTS, ("near", "is a", "relation"), ("rules", "is a", "relation")],
    "a rare first row": [("/m/0x9", "/buried/at", "/m/0y7"), *FACTS],
    "one row": FACTS[:1],
    "tiny, with a year": [("Paris", "capital of", "France"), ("Rome", "founded", "753")],
    "a start and an end": [*FACTS[:3], ("start", "precedes", "end")],
}


@pytest.mark.parametrize("case", IN_ORDER)
def test_ordinary_graphs_open_without_a_word(tmp_path, caplog, case):
    assert rows_of(file(tmp_path, "", "{0}\t{1}\t{2}", IN_ORDER[case])) == IN_ORDER[case]
    assert not caplog.text


def test_a_folders_training_file_settles_the_order_of_the_others(tmp_path):
    odd = [(f"a{i}", f"r{i}", "b") for i in range(30)]
    with pytest.raises(InputError, match="cannot tell"):
        read_triples(file(tmp_path, "", "{0},{1},{2}", odd))
    (tmp_path / "graph.txt").rename(tmp_path / "test.txt")
    file(tmp_path, "", "{0},{1},{2}", FACTS).rename(tmp_path / "train.txt")
    assert rows_of(tmp_path) == true(FACTS + odd)
