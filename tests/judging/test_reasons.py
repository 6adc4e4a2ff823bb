"""`explain` and `suspects`."""

import re

import numpy as np
import pandas as pd
import pytest

import reed_jax
from reed_jax import InputError
from reed_jax.io.entity_tables import read_names
from tests.judging.town import QUICK, other_land, town_facts, town_rows
from tests.verbs.world import triples_of, write_csv

TRAINED = {row[:3] for row in town_rows() if row[4] == "train"}


def test_reasons_cite_real_facts_and_true_counts(town):
    true, false = (row[:3] for row in town_rows()[-2:])
    asked = [true, false, ("p0", "spouse", "p5"), ("p0", "spouse", "p1"), ("x", "in", "y")]
    table = reed_jax.explain(town, asked)
    pd.testing.assert_series_equal(table["score"], reed_jax.predict(town, asked)["score"])
    for triple, reasons in zip(asked, table["reasons"], strict=True):
        assert {tuple(fact) for x in reasons for fact in x["facts"]} <= TRAINED - {triple}

    city = next(t for h, r, t in TRAINED if (h, r) == (true[0], "lives"))
    locals_ = {h for h, r, t in TRAINED if (r, t) == ("lives", city)}
    citizens = sum(h in locals_ for h, r, _ in TRAINED if r == "citizen")
    rule = f"Of {citizens} others with (X, lives, {city}) and some (X, citizen, ...), "
    assert f"{rule}{citizens} have (X, citizen, {true[2]})" in table["for"][0]
    assert f"{rule}0 have (X, citizen, {false[2]})" in table["against"][1]
    assert "its reverse is not in the graph" in table["against"][2]
    assert "(p0, spouse, p1)" in table["against"][2]
    assert re.search(r"has \(Y, spouse, X\), it has \(X, spouse, Y\).*p1, spouse", table["for"][3])
    assert not any(reason["facts"] for reason in table["reasons"][4])


def test_what_decided_the_verdict_comes_first(town):
    asked = [row[:3] for row in town_rows()[-40:]] + [("x", "in", "y"), ("p1", "likes", "p2")]
    table = reed_jax.explain(town, asked)
    for score, reasons in zip(table["score"], table["reasons"], strict=True):
        stated = (re.search(r"(?:score by|starts at) (\S+)\.$", x["text"]) for x in reasons)
        terms = [float(match[1]) for match in stated if match]
        assert sum(terms) == pytest.approx(score, abs=0.6)
        assert reasons[0]["text"].endswith(f" {max(terms) if score > 0 else min(terms):+.1f}.")
        assert reasons[0]["side"] == ("for" if score > 0 else "against")
    assert "No labelled triple has the relation likes" in str(table["reasons"].iloc[-1])


def test_the_command_shows_names(town, town_folder, reed, tmp_path):
    asked = write_csv(tmp_path / "asked.csv", [("p0", "spouse", "p1")])
    names = write_csv(tmp_path / "n.csv", [("p0", "=Ann"), ("spouse", "wed to")], ("id", "name"))
    text = reed("explain", town_folder, asked, "--names", names)
    assert text.startswith("(=Ann, wed to, p1): true")
    assert "Facts: (p1, wed to, =Ann)" in text
    (row,) = reed("explain", town_folder, asked, "--names", names, "--json")["explanations"]
    assert ["p1", "spouse", "p0"] in [fact for x in row["reasons"] for fact in x["facts"]]
    reed("explain", town_folder, asked, "--names", names, "--out", "why.csv")
    assert pd.read_csv("why.csv")["head_name"][0] == "'=Ann"
    assert "input" in reed(
        "explain", town_folder, asked, "--names", names, "--out", names, "--overwrite", status=2
    )
    assert "no place" in reed("explain", town_folder, asked, "--out", "why.nt", status=2)


@pytest.mark.parametrize(
    "text",
    [
        "Q1\tParis, France\tcapital\nQ2\tRome\t\n",
        '\ufeffid,name,about\r\nQ1,"Paris, France",capital\r\nQ2 ,Rome,\r\nQ3,Oslo,\r\n',
        "id;about;Name\nQ1;capital;Paris, France\nQ2;;Rome\nQ2;;Roma\n",
        "label;id;about\nParis, France;Q1;capital\nRome;Q2;\n",
        "row;id;name;about\n1;Q1;Paris, France;capital\n2;Q2;Rome;\n",
    ],
)
def test_names_as_people_save_them(tmp_path, text):
    (tmp_path / "names.txt").write_text(text, encoding="utf-8", newline="")
    names = read_names(tmp_path / "names.txt", ["Q1", "Q2"])
    assert names == {"Q1": ["Paris, France", "capital"], "Q2": ["Rome"]}
    with pytest.raises(InputError, match="names none"):
        read_names(tmp_path / "names.txt", ["Q9"])


def test_names_in_a_dictionary():
    names = read_names({"a": "A", "b": ["B", "about"], "c": None, "d": float("nan")}, "abcd")
    assert names == {"a": ["A"], "b": ["B", "about"]}


def test_planted_errors_come_first(reed, tmp_path):
    facts = town_facts(300)
    changed = [fact for fact in facts if fact[1] == "citizen"][::30]
    wrong = [other_land(fact) for fact in changed]
    rows = [(*fact, f"doc{i}") for i, fact in enumerate(wrong + facts) if fact not in changed]
    graph = write_csv(tmp_path / "g.csv", rows + rows[:3], ("head", "relation", "tail", "source"))
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    assert "no guarantee" in reed("suspects", graph, "--out", "s.csv", *flags)
    table = pd.read_csv("s.csv")
    assert sorted(zip(triples_of(table), table["source"], strict=True)) == sorted(
        (row[:3], row[3]) for row in rows
    )
    assert table["score"].is_monotonic_increasing
    assert len(set(triples_of(table[:20])) & set(wrong)) >= 9
    assert table["reasons"][:5].str.startswith("Against: ").all()


def test_too_few_facts_are_refused():
    with pytest.raises(InputError, match="too few"):
        reed_jax.suspects(town_facts(4))


def test_a_sparse_sample_is_doubted_by_its_counts_names_and_columns():
    """No head has two facts, so the graph's rules have nothing to go on."""
    rng = np.random.default_rng(0)
    rows = [(f"who:p{p}", "plays", f"sport:s{p % 3}") for p in range(400)]
    wrong = {
        ("who:a", "plays", "city:oslo"): "the kinds who: and city:",
        ("who:b", "plays", "sport:rare"): "Few other facts",
        ("who:c", "plays", "who:c"): "to itself",
        ("sport:s0", "plays", "who:p0"): "",
    }
    table = pd.DataFrame([*rows, *wrong], columns=["head", "relation", "tail"])
    table["confidence"] = [*rng.uniform(0.5, 1, 398), 0.1, 0.2, *[0.75] * 4]
    first = reed_jax.suspects(table, dim=2, epochs=1)[:5]
    reasons = dict(zip(triples_of(first), first["reasons"], strict=True))
    assert all(words in reasons[triple] for triple, words in wrong.items())
    found = reed_jax.suspects(table, use="confidence", dim=2, epochs=1)[:8]
    reasons = dict(zip(triples_of(found), found["reasons"], strict=True))
    assert reasons[rows[-2]].startswith("Against: Its confidence is 0.1.")
    assert rows[-1] in reasons
