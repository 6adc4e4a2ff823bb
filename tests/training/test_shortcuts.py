"""Each faster way to take a step gives the plain step's result."""

import dataclasses
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import reed_jax
from benchmarks.rounding import rounded_products
from reed_jax import Config, InputError, backends
from reed_jax.training import active
from reed_jax.training.inputs import Batch
from reed_jax.training.loop import train_step
from reed_jax.training.objective import batch_loss
from reed_jax.training.touched import touched_loss
from reed_jax.training.train import start_run
from tests import small
from tests.models.problems import close

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def umls():
    return reed_jax.load_dataset("umls")


def arguments_of(data, config):
    """What `batch_loss` takes, with random weights in place of the seed's, which compile slowly."""
    rng = np.random.default_rng(0)
    leaves = reed_jax.network_for(data, config).architecture.leaves
    run = start_run(data, config, weights={x.name: rng.normal(0, 0.5, x.shape) for x in leaves})
    return run, (run.state.params, run.static, run.arrays, run.traced)


gradient = jax.jit(jax.value_and_grad(batch_loss), static_argnums=1)


def assert_same(actual, expected):
    jax.tree.map(close, actual, expected)


@pytest.mark.parametrize("decoder", ["td", "sm"])
def test_every_layout_gives_the_plain_operations_gradient(umls, decoder, float64):
    results, groups = {}, {}
    for layout in ("plain", "buckets", "tiles"):
        run, arguments = arguments_of(umls, Config(decoder=decoder, dim=3, layout=layout))
        results[layout] = gradient(*arguments, Batch(None, None), KEY)
        groups[layout] = len(getattr(run.arrays.queries.heads.tiling, "groups", ()))
    assert groups["plain"] == 0 and groups["tiles"] == 1 < groups["buckets"]
    assert_same(results["buckets"], results["plain"])
    assert_same(results["tiles"], results["plain"])


@pytest.mark.parametrize("decoder", ["td", "sm"])
def test_skipping_inactive_triples_keeps_the_gradient_on_every_route(umls, decoder, float64):
    _, (params, static, arrays, traced) = arguments_of(
        umls, Config(decoder=decoder, dim=3, layers=1)
    )
    assert static.skips_inactive
    triples = umls.train.triples
    margins = np.diff(jax.jit(reed_jax.scores)(arrays.network, params, triples))[:, 0]
    traced = traced._replace(margin=np.abs(margins).min() / 2)
    capacity = active._capacity(len(triples), umls.num_relations)
    # One triple of each of the first relations takes one tile. The first triple is among them.
    firsts = np.sort(np.unique(triples[:, 1], return_index=True)[1])
    crowd = np.flatnonzero(triples[:, 1] == np.bincount(triples[:, 1]).argmax())[:200]
    for wrong in ([], firsts[:1], firsts[:capacity], firsts[: capacity + 1], crowd, slice(None)):
        labels = margins > 0
        labels[wrong] ^= True
        changed = arrays._replace(labels=labels)
        actual = jax.jit(active.loss_and_gradient)(params, changed, traced)
        assert_same(actual, gradient(params, static, changed, traced, Batch(None, None), KEY))


def test_other_losses_take_the_whole_gradient(umls):
    config = Config(dim=3)
    changes = {"loss": "cross-entropy", "negatives": 1, "dropout": 0.1, "batches": 2}
    changes |= {"cubic_penalty": 0.1, "bound_penalty": 0.1}
    assert active.pays(config, umls.train.size)
    assert not any(active.pays(config.replace(**{k: v}), 10**4) for k, v in changes.items())


SPARSE = Config(dim=4, normalization="none", batches=40, updates="touched", weight_decay=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"layers": 0, "decoder": "complex", "negatives": 3, "cubic_penalty": 0.1},
        {"layers": 0, "decoder": "transe", "negatives": 1},
        {"layers": 2, "decoder": "sm", "negatives": 1, "neighbours": 1},
    ],
    ids=lambda options: options["decoder"],
)
def test_touched_rows_take_the_full_step_and_no_other_row_moves(options, float64):
    run, (_, static, arrays, traced) = arguments_of(small.dataset(), SPARSE.replace(**options))
    whole = dataclasses.replace(static, updates_touched=False)
    step = jax.jit(train_step, static_argnums=0)
    batches = run.next_work()[0]
    first, second = (jax.tree.map(lambda x, i=i: x[i], batches) for i in (0, 1))
    state, _ = step(whole, arrays, traced, run.state, first)  # so that the moments are not zero
    expected, expected_loss = step(whole, arrays, traced, state, second)
    actual, loss = step(static, arrays, traced, state, second)
    close(loss, expected_loss)

    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(0), 1), 1)
    ids = jax.jit(lambda: touched_loss(static, arrays, traced, second, key)[0].ids)()
    touched = np.isin(np.arange(small.ENTITIES), ids)[:, None]
    assert touched.any() and not touched.all() and len(set(ids.tolist())) < len(ids)

    def check(path, actual, expected, before):
        is_table = "entities" in jax.tree_util.keystr(path)
        close(actual, np.where(touched, expected, before) if is_table else expected)

    jax.tree.map_with_path(check, actual, expected, state)


@pytest.mark.parametrize(
    ("changes", "parts", "reason"),
    [
        ({"layers": 1}, {}, "without --neighbours"),
        ({"loss": "one-vs-all"}, {}, "scores every entity"),
        ({"normalization": "clip"}, {}, "scales every row"),
        ({"inputs": "one-hot"}, {}, "trains no table"),
        ({}, {"penalty": lambda network, weights: 0.0}, "may need them all"),
    ],
)
def test_a_step_that_reads_every_row_updates_them_all_and_says_so(changes, parts, reason, caplog):
    config = SPARSE.replace(**{"layers": 0, "epochs": 0, **changes})
    leaves = reed_jax.network_for(small.dataset(), config).architecture.leaves
    zeros = {leaf.name: np.zeros(leaf.shape) for leaf in leaves}
    assert reed_jax.train(small.dataset(), config, weights=zeros, **parts).config.updates == "all"
    assert reason in caplog.text


def test_fit_updates_touched_rows_on_large_graphs_where_it_can():
    data = small.dataset()
    names = data.vocabulary._replace(entities=tuple(map(str, range(300_000))))
    large = dataclasses.replace(data, vocabulary=names)
    assert reed_jax.practical_config(data).updates == "all"
    assert reed_jax.practical_config(large).updates == "touched"
    assert reed_jax.practical_config(large, encoder="r-gcn", neighbours=2).updates == "touched"
    for options in ({"encoder": "r-gcn"}, {"norm": 9}, {"layers": 1}, {"updates": "all"}):
        assert reed_jax.practical_config(large, **options).updates == "all"


def on(monkeypatch, platform, capability=None):
    device = types.SimpleNamespace(
        platform=platform, device_kind="chip", compute_capability=capability
    )
    monkeypatch.setattr(backends, "current_device", lambda: device)


@pytest.mark.parametrize(
    ("platform", "capability", "layout", "native", "for_bfloat16"),
    [
        ("cpu", None, "buckets", "float32", "bfloat16"),
        ("tpu", None, "tiles", "bfloat16", "bfloat16"),
        ("gpu", "9.0", "tiles", "tensorfloat32", "bfloat16"),
        ("gpu", "12.0", "tiles", "tensorfloat32", "bfloat16"),
        ("gpu", "7.5", "tiles", "float32", "float32"),
        ("gpu", "gfx942", "tiles", "float32", "float32"),
    ],
)
def test_each_device_gets_its_layout_and_products(
    platform, capability, layout, native, for_bfloat16, monkeypatch, caplog
):
    on(monkeypatch, platform, capability)
    assert (backends.best_layout(), backends.best_layout("plain")) == (layout, "plain")
    for asked, used in (("native", native), ("bfloat16", for_bfloat16), ("float32", "float32")):
        assert reed_jax.paper_config(small.dataset(), products=asked).products == used
    assert ("has no bfloat16 products" in caplog.text) == (for_bfloat16 == "float32")


def test_without_a_cpu_backend_a_gpu_scores_and_a_tpu_is_refused_before_training(monkeypatch):
    config = Config(layers=0, decoder="distmult", dim=4, epochs=2, thresholds="fitted")
    expected = reed_jax.train(small.dataset(), config).thresholds
    devices = jax.local_devices()

    def local_devices(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return devices

    monkeypatch.setattr(jax, "local_devices", local_devices)
    assert_same(reed_jax.train(small.dataset(), config).thresholds, expected)
    devices = [types.SimpleNamespace(platform="tpu", memory_stats=dict)]
    with pytest.raises(InputError, match="JAX_PLATFORMS=tpu,cpu"):
        reed_jax.train(small.dataset(), config, progress=pytest.fail)


@pytest.mark.slow  # it empties JAX's caches, so later tests compile again
def test_the_emulation_rounds_both_operands_and_the_gradients():
    left, right = np.random.default_rng(0).normal(size=(2, 5, 5)).astype(np.float32)
    product = jax.jit(jax.value_and_grad(lambda a, b: jnp.sum(jnp.sin(a @ b))))

    def short(x):
        return np.asarray(x, jnp.bfloat16).astype(np.float32)

    with rounded_products(7):
        value, slope = product(left, right)
    inner = short(left) @ short(right)
    close(value, np.sin(inner).sum(), 1e-5)
    close(slope, short(np.cos(inner)) @ short(right).T, 1e-5)
    close(product(left, right)[0], np.sin(left @ right).sum(), 1e-5)
