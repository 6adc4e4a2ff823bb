"""The sampled softmax and row-wise Adagrad, and the graphs that they are for."""

import jax
import numpy as np
import pytest
from scipy import special

import reed_jax
from reed_jax import Config, InputError
from reed_jax.models.scorer import Scorer
from reed_jax.training.adagrad import scale_by_row_adagrad
from reed_jax.training.defaults import practical_config_for
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, training_arrays
from reed_jax.training.objective import batch_loss, draw_examples
from reed_jax.training.rivals import draw_rivals, rival_rates
from tests import small

DATA = small.dataset()
FACTS = DATA.train.positives
KEY = jax.random.key(0)
RIVALS = Config(layers=0, dim=4, inputs="embedding", loss="one-vs-all", rivals=6, norm=1)


@pytest.mark.parametrize("decoder", ["complex", "transh"])
def test_the_loss_is_the_corrected_softmax(decoder, float64):
    config = RIVALS.replace(decoder=decoder, contrast_weight=3)
    network = reed_jax.network_for(DATA, config)
    weights = reed_jax.init_weights(network, KEY)
    how = (StaticOptions.of(config), training_arrays(network, config, DATA.train))
    how = (*how, TracedOptions.of(config), Batch(None, None))
    drawn = np.asarray(draw_examples(*how, jax.random.split(KEY, 3)[0]).rivals.entities)
    margins = Scorer(network, weights).margins
    degrees = np.bincount(FACTS[:, ::2].ravel(), minlength=small.ENTITIES)
    rates = 0.5 / small.ENTITIES + 0.5 * degrees / degrees.sum()

    total = np.logaddexp(0, -margins(DATA.train.triples) * (2 * DATA.train.labels - 1)).sum()
    for fact in FACTS:
        sizes = {end: len(set(FACTS[FACTS[:, 1] == fact[1], end])) ** 0.5 for end in (0, 2)}
        for end in (0, 2):
            tried = np.tile(fact, (1 + np.sum(drawn != fact[end]), 1))
            tried[1:, end] = drawn[drawn != fact[end]]
            logits = margins(tried) - np.log(rates[tried[:, end]])
            total -= 3 * sizes[2 - end] / sum(sizes.values()) * special.log_softmax(logits)[0]
    loss = jax.jit(batch_loss, static_argnums=1)(weights.params, *how, KEY)
    assert loss == pytest.approx(total / DATA.train.size)


def test_rivals_come_at_their_stated_rates():
    facts = np.array([(0, 0, t) for t in range(1, 5)], np.int32)
    rates = rival_rates(facts, 8, 1)
    counts = np.bincount(draw_rivals(KEY, rates, jax.numpy.asarray(facts), 80_000).entities)
    np.testing.assert_allclose(counts / 10_000, np.exp(rates.log_rates), rtol=0.05)


def test_adagrad_by_hand():
    optimizer = scale_by_row_adagrad()
    first, second = np.array([[3.0, 3], [0, 0]]), np.array([[4.0, -4], [0, 0]])
    _, state = optimizer.update(first, optimizer.init(first))
    np.testing.assert_allclose(optimizer.update(second, state)[0], [[0.8, -0.8], [0, 0]], rtol=1e-6)


def test_under_adagrad_touched_rows_give_the_same_model(float64):
    config = RIVALS.replace(decoder="distmult", relation_start="identity", normalization="none")
    config = config.replace(optimizer="adagrad", cubic_penalty=0.1, epochs=1, batches=20)
    every, touched = (reed_jax.train(DATA, config.replace(updates=x)) for x in ("all", "touched"))
    assert touched.config.updates == "touched"
    for name, leaf in every.weights.params.items():
        np.testing.assert_allclose(touched.weights.params[name], leaf, atol=1e-8)


def test_the_defaults_learn_which_tail_is_common():
    """Four people in five are right-handed, and nothing else tells who."""
    rng = np.random.default_rng(0)
    rows = [(f"p{p}", r, f"{r}{rng.integers(6)}", True, "train") for p in range(600) for r in "ab"]
    for p, hand in enumerate(rng.choice(["right", "left"], 600, p=[0.8, 0.2])):
        split, other = "train" if p < 400 else "valid", {"right": "left", "left": "right"}[hand]
        rows.append((f"p{p}", "hand", hand, True, split))
        rows += [(f"p{p}", "hand", other, False, split)] * (split == "valid")
    data = reed_jax.load_dataset([("head", "relation", "tail", "label", "split"), *rows])
    asked = data.valid.triples
    is_right = asked[:, 2] == data.vocabulary.entities.index("right")
    model = reed_jax.train(data, reed_jax.practical_config(data, dim=16, patience=0))
    margins = model.scorer.margins(asked)
    assert np.mean(margins[is_right] > margins[~is_right]) > 0.9


def test_options_that_would_do_nothing_are_refused():
    for options in ({"rivals": 4}, {"relation_start": "identity"}):
        with pytest.raises(InputError, match="is for"):
            Config(**options)


def practical(entities=300, triples=9000, **options):
    sizes = {"num_entities": entities, "num_training": triples}
    return practical_config_for(options, **sizes, validates=True, has_features=False)


@pytest.mark.parametrize("sizes", [(100, 900), (300, 900), (300, 9000), (200_000, 10**6)])
@pytest.mark.parametrize(
    "options",
    [{}, {"decoder": "transe"}, {"optimizer": "adam"}, {"encoder": "r-gcn", "norm": 4}],
    ids=str,
)
def test_giving_an_option_its_own_value_changes_nothing(sizes, options):
    config = practical(*sizes, **options)
    own = config.as_dict()
    assert practical(*sizes, **own) == config
    if not config.layers:  # such a model has no encoder and no norm, so naming one asks for it
        del own["encoder"], own["norm"]
    for name, value in own.items():
        assert practical(*sizes, **options | {name: value}) == config, name


@pytest.mark.parametrize("triples", [900, 9000])
@pytest.mark.parametrize(
    "change", [{"learning_rate": 0.2}, {"cubic_penalty": 1}, {"decoder": "distmult"}], ids=str
)
def test_one_option_changes_one_option(triples, change):
    usual = practical(triples=triples)
    assert practical(triples=triples, **change).as_dict() == usual.as_dict() | change
    assert usual.replace(**change).as_dict() == usual.as_dict() | change
    assert usual.replace(**change).replace(decoder="complex").optimizer == "adagrad"


def test_fresh_negatives_rule_out_rivals():
    assert (practical(negatives=8).rivals, practical(negatives=8).optimizer) == (0, "adam")
    with pytest.raises(InputError, match="--rivals 0"):
        practical().replace(negatives=8)
