"""Each plain operation equals its dense definition, and each tuned one equals the plain one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from reed_jax.ops import EdgeList, LazyRows, Pairs, plain, tuned
from reed_jax.ops.layouts import lay_out_pairs

NODES, RELATIONS = 420, 6
_rng = np.random.default_rng(0)
# One relation is large enough for a bucket of its own, and the last has no pair.
TYPES = _rng.permutation(np.repeat(np.arange(5), [900, 30, 3, 1, 20])).astype(np.int32)
SENDERS, RECEIVERS = _rng.integers(0, NODES, (2, len(TYPES)), np.int32)
ARRAYS = tuple(_rng.normal(size=shape) for shape in [(NODES, 3), (RELATIONS, 3, 4), len(TYPES)])


def multiply(matrix, rows):
    return rows @ matrix


def through(module, pairs, **options):
    """Projects, propagates and pairs, with one module's operations."""

    def run(rows, matrices, weights):
        def send(pairs):
            return module.project(multiply, matrices, rows, pairs)

        edges = EdgeList(pairs, jnp.asarray(RECEIVERS), weights, NODES)
        received = module.propagate(send, edges, **options)
        ends = (send(pairs), LazyRows(received, RECEIVERS))
        return received, module.dots(*ends), module.squared_distances(*ends)

    return run


def derivatives(run):
    """The results, a gradient, and that gradient's derivative in forward mode."""

    def total(*arrays):
        return sum(jnp.sum(jnp.sin(result / 10)) for result in run(*arrays))

    def everything(*arrays):
        directions = tuple(map(jnp.cos, arrays))
        return run(*arrays), jax.jvp(jax.grad(total, (0, 1, 2)), arrays, directions)

    return jax.jit(everything)(*ARRAYS)


def test_the_plain_operations_equal_their_definitions(float64):
    rows, matrices, weights = ARRAYS
    diffusion = np.zeros((RELATIONS, NODES, NODES))
    np.add.at(diffusion, (TYPES, RECEIVERS, SENDERS), weights)
    received = (diffusion @ rows @ matrices).sum(axis=0)
    left, right = (rows @ matrices)[TYPES, SENDERS], received[RECEIVERS]
    expected = (received, (left * right).sum(1), ((left - right) ** 2).sum(1))
    actual = jax.jit(through(plain, Pairs(SENDERS, TYPES)))(*ARRAYS)
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, atol=1e-10), actual, expected)


@pytest.mark.parametrize(
    ("layout", "chunk"), [("buckets", None), ("tiles", None), (None, None), ("buckets", 100)]
)
def test_tuned_operations_equal_the_plain_ones_with_their_derivatives(layout, chunk, float64):
    bare = Pairs(jnp.asarray(SENDERS), jnp.asarray(TYPES))
    pairs = lay_out_pairs(SENDERS, TYPES, layout) if layout else bare
    assert layout != "buckets" or len(pairs.tiling.groups) > 1
    actual = derivatives(through(tuned, pairs, chunk=chunk))
    expected = derivatives(through(plain, bare))
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, atol=1e-9), actual, expected)
