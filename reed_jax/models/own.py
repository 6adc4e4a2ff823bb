"""A model of the user's own: its parameters, and a function that scores triples.

It takes the place of a `Network`'s decoder, with no layers before it. So training, ranking, the
measured bound and the certificates run it by the same code as a built-in model.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.errors import InputError
from reed_jax.models.decoders import Decoder, Encoded, End
from reed_jax.models.family import Bound
from reed_jax.models.leaves import Leaf
from reed_jax.ops import Queries
from reed_jax.pytrees import Params

_MOST_SETTINGS = 4  # constant numbers in a model's code, beyond which they count as data
_TRIPLES_AT_ONCE = 2**16  # in one call of `apply`, when every entity is tried


class TripleModel(NamedTuple):
    """A model of your own, in Linen, NNX or plain JAX. Pass it as `model` to `train` and others.

    The library draws the initial weights, and builds the `graph` that both functions are handed.
    It holds the first `config.graph_share` of the training facts, their inverses and a loop on each
    entity, so `graph.edges` has relation ids below 2 * relations + 1. `graph.nodes` is the data's
    entity features, [entities, width], with width 0 if there are none. `graph.globals` is its
    relation features, or None.

    Attributes:
        init: Maps (key, graph, triples) to any pytree of parameters, as a Linen module's does. Its
            real arrays are trained, and any others stay as they start.
        apply: Maps (parameters, graph, triples [n, 3]) to margins [n], where above 0 says true, or
            to scores [n, 2] for false and true. A triple's score must not depend on the others. If
            it, or a Linen module's call, has an argument named `key`, that is a new random key at
            each step of `train`, for dropout, and None at other times.
    """

    init: Callable[[Array, jraph.GraphsTuple, Array], Any]
    apply: Callable[..., Array]


def _name(path: Any) -> str:
    return "/" + jax.tree_util.keystr(path, simple=True, separator="/")


def _is_real(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def _some_triples() -> Array:
    return jnp.zeros((3, 3), jnp.int32)


def _as_margins(scores: Any, count: int) -> Array:
    shape = getattr(scores, "shape", None)
    if shape not in ((count,), (count, 1), (count, 2)):
        found = f"a {type(scores).__name__}" if shape is None else f"shape {list(shape)}"
        raise InputError(
            f"`apply` gave {found} for {count} triples. Return a margin for each, [n], or its "
            "scores for false and true, [n, 2]."
        )
    scores = scores.astype(jnp.promote_types(scores.dtype, jnp.float32))
    return scores[:, 1] - scores[:, 0] if shape == (count, 2) else scores.reshape(count)


@dataclasses.dataclass(frozen=True)
class OwnDecoder(Decoder):
    """A `TripleModel`, with its pytree of parameters as named leaves."""

    model: TripleModel
    structure: Any  # of the pytree
    arrays: tuple[tuple[str, jax.ShapeDtypeStruct], ...]  # each array's name and type, in its order
    hidden_data: str | None  # what the two functions read besides their arguments, if anything

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(Leaf(name, x.shape, 0.0) for name, x in self.arrays if _is_real(x))

    def named(self, tree: Any) -> Any:
        """The real arrays by name, if `tree` has the structure that `init` gives; else `tree`."""
        found = {_name(path): x for path, x in jax.tree.leaves_with_path(tree)}
        names = [leaf.name for leaf in self.leaves]
        return {name: found[name] for name in names} if found.keys() >= set(names) else tree

    def draw(self, key: Array, graph: jraph.GraphsTuple) -> Params:
        params = self.named(self.model.init(key, graph, _some_triples()))
        return {name: jnp.asarray(params[name], float) for name in sorted(params)}

    def tree(self, params: Params, graph: jraph.GraphsTuple) -> Any:
        """The inverse of `named`."""
        others: list[Any] = [None] * len(self.arrays)
        if len(self.leaves) < len(self.arrays):
            others = jax.tree.leaves(self.model.init(jax.random.key(0), graph, _some_triples()))
        arrays = [
            jnp.asarray(params[name], like.dtype) if _is_real(like) else other
            for (name, like), other in zip(self.arrays, others, strict=True)
        ]
        return jax.tree.unflatten(self.structure, arrays)

    def _margins(self, params: Params, encoded: Encoded, triples: Array) -> Array:
        scores = _apply(self.model, self.tree(params, encoded.graph), encoded, triples)
        return _as_margins(scores, len(triples))

    def margins(self, params: Params, encoded: Encoded, queries: Queries) -> Array:
        heads, tails = queries
        triples = jnp.stack([heads.entities, heads.relations, tails.entities], axis=1)
        return self._margins(params, encoded, triples)

    def score(self, j: int, params: Params, encoded: Encoded, queries: Queries) -> Array:
        if j == 0:
            return jnp.zeros(len(queries.heads.entities))
        return self.margins(params, encoded, queries)

    def completions(
        self,
        params: Params,
        encoded: Encoded,
        known: Array,
        relations: Array,
        missing: End,
        among: Array | None = None,
    ) -> Array:
        """Several queries share a call of `apply`, and with it the work on the graph."""
        everyone = jnp.arange(len(encoded.entities)) if among is None else among
        height = max(1, min(len(known), _TRIPLES_AT_ONCE // len(everyone)))
        queries = jnp.pad(
            jnp.stack([known, relations], axis=1), ((0, -len(known) % height), (0, 0))
        )

        @jax.checkpoint
        def complete(some: Array) -> Array:
            given, relation, sought = jnp.broadcast_arrays(some[:, :1], some[:, 1:], everyone[None])
            ends = (given, relation, sought) if missing == "tail" else (sought, relation, given)
            return self._margins(params, encoded, jnp.stack(ends, axis=2).reshape(-1, 3))

        margins = jax.lax.map(complete, queries.reshape(-1, height, 2))
        return margins.reshape(-1, len(everyone))[: len(known)]

    def bound(
        self, j: int, blocks: Mapping[str, Bound], entities: Bound, relations: Bound, triples: Array
    ) -> Bound:
        raise InputError(NO_MARGIN_BOUND)


NO_MARGIN_BOUND = (
    "The margin bounds and order terms are proved only for RAMP with a TD or SM decoder, and not "
    "for a `TripleModel` or RAMP on the query. Use `measured_bound` or `certify_split`."
)


def _takes_key(apply: Any) -> bool:
    """A Linen module's `apply` hands its keywords on to the module's call."""
    owner = getattr(apply.func, "__self__", None)
    functions = (apply, owner.__call__) if callable(owner) else (apply,)
    return any("key" in inspect.signature(function).parameters for function in functions)


def _apply(model: TripleModel, tree: Any, encoded: Encoded, triples: Array) -> Array:
    if _takes_key(model.apply):
        return model.apply(tree, encoded.graph, triples, key=encoded.key)
    return model.apply(tree, encoded.graph, triples)


def _parts(program: Any) -> Iterator[Any]:
    """Every constant and every operation's name in a traced program, and in those that it calls."""
    yield from getattr(program, "consts", ())
    yield from (
        value.val for value in getattr(program, "jaxpr", program).outvars if _is_given(value)
    )
    for step in program.eqns:
        yield step.primitive.name
        yield from (value.val for value in step.invars if _is_given(value))
        for inner in jax.tree.leaves(step.params):
            if hasattr(inner, "eqns"):
                yield from _parts(inner)


def _is_given(value: Any) -> bool:
    return hasattr(value, "val") and np.ndim(value.val) > 0


def _could_be_data(constant: Any) -> bool:
    """A random key, numbers in equal steps and an identity matrix could not."""
    if jnp.issubdtype(constant.dtype, jax.dtypes.prng_key):
        return False
    array = np.asarray(constant)
    flat = array.ravel()
    if flat.size <= 2:
        return flat.size == 2 and flat[0] != flat[1]
    is_identity = array.ndim == 2 and np.array_equal(array, np.eye(*array.shape))
    return not (is_identity or len(set(np.diff(flat.astype(complex)))) <= 1)


def hidden_data(program: Any, kinds: str = "biufcV") -> str | None:
    """What a traced program reads besides its arguments. That could be anything, even labels.

    Only arrays of these NumPy `kinds` count.
    """
    parts = list(_parts(program))
    if {"pure_callback", "io_callback"} & {x for x in parts if isinstance(x, str)}:
        return "a callback to the host"
    constants = (x for x in parts if hasattr(x, "dtype") and _could_be_data(x))
    arrays = {id(x): x for x in constants if x.dtype.kind in kinds}.values()
    if sum(array.size for array in arrays) <= _MOST_SETTINGS:
        return None
    return f"an array of shape {list(max(arrays, key=lambda array: array.size).shape)}"


def own_decoder(model: Any, graph: jraph.GraphsTuple, num_relations: int) -> OwnDecoder:
    """Traces `model` on `graph`, to learn the shapes of its parameters and what else it reads."""
    if not (isinstance(model, TripleModel) and all(map(callable, model))):
        raise InputError(
            f"`model` must be a reed_jax.TripleModel(init, apply), but is a {type(model).__name__}."
            " For a Linen module whose call takes (graph, triples), give its `init` and `apply`."
        )
    # Wrapped anew, so that they are traced again: what they close over may have changed.
    model = TripleModel(*map(functools.partial, model))

    def run(key: Array, graph: jraph.GraphsTuple, triples: Array) -> Any:
        tree = jax.tree.map(jnp.asarray, model.init(key, graph, triples))
        _apply(model, tree, Encoded(graph.nodes, None, graph, key), triples)  # as in training
        scores = _apply(model, tree, Encoded(graph.nodes, None, graph), triples)
        return tree, _as_margins(scores, len(triples))

    trace = jax.make_jaxpr(run, return_shape=True)
    program, (tree, _) = trace(jax.random.key(0), graph, _some_triples())
    shapes, structure = jax.tree.flatten_with_path(tree)
    arrays = tuple((_name(path), jax.ShapeDtypeStruct(x.shape, x.dtype)) for path, x in shapes)
    decoder = OwnDecoder(num_relations, model, structure, arrays, hidden_data(program))
    if any(jnp.issubdtype(x.dtype, jnp.complexfloating) for _, x in arrays):
        raise InputError("`init` gave complex numbers. Keep their two parts as real arrays.")
    if not decoder.leaves:
        raise InputError("`init` gave no array of real numbers. Return the parameters to train.")
    return decoder
