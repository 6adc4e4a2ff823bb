"""This project on JAX's default device: each layout and precision, checked against the CPU."""

from typing import Any

import jax
import numpy as np

import reed_jax
from benchmarks.peers.reed import paper_model, task_of
from benchmarks.peers.timing import Task
from reed_jax import Config, Dataset
from reed_jax.backends import best_layout, current_device, host_device, supported_products

_CHECKED_STEPS = 5
# How far a loss may be from the CPU's: some hundred roundings of each precision's last bit.
_TOLERANCES = {"float32": 1e-4, "tensorfloat32": 5e-3, "bfloat16": 3e-2}


def device_name() -> str:
    return current_device().device_kind


def _relative_error(actual: Any, expected: Any) -> float:
    actual, expected = np.asarray(actual), np.asarray(expected)
    return float(np.max(np.abs(actual - expected)) / np.max(np.abs(expected)))


def _variants(config: Config) -> list[Config]:
    """Each precision in the device's own layout, and each other layout at its own precision."""
    products, own = supported_products(current_device()), best_layout()
    others = [layout for layout in ("buckets", "tiles", "plain") if layout != own]
    return [
        *(config.replace(layout=own, products=each) for each in products),
        *(config.replace(layout=layout, products=products[0]) for layout in others),
    ]


def _timed(dataset: Dataset, config: Config, expected: Any, seconds: float) -> dict[str, Any]:
    first = reed_jax.train(dataset, config).history
    error = _relative_error(first.losses, expected)
    # On a CPU a long run would skip inactive triples, and so compile another program.
    most = 199 if current_device().platform == "cpu" else 2000
    steps = int(np.clip(seconds * config.epochs / first.train_seconds, config.epochs, most))
    timed = reed_jax.train(dataset, config.replace(epochs=steps)).history
    return {
        "ms": 1e3 * timed.train_seconds / steps,
        "compile_seconds": first.compile_seconds,
        "error": error,
        "agrees": error <= _TOLERANCES[config.products],
    }


def steps(
    name: str, decoder: str, dim: int | None, seconds: float
) -> tuple[list[dict[str, Any]], Task]:
    """A row for each variant of the paper's step, and the task that the peers are given."""
    dataset, config = paper_model(name, dim, decoder=decoder, epochs=_CHECKED_STEPS)
    with jax.default_device(host_device()):
        reference = reed_jax.train(dataset, config)
    losses, rows = reference.history.losses, []
    for variant in _variants(config):
        row: dict[str, Any] = {"layout": variant.layout, "products": variant.products}
        try:
            rows.append(row | _timed(dataset, variant, losses, seconds))
        except jax.errors.JaxRuntimeError as error:
            # The plain form holds a matrix for each triple, which a small card has no room for.
            if variant.layout != "plain" or "RESOURCE_EXHAUSTED" not in str(error):
                raise
    return rows, task_of(dataset, reference, losses[-1])


def query_steps(name: str, seconds: float) -> list[dict[str, Any]]:
    """A row for each precision of RAMP on the query, with its practical settings."""
    dataset = reed_jax.load_dataset(name)
    config = reed_jax.practical_config(dataset, encoder="query-ramp")
    config = config.replace(epochs=_CHECKED_STEPS, batches=1, thresholds="zero")
    with jax.default_device(host_device()):
        losses = reed_jax.train(dataset, config).history.losses
    rows = []
    for products in supported_products(current_device()):
        variant = config.replace(products=products)
        cold = reed_jax.train(dataset, variant).history  # its packs are compiled within the steps
        row = _timed(dataset, variant, losses, seconds)
        row["compile_seconds"] = max(0, cold.train_seconds - _CHECKED_STEPS * row["ms"] / 1e3)
        rows.append({"products": products} | row)
    return rows


def functions(name: str, dim: int | None) -> list[dict[str, Any]]:
    """The pure functions on the device, against the same on the CPU."""
    dataset, config = paper_model(name, dim, decoder="sm", layers=1, epochs=0)
    with jax.default_device(host_device()):
        model = reed_jax.train(dataset, config)
    arguments = jax.device_get((model.network, model.weights, dataset.full.triples))

    @jax.jit
    def results(network: Any, weights: Any, triples: jax.Array) -> dict[str, jax.Array]:
        bound = reed_jax.tight_bound(network, weights, triples, dataset.train.size, config.margin)
        return {"scores": reed_jax.scores(network, weights, triples), "tight_bound": bound.log_gap}

    with jax.default_matmul_precision("highest"):
        actual = results(*arguments)
        with jax.default_device(host_device()):
            expected = results(*arguments)
    errors = {key: _relative_error(actual[key], expected[key]) for key in actual}
    limit = _TOLERANCES["float32"]
    return [{"function": k, "error": x, "agrees": x <= limit} for k, x in errors.items()]
