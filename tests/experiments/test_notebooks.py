"""The notebooks can be read as they are stored, install from one setting, and run."""

import importlib.metadata
import importlib.util
import pathlib
import re
import runpy
import shutil
import subprocess

import nbformat
import pytest

ROOT = pathlib.Path(__file__).parents[2]
FOLDER = ROOT / "experiments" / "notebooks"
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "notebooks.py"))
# What each notebook must have shown by its end.
SHOWN = {
    "sweep": r"(?s)unseen.*order term.*image/png.*log10_order_term",
    "own_model": r"(?s)wrong on at most [\d,]+ of the 2,612.*noisy draws.*true unseen error",
    "new_graph": r"(?s)the new graph +[01]\.\d+.*With 95% confidence.*The true error is \d",
}


def _read(name, folder=FOLDER):
    return nbformat.read(folder / f"{name}.ipynb", as_version=4)


def _code(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _shown(notebook):
    outputs = [output for cell in _code(notebook) for output in cell.outputs]
    assert all(output.output_type != "error" for output in outputs)
    return "\n".join(x.get("text") or f"{[*x.data]} {x.data['text/plain']}" for x in outputs)


def test_each_notebook_is_stored_with_the_outputs_of_one_whole_run():
    assert {path.stem for path in FOLDER.glob("*.ipynb")} == set(SHOWN)
    for name, expected in SHOWN.items():
        notebook = _read(name)
        nbformat.validate(notebook)
        cells, shown = _code(notebook), _shown(notebook)
        assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
        assert re.search(expected, shown)
        assert not re.search(r"(?<![\w.])/\w+/", shown), "a path of the machine that ran it"
        assert len(nbformat.writes(notebook)) < 150_000
        assert [x.source for x in cells[:2]] == [x.source for x in _code(_read("sweep"))[:2]]


@pytest.fixture
def install(monkeypatch):
    """Gives a setting to the install cell, where the project is missing. Returns its commands."""
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda x: None if x == "reed_jax" else find(x))
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "0.7.2")

    def run_cell(setting, status=0):
        commands = []

        def pip(command, **_):
            commands.append(command)
            return subprocess.CompletedProcess(command, status, stderr="No such repository")

        monkeypatch.setattr(subprocess, "run", pip)
        exec(f"{setting}\n{_code(_read('sweep'))[1].source}", {})
        return commands

    return run_cell


def test_the_install_cell_says_what_is_missing(install):
    with pytest.raises(SystemExit, match="Set SOURCE"):
        install("SOURCE = ''")
    with pytest.raises(SystemExit, match=r"(?s)could not install \./a\.zip.*No such repository"):
        install("SOURCE = './a.zip'", status=1)


def test_a_stamped_notebook_has_a_badge_and_installs_from_there_beside_its_jax(tmp_path, install):
    folder = shutil.copytree(FOLDER, tmp_path / "notebooks")
    SCRIPT["main"](["stamp", "https://github.com/old/place"], folder)
    SCRIPT["main"](["stamp", "https://github.com/lab/reed.jax.git", "--ref", "v1"], folder)
    for name in SHOWN:
        notebook = _read(name, folder)
        (link,) = re.findall(r"badge\.svg\)\]\((.*)\)", notebook.cells[0].source)
        place = f"lab/reed.jax/blob/v1/experiments/notebooks/{name}.ipynb"
        assert link == f"https://colab.research.google.com/github/{place}"
        assert notebook.cells[2:] == _read(name).cells[2:]
        (command,) = install(notebook.cells[1].source)
        source = "git+https://github.com/lab/reed.jax@v1"
        assert {"pip", "install", source, "jax==0.7.2", "jaxlib==0.7.2"} <= set(command)
    with pytest.raises(SystemExit):
        SCRIPT["main"](["stamp", "lab/reed"], folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHOWN)
def test_a_notebook_runs(name, graph):
    """It trains briefly, and a tiny graph stands in for those that would be downloaded."""
    notebook = _read(name)
    for cell in _code(notebook):
        cell.source = re.sub(r"(?m)^EPOCHS = \d+", "EPOCHS = 2", cell.source)
        cell.source = re.sub(r'"fb237-v1(-ind)?"', repr(graph.as_posix()), cell.source)
        cell.source = cell.source.replace('"query-ramp"', '"query-ramp", layers=1, epochs=1')
    SCRIPT["run"](notebook)
    assert re.search(SHOWN[name], _shown(notebook))
