"""Nothing is lost or drawn twice, and whatever would void an audit is noticed."""

import itertools
import json
import os
import pathlib
import shutil

import pandas as pd
import pytest

from reed_jax import InputError
from reed_jax.curate.audit import ledger as ledgers
from reed_jax.io.atomic import file_lock
from tests.audit.curator import LEDGER, OUT, POOL, by_confidence, contents, fill, finish, step


def refused(message, *arguments, **options):
    before = contents()
    with pytest.raises(InputError, match=message):
        step(*arguments, **options)
    assert contents() == before


def test_the_ledger_only_grows():
    versions = []
    for rounds in range(4):
        finish(rounds)
        versions.append(LEDGER.read_bytes())
    assert all(b.startswith(a) and b != a for a, b in itertools.pairwise(versions))


class Killed(BaseException):
    pass


def test_a_kill_at_any_write_loses_no_label_and_draws_nothing_twice(monkeypatch):
    fill(finish(rounds=1).next_sheet)
    shutil.copytree(OUT, "start")
    step()
    expected = contents()
    for moment in itertools.count():
        shutil.rmtree(OUT)
        shutil.copytree("start", OUT)
        calls = itertools.count()

        def dying(move, calls=calls, moment=moment):
            def call(*arguments):
                if next(calls) >= moment:  # the dead undo nothing
                    raise Killed
                return move(*arguments)

            return call

        with monkeypatch.context() as patch:
            for name in ("link", "replace", "rename"):
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                step()
                break
            except Killed:
                pass
        step()
        assert contents() == expected
    assert moment > 6


def test_a_sheet_that_was_drawn_stays_drawn_whatever_changes():
    sheet = finish(rounds=1).next_sheet
    drawn = sheet.read_bytes()
    sheet.unlink()
    step(judge=lambda frame: -by_confidence(frame), budget=400, precision=0.6)
    assert sheet.read_bytes() == drawn


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace('"delta":0.05', '"delta":0.5'),
        lambda text: text.replace('"false":[', '"false":[1,', 1),
        lambda text: "".join(x for i, x in enumerate(text.splitlines(True)) if i != 3),
        lambda text: text[:-9],
        lambda text: "",
        lambda text: "[1]\n",
    ],
)
def test_an_edited_ledger_is_refused(change):
    finish(rounds=1)
    LEDGER.write_text(change(LEDGER.read_text()))
    refused("edited|damaged")


def test_a_draw_that_was_edited_and_hashed_again_is_refused():
    step()
    lines, previous = [], ""
    for entry in map(json.loads, LEDGER.read_text().splitlines()):
        del entry["sha256"]
        if entry.get("entry") == "round":
            entry["drawn"].pop()
        previous = ledgers._hash(previous, entry)
        lines.append(json.dumps(entry | {"sha256": previous}))
    LEDGER.write_text("\n".join(lines))
    refused("do not follow from the seed")


def test_a_ledger_that_was_cut_short_or_removed_is_refused():
    finish()
    lines = LEDGER.read_text().splitlines(True)
    for kept in (len(lines) - 1, 4):
        LEDGER.write_text("".join(lines[:kept]))
        refused("cut short")
    LEDGER.unlink()
    refused("second try")


def test_line_endings_do_not_matter_and_a_newer_format_asks_for_an_upgrade():
    expected = finish(out="other").as_dict()
    finish(rounds=1)
    LEDGER.write_bytes(LEDGER.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert finish().as_dict() == expected
    LEDGER.write_text(LEDGER.read_text().replace('"format_version":2', '"format_version":3'))
    refused("Upgrade")


def test_the_pool_the_seed_and_delta_cannot_change():
    first = step()
    refused("not the same", POOL[1:])
    refused("not the same", POOL.replace({"head": {"007": "7"}}))
    refused("--seed 0", seed=1)
    refused("--delta 0.05", delta=0.1)
    assert step(pd.concat([POOL[::-1], POOL[:5]]), seed=None).sheet.equals(first.sheet)


def test_a_second_process_is_noticed_with_or_without_locks():
    step()
    with file_lock(OUT / ".audit.lock"):
        refused("Another process")
    slow, fast = (ledgers.Ledger.read(LEDGER) for _ in range(2))
    for ledger, budget in ((slow, 7), (fast, 8)):
        ledger.set(budget=budget)
    fast.save(LEDGER)
    with pytest.raises(InputError, match="Another process"):
        slow.save(LEDGER)


def test_the_headline_is_the_confidence_that_remains_after_other_tries():
    step(out="never labelled", seed=5)
    assert finish(rounds=2).counts["other_audits"] == 0
    shutil.copytree(OUT, "copy")
    assert finish().headline == finish(out="same").headline
    assert step().headline.startswith("With 95% confidence")
    assert finish(out="copy", precision=0.7).headline.startswith("With 90% confidence")
    shutil.rmtree(OUT)
    status = finish(seed=1, delta=0.01)
    assert (status.headline[:8], status.as_dict()["delta"]) == ("With 89%", 0.11)
    shutil.rmtree(os.environ["REED_STATE"])
    assert step(seed=None).counts["other_audits"] == 2
    page = (OUT / "report.html").read_text(encoding="utf-8")
    assert "With 89% confidence" in page
    assert "95% confidence" not in page


def test_an_audit_that_cannot_count_its_tries_does_not_start(monkeypatch):
    pathlib.Path("file").touch()
    monkeypatch.setenv("REED_STATE", "file")
    with pytest.raises(InputError, match="REED_STATE"):
        step()


def test_no_file_of_anyone_elses_is_replaced():
    OUT.mkdir()
    (OUT / "report.html").write_text("mine")
    with pytest.raises(InputError, match="change --out"):
        step()
    (OUT / "report.html").unlink()
    finish(rounds=1)
    refused("also an input", graph=OUT / "accepted.csv")


def test_a_ledger_of_format_1_gives_the_claim_that_it_gave_and_goes_on():
    stored = pathlib.Path(__file__).parent / "format_1"
    shutil.copytree(stored, OUT)
    old = json.loads((stored / "status.json").read_bytes())
    new = step(budget=None, precision=None).as_dict()
    assert old.keys() - new.keys() == {"format", "format_version", "written_by"}
    for name in (
        "accepted",
        "max_false",
        "certified_precision",
        "labels_used",
        "disputed",
        "blank",
    ):
        assert new[name] == old[name]
    for before, now in zip(old["history"], new["history"], strict=True):
        assert before.items() <= now.items()
    later = finish(budget=260)
    assert later.labels_used + later.counts["blank"] == 260
    assert later.certified_precision == 1 - later.max_false / later.accepted >= 0.85
    assert LEDGER.read_bytes().startswith((stored / "ledger.jsonl").read_bytes())
