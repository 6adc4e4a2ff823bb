"""An audit in rounds, as a curator uses it."""

import json

import numpy as np
import pandas as pd
import pytest

import reed_jax
from reed_jax import InputError
from reed_jax.curate.audit.sheets import INSTRUCTION
from reed_jax.curate.cli import main
from tests.audit.curator import (
    NAMES,
    OUT,
    POOL,
    TRUTH,
    answers,
    auditor,
    by_confidence,
    contents,
    fill,
    finish,
    rows_on,
    step,
    triples_of,
)


def certified(status):
    return triples_of(status.triples[status.triples["basis"] == "certified"])


def test_the_command_runs_an_audit_to_its_end(capsys):
    reed_jax.write_table(POOL, "<b>pool.csv")
    command = "audit <b>pool.csv --out out --budget 90 --precision 0.8 --use confidence --seed 0"
    drawn = []
    while True:
        assert main([*command.split(), "--sheet-size", "30", "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        assert report["labels_used"] == len(drawn)
        if report["next_sheet"] is None:
            break
        sheet = rows_on(report["next_sheet"])
        assert list(sheet) == [*NAMES, "label", INSTRUCTION]
        drawn += triples_of(sheet)
        fill(report["next_sheet"])
    assert len(set(drawn)) == len(drawn) == 90
    assert (OUT / "round-1.xlsx").exists()

    rows = rows_on(OUT / "accepted.csv")
    labelled, others = (triples_of(rows[rows["basis"] == x]) for x in ("labelled", "certified"))
    assert sorted(labelled) == sorted(triple for triple in drawn if TRUTH[triple])
    assert not set(others) & set(drawn)
    assert len(set(others)) == report["accepted"] > 90
    assert report["accepted_rows"] == len(rows)
    assert report["certified_precision"] == (len(rows) - report["max_false"]) / len(rows) >= 0.8
    assert np.mean([TRUTH[triple] for triple in others]) >= report["unlabelled_precision"]
    assert report["is_guarantee"] is True
    assert report["history"][-1]["accepted"] == report["accepted"]
    assert (
        json.loads((OUT / "status.json").read_bytes()) | {"out": "out"}
    ).items() >= report.items()

    page = (OUT / "report.html").read_text(encoding="utf-8")
    assert f"of the {len(rows):,} triples in accepted.csv are true" in page
    assert "&lt;b&gt;pool.csv" in page
    assert "<b>" not in page
    for relation, part in rows.groupby("relation"):
        assert f"<td>{relation}</td><td>{len(part)}</td><td>450</td>" in page
        assert f"→ {part['tail'].iloc[-1]}</div></td>" in page


def test_a_step_with_nothing_new_changes_nothing():
    first = finish(rounds=2)
    before = contents()
    assert step().as_dict() == first.as_dict()
    assert contents() == before


def test_labels_from_python_give_the_audit_that_sheets_do():
    expected = finish()
    audit = auditor(POOL[::-1], "other")
    status = audit.step()
    while status.sheet is not None:
        status = audit.step(answers(status.sheet))
    assert status.triples.equals(expected.triples)
    assert status.counts == expected.counts


def test_the_judge_is_shown_the_labels_so_far_and_no_other():
    shown = []
    status = finish(rounds=2, judge=lambda frame: shown.append(frame) or by_confidence(frame))
    labelled = shown[-1].dropna(subset="label")
    sheets = pd.concat([rows_on(OUT / f"round-{n}.csv") for n in (1, 2)])
    assert sorted(triples_of(labelled)) == sorted(triples_of(sheets))
    assert list(labelled["label"]) == [TRUTH[triple] for triple in triples_of(labelled)]
    assert len(labelled) == status.labels_used


def test_the_budget_and_the_precision_may_change_and_are_remembered():
    first = finish()
    assert "raise --budget" in first.explain()
    lower = step(precision=0.7, budget=None)
    assert lower.next_sheet is None
    assert lower.accepted == first.by_precision[-1]["accepted"] >= first.accepted > 0
    assert step(precision=None, budget=None).precision == 0.7
    more = finish(budget=200)
    assert more.labels_used == 200
    assert more.accepted + more.counts["labelled_true"] > len(first.triples)
    assert sum(not TRUTH[triple] for triple in certified(more)) <= more.max_false


def test_a_new_sheet_takes_nothing_from_what_is_certified():
    before = finish()
    waiting = step(budget=300, precision=0.95)
    assert waiting.next_sheet
    assert certified(step(budget=300)) == certified(before)


def test_a_half_empty_sheet_waits_and_blanks_may_be_filled_later():
    sheet = finish(rounds=1).next_sheet
    fill(sheet, lambda frame: frame.assign(label=frame["label"].where(frame.index < 3)))
    waiting = step()
    assert (waiting.next_sheet, waiting.labels_used) == (sheet, 23)
    assert "17 of the last round's 20 rows" in waiting.explain()
    assert step(move_on=True).counts["blank"] == 17
    assert step(move_on=True).counts["blank"] == 17  # and not the new sheet's too
    wary = finish()
    assert wary.labels_used == 83
    fill(sheet)
    complete = step()
    assert (complete.labels_used, complete.counts["blank"]) == (100, 0)
    assert complete.highest_precision > wary.highest_precision


def test_a_corrected_label_counts_as_the_worse_of_the_two():
    before = finish(budget=200)
    for sheet in OUT.glob("round-*"):
        fill(sheet, lambda frame: frame.assign(label=True))
    after = step(budget=200)
    assert after.counts["disputed"] == before.counts["labelled_false"] > 0
    assert after.counts["labelled_true"] == 200
    assert after.accepted <= before.accepted
    assert sum(not TRUTH[triple] for triple in triples_of(after.triples)) <= after.max_false


def test_the_graph_may_change_but_the_pool_is_fixed_at_the_start():
    triples = list(TRUTH)
    assert finish(rounds=1, graph=triples[:50]).counts["candidates"] == 850
    grown = step(graph=triples[20:90])
    assert (grown.counts["candidates"], grown.counts["known_in_pool"]) == (850, 40)
    assert "The last call had --graph" in step().explain()
    assert not set(triples_of(finish().triples)) & set(triples[:50])


@pytest.mark.parametrize("size", [1, 30])
def test_a_pool_smaller_than_the_budget_is_settled(size):
    status = finish(pool=POOL[:size])
    assert "every candidate is certified or was drawn" in status.explain()
    assert {t for t in triples_of(POOL[:size]) if TRUTH[t]} <= set(triples_of(status.triples))


def test_a_target_out_of_reach_accepts_only_what_was_labelled():
    status = finish(precision=0.999)
    assert (status.accepted, status.certified_precision) == (0, None)
    assert set(status.triples["basis"]) == {"labelled"}


def test_pure_noise_certifies_nothing_above_its_own_rate():
    """The real judge, with a column, on labels that are coin tosses."""
    rng = np.random.default_rng(0)
    tosses = dict(zip(TRUTH, rng.random(len(TRUTH)) < 0.5, strict=True))
    audit = auditor(judge=None, use="confidence", budget=200, precision=0.8, sheet_size=70)
    status = audit.step()
    while status.sheet is not None:
        status = audit.step(
            status.sheet.assign(label=[tosses[t] for t in triples_of(status.sheet)])
        )
    assert status.labels_used == 200
    assert status.counts["labelled_true"] < 125
    assert status.accepted == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": POOL}, "nothing to audit"),
        ({"judge": lambda frame: [1.0]}, "one number for each row"),
        ({"judge": None, "use": "confidnce"}, "Did you mean 'confidence'"),
        ({"precision": 95}, "--precision must be"),
    ],
)
def test_bad_input_starts_no_audit(options, message):
    with pytest.raises(InputError, match=message):
        step(**options)
    assert not (OUT / "ledger.jsonl").exists()
