"""Sheets as labellers get them, and as they send them back."""

import shutil

import openpyxl
import pandas as pd
import pytest

import reed_jax
from reed_jax import InputError
from tests.audit.curator import (
    NAMES,
    OUT,
    POOL,
    TRUTH,
    answers,
    auditor,
    fill,
    finish,
    rows_on,
    step,
    triples_of,
)

FIRST = OUT / "round-1.csv"


@pytest.fixture
def done():
    return answers(step().sheet)


def assert_read(status, done):
    labelled = status.triples[status.triples["basis"] == "labelled"]
    assert status.labels_used == len(done)
    assert sorted(triples_of(labelled)) == sorted(triples_of(done[done["label"]]))


def test_a_workbook_is_made_for_labelling():
    odd = pd.DataFrame({"head": ["007", "=1+1", "a\x01_x0001_"], "relation": "r", "tail": "t"})
    pool = odd.assign(page="https://example.org/a?b=1", bad="javascript:x", Confidence=[1, 2, 3])
    status = step(pool, format="xlsx", use="confidence", judge=lambda rows: [0] * 3)
    page = openpyxl.load_workbook(status.next_sheet).active
    *titles, instruction = (cell.value for cell in page[1])
    assert titles == [*NAMES, "label", "page", "bad"]
    assert "true, false or unsure" in instruction
    (choices,) = page.data_validations.dataValidation
    assert (choices.formula1, str(choices.sqref)) == ('"true,false,unsure"', "D2:D4")
    assert (page["E2"].hyperlink.target, page["F2"].hyperlink) == (pool["page"][0], None)
    assert page["A2"].alignment.wrap_text
    assert {cell.data_type for cell in page["A"]} == {"s"}
    assert triples_of(rows_on(status.next_sheet)) == triples_of(odd)
    assert "confidence" in step(out="other", use="confidence", show_used=True).sheet


@pytest.mark.parametrize(
    "name",
    [
        *("Copy of round-1.xlsx", "Ana round-1.xlsx", "round 1.xlsx", "round1_done.tsv"),
        *("round-1.xlsm", "ROUND01.parquet", "from Ana/Round_1.jsonl"),
    ],
)
def test_a_sheet_is_read_under_any_name(done, name):
    path = OUT / name
    path.parent.mkdir(exist_ok=True)
    reed_jax.write_table(done, written := "x" + path.suffix.replace("xlsm", "xlsx"))
    shutil.move(written, path)
    (OUT / "~$round-1.xlsx").write_text("a spreadsheet's lock")
    assert_read(step(), done)


def test_a_file_that_is_not_read_is_named(done):
    reed_jax.write_table(done, OUT / "guesses.csv")
    (OUT / "Ana.ods").write_text("labels")
    (OUT / "notes.txt").write_text("Ask Ana, about row 3.")
    status = step()
    assert status.labels_used == 0
    assert [note.split()[2].rstrip(":") for note in status.notes] == [
        "out/Ana.ods",
        "out/guesses.csv",
    ]
    (OUT / "Ana.ods").rename(OUT / "round-1.ods")
    with pytest.raises(InputError, match="Save it as"):
        step()


def test_a_header_among_the_rows_on_a_second_worksheet(done):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    page, rows = book.create_sheet("mine"), done.astype(str).to_numpy().tolist()
    for row in [*rows[:7], list(done), *rows[7:]]:
        page.append(["note", *row[::-1]])
        for cell in page[page.max_row]:
            cell.data_type = "s"
    book.save(OUT / "round-1.xlsx")
    assert_read(step(), done)


def test_a_sheet_whose_titles_were_lost_says_so(done):
    done.assign(**{"": 1}).iloc[:, ::-1].to_csv(FIRST, header=False, index=False)
    with pytest.raises(InputError, match="titles head, relation, tail and label"):
        step()


def test_labels_in_another_column_are_asked_about(done):
    reed_jax.write_table(done.assign(label=None, Ana=done["label"]), FIRST, overwrite=True)
    with pytest.raises(InputError, match=r"column 'Ana'.*title label"):
        step()
    mended = done.assign(**{"label": None, "label (Ana)": done["label"], "checked": "yes"})
    reed_jax.write_table(mended, FIRST, overwrite=True)
    assert_read(step(), done)


def test_a_column_of_the_candidates_never_gives_labels():
    """A labeller inserts a column, and an option that names its place outlives that sheet."""
    ones = {"pool": POOL.assign(sources=1)[[*NAMES, "sources", "confidence"]]}
    done = answers(step(**ones).sheet)
    done.insert(4, "mine", done["label"])
    reed_jax.write_table(done, FIRST, overwrite=True)
    for columns in ("label=5", "label=5", "label=sources"):
        assert_read(step(**ones, columns=columns, options_for="labelled"), done)
    second = OUT / "round-2.csv"
    second.write_text(second.read_text("utf-8-sig").split("\n", 1)[1], "utf-8-sig")
    with pytest.raises(InputError, match="has no header"):
        step(**ones, columns="label=5", options_for="labelled")


def test_a_negation_column_is_nobodys_label(done):
    with pytest.raises(InputError, match="'negated' seems to hold labels"):
        auditor().step(done[NAMES].assign(negated=False))
    assert "has no column named label" in auditor().step(done[NAMES]).explain()


def test_unsure_is_an_answer_and_label_words_are_remembered(done):
    words = done["label"].map({True: "jep", False: "nix"})
    words[:15] = ["unsure", "?", "I don't know"] * 5
    reed_jax.write_table(done.assign(label=words), FIRST, overwrite=True)
    with pytest.raises(InputError, match=r"row 17: '(jep|nix)' is not a label"):
        step()
    status = step(label_words="jep,nix")
    assert (status.counts["rounds"], status.counts["blank"]) == (1, 15)
    assert finish().labels_used == 100


def test_a_label_that_is_taken_back_is_disputed(done):
    fill(FIRST)
    step()
    fill(FIRST, lambda rows: rows.assign(label="unsure"))
    assert step().counts["disputed"] == 20


def test_rows_that_were_deleted_or_saved_over_come_back():
    second = finish(rounds=1).next_sheet
    drawn = triples_of(rows_on(second))
    shutil.copy(FIRST, second)
    status = step()
    assert triples_of(rows_on(status.next_sheet)) == drawn
    assert "Rows of round 2 that were on no sheet: 20." in status.explain()
    fill(status.next_sheet, lambda rows: rows[:4])
    assert triples_of(rows_on(step().next_sheet)) == drawn[4:]


def test_sheets_may_come_back_sorted_converted_split_or_not_at_all():
    expected = finish(out="other").as_dict()
    sheet = finish(rounds=1).next_sheet
    done = answers(rows_on(sheet))[::-1].assign(comment="seen")
    reed_jax.write_table(done[:12], OUT / "round-2 (Ana).xlsx")
    reed_jax.write_table(done[8:][["label", *NAMES]], OUT / "Round-2-Bo.tsv")
    FIRST.unlink()
    assert finish().as_dict() == expected


def test_rows_that_were_not_drawn_and_disagreements_do_not_count(done):
    other = next(triple for triple in TRUTH if triple not in triples_of(done))
    strays = pd.DataFrame([(*other, True), ("7", "rel", "t0", True)], columns=[*NAMES, "label"])
    doubled = done[:1].assign(label=~done["label"][:1])
    reed_jax.write_table(pd.concat([done, strays, doubled]), FIRST, overwrite=True)
    status = step()
    assert (status.labels_used, status.counts["disputed"]) == (20, 1)
    assert "were not drawn: 2," in status.explain()
    assert not {other, triples_of(done)[0]} & set(triples_of(status.triples))
