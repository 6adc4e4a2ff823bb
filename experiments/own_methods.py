"""Tells whether a method from outside the package still computes what a stored run computed.

A hash of its source would miss a helper module, a constant from a file or a notebook's variable.
So the model is traced, and the resulting program is hashed. Nothing is compiled or run.
"""

import contextlib
import functools
import hashlib
import logging
import uuid
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

import reed_jax
from reed_jax import Config, Dataset, InputError, Network, Weights

_TRIPLES = np.zeros((3, 3), np.int32)


@jax.jit
def _scores_and_gradient(network: Network, weights: Weights, triples: Any, cotangent: Any) -> Any:
    scores, pull_back = jax.vjp(lambda p: reed_jax.scores(network, p, triples), weights.params)
    return scores, pull_back(cotangent)


@jax.jit
def _bound(network: Network, weights: Weights, triples: Any) -> Any:
    """Reads each family's `norm`."""
    return reed_jax.tight_bound(network, weights, triples, 2, 1.0)


def _exported(function: Any, *arguments: Any) -> str:
    """The program's text, without line numbers. Unlike `lower`, it holds every constant array."""
    setting = "jax_traceback_in_locations_limit"
    limit = getattr(jax.config, setting)
    jax.config.update(setting, 0)
    try:
        return jax.export.export(function, platforms=["cpu"])(*arguments).mlir_module()
    finally:
        jax.config.update(setting, limit)


@functools.cache
def _programs(structure: Any, shapes: tuple[jax.ShapeDtypeStruct, ...]) -> bytes:
    """A hash of a network's leaves, their initial laws and its programs. Settings share it."""
    network = jax.tree.unflatten(structure, shapes)
    weights = jax.eval_shape(reed_jax.init_weights, network, jax.random.key(0))
    texts = [repr(network.architecture.leaves)]
    texts.append(_exported(_scores_and_gradient, network, weights, _TRIPLES, np.ones((3, 2))))
    with contextlib.suppress(InputError):  # the method has no margin bound
        texts.append(_exported(_bound, network, weights, _TRIPLES))
    return hashlib.sha256("\0".join(texts).encode()).digest()


def _parts(network: Network) -> list[bytes]:
    """All that a method decides: the programs, and the graph's edges with their weights."""
    arrays, structure = jax.tree.flatten(network)
    shapes = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays)
    edges = [np.asarray(array).tobytes() for array in jax.tree.leaves(network.graph)]
    return [_programs(structure, shapes), *edges]


@functools.cache
def _traced(dataset: Dataset, config: Config) -> str:
    if not _traced.cache_info().currsize:
        jax.clear_caches()  # in a notebook, JAX may hold a method's program from before an edit
    try:
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            parts = _parts(reed_jax.network_for(dataset, config))
    except Exception as error:  # if this is the method's own error, training reports it too
        message = "%s cannot be traced, so no run of it is reused: %s"
        logging.getLogger("reed_jax").warning(message, ", ".join(config.own_methods), error)
        return uuid.uuid4().hex[:16]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def code_of(dataset: Dataset, config: Config) -> str:
    """A hash of what the model computes. If it cannot be traced, one that matches no stored run."""
    return _traced(dataset, config.replace(seed=0, products="float32"))


def forget_traces() -> None:
    """Makes the next `code_of` look at the methods afresh."""
    _traced.cache_clear()
    _programs.cache_clear()


def config_of(row: Mapping[str, Any]) -> Config | None:
    """A stored run's options, or None if it names a method that is not registered here."""
    try:
        return Config(**{name: row[name] for name in Config().as_dict() if name in row})
    except InputError:
        return None
