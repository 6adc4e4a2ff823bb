"""The bound terms move strictly as the theory says, on random graphs and parameter pytrees.

Hypothesis draws a graph, its features and every weight. Each test changes one thing, and compares
the logarithms of four terms: the paper's order term, its simplified form, and the gaps of the
explicit and the tightened margin bound. Only public names are used.

The tightened bound reads the model's own rows of H. With weights of both signs a change can make
those cancel, and so lower it by luck. Tests that need it say that their weights are positive.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import reed_jax
from reed_jax import RampParams, SMParams, TDParams

NODES, RELATIONS, EDGES, WIDTH = 5, 3, 9, 3
POOL = np.argwhere(np.ones((NODES, RELATIONS, NODES)))  # N = 75 triples
TERMS = ("order", "simplified", "explicit", "tightened")
# The simplified term is the paper's "model-dependent part": it has no d, margin, m or delta.
WITH_CONSTANTS = ("order", "explicit", "tightened")

pytestmark = [pytest.mark.usefixtures("float64"), pytest.mark.parametrize("decoder", ["td", "sm"])]
examples = settings(max_examples=25, phases=[Phase.generate])  # shrinking would take minutes


class Case(NamedTuple):
    facts: Any  # [EDGES, 3], the message graph
    H: Any
    R: Any
    params: Any  # (a list of layers, the decoder)
    margin: float


@st.composite
def cases(draw, decoder, positive=False):
    """One layer and a decoder. Every entry has a size from 0.1 to 1."""

    def array(*shape):
        sizes = draw(arrays(float, shape, elements=st.floats(0.1, 1)))
        return (
            sizes
            if positive
            else sizes * draw(arrays(int, shape, elements=st.sampled_from([1, -1])))
        )

    nodes, square = st.integers(0, NODES - 1), (WIDTH, WIDTH)
    edge = st.tuples(nodes, st.integers(0, RELATIONS - 1), nodes)
    facts = draw(st.lists(edge, min_size=EDGES, max_size=EDGES, unique=True))
    each = (RELATIONS, *square)
    layer = RampParams(array(*square), array(*each), array(*each), array(*square))
    kind = TDParams if decoder == "td" else SMParams
    scoring = kind(*(array(2, *each) for _ in kind._fields))
    H, R = array(NODES, WIDTH), array(RELATIONS, WIDTH)
    return Case(np.array(facts), H, R, ([layer], scoring), draw(st.floats(0.1, 2)))


@functools.partial(jax.jit, static_argnames=("aggregator", "m", "delta"))
def terms(case, aggregator="mean", m=40, delta=0.05):
    graph = reed_jax.triples_to_graph(case.facts, case.H)
    model = reed_jax.stack_network(*case.params, graph, case.R, aggregator, learned=[], phi="relu")
    factors = reed_jax.measure_factors(*model, m, len(POOL))
    return {
        "order": reed_jax.log_order_term(factors, case.margin, delta),
        "simplified": reed_jax.log_simplified_term(factors),
        "explicit": reed_jax.explicit_bound(*model, m, len(POOL), case.margin, delta).log_gap,
        "tightened": reed_jax.tight_bound(*model, POOL, m, case.margin, delta).log_gap,
    }


def assert_rises(lower, higher, names=TERMS):
    """Those that are not named must not move at all."""
    signs = {name: np.sign(float(higher[name] - lower[name])) for name in TERMS}
    assert signs == {name: name in names for name in TERMS}


def scaled(case, factor):
    return case._replace(params=jax.tree.map(lambda x: factor * x, case.params))


def largest_norm(case):
    return max(np.linalg.norm(x, axis=(-2, -1)).max() for x in jax.tree.leaves(case.params))


@examples
@given(data=st.data(), factor=st.floats(1.01, 5))
def test_larger_weights_raise_every_term(decoder, data, factor):
    case = data.draw(cases(decoder))
    assert_rises(terms(case), terms(scaled(case, factor)))


@examples
@given(data=st.data())
def test_the_gradient_points_along_the_weights_and_against_the_margin(decoder, data):
    case = data.draw(cases(decoder))
    along_weights, along_margin = slopes(case)
    assert all(along_weights[name] > 0 for name in TERMS)
    assert all(along_margin[name] < 0 for name in WITH_CONSTANTS)


@jax.jit
def slopes(case):
    def at(params, margin):
        return terms(case._replace(params=params, margin=margin))

    along_weights, along_margin = {}, {}
    for name, (of_params, of_margin) in jax.jacrev(at, (0, 1))(case.params, case.margin).items():
        along_weights[name] = optax.tree.vdot(of_params, case.params)
        along_margin[name] = of_margin
    return along_weights, along_margin


@examples
@given(data=st.data(), share=st.floats(0.1, 2))
def test_clipping_never_raises_a_term_and_lowers_all_if_it_bites(decoder, data, share):
    """For positive weights."""
    case = data.draw(cases(decoder, positive=True))
    clipped = case._replace(params=clip(case.params, share * largest_norm(case)))
    before, after = terms(case), terms(clipped)
    assert all(after[name] <= before[name] + 1e-12 for name in TERMS)
    if share < 0.99:
        assert_rises(after, before)


@jax.jit
def clip(params, norm):
    transform = reed_jax.normalize_weights(normalization="clip", norm=norm)
    no_step = jax.tree.map(jnp.zeros_like, params)
    changes, _ = transform.update(no_step, transform.init(params), params)
    return jax.tree.map(jnp.add, params, changes)


@examples
@given(data=st.data())
def test_the_mean_is_below_the_sum(decoder, data):
    """For positive weights, on a graph in which every node receives at least two edges."""
    case = data.draw(cases(decoder, positive=True))
    to_every_node = np.stack([np.arange(10) // NODES, np.zeros(10, int), np.arange(10) % NODES], 1)
    case = case._replace(facts=np.concatenate([case.facts, to_every_node]))
    assert_rises(terms(case, "mean"), terms(case, "sum"))


@examples
@given(data=st.data())
def test_another_layer_raises_every_term(decoder, data):
    """The layer passes H and R on unchanged, so that the model is the same function.

    The theory needs layers that do not shrink their input: s >= 1 and s sum_r k_r >= 1. Here s is
    at least 2, which is also above the norm of the new matrices.
    """
    case = data.draw(cases(decoder))
    case = scaled(case, max(1, 2 / largest_norm(case)))
    (layer,), scoring = case.params
    passing = RampParams(np.eye(WIDTH), 0 * layer.W_r, 0 * layer.U_r, np.eye(WIDTH))
    assert_rises(terms(case), terms(case._replace(params=([layer, passing], scoring))))


@examples
@given(data=st.data())
def test_a_larger_width_raises_all_but_the_simplified_term(decoder, data):
    """The new rows and columns are zero, so that the model and all its norms are the same."""
    case = data.draw(cases(decoder))

    def padded(array, axes):
        return np.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, 2)] * axes)

    params = jax.tree.map(lambda x: padded(x, 2), case.params)
    before, after = (
        terms(case),
        terms(case._replace(H=padded(case.H, 1), R=padded(case.R, 1), params=params)),
    )
    assert all(after[name] > before[name] for name in WITH_CONSTANTS)
    assert after["simplified"] == pytest.approx(before["simplified"])


@examples
@given(data=st.data())
def test_more_matrices_raise_every_term(decoder, data):
    """One W_r and U_r for all relations, against a copy for each: the same function."""
    case = data.draw(cases(decoder))
    (layer,), scoring = case.params

    def with_copies(count):
        copies = {name: np.repeat(getattr(layer, name)[:1], count, 0) for name in ("W_r", "U_r")}
        return case._replace(params=([layer._replace(**copies)], scoring))

    assert_rises(terms(with_copies(1)), terms(with_copies(RELATIONS)))


@examples
@given(data=st.data(), factor=st.floats(1.01, 5))
def test_a_larger_margin_lowers_the_terms(decoder, data, factor):
    case = data.draw(cases(decoder))
    assert_rises(terms(case._replace(margin=factor * case.margin)), terms(case), WITH_CONSTANTS)


@examples
@given(data=st.data())
def test_more_training_triples_lower_the_terms(decoder, data):
    """With at least 20 triples on either side of the split, where theta has its closed form."""
    case = data.draw(cases(decoder))
    assert_rises(terms(case, m=41), terms(case), WITH_CONSTANTS)


@examples
@given(data=st.data())
def test_a_smaller_delta_raises_the_terms(decoder, data):
    """For weights of norm 1. Beside much larger ones, delta's part is lost in rounding."""
    case = data.draw(cases(decoder))
    case = scaled(case, 1 / largest_norm(case))
    assert_rises(terms(case), terms(case, delta=0.04), WITH_CONSTANTS)
