"""Runs packed into one file, and the study's runs that are kept so."""

import gzip
import json
import pathlib
import shutil

import pandas as pd
import pytest

from experiments import report
from experiments.store import Store, as_table
from tests.experiments.sweeps import STORED, folder_of, record, run, unfinished

RESULTS = pathlib.Path(__file__).parents[2] / "results"


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(report, "_FIGURES", [])


def test_packed_runs_are_the_same_runs_and_count_as_done(graph, tmp_path, trained):
    out = shutil.copytree(STORED, tmp_path / "out")
    before = run(graph, out)
    assert report.main([str(out), "--pack"]) == 0
    assert not any(out.glob("runs/*"))
    lines = gzip.decompress((out / "runs.jsonl.gz").read_bytes()).splitlines()
    files = [path.read_bytes() for path in sorted(STORED.glob("runs/*"))]
    assert [json.dumps(json.loads(line)).encode() for line in lines] == files
    pd.testing.assert_frame_equal(run(graph, out), before)
    assert not trained


def test_packing_again_adds_the_new_runs_and_leaves_what_it_cannot_keep(tmp_path):
    store = Store(folder_of([record(seed=0), unfinished("failed", "Lost.", seed=1)], tmp_path))
    store.pack()
    store.write("2", record(seed=2, key="2"))
    (tmp_path / "runs" / "3.json").write_text("{")
    store.pack()
    assert sorted(path.name for path in tmp_path.glob("runs/*")) == ["1.json", "3.json"]
    assert [store.is_done(key) for key in "0123"] == [True, False, True, False]
    assert as_table(store.records())["seed"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "content",
    [b"mine", gzip.compress(b"{}"), gzip.compress(b"[1]")[:-3]],
    ids=["not gzip", "not a run", "cut short"],  # gzip's bytes hold the time
)
def test_a_damaged_pack_is_refused_and_kept(tmp_path, capsys, content):
    (pack := folder_of([record()], tmp_path) / "runs.jsonl.gz").write_bytes(content)
    assert report.main([str(tmp_path), "--pack"]) == 2
    assert f"{pack} is damaged" in capsys.readouterr().err
    assert pack.read_bytes() == content


def test_the_studys_runs_give_the_figures_in_the_manual():
    runs = as_table(Store(RESULTS / "paper").records())
    summed = runs.query("dataset == 'umls-43' and aggregator == 'sum' and decoder == 'sm'")
    errors = summed["generalization_error"] * 1000
    manual = (RESULTS.parent / "docs" / "results.md").read_text(encoding="utf-8")
    assert f"{errors.mean():.1f}±{errors.std():.1f}" in manual
