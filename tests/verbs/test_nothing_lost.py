"""No command replaces its input or another program's file, and a broken write leaves no wreck."""

import errno
import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import reed_jax
from reed_jax import InputError
from reed_jax.io import atomic, writing
from reed_jax.saving.checkpoints import CHECKPOINT
from tests.verbs.test_fit import interrupt
from tests.verbs.world import TINY, TRIPLES, contents, with_labels, write_csv


@pytest.mark.parametrize(
    "theirs",
    [b"", safetensors.numpy.save({"w": np.ones(9)}, {"identity": "gpt", "sha256": "0" * 64})],
    ids=["empty", "weights"],
)
def test_fit_leaves_another_programs_checkpoint_and_lock(data, tmp_path, theirs):
    (tmp_path / CHECKPOINT).write_bytes(theirs)
    (tmp_path / ".lock").write_text("theirs")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="not written by reed_jax"):
        reed_jax.fit(data, tmp_path, **TINY)
    assert contents(tmp_path) == before
    (tmp_path / CHECKPOINT).rename(tmp_path / "moved")
    reed_jax.fit(data, tmp_path, **TINY)
    assert (tmp_path / ".lock").read_text() == "theirs"


def test_a_resumed_fit_has_only_the_leave_that_it_started_with(data, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        reed_jax.fit(data, tmp_path, progress=interrupt, **TINY)
    (tmp_path / "settings.json").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        reed_jax.fit(data, tmp_path, **TINY)
    with pytest.raises(KeyboardInterrupt):
        reed_jax.fit(data, tmp_path, progress=interrupt, overwrite=True, **TINY)
    assert (tmp_path / "settings.json").read_text() == "mine"
    reed_jax.fit(data, tmp_path, **TINY)
    assert reed_jax.load_model(tmp_path).model.config.dim == TINY["dim"]


@pytest.mark.parametrize(
    "command",
    [
        "predict MODEL in/verdicts.csv --out in/../in/verdicts.csv",
        "predict MODEL link.csv --out in/verdicts.csv",
        "predict MODEL in --out in/train.csv",
        "predict MODEL in/verdicts.csv --top 3 --out link.csv",
        "sample link.csv --graph in --out in/train.csv",
        "certify in/verdicts.csv --candidates in/train.csv --out in",
        "certify in/train.csv --candidates link.csv --out in",
        "certify in/train.csv --candidates in/train.csv --graph in/verdicts.csv --out in",
    ],
)
def test_an_input_is_never_replaced(reed, saved, tmp_path, command):
    for name in ("verdicts.csv", "train.csv"):
        write_csv(tmp_path / "in" / name, with_labels(TRIPLES))
    os.link("in/verdicts.csv", "link.csv")
    before = contents(tmp_path / "in")
    arguments = [saved if word == "MODEL" else word for word in command.split()]
    assert "is also an input" in reed(*arguments, "--overwrite", status=2)
    assert contents(tmp_path / "in") == before


@pytest.mark.parametrize("failing", [1, 2])
def test_a_full_disk_leaves_neither_a_sheet_nor_a_record(tmp_path, monkeypatch, failing):
    calls = []

    def fill_up(descriptor):
        calls.append(descriptor)
        if len(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fill_up)
    with pytest.raises(InputError, match="No space"):
        reed_jax.sample(TRIPLES, "s.csv", n=5)
    assert not list(tmp_path.iterdir())


KILLED = """
import os, pathlib, sys
from reed_jax.io.atomic import staged_folder
rename, calls = pathlib.Path.rename, []
def die(source, target):
    calls.append(source)
    return os._exit(9) if len(calls) == int(sys.argv[1]) else rename(source, target)
pathlib.Path.rename = die
with staged_folder(".", ["a", "only old", "b"], overwrite=True) as draft:
    for name in "ab":
        (draft / name).write_text("new")
"""


@pytest.mark.parametrize("moves", [1, 2, 3, 4, 5])
def test_the_next_write_settles_a_killed_one(tmp_path, moves):
    for name in ("a", "only old", "b"):
        (tmp_path / name).write_text("old")
    old = contents(tmp_path)
    assert subprocess.run([sys.executable, "-c", KILLED, str(moves)]).returncode == 9
    assert len(list(tmp_path.glob(".writing-*"))) == 1
    atomic.write_file(tmp_path / "c", b"")
    assert not list(tmp_path.glob(".writing-*"))
    assert contents(tmp_path) == (old if moves <= 3 else {"a": b"new", "b": b"new"}) | {"c": b""}


def test_only_a_dead_writers_draft_is_cleared(tmp_path):
    kept = [".writing-projects/novel.txt", ".writing-00000000-1-00000000/new/a", "b"]
    kept += [".writing-taken_up/old/b", ".writing-taken_up/new/b"]
    for name in [*kept, ".writing-released/new/a"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with atomic.staged_folder(tmp_path, ["c"], overwrite=False) as live:
        (live / "c").touch()
        atomic.write_file(tmp_path / "d", b"")
    files = {path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()}
    assert files == set(map(pathlib.Path, [*kept, "c", "d"]))


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl"])
def test_a_replaced_models_export_is_set_aside(data, saved, tmp_path, kind):
    model = shutil.copytree(saved, tmp_path / "m")
    reed_jax.export(model, model / "export", format=kind)
    before = contents(model / "export")
    with pytest.raises(InputError, match="is an input"):
        reed_jax.fit(model / "export", model, overwrite=True, **TINY)
    reed_jax.fit(data, model, overwrite=True, seed=1, **TINY)
    assert contents(model / "export-of-old-model-1") == before
    (model / "export").mkdir()
    (model / "export/relations.csv").write_text("mine")
    reed_jax.fit(data, model, overwrite=True, **TINY)
    assert contents(model / "export") == {"relations.csv": b"mine"}


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def test_fit_goes_on_where_there_are_no_locks(data, tmp_path, monkeypatch, caplog, code):
    def refuse(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    (tmp_path / ".reed-lock").touch()
    reed_jax.fit(data, tmp_path, **TINY)
    assert "without locks" in caplog.text
    assert reed_jax.load_model(tmp_path).dataset.num_entities == 16


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (TRIPLES, "99 rows"),
        ([("head", "relation", "tail", "x"), ("7", "r", "7", "x" * 40_000)], "cell"),
    ],
)
def test_a_worksheet_too_small_is_refused_before_scoring(fitted, monkeypatch, rows, words):
    monkeypatch.setattr(writing, "_SHEET_ROWS", 100)
    monkeypatch.setattr(reed_jax.Model, "margins", lambda *_: pytest.fail("It was scored."))
    with pytest.raises(InputError, match=words):
        reed_jax.predict(fitted, rows, "p.xlsx")
