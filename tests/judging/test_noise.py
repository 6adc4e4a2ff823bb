"""On uniformly random triples, no figure may beat chance."""

import numpy as np
import pytest

import reed_jax
from reed_jax.data.negatives import with_fair_held_out
from reed_jax.data.triple_sets import named
from reed_jax.records import among
from tests.verbs.world import triples_of

QUICK = {"dim": 8, "epochs": 30}
# Entities, relations and triples.
SHAPES = {"sparse": (1000, 100, 5000), "unconnected": (20_000, 3, 4000), "dense": (60, 4, 4000)}


def noise(entities, relations, size):
    ids = np.random.default_rng(0).integers([entities, relations, entities], size=(size, 3))
    return list(dict.fromkeys((f"e{h}", f"r{r}", f"e{t}") for h, r, t in ids))


def assert_chance(metrics):
    """Within about three standard errors, for each figure."""
    limit = 0.5 + 1.8 / metrics["triples"] ** 0.5
    assert max(metrics[name] for name in ("accuracy", "balanced_accuracy", "auc")) < limit


def assert_no_skill(fitted):
    report, summary = reed_jax.evaluate(fitted), fitted.summary()
    assert report["generated_negatives"] == report["negatives"] > 0.95 * report["positives"]
    for metrics in (report, *report["parts"].values(), *summary["judge"]["parts"].values()):
        assert_chance(metrics)
    assert summary["validation"] < 0.5 + 1.8 / summary["valid"] ** 0.5


@pytest.mark.parametrize(
    "shape",
    ["sparse", *(pytest.param(x, marks=pytest.mark.slow) for x in ("unconnected", "dense"))],
)
def test_fit_and_evaluate(shape):
    fitted = reed_jax.fit(noise(*SHAPES[shape]), **QUICK)
    assert fitted.summary()["split"] == "random"
    assert_no_skill(fitted)


@pytest.mark.slow
def test_a_small_graph_whose_training_facts_teach_the_judge_too():
    fitted = reed_jax.fit(noise(300, 30, 1200), **QUICK)
    assert fitted.judge.summary()["labels"] > 2000
    assert_no_skill(fitted)


@pytest.mark.parametrize("way", ["dataset", "uniform", "cover", "given"])
def test_every_way_in_gives_each_split_negatives_of_its_own(way):
    rows = noise(200, 20, 1000)
    splits = np.resize(["train"] * 8 + ["valid", "test"], len(rows))
    table = [
        ("head", "relation", "tail", "split"),
        *((*x, s) for x, s in zip(rows, splits, strict=True)),
    ]
    data, options = (
        (reed_jax.load_dataset(rows), {}) if way == "dataset" else (table, {"split": way})
    )
    fitted = reed_jax.fit(data, **options, dim=2, epochs=0, evidence=False)
    dataset = fitted.dataset
    assert dataset.split == {"cover": "cover", "given": "given"}.get(way, "random")
    assert with_fair_held_out(dataset) is dataset
    assert not among(dataset.unseen.triples, dataset.train.triples).any()
    for part in (dataset.valid, dataset.test):
        true, false = (
            triples_of(named(dataset.vocabulary, part.triples[x]))
            for x in (part.labels, ~part.labels)
        )
        pairs = {pair for fact in true for pair in (fact[:2], fact[1:])}
        assert len(set(false)) == len(true)
        assert all(pairs & {x[:2], x[1:]} and x not in rows for x in false)
    assert reed_jax.evaluate(fitted, data) == reed_jax.evaluate(fitted)


def test_a_model_that_was_trained_on_the_uniform_pool(tmp_path):
    """The pool's test negatives are mostly copies of training facts, and those stand out."""
    data = reed_jax.load_dataset(noise(*SHAPES["sparse"]))
    model = reed_jax.train(data, reed_jax.practical_config(data, **QUICK))
    reed_jax.save_model(model, tmp_path / "m")
    report = reed_jax.evaluate(model)
    assert report == reed_jax.evaluate(tmp_path / "m") == reed_jax.evaluate(model, data)
    assert_chance(report)
    shown = with_fair_held_out(data).test
    assert report["accuracy"] == np.mean((model.margins(shown.triples) > 0) == shown.labels)
    for test, gap in ((data.test, (0.5, 1)), (shown, (-0.1, 0.1))):
        pairs = [among(test.triples * x, data.train.positives * x) for x in ([1, 1, 0], [0, 1, 1])]
        shares = pairs[0] | pairs[1]
        assert gap[0] < shares[~test.labels].mean() - shares[test.labels].mean() < gap[1]


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["sparse", "dense"])
def test_suspects_cannot_tell_added_noise_from_noise(shape):
    rows = noise(*SHAPES[shape])
    first = triples_of(reed_jax.suspects(rows, dim=8, epochs=4)[: len(rows) // 4])
    assert len(set(first) & set(rows[-400:])) == pytest.approx(100, abs=30)
