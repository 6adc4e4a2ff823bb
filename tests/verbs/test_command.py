import dataclasses
import os
import subprocess
import sys
import typing

import jax
import pytest

import reed_jax
from reed_jax import CertifyOptions, Config, ReadOptions, SplitOptions
from reed_jax.options import audit, keywords, run_command, verbs
from reed_jax.options.audit import RoundsOptions
from reed_jax.options.judge import FitJudgeOptions, JudgeOptions
from tests.verbs.world import TINY_FLAGS, TRIPLES, triples_of, with_labels, write_csv

HELP = """
import contextlib, runpy, sys
for verb in ([], ["fit"], ["certify"]):
    sys.argv = ["reed", *verb, "--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_module("reed_jax", run_name="__main__")
assert not {"jax", "numpy", "pandas"} & sys.modules.keys()
"""


def test_help_imports_nothing_heavy():
    run = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True)
    assert "--learning-rate" in run.stdout
    assert "--attest-uniform" in run.stdout


def test_inspect_fit_evaluate_export(reed, data, saved, fitted, tmp_path):
    assert reed("inspect", data, "--json")["positives"] == 240
    assert "delimiter: comma" in reed("inspect", data)
    assert "384 training, 48 validation" in reed("fit", data, "--out", "m", *TINY_FLAGS)
    assert reed("fit", data, "--out", "m", "--json", *TINY_FLAGS)["entities"] == 16
    assert reed("evaluate", "m", data, "--json") == reed_jax.evaluate(fitted)
    assert "Scored the test split of world.csv" in reed("evaluate", "m", "--ranking")
    assert reed("export", "m", "--format", "parquet", "--json")["rows"]["entities"] == 16
    assert len(reed_jax.read_triples(tmp_path / "m/export/test.parquet")) == 48


def test_predict_prints_or_writes(reed, saved, fitted, tmp_path):
    rows = [("=1+1", "rival", "007"), ("nobody", "rival", "7")]
    path = write_csv(tmp_path / "new.csv", rows)
    first, second = reed("predict", saved, path, "--json")["predictions"]
    assert first["score"] == reed_jax.predict(fitted, rows)["score"][0]
    assert (second["score"], second["verdict"], second["note"]) == (None, None, "unknown head")
    assert "1 unknown" in reed("predict", saved, path, "--out", "p.tsv")
    assert reed("predict", saved, path) == (tmp_path / "p.tsv").read_text()
    assert triples_of(reed_jax.read_triples("p.tsv").frame()) == rows
    best = reed("predict", saved, "--relation", "rival", "--tail", "NA", "--top", 2, "--json")
    assert [row["rank"] for row in best["completions"]] == [1, 2]


def test_sample_then_certify(reed, tmp_path):
    write_csv(tmp_path / "c.csv", TRIPLES)
    assert "reed certify s.xlsx --candidates c.csv" in reed(
        "sample", "c.csv", "-n", 99, "--out", "s.xlsx"
    )
    write_csv(
        tmp_path / "done.csv", with_labels(triples_of(reed_jax.read_triples("s.xlsx").frame()))
    )
    command = ("certify", "done.csv", "--candidates", "c.csv", "--out", "audit", "--epochs=1")
    report = reed(*command, "--json", "--patience=0", "--thresholds=zero", "--dim=2")
    assert (report["is_guarantee"], report["unlabelled"]) == (True, len(TRIPLES) - 99)
    assert report["certified_unseen_error"] == report["certificate"]["max_errors"] / 381
    assert "95% confidence" in (tmp_path / "audit/certificate.txt").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "VERB"),
        ("fit umls", "--out"),
        ("fit nowhere.csv --out m", "nowhere.csv"),
        ("fit umls --out m --dim 0", "--dim must be at least 1"),
        ("fit umls --out m --epochs 3000000000", "at most 1000000000"),
        ("fit umls --out m --layers 100000000", "at most 256"),
        ("fit umls --out m --epochs 100000 --batches 100000", "2,147,483,647 steps"),
        ("sample umls -n 2000000 --out s.xlsx", "1,048,575 rows"),
        ("sample umls --out s.nt", ".jsonl"),
        ("predict nowhere umls --out p.nt --base graph", "--base"),
        ("evaluate nowhere", "not a saved model"),
        ("predict nowhere", "TRIPLES"),
        ("sample umls --out s.pdf", ".xlsx"),
        ("certify a --candidates b --out c --delta 2", "--delta"),
        ("certify a --candidates b --out c --options-for grph", "'graph'"),
    ],
)
def test_bad_input_is_one_message_and_leaves_nothing(reed, arguments, words, tmp_path):
    message = reed(*arguments.split(), status=2)
    message = message.removeprefix("Reading the data, and compiling the model ...\n")
    assert message.startswith("error: ")
    assert message.count("\n") == 1
    assert words in message
    assert not list(tmp_path.iterdir())


PRINTS = """
import sys
from reed_jax.options import audit, run_command
sys.exit(run_command(lambda: print("\\u6771\\u4eac\\n" * int(sys.argv[1])) or 0))
"""


@pytest.mark.parametrize("lines", [1, 10**6])
def test_a_pipe_gets_utf_8_and_may_close(lines):
    command = [sys.executable, "-c", PRINTS, str(lines)]
    legacy = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output(command, env=legacy).startswith("東京".encode())
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (closed.returncode, closed.stderr) == (141, b"")


def test_running_out_of_memory_is_a_message_and_a_bug_is_not(capsys):
    assert run_command(lambda: len(bytearray(2**60))) == 1
    assert run_command(lambda: jax.numpy.ones((2**25, 2**25)).block_until_ready()) == 1
    assert capsys.readouterr().err.count("error: Ran out of memory") == 2

    def bug():
        raise RuntimeError("a bug")

    with pytest.raises(RuntimeError):
        run_command(bug)


@pytest.mark.parametrize(
    ("named", "kinds"),
    [
        (keywords.FitKeywords, [Config, FitJudgeOptions, ReadOptions, SplitOptions]),
        (keywords.SuspectsKeywords, [JudgeOptions, Config, ReadOptions]),
        (keywords.EvaluateKeywords, [verbs.EvaluateOptions, ReadOptions]),
        (keywords.CompleteKeywords, [verbs.CompleteOptions, ReadOptions]),
        (keywords.SampleKeywords, [audit.SampleOptions, ReadOptions]),
        (
            keywords.CertifyKeywords,
            [audit.AuditOptions, CertifyOptions, JudgeOptions, Config, ReadOptions],
        ),
        (keywords.AuditorKeywords, [RoundsOptions, JudgeOptions, Config, ReadOptions]),
        (keywords.ExportKeywords, [verbs.ExportOptions]),
    ],
)
def test_an_editor_is_shown_every_option(named, kinds):
    fields = {field.name: field.type for kind in kinds for field in dataclasses.fields(kind)}
    assert typing.get_type_hints(named) == fields
