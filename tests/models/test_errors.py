"""A model that cannot be built is refused with what would work."""

import numpy as np
import pytest

from reed_jax import Config, InputError, build_network
from tests.models.problems import FACTS, FEATURES, network_of

FEATURED = {"features": tuple(FEATURES)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "rgcn"}, "Did you mean 'r-gcn'.*compgcn-corr"),
        ({"decoder": "TransE"}, "Did you mean 'transe'.*quate"),
        ({"layer_aggregators": ["sum", "men"]}, "Did you mean 'mean'"),
        ({"layer_aggregators": ["sum"]}, "each of the 2 layers"),
        ({"decoder": "complex", "dim": 7}, "ComplEx .* multiple of 2, but it is 7.*--dim 6 or 8"),
        ({"decoder": "rotate", "dim": 1}, r"RotatE .*--dim 2\."),
        ({"decoder": "simple", "dim": 9}, "SimplE .*--dim 8 or 10"),
        ({"decoder": "analogy", "dim": 6}, "ANALOGY .*--dim 4 or 8"),
        ({"decoder": "quate", "layers": 0, **FEATURED}, "it is 6.*with --inputs embedding"),
        ({"sharing": "block", "blocks": 3}, "--blocks 3 .* 8 x 8. Use one of 1, 2, 4, 8"),
        ({"sharing": "block", "inputs": "one-hot"}, "Use --inputs embedding"),
        ({"encoder": "compgcn-sub", "inputs": "one-hot"}, "Use --inputs embedding"),
        ({"encoder": "compgcn-mult", **FEATURED}, "of one width"),
        ({"decoder": "transe", "layers": 0, "inputs": "one-hot"}, "needs an entity table"),
        ({"inputs": "features"}, "no entity features"),
    ],
)
def test_impossible_model(options, message):
    with pytest.raises(InputError, match=message):
        network_of(**options)


@pytest.mark.parametrize(
    ("facts", "given", "message"),
    [
        ([[0, 1, 2], [0, 3, 1]], {}, "Triple 1 has relation id 3, but ids run from 0 to 2"),
        ([[0, 1, -1]], {}, "tail id -1"),
        ([[0.0, 1.0, 2.0]], {}, "integer array"),
        (FACTS, {"entity_features": np.ones((4, 2))}, r"must have shape \[11, width\]"),
    ],
)
def test_impossible_graph(facts, given, message):
    with pytest.raises(InputError, match=message):
        build_network(Config(), facts, 11, 3, **given)
