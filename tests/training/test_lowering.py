"""Every compiled program lowers for a TPU and for CUDA, by `jax.export`, which needs neither."""

import functools
import importlib
import pkgutil

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

import reed_jax
from reed_jax import Config, TripleModel
from reed_jax.backends import PRECISIONS
from reed_jax.models.paths import carrying_paths
from reed_jax.models.query import phi
from reed_jax.training.inputs import StaticOptions, TracedOptions, batch_stream, training_arrays
from reed_jax.training.loop import init_state, next_batches, run_steps
from reed_jax.training.objective import batch_loss
from reed_jax.training.sharding import ShardedRun
from reed_jax.training.untrained import Untrained
from tests import small
from tests.models.test_own import DISTMULT, KINDS

DATA = reed_jax.resplit(small.dataset(), 3)
# As on a chip. `bfloat16` is a TPU's own kind of product.
CONFIG = Config(dim=4, layers=1, epochs=2, layout="tiles", products="bfloat16")
JITTED = type(jax.jit(abs))
ON_THE_HOST = {"reed_jax.bounds.checking"}  # these modules compile only in float64


def exported(jitted, *arguments, **options):
    """The program's text. A TPU has no float64, though lowering lets it through."""
    program = jax.export.export(jitted, platforms=["tpu", "cuda"])(*arguments, **options)
    text = program.mlir_module()
    assert "f64>" not in text
    return text


def lowered(function, *arguments):
    """Arguments go in flat, so that no type needs registering."""
    leaves, structure = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *xs: jax.tree.leaves(function(*structure.unflatten(xs))))
    return exported(flat, *leaves)


@pytest.mark.parametrize(
    "options",
    [
        {"decoder": "td"},
        {"decoder": "sm", "products": "bfloat16", "normalization": "clip", "bound_penalty": 0.1},
        {
            "decoder": "hole",
            "encoder": "compgcn-corr",
            "batches": 2,
            "negatives": 2,
            "dropout": 0.1,
        },
        {"decoder": "transh", "layers": 0, "loss": "one-vs-all", "batches": 2},
        {"decoder": "complex", "neighbours": 2, "batches": 2},
    ],
    ids=lambda options: options["decoder"],
)
def test_the_training_step_lowers(options):
    config, _, _, network = Untrained.of(DATA, Config(dim=4, layout="tiles", **options))
    arrays, static, traced = (
        training_arrays(network, config, DATA.train),
        StaticOptions.of(config),
        TracedOptions.of(config),
    )
    state = jax.eval_shape(lambda: init_state(static, network, traced, None))
    batches = next_batches(batch_stream(DATA.train, config, 0), 1)
    text = lowered(
        functools.partial(run_steps, static, batch_loss), arrays, traced, state, batches, 1
    )
    assert "stablehlo.while" in text
    assert ("bf16" in text) == (config.products == "bfloat16")


@pytest.mark.parametrize(
    "options", [{"decoder": "td"}, {"decoder": "sm", "inputs": "features"}], ids=str
)
def test_the_bound_terms_and_their_gradients_lower(options):
    def terms(weights, network):
        factors = reed_jax.measure_factors(network, weights, 80, 120)
        return (
            reed_jax.log_order_term(factors, 0.5)
            + reed_jax.log_simplified_term(factors)
            + reed_jax.explicit_bound(network, weights, 80, 120, 0.5).log_gap
            + reed_jax.tight_bound(network, weights, DATA.full.triples, 80, 0.5).log_gap
        )

    network, weights = small.model(layers=1, **options)
    assert "stablehlo.scatter" in lowered(jax.value_and_grad(terms), weights, network)


@pytest.mark.parametrize("laid_out", [False, True])
def test_the_public_layers_and_their_gradients_lower(laid_out):
    facts, relations, key = DATA.train.positives, np.eye(small.RELATIONS), jax.random.key(0)
    graph = reed_jax.triples_to_graph(facts, np.ones((small.ENTITIES, 5)))
    layout = reed_jax.lay_out(graph, "tiles") if laid_out else None

    def init():
        layer = reed_jax.init_ramp(key, num_relations=3, entity_dim=5, relation_dim=3, dim=4)
        return layer, reed_jax.init_td(key, 3, 4, 4, 4), reed_jax.init_sm(key, 3, 4)

    def total(params, graph, layout):
        layer, td, sm = params
        graph, rows = reed_jax.ramp_layer(layer, graph, relations, layout=layout)
        scores = reed_jax.td_scores(td, graph.nodes, rows, facts)
        return jnp.sum(scores + reed_jax.sm_scores(sm, graph.nodes, facts))

    assert "stablehlo.scatter" in lowered(jax.grad(total), jax.eval_shape(init), graph, layout)


def test_ramp_on_the_query_and_its_gradient_lower():
    graph = reed_jax.query_graph(DATA.train.positives, small.ENTITIES, small.RELATIONS)
    params = jax.eval_shape(lambda: reed_jax.init_query_ramp(jax.random.key(0), layers=1, dim=4))
    gradient = jax.grad(lambda params, graph: reed_jax.query_scores(params, graph, 0, 1).sum())
    assert "stablehlo.scatter" in lowered(gradient, params, graph)


def test_a_rows_mean_square_is_never_taken_in_bfloat16():
    """XLA's CPU backend aborts on the gradient of such a product."""
    with jax.default_matmul_precision(PRECISIONS["bfloat16"]):
        assert "bf16" not in lowered(jax.grad(lambda x: phi(x).sum()), np.ones((3, 4), np.float32))


class Exporting:
    """Stands in for a jitted function, and exports it for whatever the library calls it with."""

    def __init__(self, jitted):
        self.jitted, self.was_used = jitted, False

    def _export(self, arguments, options):
        self.was_used = True
        is_on_the_host = jax.config.jax_enable_x64
        is_a_part = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arguments))
        if not (is_on_the_host or is_a_part):
            exported(self.jitted, *arguments, **options)

    def __call__(self, *arguments, **options):
        self._export(arguments, options)
        return self.jitted(*arguments, **options)

    def lower(self, *arguments, **options):
        self._export(arguments, options)
        return self.jitted.lower(*arguments, **options)


@pytest.fixture
def programs(monkeypatch):
    """The library's jitted functions by name. They and any that it makes later are `Exporting`."""
    found, names = {}, {}
    for each in pkgutil.walk_packages(reed_jax.__path__, "reed_jax."):
        module = importlib.import_module(each.name)
        for name, value in list(vars(module).items()):
            if isinstance(value, JITTED) and value.__module__ not in ON_THE_HOST:
                names[name] = found.setdefault(id(value), Exporting(value))
                monkeypatch.setattr(module, name, names[name])
    jit = jax.jit
    monkeypatch.setattr(jax, "jit", lambda *given, **options: Exporting(jit(*given, **options)))
    return names


def _train_in_every_way():
    for model in (None, KINDS["linen"]):
        trained = reed_jax.train(DATA, CONFIG.replace(patience=1, monitor="mrr"), model=model)
        reed_jax.measure(trained, draws=1)
        reed_jax.train_on_bound(DATA, CONFIG, model=model)
    practical = reed_jax.practical_config(DATA, dim=4, epochs=1, batches=2, layout="tiles")
    reed_jax.train(DATA, practical.replace(updates="touched"))
    for options in ({}, {"loss": "cross-entropy"}, {"loss": "bound", "bound_prior": "learned"}):
        small_run = {"layers": 1, "dim": 4, "epochs": 1, "batches": 2, "products": "bfloat16"}
        config = reed_jax.practical_config(DATA, encoder="query-ramp", **small_run, **options)
        trained = reed_jax.train(DATA, config)
        reed_jax.measure(trained, draws=1)
    list(carrying_paths(trained, DATA.test.triples[:1]))
    reed_jax.train_many(DATA, [CONFIG.replace(seed=seed) for seed in (0, 1)])
    ShardedRun(Untrained.of(DATA, CONFIG), DATA.train, DATA.valid, jax.devices()[:1]).advance()
    reed_jax.certify_split(DATA, CONFIG, reed_jax.CertifyOptions(method="pac-bayes"))


@pytest.mark.slow
def test_every_program_that_the_library_compiles_lowers(programs):
    _train_in_every_way()
    unused = [name for name, program in programs.items() if not program.was_used]
    assert not unused, "Add a call that compiles these to `_train_in_every_way`."


@pytest.mark.slow
def test_a_program_that_runs_here_and_not_on_a_tpu_is_caught(request):
    def apply(params, graph, triples):
        square = jax.lax.stop_gradient(params["E"][:4])
        return DISTMULT.apply(params, graph, triples) + jax.scipy.linalg.schur(square)[0].sum()

    model = TripleModel(DISTMULT.init, apply)
    assert np.isfinite(reed_jax.train(DATA, CONFIG, model=model).history.losses).all()
    request.getfixturevalue("programs")
    with pytest.raises(NotImplementedError, match=r"schur.*tpu"):
        reed_jax.train(DATA, CONFIG, model=model)
