"""All the guarantees in a sweep's folder hold together."""

import json

import numpy as np
import pytest
from scipy import stats

import reed_jax
from experiments import sweep
from reed_jax import extend
from tests.experiments.sweeps import arguments, run

UNIFORM = ("--split", "uniform", "--no-measured-bound")


def test_each_try_gets_less_and_a_resumed_run_keeps_its_share(graph, tmp_path):
    run(graph, tmp_path, *UNIFORM, "--seeds", 0, 1)
    table = run(graph, tmp_path, *UNIFORM, "--seeds", 0, 1, 2, 3, 4)
    assert table["run_delta"].tolist() == pytest.approx([0.05 / 2 / 2] * 2 + [0.05 / 6 / 3] * 3)
    (tmp_path / "runs" / f"{table['key'][0]}.json").unlink()
    again = run(graph, tmp_path, *UNIFORM, "--seeds", 0)
    assert again["run_delta"].tolist() == table["run_delta"].tolist()
    assert len(json.loads((tmp_path / "tries.json").read_text())["tries"]) == 2


def test_the_guarantee_is_the_hypergeometric_bound_at_the_runs_share(graph, tmp_path):
    (row,) = run(graph, tmp_path, *UNIFORM, "--delta", 0.2).itertuples()
    data = reed_jax.load_dataset(graph, split="uniform")
    n, total = data.valid.size, data.unseen.size
    tails = stats.hypergeom.cdf(round(row.validation_error * n), total, np.arange(total + 1), n)
    assert row.validation_unseen_bound == pytest.approx(np.flatnonzero(tails > 0.1).max() / total)


@pytest.mark.parametrize("options", [("--split", "given"), (*UNIFORM, "--thresholds", "fitted")])
def test_validation_triples_that_are_no_hold_out_set_give_no_guarantee(graph, tmp_path, options):
    assert "validation_unseen_bound" not in run(graph, tmp_path, *options)


@pytest.mark.usefixtures("own_registries")
@pytest.mark.parametrize("holds_data", [True, False])
def test_a_method_that_holds_data_gets_no_hold_out_bound(graph, tmp_path, capsys, holds_data):
    data = reed_jax.load_dataset(graph, split="uniform")
    rates = 1.0 + np.bincount(data.valid.positives[:, 0], minlength=data.num_entities)

    def leaky(graph, _):
        return rates[graph.senders]

    def plain(graph, _):
        return np.ones(len(graph.senders))

    extend.register_aggregator("mine", weights=leaky if holds_data else plain)
    table = run(graph, tmp_path, *UNIFORM, "--aggregator", "mine", "--layers", 1)
    assert ("validation_unseen_bound" not in table) == holds_data
    assert ("reads its own arrays" in " ".join(capsys.readouterr().out.split())) == holds_data


def test_a_damaged_count_of_tries_is_refused_and_kept(graph, tmp_path, capsys):
    (tmp_path / "tries.json").write_text("mine")
    assert sweep.main(arguments(graph, tmp_path)) == 2
    assert "tries.json is damaged" in capsys.readouterr().err
    assert (tmp_path / "tries.json").read_text() == "mine"
