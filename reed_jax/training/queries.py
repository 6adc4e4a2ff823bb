"""The loss of RAMP on the query, and its gradient, summed over the packs of one batch.

The number of packs differs from step to step. So they are run before the step, and the training
loop is handed their sum in place of a batch.
"""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from scipy import sparse

from reed_jax.backends import PRECISIONS, QUICK_COMPILATION, placed
from reed_jax.models.frontier import Frontiers, Pack, Tables, filled, pack_scores
from reed_jax.models.query import both_ways
from reed_jax.options.config import Config
from reed_jax.pytrees import Params
from reed_jax.records import Labelled, among
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.objective import Examples, triple_losses

_LEFT_OUT = -1e9  # a margin that adds nothing to a softmax; infinity could give a NaN gradient
_FALSE_ANSWERS = 64  # for each query, to set the margins' zero, which a softmax leaves free


class Gradient(NamedTuple):
    """A batch's loss and its gradient."""

    loss: Any
    grads: dict[str, Any]

    def at(self, params: Params) -> Array:
        """A function with this value and this gradient, at the `params` that they are for."""
        moved = {name: params[name] - jax.lax.stop_gradient(params[name]) for name in self.grads}
        return self.loss + optax.tree.vdot(self.grads, moved)


def query_objective(
    params: Params, static: Any, arrays: Any, traced: Any, batch: Any, key: Array
) -> Array:
    return batch.at(params)


class _Work(NamedTuple):
    pack: Pack
    labels: Any  # [queries]
    weights: Any  # [queries] 0 is padding
    is_answer: Any  # [queries, entities] for one-vs-all: the known answers, which are no rivals
    rivals: Any  # some entities


def _pack_loss(params: Params, static: StaticOptions, shared: Any, work: _Work) -> Array:
    graph, traced, terms = shared
    with jax.default_matmul_precision(PRECISIONS[static.products]):
        margins, everyone = pack_scores(params, graph, work.pack)
    if terms is not None:
        is_real = work.weights > 0  # padding must not change the margins' mean size
        size = jnp.sum(jnp.abs(margins) * is_real) / jnp.maximum(jnp.sum(is_real), 1)
        margins = jnp.where(is_real, margins, size)
        examples = Examples(work.pack.triples, work.labels, work.weights)
        return jnp.sum(terms.soft_errors(margins, examples) * work.weights)
    each = triple_losses(static, traced, margins, work.labels)
    if work.is_answer is not None:
        others = jnp.where(work.is_answer, _LEFT_OUT, everyone)
        each += jnp.mean(jax.nn.softplus(others[:, work.rivals]), axis=1)
        each /= traced.contrast_weight
        each += jax.nn.softplus(jax.nn.logsumexp(others, axis=1) - margins)
    return jnp.sum(each * work.weights)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), compiler_options=QUICK_COMPILATION)
def _add_gradient(
    static: StaticOptions,
    mesh: Mesh | None,
    names: tuple[str, ...],
    total: Gradient,
    params: Params,
    shared: Any,
    work: _Work,
) -> Gradient:
    """With a mesh, `work` has a pack for each device. Only the leaves `names` are trained."""

    def of_pack(params: Params, shared: Any, work: _Work) -> Gradient:
        def loss(trained: Params) -> Array:
            return _pack_loss(params | trained, static, shared, work)

        return Gradient(*jax.value_and_grad(loss)({name: params[name] for name in names}))

    def of_device(params: Params, shared: Any, work: _Work) -> Gradient:
        return jax.lax.psum(of_pack(params, shared, jax.tree.map(lambda x: x[0], work)), "packs")

    run: Callable[..., Gradient] = of_pack
    if mesh is not None:
        whole = PartitionSpec()
        specs = (whole, whole, PartitionSpec("packs"))
        run = jax.shard_map(of_device, mesh=mesh, in_specs=specs, out_specs=whole, check_vma=False)
    return optax.tree.add(total, run(params, shared, work))


class QueryGradients:
    """With several `devices`, of one process or many, each takes a share of a batch's packs."""

    def __init__(
        self,
        arrays: TrainingArrays,
        config: Config,
        train: Labelled,
        devices: Sequence[jax.Device] | None = None,
    ) -> None:
        self._config, self._train = config, train
        self._frontiers = frontiers = Frontiers(arrays.network)
        self._mesh = Mesh(np.array(devices), ("packs",)) if devices and len(devices) > 1 else None
        self._graph = self._on_each_device(Tables.of(arrays.network))
        self._ranks = config.loss == "one-vs-all"
        if self._ranks:
            self._asked = both_ways(train.positives, frontiers.count // 2)
            h, q, t = self._asked.T.astype(np.int64)
            _, self._queries = np.unique(h * frontiers.count + q, return_inverse=True)
            shape = (len(h), frontiers.entities)
            self._answers = sparse.csr_array((np.ones(len(h), bool), (self._queries, t)), shape)

    def _on_each_device(self, tree: Any) -> Any:
        if self._mesh is None:
            return tree
        return placed(tree, NamedSharding(self._mesh, PartitionSpec()))

    def _rows(self, rows: Any, count: int, rng: np.random.Generator) -> np.ndarray:
        rows = np.arange(count) if rows is None else rows[rows >= 0]
        most = self._config.queries
        return rng.choice(rows, most, replace=False) if 0 < most < len(rows) else rows

    def _ranking(self, batch: Batch, rng: np.random.Generator) -> Iterator[_Work]:
        """Asks for the tail or the head of each fact."""
        count = len(self._asked) // 2
        rows = self._rows(batch.facts, count, rng)
        rows = rows + count * rng.integers(2, size=len(rows))
        rivals = rng.integers(self._frontiers.entities, size=_FALSE_ANSWERS, dtype=np.int32)
        for pack, own in self._frontiers.packs(self._asked[rows], True, self._asked[rows]):
            size = len(pack.triples)
            weights = filled(np.full(len(rows[own]), 1 / len(rows)), size)
            known = self._answers[self._queries[np.resize(rows[own], size)]].toarray()
            yield _Work(pack, np.ones(size, bool), weights, known, rivals)

    def _classifying(self, batch: Batch, rng: np.random.Generator) -> Iterator[_Work]:
        """A fresh negative is scored without its fact, with which it shares an end."""
        triples, labels = self._train.take(self._rows(batch.labelled, self._train.size, rng))
        facts = np.repeat(triples[labels], self._config.negatives, axis=0)
        false, count = facts.copy(), len(facts)
        ends = 2 * rng.integers(2, size=count)
        false[np.arange(count), ends] = rng.integers(self._frontiers.entities, size=count)
        is_usable = ~among(false, self._train.triples) if count else np.zeros(0, bool)
        share = self._config.contrast_weight / max(1, self._config.negatives)
        weights = np.concatenate([np.ones(len(labels)), share * is_usable]) / len(labels)
        labels = np.concatenate([labels, np.zeros(count, bool)])
        scored, without = np.concatenate([triples, false]), np.concatenate([triples, facts])
        for pack, own in self._frontiers.packs(scored, False, without):
            size = len(pack.triples)
            yield _Work(pack, np.resize(labels[own], size), filled(weights[own], size), None, None)

    def _dealt(self, works: Iterator[_Work]) -> Iterator[_Work]:
        """Stacks packs of one size, a pack for each device. Spare devices get one at weight 0."""
        assert self._mesh is not None
        by_size = collections.defaultdict(list)
        for work in works:
            by_size[tuple(x.shape for x in jax.tree.leaves(work))].append(work)
        count, sharding = self._mesh.size, NamedSharding(self._mesh, PartitionSpec("packs"))
        for group in by_size.values():
            group += [group[0]._replace(weights=0 * group[0].weights)] * (-len(group) % count)
            for start in range(0, len(group), count):
                stack = jax.tree.map(lambda *xs: np.stack(xs), *group[start : start + count])
                yield placed(stack, sharding)

    def __call__(
        self,
        static: StaticOptions,
        traced: TracedOptions,
        terms: Any,
        params: Params,
        names: tuple[str, ...],
        batch: Batch,
        step: int,
    ) -> Gradient:
        """`terms` are those of a noisy run, whose errors are then the loss."""
        zeros = {name: np.zeros(params[name].shape, params[name].dtype) for name in names}
        total: Any = Gradient(np.zeros((), traced.margin.dtype), zeros)
        total, params, traced, terms = self._on_each_device((total, params, traced, terms))
        rng = np.random.default_rng([self._config.seed, step])
        works = (self._ranking if self._ranks else self._classifying)(batch, rng)
        for work in works if self._mesh is None else self._dealt(works):
            shared = (self._graph, traced, terms)
            total = _add_gradient(static, self._mesh, names, total, params, shared, work)
            jax.block_until_ready(total)  # or the packs that wait could fill the memory
        if self._mesh is not None:
            total = jax.tree.map(lambda x: x.addressable_data(0), total)
        return jax.device_get(total)
