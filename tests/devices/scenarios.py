"""Runs in a process of its own, because the number of devices is fixed when JAX starts.

`python -m tests.devices.scenarios NAME...` runs the named checks on all the devices there are.
"""

import os
import sys
import tempfile

import jax
import numpy as np

import reed_jax
from experiments.hosts import join_hosts
from reed_jax import Config
from reed_jax.backends import _enable_x64
from reed_jax.curate import cli
from reed_jax.training.train import start_run
from tests import small
from tests.training.test_lowering import lowered

DATA = small.dataset()
BASE = Config(dim=4, layers=1, epochs=4, learning_rate=0.02, norm=2)
SAMPLED = BASE.replace(
    decoder="complex", inputs="embedding", batches=3, negatives=2, dropout=0.2, loss="cross-entropy"
)


def assert_same(model, config):
    alone = reed_jax.train(DATA, config)
    np.testing.assert_allclose(model.history.losses, alone.history.losses, rtol=1e-9)
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, atol=1e-9), model.weights, alone.weights)


def stacked():
    """Five runs fill four devices unevenly, and the one that diverges harms no other."""
    changes = [
        {"seed": 1},
        {"aggregator": "sum"},
        {"norm": 1e300},
        {"margin": 2},
        {"learning_rate": 0.1},
    ]
    configs = [SAMPLED.replace(**change) for change in changes]
    results = reed_jax.train_many(DATA, configs)
    assert isinstance(results[2], reed_jax.DivergedError)
    for index in (0, 1, 3, 4):
        assert_same(results[index], configs[index])


def sharded_full_batch():
    assert_same(reed_jax.train(DATA, BASE, devices=jax.devices()), BASE)


def sharded_batches():
    run = start_run(DATA, SAMPLED, jax.devices())
    for array in (
        run.state.params["entities"],
        run.arrays.triples,
        run.arrays.network.graph.senders,
    ):
        assert array.addressable_shards[0].data.size * jax.device_count() == array.size
    run.restore(run.snapshot())
    assert_same(run.finish(), SAMPLED)


def sharded_queries():
    """A batch makes three packs, which fill the devices unevenly."""
    config = Config(encoder="query-ramp", layers=1, dim=3, loss="one-vs-all", epochs=2, queries=40)
    assert_same(reed_jax.train(DATA, config, devices=jax.devices()), config)


def sharded_command():
    """`reed fit --shard` saves the model that one device trains."""
    options = ["--dim", "8", "--epochs", "2", "--negatives", "0", "--patience", "0"]
    with tempfile.TemporaryDirectory() as folder:
        assert cli.main(["fit", "umls", "--out", folder, "--shard", *options, "--dim", "6"]) == 2
        assert cli.main(["fit", "umls", "--out", folder, "--shard", *options]) == 0
        saved = reed_jax.load_model(folder)
    alone = reed_jax.train(saved.dataset, saved.model.config)
    np.testing.assert_allclose(saved.model.history.losses, alone.history.losses, rtol=1e-9)


def sharded_neighbourhoods():
    config = SAMPLED.replace(neighbours=2, epochs=40, dropout=0.0)
    losses = reed_jax.train(DATA, config, devices=jax.devices()).history.losses
    assert losses[-1] < 0.7 * losses[0]


@_enable_x64(False)
def lowers():
    from reed_jax.training.loop import run_steps
    from reed_jax.training.side_by_side import stacked_steps

    run = start_run(DATA, SAMPLED, jax.devices())
    arguments = (run.arrays, run.traced, run.state, *run.next_work())
    assert "all_reduce" in lowered(
        lambda *xs: run_steps(run.static, run.objective, *xs), *arguments
    )
    run, mesh = start_run(DATA, SAMPLED), jax.sharding.Mesh(np.array(jax.devices()), ("runs",))
    batches, count = run.next_work()
    each = (run.arrays.network.graph.edges.weights, run.traced, run.state, batches)
    each = jax.tree.map(lambda x: np.stack([x] * 8), each)
    assert "while" in lowered(
        lambda *xs: stacked_steps(run.static, mesh, *xs), run.arrays, count, *each
    )


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    if "JAX_PROCESS_ID" in os.environ:
        join_hosts()
    assert jax.device_count() == 4
    for name in sys.argv[1:]:
        globals()[name]()
