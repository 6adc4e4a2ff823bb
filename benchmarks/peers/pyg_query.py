"""RAMP on the query in PyG, with the same weights: on the whole graph, or near the query's head."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import k_hop_subgraph


class _Messages(MessagePassing):
    def forward(self, H: Tensor, edges: Tensor, factors: Tensor) -> Tensor:
        return self.propagate(edges, x=H, factors=factors)

    def message(self, x_j: Tensor, factors: Tensor) -> Tensor:
        return x_j * factors


def in_pyg(network: Any, params: Any, is_local: bool, gradient: bool) -> Callable[..., Any]:
    """A function of queries [n, 3], which returns the last one's margins."""
    torch.set_num_threads(1)  # more threads only add to the CPU time
    graph, gather = network.graph, _Messages(aggr="add")
    p = {name: torch.tensor(np.asarray(x), requires_grad=gradient) for name, x in params.items()}
    profiles, statistics, weights = (
        torch.tensor(np.asarray(x)) for x in (graph.nodes, graph.globals, graph.edges.weights)
    )
    all_edges = torch.tensor(np.stack([graph.senders, graph.receivers])).long()
    all_kinds = torch.tensor(np.asarray(graph.edges.relations)).long()
    count, layers = len(statistics), len(p["W_r"])

    def describe(q: int) -> Tensor:
        return torch.cat([statistics[q], (statistics[q] @ p["hidden"]).relu()], 1)

    def margins(head: int, q: int) -> Tensor:
        back = (q + count // 2) % count
        on_tail, on_head = describe(q) @ p["profile"], describe(back) @ p["profile"]
        found = profiles @ on_tail[:, :-1].ravel() + profiles[head] @ on_head[:, :-1].ravel()
        found = found + on_tail[q, -1] + on_head[back, -1]
        nodes, edges, kinds, S = torch.arange(len(profiles)), all_edges, all_kinds, weights
        if is_local:
            nodes, edges, _, kept = k_hop_subgraph(
                head, layers, all_edges, relabel_nodes=True, num_nodes=len(profiles)
            )
            kinds, S = all_kinds[kept], weights[kept]
        H = (nodes == head).float()[:, None].expand(-1, p["W"].shape[2])
        for layer, W_r in enumerate(describe(q) @ p["W_r"]):
            received = gather(H, edges, S * W_r.index_select(0, kinds))
            x = H @ p["W"][2 * layer] + received @ p["W"][2 * layer + 1]
            H = H + (x * (x.square().mean(1, keepdim=True) + 0.1).rsqrt()).relu()
        return found.index_add(0, nodes, (H @ p["readout"][:-1]).relu() @ p["readout"][-1])

    def run(queries: np.ndarray) -> Any:
        for head, q, _ in queries.tolist():
            found = margins(head, q)
            if gradient:
                found.logsumexp(0).backward()
        return found.detach().numpy()

    return run
