"""A researcher's own methods in a sweep, and what happens when their code changes."""

import os
import pathlib
import subprocess
import sys

import pytest
from jax import clear_caches

import reed_jax
from experiments import own_methods, sweep
from experiments.store import Store
from reed_jax.curate import cli
from reed_jax.models import methods
from reed_jax.options import import_methods
from tests.experiments.sweeps import arguments, folder_of, record, run

SOURCE = """
import os
import jax
import numpy as np
from reed_jax.extend import Family, register_aggregator, register_decoder

TABLE = np.linspace(1, 2, 4000)

class Gated(Family):
    def multiply(self, factors, rows):
        scale = jax.numpy.asarray(TABLE)[None, :4] * float(os.environ.get("GATE", 1))
        return rows * factors[None] * scale

    def norm(self, blocks, relations):
        return blocks[self.leaves[0].name] * 2.0

register_decoder("gated", lambda space: Gated(space.vectors("r", 0.5)))
register_aggregator("flat", weights=lambda graph, count: np.full(len(graph.senders), 0.25))
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The path of a module with a decoder and an aggregator, which are unregistered afterwards."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("jax.clear_caches", lambda: None)  # spares the other tests' programs
    (path := tmp_path / "my_methods.py").write_text(SOURCE)
    yield path
    path.write_text("")
    import_methods([str(path)])
    del sys.modules["my_methods"]
    methods.DECODERS.pop("gated", None)


@pytest.fixture
def unbounded(monkeypatch):
    """Spares the compilation of the bounds."""
    monkeypatch.setattr(reed_jax, "measure", lambda *_, **__: {})


def _code(module, graph, source, **options):
    module.write_text(source)
    import_methods([str(module)])
    own_methods.forget_traces()
    config = reed_jax.Config(decoder="gated", dim=4, **{"layers": 0, **options})
    return own_methods.code_of(reed_jax.load_dataset(graph), config)


def test_the_code_follows_what_a_method_computes_and_not_its_text(
    module, graph, monkeypatch, caplog
):
    first = _code(module, graph, SOURCE)
    assert _code(module, graph, "# A comment.\n\n" + SOURCE.replace("scale", "gate")) == first
    edits = [
        ("rows * factors", "rows / factors"),
        ("rows * factors", "jax.lax.stop_gradient(rows) * factors"),
        ("linspace(1, 2", "linspace(1, 3"),
        ("* 2.0", "* 3.0"),
        ('"r", 0.5', '"r", 0.6'),
    ]
    codes = [_code(module, graph, SOURCE.replace(*edit)) for edit in edits]
    monkeypatch.setenv("GATE", "2")
    assert len({first, *codes, _code(module, graph, SOURCE)}) == len(edits) + 2
    assert "cannot be traced" not in caplog.text


def test_the_code_follows_an_aggregators_weights(module, graph):
    sources = [SOURCE, SOURCE, SOURCE.replace("0.25", "0.5")]
    first, same, other = (_code(module, graph, x, layers=1, aggregator="flat") for x in sources)
    assert first == same != other


@pytest.mark.parametrize("line", ["raise TypeError", "jax.debug.callback(id, rows)"])
def test_a_method_that_cannot_be_traced_matches_no_run(module, graph, line):
    source = SOURCE.replace("return rows", f"{line}\n        return rows")
    assert _code(module, graph, source) != _code(module, graph, source)


def test_runs_of_changed_code_are_never_reused_or_reported(
    module, graph, tmp_path, trained, capsys, unbounded
):
    def swept(*options):
        trained.clear()
        table = run(graph, tmp_path, "--import", module, "--decoder", "sm", "gated", *options)
        own = table[table["decoder"] == "gated"]
        return [x.decoder for x in trained], set(own["key"]), "".join(capsys.readouterr())

    _, old, text = swept("--seeds", 0, 1)
    assert "Reused 0 of 4 runs, and trained 4." in text
    Store(tmp_path).pack()

    module.write_text(SOURCE.replace("rows * factors", "-rows * factors"))
    decoders, new, text = swept()
    assert (decoders, len(new), old & new) == (["gated"], 1, set())
    assert "The code of gated has changed" in text and "Reused 1 of 2 runs" in text
    assert {path.stem for path in tmp_path.glob("outdated/*")} == old

    module.write_text(SOURCE)
    decoders, keys, text = swept("--seeds", 0, 1)
    assert (decoders, keys) == ([], old)
    assert "Reused 4 of 4 runs, and trained 0." in text


def test_runs_of_unknown_code_are_set_aside_or_named(module, graph, tmp_path, capsys):
    """Release 0.1.0 stored no `code`."""
    elsewhere = record(decoder="gated", data_fingerprint="0" * 16)
    folder_of([record(decoder="gated"), elsewhere], tmp_path)
    table = run(graph, tmp_path, "--import", module)
    assert table.query("decoder == 'gated'")["key"].tolist() == ["1"]
    assert [path.name for path in tmp_path.glob("outdated/*")] == ["0.json"]
    assert "runs of gated on other data" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("absent.py", None, "absent.py: there is no such file"),
        ("absent", None, "No module named 'absent'"),
        ("broken.py", "x = 1\nx / 0", "broken.py, line 2: ZeroDivisionError"),
        ("typo.py", "x = (", "(typo.py, line 1)"),
        ("json.py", "", "another module is named json. Rename the file"),
    ],
)
def test_a_module_that_cannot_be_imported_is_named(
    graph, tmp_path, monkeypatch, capsys, name, source, words
):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)
    if source is not None:
        (tmp_path / name).write_text(source)
    assert sweep.main(arguments(graph, tmp_path / "out", "--import", name)) == 2
    assert words in capsys.readouterr().err


@pytest.mark.slow
def test_a_global_that_changes_within_a_process_reaches_training(
    module, graph, tmp_path, monkeypatch, unbounded
):
    monkeypatch.setattr("jax.clear_caches", clear_caches)
    import_methods([str(module)])
    run(graph, tmp_path, "--decoder", "gated")
    sys.modules["my_methods"].TABLE = sys.modules["my_methods"].TABLE * 0
    assert run(graph, tmp_path, "--decoder", "gated")["training_error"].tolist() == [1]


@pytest.mark.slow
def test_another_process_reuses_a_run_and_reed_opens_its_model(module, graph, tmp_path, capsys):
    options = ["--import", "my_methods", "--decoder", "gated", "--keep-models"]
    options += ["--layers", 1, "--aggregator", "flat"]
    command = [sys.executable, "-m", "experiments.sweep", *arguments(graph, "out", *options)]
    for trains in (1, 0):
        variables = {"PYTHONHASHSEED": str(trains), "PYTHONPATH": str(pathlib.Path.cwd())}
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        assert f"and trained {trains}." in done.stdout, done.stderr
    (model,) = tmp_path.glob("out/models/*")
    assert cli.main(["evaluate", str(model)]) == 2
    assert cli.main(["evaluate", str(model), "--import", str(module)]) == 0
    assert "accuracy" in capsys.readouterr().out.lower()
