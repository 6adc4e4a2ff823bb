"""The family and methods that docs/methods.md adds from outside the package."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import reed_jax
from reed_jax import extend, graphs
from reed_jax.models import methods
from reed_jax.options import config
from tests.models.generic import check_decoder, check_encoder, diffusion
from tests.models.problems import TRIPLES, close, network_of, outputs, weights_of

PAGE = Path(__file__).parents[2] / "docs" / "methods.md"
BLOCKS = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def example():
    """Runs the page's Python, and unregisters its methods afterwards."""
    tables = {"encoder": methods.ENCODERS, "decoder": methods.DECODERS}
    tables["aggregator"] = graphs.OWN_AGGREGATORS
    lists = (config.ENCODER_NAMES, config.DECODER_NAMES, config.AGGREGATORS)
    before, names = {kind: set(table) for kind, table in tables.items()}, {}
    try:
        for block in BLOCKS:
            if "check_method" not in block:
                exec(block, names)
        yield names
    finally:
        for kind, known in zip(tables, lists, strict=True):
            for name in tables[kind].keys() - before[kind]:
                del tables[kind][name]
                known.remove(name)


def test_it_trains_with_normalized_weights(example):
    model = example["model"]
    assert model.history.losses[-1] < 0.7 * model.history.losses[0]
    for name in ("layer0/left", "layer0/right", "true/left", "false/right"):
        lengths = np.linalg.norm(model.weights.params[name], axis=(1, 2))
        close(lengths, np.full_like(lengths, model.config.norm), 1e-5)


@pytest.mark.slow
def test_its_bounds_pass_the_checks(example, capsys):
    (block,) = [block for block in BLOCKS if "check_method" in block]
    exec(block, example)
    assert "Noise moves a score at most" in capsys.readouterr().out


def test_it_equals_the_generic_equations(example):
    out = outputs(encoder="low-rank-gcn", decoder="low-rank", layers=1)
    close(out.sides[1][0], out.params["true/left"] @ out.params["true/right"])
    check_encoder(out, [diffusion("mean")], "leaky-relu")
    check_decoder(out)


def test_a_name_is_taken_once(example):
    with pytest.raises(reed_jax.InputError, match="'low-rank' exists already"):
        extend.register_decoder("low-rank", example["low_rank"])


def test_a_family_that_needs_dense_inputs_says_so(example):
    network = network_of(encoder="low-rank-gcn", inputs="one-hot")
    with pytest.raises(reed_jax.InputError, match=r"LowRank .* Use --inputs embedding"):
        jax.eval_shape(reed_jax.scores, network, weights_of(network), TRIPLES)


def test_a_family_without_a_norm_gets_no_bound(example, monkeypatch):
    monkeypatch.delattr(example["LowRank"], "norm")
    network = network_of(layers=0, decoder="low-rank")
    with pytest.raises(reed_jax.InputError, match="LowRank does not define `norm`"):
        jax.eval_shape(
            lambda w: reed_jax.explicit_bound(network, w, 50, 80, 0.5), weights_of(network)
        )
