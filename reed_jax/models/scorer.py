"""Scores any number of triples in bounded memory."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from reed_jax.backends import QUICK_COMPILATION, in_float64, widened
from reed_jax.checks import check_triples
from reed_jax.errors import InputError
from reed_jax.models.decoders import Decoder, Encoded, End
from reed_jax.models.forward import encode, for_decoder
from reed_jax.models.frontier import Frontiers, Tables, pack_scores
from reed_jax.models.leaves import Weights
from reed_jax.models.network import Network, find_weights
from reed_jax.ops import Queries
from reed_jax.pytrees import Params

EDGE_CHUNK = 2**18
_TRIPLE_CHUNK = 2**15
_KEPT_BYTES = 2**29
_COMPLETION_CELLS = 2**22  # queries times entities


@functools.partial(jax.jit, compiler_options=QUICK_COMPILATION)
def encode_for_decoder(network: Network, weights: Weights) -> Encoded:
    return for_decoder(network, encode(network, weights, chunk=EDGE_CHUNK))


@functools.partial(jax.jit, static_argnums=0, compiler_options=QUICK_COMPILATION)
def margins_of(decoder: Decoder, params: Params, encoded: Encoded, triples: Array) -> Array:
    return decoder.margins(params, encoded, Queries.of(triples))


_completions = jax.jit(
    lambda decoder, *rest: decoder.completions(*rest),
    static_argnums=(0, 5),
    compiler_options=QUICK_COMPILATION,
)


@functools.partial(jax.jit, static_argnums=3, compiler_options=QUICK_COMPILATION)
def _scores_of_pack(params: Params, graph: Any, pack: Any, everyone: bool) -> Array:
    return pack_scores(params, graph, pack)[everyone]


def _pack_margins(params: Params, graph: Any, pack: Any, rows: slice, everyone: bool) -> np.ndarray:
    with jax.default_matmul_precision("highest"):
        return np.array(_scores_of_pack(params, graph, pack, everyone))[: rows.stop - rows.start]


def frontier_margins(network: Network, triples: np.ndarray) -> Callable[[Params], np.ndarray]:
    """RAMP on the query's margins for many weights. Frontiers are kept, up to a limit in bytes."""
    frontiers, kept, size = Frontiers(network), [], 0
    for pack, rows in frontiers.packs(triples, False, triples):
        kept.append((pack, rows))
        size += sum(array.nbytes for array in jax.tree.leaves(pack))
        if size > _KEPT_BYTES:
            break
    rest = triples[kept[-1][1].stop :]

    def margins(params: Params) -> np.ndarray:
        packs = itertools.chain(kept, frontiers.packs(rest, False, rest))
        parts = [_pack_margins(params, Tables.of(network), *each, False) for each in packs]
        return np.concatenate(parts, dtype=float)

    return margins


def _next_power_of_four(number: int) -> int:
    return 4 ** math.ceil((number - 1).bit_length() / 2)


def _chunks(rows: np.ndarray, limit: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yields runs of rows, padded to one of a few lengths, and how many of each are real."""
    size = min(limit, max(64, _next_power_of_four(len(rows))))
    for start in range(0, len(rows), size):
        run = rows[start : start + size].astype(np.int32)
        yield np.pad(run, ((0, size - len(run)), (0, 0))), len(run)


class Scorer:
    """Runs the encoder once, then the decoder on request.

    With `float64` it computes on the host, so that a verdict does not depend on the accelerator.
    A `TripleModel` runs in its own precision, and RAMP on the query in float32, on its frontiers.
    """

    def __init__(self, network: Network, weights: Weights, *, float64: bool = True) -> None:
        self._decoder = network.architecture.decoder
        self._sizes = (network.num_entities, network.architecture.num_relations)
        self._float64 = float64 = float64 and not network.architecture.decoder_reads_graph
        self._graph = Tables.of(network)
        self._frontiers = Frontiers(network) if network.architecture.query else None
        weights = find_weights(network, weights)
        with self._precision():
            if float64:
                network, weights = jax.device_put(widened((network, weights)))
            self.encoded = encode_for_decoder(network, weights)
        self._params = {x.name: weights.params[x.name] for x in self._decoder.leaves}
        if network.architecture.own:
            self._check_triples_apart()

    def _check_triples_apart(self) -> None:
        """A bound is for one verdict on each triple, whatever it is scored beside."""
        entities, relations = self._sizes
        rng, graph = np.random.default_rng(0), jax.device_get(self.encoded.graph)
        edges = np.stack([graph.senders, graph.edges, graph.receivers], axis=1)
        facts = rng.permutation(edges[edges[:, 1] < relations])[:64]
        # These begin where the facts do, in case the model hides the triples of a call from itself.
        triples = rng.integers(0, [entities, relations, entities], (64, 3))
        triples[: len(facts), :2] = facts[:, :2]
        triples[1 : len(facts) : 2, 1:] = rng.permutation(triples[1 : len(facts) : 2, 1:])
        alone = self.margins(triples)
        others = np.concatenate([facts, rng.permutation(triples)[:1]])
        beside = self.margins(np.concatenate([others, triples]))[len(others) :]
        if (np.abs(alone - beside) > 0.02 * (np.abs(alone) + np.mean(np.abs(alone)))).any():
            raise InputError(
                "`apply` gives a triple another score beside other triples. Take no mean, norm or "
                "softmax across them, as BatchNorm does. Drop out, or hide their edges, only when "
                "its argument `key` is not None."
            )

    @contextlib.contextmanager
    def _precision(self) -> Iterator[None]:
        with (
            in_float64() if self._float64 else contextlib.nullcontext(),
            jax.default_matmul_precision("highest"),
        ):
            yield

    def _on_frontiers(self, triples: np.ndarray, everyone: bool) -> Iterator[np.ndarray]:
        assert self._frontiers is not None
        without = triples[:0] if everyone else triples
        for pack, rows in self._frontiers.packs(triples, everyone, without):
            scores = _pack_margins(self._params, self._graph, pack, rows, everyone)
            if everyone and "counts" in self._params:
                tails = np.arange(self._sizes[0])
                for row, (h, q, _) in zip(scores, triples[rows], strict=True):
                    tried = np.stack(np.broadcast_arrays(h, q, tails), axis=1)
                    row += self._frontiers.counts_of(tried) @ np.ravel(self._params["counts"])[1:]
            yield scores

    def margins(self, triples: np.ndarray) -> np.ndarray:
        """f[1] - f[0] for ids [n, 3], as float64."""
        triples = np.asarray(triples)
        check_triples(triples, *self._sizes)
        if self._frontiers:
            return np.concatenate([np.zeros(0), *self._on_frontiers(triples, False)])
        with self._precision():
            parts = [
                np.asarray(margins_of(self._decoder, self._params, self.encoded, run))[:count]
                for run, count in _chunks(triples, _TRIPLE_CHUNK)
            ]
        return np.concatenate([np.zeros(0), *parts])

    def completions(
        self,
        known: np.ndarray,
        relations: np.ndarray,
        missing: End,
        among: np.ndarray | None = None,
    ) -> Iterator[np.ndarray]:
        """Yields margins [some queries, entities], with each entity at the `missing` end.

        With the ids `among`, only those entities are tried. RAMP on the query finds heads by
        starting from the tail, so their margins are those of the triples read backwards.
        """
        queries = np.stack([known, relations, known], axis=1)
        check_triples(queries, *self._sizes)
        if self._frontiers:
            queries[:, 1] += self._sizes[1] * (missing == "head")
            for margins in self._on_frontiers(queries, True):
                yield margins if among is None else margins[:, among]
            return
        tried = self._sizes[0] if among is None else len(among)
        for run, count in _chunks(queries, max(1, _COMPLETION_CELLS // tried)):
            with self._precision():
                state = (self._decoder, self._params, self.encoded)
                margins = np.asarray(_completions(*state, run[:, 0], run[:, 1], missing, among))
            yield margins[:count]
