"""The notebooks run from top to bottom, at small size."""

import importlib.metadata
import importlib.util
import pathlib
import re
import subprocess
import sys
import types

import nbclient
import nbformat
import pytest

import experiments

FOLDER = pathlib.Path(experiments.__file__).parent / "notebooks"
# What each notebook must have shown by its end.
SHOWN = {
    "first_model": r"With 95% confidence, the model is wrong on at most [\d,]+ of the 2,612",
    "sweep": r"(?s)log10_order_term.*<iframe srcdoc=.*umls.*4 finished",
    "certify_your_graph": r"(?s)With 95% confidence.*False: \d+ of \d{3,}\. Certified: at most \d+",
}


def _read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def _code(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_every_notebook_is_valid_stored_without_outputs_and_installs_alike():
    assert {path.stem for path in FOLDER.glob("*.ipynb")} == set(SHOWN)
    for notebook in map(_read, SHOWN):
        nbformat.validate(notebook)
        assert not any(cell.outputs or cell.execution_count for cell in _code(notebook))
        assert _code(notebook)[0].source == _code(_read("sweep"))[0].source
        assert notebook.metadata["accelerator"] == "TPU"


@pytest.mark.parametrize(("source", "expected"), [("", "./up.whl"), ("git+URL", "git+URL")])
@pytest.mark.parametrize(("version", "upgrades_flax"), [("0.7.2", False), ("0.11.1", True)])
def test_the_install_cell_takes_a_wheel_or_a_url_and_keeps_jax(
    monkeypatch, source, expected, version, upgrades_flax
):
    monkeypatch.setattr(importlib.metadata, "version", lambda _: version)
    commands, find = [], importlib.util.find_spec
    colab = types.SimpleNamespace(files=types.SimpleNamespace(upload=lambda: {"up.whl": b""}))
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    monkeypatch.setattr(importlib.util, "find_spec", lambda x: None if x == "reed_jax" else find(x))
    monkeypatch.setattr(subprocess, "run", lambda command, check: commands.append(command))
    exec(_code(_read("sweep"))[0].source.replace('SOURCE = ""', f"SOURCE = {source!r}"), {})
    (command,) = commands
    assert {"pip", "install", expected, f"jax=={version}"} <= set(command)
    assert any(part.startswith("flax>=") for part in command) == upgrades_flax


@pytest.mark.slow
@pytest.mark.parametrize("name", SHOWN)
def test_a_notebook_runs(name, tmp_path, monkeypatch):
    monkeypatch.setenv("REED_NOTEBOOK_SMALL", "1")
    notebook = nbclient.execute(_read(name), cwd=tmp_path, timeout=600)
    outputs = [output for cell in _code(notebook) for output in cell.outputs]
    texts = [text for x in outputs for text in (x.get("text", ""), *x.get("data", {}).values())]
    assert re.search(SHOWN[name], "\n".join(map(str, texts)))
    assert any("Training" in str(text) for text in texts)
