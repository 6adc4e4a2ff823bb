"""Options without effect train nothing twice, and options with an effect always train."""

import shutil

import jax
import numpy as np
import pytest

import reed_jax
from experiments.grid import expand
from experiments.twins import identity, idle_options, without_twins
from tests import small
from tests.experiments.sweeps import STORED, run

OTHER_VALUES = {
    "encoder": "wgcn",
    "aggregator": "sum",
    "phi": "tanh",
    "rho": "elu",
    "psi": "relu",
    "graph_share": 0.9,
    "sharing": "basis",
    "bases": 3,
    "blocks": 2,
    "norm": 1.5,
    "sampler": "relation",
    "contrast_weight": 3.0,
    "check_every": 1,
    "initial_scale": 0.5,
    "updates": "touched",
    "max_degree": 2,
    "hide": "pair",
    "counts": False,
    "queries": 3,
}


def _distinct(stored=(), **grid):
    jobs = expand([{"seeds": [0], **grid}], small.dataset(), [None])
    return without_twins(jobs, [identity(job.description) for job in stored])[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"layers": 0, "decoder": "transe", "normalization": "none"},
        {"layers": 0, "decoder": "sm"},
        {"layers": 1, "decoder": "distmult", "encoder": "compgcn-mult", "negatives": 1},
    ],
)
def test_idle_options_change_no_weight_and_no_column(options):
    config = reed_jax.Config(dim=4, epochs=3, learning_rate=0.1, inputs="embedding", **options)
    other = config.replace(**{name: OTHER_VALUES[name] for name in idle_options(config)})
    assert idle_options(other) == idle_options(config)
    first, second = (reed_jax.train(small.dataset(), each) for each in (config, other))
    jax.tree.map(np.testing.assert_array_equal, first.weights, second.weights)
    np.testing.assert_equal(reed_jax.measure(first), reed_jax.measure(second))


@pytest.mark.parametrize(
    ("grid", "count"),
    [
        ({"layers": [0, 1], "aggregator": ["mean", "sum"]}, 3),
        ({"sharing": ["none", "basis"], "bases": [2, 3]}, 3),
        ({"sharing": ["block", "shared"], "blocks": [2, 4]}, 3),
        ({"normalization": ["none", "clip"], "norm": [1, 2]}, 3),
        ({"negatives": [0, 1], "sampler": ["uniform", "mixed"], "contrast_weight": [1, 2]}, 5),
        ({"loss": ["one-vs-all"], "contrast_weight": [1, 2]}, 2),
        ({"patience": [0, 1], "check_every": [1, 2]}, 3),
        ({"decoder": ["hole"], "encoder": ["wgcn", "r-gcn"], "sharing": ["none", "shared"]}, 3),
        ({"loss": ["cross-entropy"], "margin": [0.5, 1]}, 2),  # the empirical loss reads it
    ],
)
def test_only_runs_that_differ_are_planned(grid, count):
    assert len(_distinct(**grid)) == count


def test_a_stored_twin_is_used_and_a_new_seed_joins_it():
    stored = _distinct(layers=[0], aggregator=["sum"])
    jobs = _distinct(stored, layers=[0], aggregator=["mean"], seeds=[0, 1])
    assert [job.config.aggregator for job in jobs] == ["sum", "sum"]
    assert jobs[0].key == stored[0].key


def test_a_run_of_the_last_release_serves_its_twins(graph, tmp_path, trained, capsys):
    out = shutil.copytree(STORED, tmp_path / "out")
    run(graph, out, "--aggregator", "sum", "symmetric", "--bases", 7)
    printed = capsys.readouterr()
    assert not trained
    assert "Without effect in some runs: --aggregator, --bases." in printed.err
    assert "Reused 1 of 1 runs, and trained 0." in printed.out
    assert "1 of the runs are from an earlier release" in printed.out
