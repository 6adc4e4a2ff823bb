"""A sweep's folder across kills, other processes, other data and other releases."""

import contextlib
import errno
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import reed_jax
from experiments import report, sweep
from experiments.store import Store
from reed_jax import CertifyOptions, Config
from tests.experiments.sweeps import STORED, arguments, run, write_graph

# The sweep, saying which seeds it trains.
_WATCHED = """
import sys, reed_jax
from experiments import sweep
train = reed_jax.train
def watched(dataset, config, **options):
    print("trains", config.seed, flush=True)
    return train(dataset, config, **options)
reed_jax.train = watched
sys.exit(sweep.main())
"""


@contextlib.contextmanager
def _other_process(graph, out, *options):
    """Starts a sweep, and yields once it has stored a run."""
    command = [sys.executable, "-c", _WATCHED, *arguments(graph, out, *options)]
    root = pathlib.Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            while not any(out.glob("runs/*.json")):
                assert process.poll() is None
                time.sleep(0.01)
            yield process
        finally:
            process.kill()


def _seeds(configs):
    return [config.seed for config in configs]


@pytest.mark.slow
def test_after_kill_9_the_same_command_does_only_what_is_missing(graph, tmp_path, trained):
    options, out = ("--seeds", *range(6)), tmp_path / "killed"
    whole = run(graph, tmp_path / "whole", *options)
    trained.clear()
    (store := Store(out)).create()
    # Holding the last run's lock keeps the other process from finishing before the kill.
    with store.lock(whole["key"][5]), _other_process(graph, out, *options) as process:
        process.kill()
        assert process.wait() != 0
    (out / "runs" / f"{whole['key'][5]}.partial").write_text('{"format_version": 1, "ro')
    stored = {record["row"]["seed"] for record in store.records()}
    resumed = run(graph, out, *options)
    assert 0 < len(stored) < 6
    assert _seeds(trained) == sorted(set(range(6)) - stored)
    figures = ["key", "expected_loss", "log10_tight_bound"]
    pd.testing.assert_frame_equal(resumed[figures], whole[figures], atol=1e-3)


@pytest.mark.slow
def test_two_processes_on_one_folder_lose_nothing_and_repeat_nothing(graph, tmp_path, trained):
    run(graph, tmp_path / "compiled")
    trained.clear()
    with _other_process(graph, tmp_path, "--seeds", *range(12)) as process:
        run(graph, tmp_path, "--seeds", *range(14))
        lines = process.communicate()[0].splitlines()
    theirs = [int(line.split()[1]) for line in lines if line.startswith("trains")]
    assert process.returncode == 0
    assert sorted(theirs + _seeds(trained)) == list(range(14))
    assert pd.read_csv(tmp_path / "results.csv")["seed"].tolist() == list(range(14))


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_sweep_goes_on_where_there_are_no_locks(graph, tmp_path, monkeypatch, capsys, code):
    def refuse(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    (tmp_path / ".locks").mkdir()
    (tmp_path / ".locks" / "results").touch()  # as a soft lock's dead holder leaves it
    assert run(graph, tmp_path)["status"].tolist() == ["ok"]
    assert capsys.readouterr().err.count("without locks") == 1


def test_more_seeds_extend_a_sweep_and_new_settings_are_new_runs(graph, tmp_path, trained):
    first = run(graph, tmp_path)
    run(graph, tmp_path, "--seeds", 0, 1)
    table = run(graph, tmp_path, "--margin", 0.25)
    assert [(c.seed, c.margin) for c in trained] == [(0, 0.5), (1, 0.5), (0, 0.25)]
    assert len(table) == 3
    assert table.set_index("key")["train_seconds"][first["key"][0]] == first["train_seconds"][0]


def test_one_changed_label_is_new_data_and_a_new_name_is_not(graph, tmp_path, trained, capsys):
    run(graph, tmp_path)
    run(write_graph(tmp_path / "renamed.csv"), tmp_path)
    assert len(trained) == 1
    changed = write_graph(tmp_path / graph.name, flipped=1)
    table = run(graph, tmp_path, "--dataset", graph, changed)
    assert len(trained) == table["data_fingerprint"].nunique() == 2
    printed = capsys.readouterr().out
    assert all(f"[{each[:8]}]" in printed for each in table["data_fingerprint"])
    run(changed, tmp_path)
    current = reed_jax.load_dataset(changed).fingerprint[:8]
    assert set(re.findall(r"\[(\w{8})\]", capsys.readouterr().out)) == {current}


@pytest.mark.parametrize("text", ["", '{"format_version": 1, "ro', "[]", '{"row": {}}'])
def test_a_damaged_run_is_named_and_done_again(graph, tmp_path, trained, capsys, text):
    path = tmp_path / "runs" / f"{run(graph, tmp_path)['key'][0]}.json"
    path.write_text(text)
    assert run(graph, tmp_path)["status"].tolist() == ["ok"]
    assert len(trained) == 2
    assert f"{path} is damaged" in capsys.readouterr().err


def test_a_run_from_a_later_format_is_refused_and_kept(graph, tmp_path, capsys):
    path = tmp_path / "runs" / f"{run(graph, tmp_path)['key'][0]}.json"
    path.write_text(text := json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    assert sweep.main(arguments(graph, tmp_path)) == report.main([str(tmp_path)]) == 2
    assert "has format 99" in capsys.readouterr().err
    assert path.read_text() == text


def test_runs_stored_in_format_1_are_reused_and_reported(graph, tmp_path, trained):
    """Never regenerate stored/: it stands for the folders that users already have."""
    shutil.copytree(STORED, out := tmp_path / "out")
    table = run(graph, out, "--report")
    assert not trained
    assert sorted(table["key"]) == sorted(path.stem for path in STORED.glob("runs/*"))
    page = (out / "report.html").read_text(encoding="utf-8")
    assert f"{np.ceil(1000 * table['certified_unseen_error'].max()) / 1000:.3f}" in page
    assert "With 95% confidence" in page


def test_the_defaults_that_keys_leave_out_have_not_changed():
    """If one changed, a run stored under the old default would be reused for the new one."""
    pinned = json.loads((STORED / "defaults.json").read_text())
    defaults = Config().as_dict() | CertifyOptions().as_dict()
    assert {name: defaults[name] for name in pinned} == pinned


@pytest.mark.parametrize("call", ["os.replace", "pathlib.Path.open"])
def test_tables_that_are_open_in_excel_do_not_end_a_sweep(
    graph, tmp_path, monkeypatch, capsys, trained, call
):
    """On Windows such a file cannot be replaced, and sometimes cannot be read."""
    run(graph, tmp_path)
    real = os.replace if call == "os.replace" else pathlib.Path.open
    held = [tmp_path / "results.csv", tmp_path / "summary.csv"]

    def refuse(*given, **options):
        if any(path in given for path in held):
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(*given, **options)

    capsys.readouterr()
    with monkeypatch.context() as patch:
        patch.setattr(call, refuse)
        assert len(run(graph, tmp_path, "--seeds", 0, 1, 2)) == 1
    said = capsys.readouterr()
    assert [said.err.count(f"{path} is open in another program") for path in held] == [1, 1]
    assert "every run in results.csv" not in said.out
    assert len(run(graph, tmp_path, "--seeds", 0, 1, 2)) == 3
    assert _seeds(trained) == [0, 1, 2]
