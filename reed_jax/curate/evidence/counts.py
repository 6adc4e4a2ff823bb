"""Evidence from counting: how the relation is used, and how much each end has used it."""

import numpy as np

from reed_jax.curate.evidence.graph import Graph


def _of_end(graph: Graph, entities: np.ndarray, steps: np.ndarray) -> dict[str, np.ndarray]:
    """`steps` lead from `entities` to the other end."""
    degrees, uses = graph.degrees[entities], graph.uses.at(entities, steps)
    edges, users = graph.step_edges[steps], graph.step_users[steps]
    singles = graph.step_singles[steps]
    return {
        "degree": degrees,
        "uses": uses,
        "opposite_uses": graph.uses.at(entities, graph.inverse(steps)),
        "share_of_degree": uses / (degrees + 1),
        "share_of_relation": uses / (edges + 1),
        "functionality": singles / (users + 1),
        # Good and Turing's estimate of the chance that the relation's next fact has a new user.
        "novelty": (singles + 0.5) / (edges + 1),
    }


def counts(graph: Graph, triples: np.ndarray) -> dict[str, np.ndarray]:
    heads, relations, tails = triples.T
    of_heads = _of_end(graph, heads, relations)
    of_tails = _of_end(graph, tails, graph.inverse(relations))
    loops = graph.facts[graph.facts[:, 0] == graph.facts[:, 2], 1]
    loops = np.bincount(loops, minlength=graph.num_relations)[relations]
    is_loop = (heads == tails) & (heads < graph.size - 1)
    return {
        "relation_facts": graph.step_edges[relations],
        "loop": np.where(is_loop, loops / (graph.step_edges[relations] + 1), -1),
        **{f"head_{name}": values for name, values in of_heads.items()},
        **{f"tail_{name}": values for name, values in of_tails.items()},
    }
