"""A row that somebody rejected, or that a spreadsheet failed to fill, never passes for a fact."""

import json

import pandas as pd
import pytest

from reed_jax import InputError, read_triples
from tests.data.samples import HEADER, advised, as_trained_on, rows_of, text, true, write
from tests.data.test_formats import workbook

FACTS = [(f"town {i}", "near", f"town {i + 1}") for i in range(12)]
TRUTH = [i % 3 > 0 for i in range(12)]
REVIEWED = [(*row, truth) for row, truth in zip(FACTS, TRUTH, strict=True)]


def said(yes, no):
    return [yes if truth else no for truth in TRUTH]


def frame(**columns):
    return pd.DataFrame(FACTS, columns=["subject", "predicate", "object"]).assign(**columns)


def first_advice(source):
    with pytest.raises(InputError) as question:
        as_trained_on(source)
    return advised(str(question.value))[0]


@pytest.mark.parametrize(
    "words",
    [
        ("Correct", "Incorrect"),
        ("accept", "reject"),
        ("OK", "wrong"),
        ("✔️", "❌"),
        ("WAHR", "FALSCH"),
        ("positive", "negative"),
        ("['yes']", "['no', 'no']"),
        ("['yes' 'yes']", "[{'user': None, 'value': 'no'}]"),
        ('{"choices": ["Valid"]}', '{"choices": ["Invalid"]}'),
    ],
)
def test_the_usual_words_are_labels_and_under_another_title_a_question(tmp_path, words):
    assert rows_of(write(tmp_path, frame(label=said(*words)).to_csv())) == REVIEWED
    path = write(tmp_path, frame(outcome=said(*words)).to_csv())
    assert as_trained_on(path, **first_advice(path)) == REVIEWED


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".json", ".csv"])
def test_peoples_responses_win_over_a_machines_suggestions(tmp_path, suffix):
    def export(question):
        columns = {
            "status": "completed",
            f"{question}.suggestion": ["no", *["yes"] * 11],
            f"{question}.responses": said(["yes"], ["no"]),
            f"{question}.responses.status": [["submitted"]] * 12,
        }
        table, path = frame(**columns), tmp_path / f"export{suffix}"
        if "json" in suffix:
            table.to_json(path, orient="records", lines=suffix == ".jsonl")
        else:
            table.to_csv(path) if suffix == ".csv" else table.to_parquet(path)
        return path

    assert as_trained_on(export("label")) == REVIEWED
    path = export("holds")
    assert as_trained_on(path, **first_advice(path)) == REVIEWED


def test_a_machine_is_not_advised_even_where_people_accepted_every_row():
    table = frame(model_says=said("yes", "no"), review="yes")
    assert first_advice(table) == {"columns": "label=review"}
    with pytest.raises(InputError, match="by a machine"):
        as_trained_on(table.drop(columns="review"))


def test_annotations_inside_tasks(tmp_path):
    def result(word, **more):
        return {"result": [{"value": {"choices": [word]}, "type": "choices"}], **more}

    tasks = [
        {
            "id": i,
            "predictions": [result("Correct" if i else "Incorrect")],
            "annotations": [result(word, id=i), result("Correct", was_cancelled=True)],
            "data": dict(zip(HEADER, row, strict=False)),
        }
        for i, (row, word) in enumerate(zip(FACTS, said("Correct", "Incorrect"), strict=True))
    ]
    path = write(tmp_path, json.dumps(tasks), "tasks.json")
    assert as_trained_on(path, **first_advice(path)) == REVIEWED


def test_a_row_without_an_agreed_answer_is_unlabelled(caplog):
    answers = [["yes", "no"], [], None, ["yes", "yes"], *[["no"]] * 8]
    assert [row[3] for row in rows_of(frame(label=answers))[:5]] == [None, None, None, True, False]
    assert "no agreed answer" in caplog.text


def test_advice_leaves_out_the_rows_with_a_third_word():
    table = frame(answer=[*said("accept", "reject")[:10], "ignore", "not sure"])
    assert as_trained_on(table, **first_advice(table)) == REVIEWED[:10]


@pytest.mark.parametrize(("title", "mark"), [("note", "rejected"), ("wrong", "x")])
def test_marks_on_the_false_rows_alone(title, mark):
    table = frame(**{title: said("", mark)})
    assert as_trained_on(table, **first_advice(table)) == REVIEWED


@pytest.mark.parametrize(
    "column",
    [
        {"verdict": said("stands", "struck")},
        {"q1": said("factual", "not factual")},
        {"q1": said("relevant", "irrelevant")},
        {"Review status": said("", "needs work")},
        {"verified": False},
        {"isValid": said("A", "B")},
    ],
)
def test_any_other_verdict_gets_a_question(column):
    with pytest.raises(InputError, match="may hold labels"):
        as_trained_on(frame(**column))
    assert as_trained_on(frame(**column), columns="label=none") == true(FACTS)


def test_other_columns_get_none():
    table = frame(
        sex=said("m", "f"),
        annotator=said("ann", "bob"),
        annotation_id=said(1, 2),
        status="completed",
        object_label=said("Ash", "Elm"),
        predicateLabel=said("near", "far"),
        valid_from=said(1990, 2000),
        model=said("small", "large"),
        ways=said("directed", "undirected"),
        pages=said([1, 2], [3]),
    )
    assert as_trained_on(table) == true(FACTS)


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!"])
@pytest.mark.parametrize("place", range(3))
def test_a_spreadsheets_error_is_no_name(tmp_path, error, place):
    rows = [HEADER[:3], FACTS[0], [error if i == place else "a" for i in range(3)]]
    with pytest.raises(InputError, match=f"row 3: {error} is an error"):
        read_triples(workbook(tmp_path, data=rows))
    with pytest.raises(InputError, match=f"line 3: {error} is an error"):
        read_triples(write(tmp_path, text(rows)))


def test_an_error_in_another_column_rides_along(tmp_path):
    rows = [(*HEADER[:3], "page"), ("#1", "r", "b", "#N/A")]
    for path in (workbook(tmp_path, data=rows), write(tmp_path, text(rows))):
        assert rows_of(path) == [("#1", "r", "b")]
