"""Queries a second of RAMP on the query, beside the same model in PyG, in one run.

    python -m benchmarks.query_speed               # needs pip install ".[peers]"
    python -m benchmarks.query_speed --copies 10   # ten times the graph, without PyG

A second is one of CPU time, summed over threads. Finding the frontiers is included, and compiling
is not. No path is left out at a hub.
"""

import argparse
import resource
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import reed_jax
from reed_jax.models.frontier import Frontiers, Pack, Tables, pack_scores

LAYERS, DIM = 5, 16


def lifted(facts: np.ndarray, entities: int, copies: int) -> np.ndarray:
    """Copies of a graph, wired into each other at random. Every degree stays as it was."""
    shifts = np.random.default_rng(0).integers(copies, size=len(facts))
    offsets = (
        np.stack([0 * shifts + i, 0 * shifts, (shifts + i) % copies], 1) for i in range(copies)
    )
    return np.concatenate([facts + entities * offset for offset in offsets])


def rate(run: Callable[[np.ndarray], Any], queries: np.ndarray, warm_up: int) -> float:
    run(queries[:warm_up])
    start = time.process_time()
    run(queries)
    return len(queries) / (time.process_time() - start)


def on_frontiers(network: reed_jax.Network, params: Any, gradient: bool) -> Callable[..., Any]:
    frontiers = Frontiers(network)

    def scores(params: Any, graph: Any, pack: Pack) -> jax.Array:
        return pack_scores(params, graph, pack)[1]

    def loss(params: Any, graph: Any, pack: Pack) -> jax.Array:
        return jnp.sum(jax.nn.logsumexp(scores(params, graph, pack), axis=1))

    step = jax.jit(jax.grad(loss) if gradient else scores)

    def run(queries: np.ndarray) -> Any:
        for pack, _ in frontiers.packs(queries, True, queries[:0]):
            last = jax.block_until_ready(step(params, Tables.of(network), pack))
        return last

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="wn18rr")
    parser.add_argument("--copies", type=int, default=1)
    args = parser.parse_args()
    data = reed_jax.load_dataset(args.dataset)
    facts = lifted(data.train.positives, data.num_entities, args.copies)
    config = reed_jax.Config(
        encoder="query-ramp", layers=LAYERS, dim=DIM, sharing="shared", loss="one-vs-all"
    )
    start = time.process_time()
    network = reed_jax.build_network(
        config, facts, args.copies * data.num_entities, data.num_relations
    )
    print(f"{len(facts):,} facts, counted in {time.process_time() - start:.1f} s")
    params = reed_jax.init_query_ramp(jax.random.key(0), layers=LAYERS, dim=DIM)
    queries = np.random.default_rng(0).permutation(facts)[:256]
    ours = [rate(on_frontiers(network, params, x), queries, len(queries)) for x in (False, True)]
    print(f"reed_jax: {ours[0]:.1f} forward, {ours[1]:.1f} with the gradient")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
    if args.copies > 1:
        return

    from benchmarks.peers.pyg_query import in_pyg

    expected = on_frontiers(network, params, False)(queries[:1])[0]
    for name, is_local, count in (("whole graph", False, 16), ("k_hop_subgraph", True, 64)):
        forward, backward = (in_pyg(network, params, is_local, x) for x in (False, True))
        np.testing.assert_allclose(forward(queries[:1]), expected, atol=1e-3)
        theirs = [rate(run, queries[:count], 2) for run in (forward, backward)]
        print(
            f"PyG, {name}: {theirs[0]:.1f} forward ({ours[0] / theirs[0]:.1f}x), "
            f"{theirs[1]:.1f} with the gradient ({ours[1] / theirs[1]:.1f}x)"
        )


if __name__ == "__main__":
    main()
