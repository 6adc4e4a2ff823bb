"""`check_method` passes methods that are right, and names what is wrong with others."""

import jax.numpy as jnp
import numpy as np
import pytest

import reed_jax
from reed_jax import Config, extend
from reed_jax.bounds import checking
from tests import small

pytestmark = pytest.mark.usefixtures("own_registries")


class Understated(extend.Family):
    def multiply(self, factors, rows):
        return 30 * rows * factors[None]

    def norm(self, blocks, relations):
        return blocks[self.leaves[0].name]


@pytest.mark.slow
def test_an_aggregator_of_ones_own_passes():
    def by_sender(graph, num_nodes):
        return 1 / jnp.bincount(graph.senders, length=num_nodes)[graph.senders]

    extend.register_aggregator("mine", weights=by_sender)
    lines = reed_jax.check_method(Config(aggregator="mine", decoder="sm"))
    assert len(lines) == 11 and lines[-1].startswith("Noise moves a score at most")


@pytest.mark.slow
def test_a_method_without_a_matrix_for_each_relation_passes():
    passed = reed_jax.check_method(Config(encoder="compgcn-mult", decoder="distmult"))
    assert not any("more matrices" in line for line in passed)


@pytest.mark.slow
def test_a_norm_that_is_too_small_and_a_constant_term_are_named(monkeypatch):
    extend.register_decoder("mine", lambda space: Understated(space.vectors("r", 1.0)))
    monkeypatch.setattr(checking, "log_simplified_term", lambda factors: 0 * factors.s + 3)
    with pytest.raises(AssertionError) as failure:
        reed_jax.check_method(Config(decoder="mine"))
    *others, last = str(failure.value).splitlines()
    assert len(others) == 6 and all("The simplified term does not rise" in x for x in others)
    assert "times as far as claimed" in last


@pytest.mark.parametrize("kind", ["decoder", "aggregator"])
def test_a_registered_method_that_holds_data_gets_no_guarantee(kind):
    data = reed_jax.resplit(small.dataset(), 3)
    rates = np.bincount(data.train.positives[:, 0], minlength=small.ENTITIES) / 10

    class Biased(extend.FreeForm):
        def score(self, params, triple):
            return triple.head @ triple.tail + jnp.asarray(rates)[triple.relation_id]

    if kind == "decoder":
        extend.register_decoder("mine", lambda space: Biased(()))
    else:
        extend.register_aggregator("mine", weights=lambda graph, _: rates[graph.senders])
    settings = Config(layers=1, dim=2, epochs=0, **{kind: "mine"})
    (objection,) = reed_jax.certify_split(data, settings).certificate.objections
    assert "that the library did not hand it" in objection


def test_an_aggregator_that_reads_only_the_graph_keeps_the_guarantee():
    extend.register_aggregator("mine", weights=lambda graph, _: np.sqrt(1.0 + graph.senders))
    settings = Config(encoder="compgcn-corr", aggregator="mine", layers=1, dim=6, epochs=0)
    data = reed_jax.resplit(small.dataset(), 3)
    assert reed_jax.certify_split(data, settings).certificate.is_guarantee


def test_a_method_without_a_margin_bound_is_refused():
    extend.register_aggregator("mine", function=lambda messages, *_: messages[:6])
    with pytest.raises(reed_jax.InputError, match="weighted sum"):
        reed_jax.check_method(Config(aggregator="mine"))
