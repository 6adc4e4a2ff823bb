"""`train` with a caller's own parts, and models from a caller's own weights."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import reed_jax
from reed_jax import Config, InputError
from tests import small
from tests.models.problems import close

DATA = small.dataset()
CONFIG = Config(layers=1, decoder="sm", dim=4, epochs=6, normalization="clip", norm=1.5)
NETWORK = reed_jax.network_for(DATA, CONFIG)
OPTIMIZER = optax.sgd(0.3, momentum=0.5)


def penalty(network, weights):
    return 0.01 * jnp.sum(weights.params["true/Ubar_r"] ** 2)


OWN = {"optimizer": OPTIMIZER, "loss": optax.sigmoid_binary_cross_entropy, "penalty": penalty}


@pytest.fixture(scope="module")
def own_loop():
    """The first weights, and the loss before each step with the weights after it."""
    start = jax.jit(reed_jax.init_weights)(NETWORK, jax.random.key(4))
    optimizer = optax.chain(OPTIMIZER, reed_jax.normalize_weights(NETWORK, start.rest, "clip", 1.5))

    def loss(params):
        logits = reed_jax.scores(NETWORK, params, DATA.train.triples)
        each = optax.softmax_cross_entropy_with_integer_labels(logits, DATA.train.labels * 1)
        return each.mean() + penalty(NETWORK, reed_jax.Weights(params, {}))

    @jax.jit
    def step(params, state):
        value, grads = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, value

    params, state, steps = start.params, optimizer.init(start.params), []
    for _ in range(6):
        params, state, value = step(params, state)
        steps.append((value, reed_jax.Weights(params, state[-1].rest)))
    return start, steps


def assert_same(actual, expected):
    jax.tree.map(lambda *both: close(*both, 1e-5), actual, expected)


def test_train_with_own_parts_equals_an_own_loop(own_loop):
    start, steps = own_loop
    seen = []
    model = reed_jax.train(DATA, CONFIG, weights=start, callback=lambda *x: seen.append(x), **OWN)
    assert [step for step, _, _ in seen] == [1, 2, 3, 4, 5, 6]
    assert_same([tuple(rest) for _, *rest in seen], steps)
    assert_same(model.weights, steps[-1][1])
    assert not any(x.is_deleted() for x in jax.tree.leaves(start))


def test_a_callback_stops_the_run_with_true_and_nothing_else(own_loop):
    start, steps = own_loop
    options = {"weights": start, **OWN, "callback_every": 4}
    stopped = reed_jax.train(
        DATA, CONFIG, callback=lambda _, loss, __: jnp.less(loss, 9), **options
    )
    assert len(stopped.history.losses) == stopped.history.kept_epoch == 4
    assert_same(stopped.weights, steps[3][1])
    seen = []
    reed_jax.train(DATA, CONFIG, callback=lambda step, *_: seen.append(step) or [step], **options)
    assert seen == [4, 6]


def test_own_parts_are_read_anew_by_each_call():
    config = Config(layers=0, decoder="distmult", dim=4, epochs=2, normalization="none")
    optimizer, weight = optax.MultiSteps(optax.sgd(0.1), 2), 0.0

    def constant(network, weights):
        return weight

    first = reed_jax.train(DATA, config, optimizer=optimizer, penalty=constant).history.losses
    weight = 3.0
    second = reed_jax.train(DATA, config, optimizer=optimizer, penalty=constant).history.losses
    close(second, np.add(first, 3), 1e-5)
    assert first[0] == first[1]  # the optimizer waits for its second gradient


def test_an_optimizer_that_searches_along_a_line():
    config = Config(layers=0, decoder="distmult", dim=4, epochs=25, loss="cross-entropy")
    model = reed_jax.train(DATA, config.replace(normalization="none"), optimizer=optax.lbfgs())
    losses = model.history.losses
    assert (np.diff(losses) <= 1e-6).all() and losses[-1] < 0.1


@pytest.mark.parametrize(
    ("config", "parts", "message"),
    [
        (CONFIG, {"optimizer": optax.adam}, r"such as optax.adam\(1e-3\)"),
        (CONFIG.replace(weight_decay=0.1), {"optimizer": OPTIMIZER}, "Give them to the optimizer"),
        (CONFIG, {"loss": lambda margins, labels: margins.mean()}, "each triple's loss"),
        (CONFIG, {"penalty": lambda network, weights: jnp.ones(2)}, "Return a number"),
        (CONFIG, {"optimizer": reed_jax.normalize_weights(NETWORK, norm=1.0)}, "in the config"),
        (CONFIG, {"callback_every": 0}, "1 step or more"),
    ],
)
def test_a_part_that_cannot_work_is_refused(config, parts, message):
    with pytest.raises(InputError, match=message):
        reed_jax.train(DATA, config, **parts)


def test_own_weights_are_measured_ranked_and_saved(own_loop, tmp_path):
    weights = own_loop[1][-1][1]
    model = reed_jax.as_model(NETWORK, weights, DATA, CONFIG)
    margins = np.diff(jax.jit(reed_jax.scores)(NETWORK, weights, DATA.full.triples))[:, 0]
    result = reed_jax.measure(model)
    assert result["expected_loss"] == np.mean(np.where(DATA.full.labels, 1, -1) * margins <= 0)
    assert result["s"] == pytest.approx(1.5)
    reed_jax.save_model(model, tmp_path)
    loaded = reed_jax.load_model(tmp_path)
    close(loaded.model.margins(DATA.full.triples), margins, 1e-5)
    assert reed_jax.rank(loaded.model, DATA) == reed_jax.rank(model)


@pytest.mark.parametrize(
    ("changes", "difference"),
    [({"aggregator": "sum"}, "edge weights"), ({"phi": "tanh"}, "activations")],
)
def test_a_model_that_would_load_as_another_is_not_saved(own_loop, changes, difference, tmp_path):
    model = reed_jax.as_model(NETWORK, own_loop[0], DATA, CONFIG.replace(**changes))
    with pytest.raises(InputError, match=f"cannot be saved: its .*{difference}"):
        reed_jax.save_model(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_model_on_features_scores_a_renamed_graph_as_it_did_its_own(tmp_path):
    """The new graph has its entities in reverse after five others, and its relations reversed."""
    data = small.dataset(features=True)
    config = CONFIG.replace(graph_share=1.0, thresholds="fitted", learning_rate=0.05)
    model = reed_jax.train(data, config)
    last = np.array([small.ENTITIES + 4, small.RELATIONS - 1, small.ENTITIES + 4], np.int32)
    other = reed_jax.Dataset(
        "other",
        reed_jax.Vocabulary(tuple(f"new{i}" for i in range(16)), data.vocabulary.relations[::-1]),
        *(x._replace(triples=last - x.triples) for x in (data.train, data.valid, data.test)),
        entity_features=np.concatenate([np.ones((5, 5)), data.entity_features[::-1]]),
    )
    moved = reed_jax.transfer(model, other)
    expected = model.margins(data.test.triples)
    close(moved.margins(moved.dataset.test.triples), expected, 1e-6)
    reed_jax.save_model(moved, tmp_path)
    entities, relations = other.vocabulary
    names = [(entities[h], relations[r], entities[t]) for h, r, t in other.test.triples]
    close(reed_jax.predict(tmp_path, names)["score"], expected, 1e-6)

    unknown = other.vocabulary._replace(relations=("r0", "r1", "owns"))
    for changes, message in [
        ({"vocabulary": unknown}, "such as 'owns'"),
        ({"entity_features": np.ones((16, 3))}, "features of width 5"),
    ]:
        with pytest.raises(InputError, match=message):
            reed_jax.transfer(model, dataclasses.replace(other, **changes))


def test_a_model_without_features_stays_on_its_graph(own_loop):
    with pytest.raises(InputError, match="learned its own entities"):
        reed_jax.transfer(reed_jax.as_model(NETWORK, own_loop[0], DATA, CONFIG), DATA)
