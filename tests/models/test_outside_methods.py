"""Methods that are not matrices train and rank by the scores that they define."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import reed_jax
from reed_jax import Config, InputError, extend
from reed_jax.models import methods
from reed_jax.models.decoders import Encoded
from reed_jax.models.shortcuts import LinearSemantic
from reed_jax.ops.layouts import lay_out_triples
from reed_jax.options import config
from tests import small
from tests.models.problems import TRIPLES, close, network_of
from tests.models.test_contract import check_margins


@pytest.fixture
def register(request):
    """Registers a decoder under this test's name, until the test ends."""
    name = request.node.name

    def register(side):
        extend.register_decoder(name, side)
        request.addfinalizer(lambda: config.DECODER_NAMES.remove(name))
        request.addfinalizer(lambda: methods.DECODERS.pop(name))
        return name

    return register


def family_with(base, **members):
    return type("Mine", (base,), {"__module__": __name__, **members})


def matrices(kind, count=None):
    def side(space):
        shape = (count or space.count, space.width, space.width)
        return kind((space.leaf("M", *shape, deviation=0.5),))

    return side


Squashed = family_with(extend.Dense, multiply=lambda _, M, rows: jnp.tanh(rows @ M))
Rectified = family_with(extend.Dense, multiply=lambda _, M, rows: jax.nn.relu(rows) @ M)
Affine = family_with(extend.Dense, multiply=lambda _, M, rows: rows @ M + 1)
Squared = family_with(extend.Dense, multiply=lambda _, M, rows: rows @ M**2, linear=True)
SharedSquashed = family_with(extend.Shared, multiply=Squashed.multiply)
SquashedIdentity = family_with(extend.Identity, multiply=lambda _, __, rows: jnp.tanh(rows))

# Each case is a decoder, and one score from rows h and t and the relation's matrix.
CASES = {
    "tanh": (matrices(Squashed), lambda h, M, t: np.tanh(h @ M) @ t),
    "affine": (matrices(Affine), lambda h, M, t: (h @ M + 1) @ t),
    "falsely linear": (matrices(Squared), lambda h, M, t: h @ M**2 @ t),
    "shared": (matrices(SharedSquashed, 1), lambda h, M, t: np.tanh(h @ M) @ t),
    "distance": (
        lambda space: extend.Distance(SquashedIdentity(()), None, matrices(Rectified)(space)),
        lambda h, M, t: -np.linalg.norm(np.tanh(h) - np.maximum(t, 0) @ M),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_every_route_to_a_margin_follows_multiply(case, register, float64):
    side, score = CASES[case]
    network = network_of(layers=0, decoder=register(side))
    params, scores = check_margins(network)
    H, stacks = params["entities"], (params["false/M"], params["true/M"])
    expected = [[score(H[h], M[r % len(M)], H[t]) for M in stacks] for h, r, t in TRIPLES]
    close(scores[*TRIPLES.T], expected)


def test_training_reports_the_loss_of_the_true_scores(register):
    """The data has few distinct tails, which is when a matrix is applied transposed."""
    data = small.dataset()
    triples = data.train.triples * [1, 1, 0]
    data = reed_jax.Dataset(
        "", data.vocabulary, data.train._replace(triples=triples), *[data.test] * 2
    )
    settings = Config(layers=0, dim=4, decoder=register(matrices(Squashed)), learning_rate=0.1)
    before, after = (reed_jax.train(data, settings.replace(epochs=n)) for n in (20, 21))
    H, params = before.weights.params["entities"], before.weights.params
    h, r, t = triples.T
    false, true = (
        np.sum(np.tanh(np.einsum("na,nab->nb", H[h], params[f"{side}/M"][r])) * H[t], axis=1)
        for side in ("false", "true")
    )
    loss = np.maximum(0.5 - np.where(data.train.labels, 1, -1) * (true - false), 0).mean()
    assert after.history.losses[-1] == pytest.approx(loss, rel=1e-4)


def test_a_translation_with_rows_for_unscored_relations_on_tiles(register, float64):
    """One-hot relations look up a shared table, which has rows for the inverses too."""

    def side(space):
        head, tail = (space.matrices(name, space.entities, space.out) for name in ("W", "V"))
        return extend.Distance(
            head, extend.Shared((space.matrix("U", space.relations, space.out),)), tail
        )

    network = network_of(layers=0, decoder=register(side))
    params, scores = check_margins(network)
    margins = jax.jit(network.architecture.decoder.margins)(
        params, Encoded(params["entities"], None), lay_out_triples(TRIPLES, "tiles")
    )
    close(margins, np.diff(scores[*TRIPLES.T])[:, 0])


def test_a_linear_family_keeps_the_shortcuts(register):
    doubled = family_with(extend.Dense, multiply=lambda _, M, rows: 2 * rows @ M, linear=True)
    network = network_of(layers=0, decoder=register(matrices(doubled)))
    assert type(network.architecture.decoder) is LinearSemantic


def test_a_family_that_mixes_rows_is_refused(register):
    centred = family_with(extend.Dense, multiply=lambda _, M, x: (x - x.mean(0)[None]) @ M)
    with pytest.raises(InputError, match="Treat each row alone"):
        network_of(layers=0, decoder=register(matrices(centred)))


class Mlp(extend.FreeForm):
    def score(self, params, triple):
        hidden, out = (params[leaf.name] for leaf in self.leaves)
        joined = jnp.concatenate([triple.head, triple.relation, triple.tail])
        return jnp.tanh(joined @ hidden[0]) @ out[triple.relation_id]


def mlp(space):
    inputs = 2 * space.width + space.relations.width
    return Mlp(
        (space.leaf("hidden", 1, inputs, 16, deviation=0.3), *space.vectors("out", 0.3, width=16))
    )


def test_a_free_form_leaf_needs_two_axes():
    with pytest.raises(InputError, match=r"shape \(1, width\)"):
        Mlp((extend.Leaf("bias", (5,), 0.0),))


def test_a_free_form_decoder_gives_its_own_scores(register, float64):
    name = register(mlp)
    network = network_of(layers=1, decoder=name)
    params, scores = check_margins(network)
    H, R = jax.device_get(jax.jit(reed_jax.encode)(network, params))
    expected = [
        [
            np.tanh(np.concatenate([H[h], R[r], H[t]]) @ params[f"{side}/hidden"][0])
            @ params[f"{side}/out"][r]
            for side in ("false", "true")
        ]
        for h, r, t in TRIPLES
    ]
    close(scores[*TRIPLES.T], expected)


def test_a_free_form_decoder_gets_a_certificate_and_no_margin_bound(register, tmp_path, caplog):
    data = reed_jax.resplit(small.dataset(), 3)
    settings = Config(layers=1, dim=8, decoder=register(mlp), epochs=150, learning_rate=0.03)
    result = reed_jax.certify_split(data, settings.replace(normalization="none"))
    error = np.mean(result.verdicts != data.unseen.labels)
    assert result.certificate.is_guarantee and error <= result.certificate.bound < 1

    model = result.model
    assert model.history.losses[-1] < model.history.losses[0] / 5
    reed_jax.save_model(reed_jax.Fitted.of(model, data), tmp_path)
    loaded = reed_jax.load_model(tmp_path).model
    close(loaded.margins(data.test.triples), model.margins(data.test.triples))
    assert "log10_order_term" not in reed_jax.measure(loaded)
    assert "Mlp is a free-form decoder" in caplog.text
    with pytest.raises(InputError, match="use `certify_split`"):
        jax.eval_shape(
            lambda: reed_jax.tight_bound(model.network, model.weights, data.full.triples, 80, 0.5)
        )
