"""RAMP on the query in the `reed` command and in the sweep."""

import json

import pandas as pd
import pytest

import reed_jax
from experiments import sweep
from reed_jax.curate import cli
from tests.training.test_query_training import SHORT, families, family_rows


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("query") / "model"
    reed_jax.fit(families(), folder, **SHORT)
    return folder


def test_another_graph_is_evaluated_predicted_and_explained(model, tmp_path, capsys):
    rows = family_rows("x", 1)
    rows.to_csv(tmp_path / "other.csv", index=False)
    flags = ["--graph", str(tmp_path / "other.csv"), "--ranking", "--json"]
    assert cli.main(["evaluate", str(model), *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["ranking"]["mrr"] > 0.9 and report["accuracy"] > 0.9

    graph = rows[rows["split"] == "train"].drop(columns="split")
    child, relation, grandparent, _ = rows[rows["split"] == "test"].iloc[-1]
    best = reed_jax.complete(model, graph=graph, head=child, relation=relation, top=1)
    assert best["tail"].tolist() == [grandparent]

    (row,) = reed_jax.explain(model, [(child, relation, grandparent)], graph=graph).to_dict(
        "records"
    )
    parent = graph.query("head == @child and relation == 'parent'")["tail"].item()
    paths = [x["facts"] for x in row["reasons"] if x["side"] == "for" and "A path" in x["text"]]
    assert [[child, "parent", parent], [parent, "parent", grandparent]] in paths
    assert row["score"] == pytest.approx(best["score"][0], abs=1e-3)


def test_it_is_a_source_of_the_judge_and_completes_known_facts(model):
    assert reed_jax.evaluate(model)["parts"]["reed"]["auc"] > 0.95
    child, relation, grandparent, _ = family_rows().query("split == 'train'").iloc[-1]
    best = reed_jax.complete(model, head=child, relation=relation, top=1)
    assert best["tail"].tolist() == [grandparent]
    assert reed_jax.export(model)["entities"].shape == (250, 1)


def test_embeddings_refuse_another_graph():
    options = {"epochs": 5, "dim": 4, "evidence": False}
    with pytest.raises(reed_jax.InputError, match="--encoder query-ramp"):
        reed_jax.predict(reed_jax.fit(families(), **options), [("a", "b", "c")], graph="umls")


@pytest.mark.slow
def test_validation_picks_paths_on_a_sparse_graph(tmp_path):
    fitted = reed_jax.fit(families(), tmp_path / "model", try_query_ramp=True, evidence=False)
    assert fitted.model.config.on_query and reed_jax.rank(fitted.model)["mrr"] > 0.9
    again = reed_jax.fit(families(), tmp_path / "model", try_query_ramp=True, evidence=False)
    assert again.model.history == fitted.model.history


def test_the_sweep_tests_on_a_second_graph(tmp_path):
    family_rows().to_csv(tmp_path / "first.csv", index=False)
    family_rows("x", 1).to_csv(tmp_path / "second.csv", index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SHORT.items()]
    flags += [f"--dataset={tmp_path}/first.csv", f"--test-on={tmp_path}/second.csv"]
    assert sweep.main([*flags, "--seeds=0", f"--out={tmp_path}/runs", "--no-report"]) == 0
    (run,) = pd.read_csv(tmp_path / "runs/results.csv").itertuples()
    assert run.new_graph_mrr > 0.9 and run.test_on == "second.csv"
