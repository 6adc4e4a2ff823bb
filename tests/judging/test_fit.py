"""`fit`, `predict` and `evaluate` with a judge."""

import shutil

import numpy as np
import pandas as pd
import pytest

import reed_jax
from reed_jax import InputError, evaluate, predict
from reed_jax.curate.judging import learning
from reed_jax.curate.judging import names as naming
from reed_jax.curate.verbs import fit as fitting
from reed_jax.records import among
from tests.judging.town import QUICK, town_rows
from tests.verbs.test_saving import FORMAT_1
from tests.verbs.world import triples_of

FORMAT_2 = FORMAT_1.parent.parent / "judging" / "format_2"
FORMAT_3 = FORMAT_2.parent / "format_3"


def test_the_judge_finds_the_rule_that_brief_embeddings_miss(town, town_folder, reed):
    report = evaluate(town)
    assert report["accuracy"] > 0.97
    assert report["parts"]["evidence"]["accuracy"] > 0.97
    alone = evaluate(reed_jax.Fitted.of(town.model, town.dataset))
    assert report["parts"]["reed"]["accuracy"] == alone["accuracy"] < report["accuracy"]
    assert alone["parts"] == {}
    text = reed("evaluate", town_folder)
    assert all(words in text for words in ("ReED alone", "evidence alone", "calibration"))


def test_a_saved_judge_is_the_same_and_is_not_fitted_again(town, town_folder, monkeypatch):
    rows = [row[:3] for row in town_rows()[-9:]] + [("nobody", "citizen", "land1")]
    pd.testing.assert_frame_equal(predict(town_folder, rows), predict(town, rows), check_exact=True)
    monkeypatch.setattr(fitting, "fit_judge", None)
    assert reed_jax.fit(town_rows(), town_folder, **QUICK).summary() == town.summary()
    with pytest.raises(InputError, match="--overwrite"):
        reed_jax.fit(town_rows(), town_folder, evidence=False, **QUICK)


def test_a_model_of_format_2_still_gives_its_scores():
    expected = pd.read_csv(FORMAT_2 / "scores.csv", dtype=str)
    new = pd.read_csv(FORMAT_2 / "new_entities.csv")
    scores = predict(FORMAT_2 / "model", expected.drop(columns="score"), entity_features=new)
    np.testing.assert_allclose(scores["score"], expected["score"].astype(float), atol=1e-4)
    why = reed_jax.explain(FORMAT_2 / "model", expected.drop(columns="score"), entity_features=new)
    assert [x[0]["side"] == "for" for x in why["reasons"]] == why["verdict"].tolist()


def test_a_model_of_format_3_still_gives_its_scores():
    expected = pd.read_csv(FORMAT_3 / "scores.csv")
    scores = predict(FORMAT_3 / "model", expected.drop(columns="score"))
    np.testing.assert_allclose(scores["score"], expected["score"], atol=1e-4)


def test_another_graph_is_not_judged_by_this_ones_facts():
    with pytest.raises(InputError, match="for another graph run `reed fit`"):
        evaluate(FORMAT_3 / "model", [("x", "in", "y")])


def test_repeating_the_command_of_a_format_1_model_returns_it(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "model", tmp_path / "m")
    old = reed_jax.load_model(folder)
    assert reed_jax.fit(old.dataset, folder, dim=old.model.config.dim).summary() == old.summary()
    with pytest.raises(InputError, match="--overwrite"):
        reed_jax.fit(old.dataset, folder, dim=64)


def test_new_entities_are_judged_and_marked(town, tmp_path):
    rows = [("x", "citizen", "land0"), ("x", "citizen", "p3"), ("x", "in", "y"), ("p1", "?", "p2")]
    table = predict(town, [*rows, ("?", "citizen", "land0")], tmp_path / "v.nt", base="http://a.b/")
    assert table["verdict"].isna().tolist() == [False, False, False, False, True]
    assert table["score"][0] > table["score"][1] + 1
    assert table["note"][:3].tolist() == ["unknown head", "unknown head", "unknown head, tail"]
    assert "/x>" not in (tmp_path / "v.nt").read_text()
    report = evaluate(town, [(*rows[0], True), (*rows[1], False), (*rows[3], True)])
    assert (report["with_new_entity"], report["unknown"]) == (2, 0)
    assert report["per_relation"]["(new relations)"]["triples"] == 1
    with pytest.raises(InputError, match="Every true triple has a new entity"):
        evaluate(town, [(*rows[0], True)], ranking=True)


def test_only_a_model_that_is_swayed_by_its_training_facts_warns(town, caplog):
    predict(town, [("city0", "in", "land0")])
    assert not caplog.text
    predict(reed_jax.Fitted.of(town.model, town.dataset), [("city0", "in", "land0")])
    assert "reed suspects" in caplog.text


def test_names_need_a_text_model(town):
    with pytest.raises(InputError, match="--text-model"):
        predict(town, [("x", "in", "land0")], names={"x": "Oslo"})


def test_a_validation_split_of_false_triples_teaches_nothing():
    rows = [row for row in town_rows() if row[3:] != (True, "valid")]
    assert len(fitting._teaching_rows(reed_jax.load_dataset(rows))) == 0


def test_an_rdf_export_reports_the_triples_that_it_wrote(town_folder, reed, tmp_path):
    rows = reed("export", town_folder, "--out", tmp_path / "e", "--format", "nt", "--json")["rows"]
    for name in ("train", "valid", "test"):
        assert rows[name] == len((tmp_path / "e" / f"{name}.nt").read_text().splitlines())


def test_completions_have_the_scores_of_predict(town):
    head, relation, tail = town_rows()[-2][:3]
    best = reed_jax.complete(town, head=head, relation=relation, top=500)
    assert best["score"].is_monotonic_decreasing
    assert best["tail"][0] == tail
    np.testing.assert_allclose(best["score"], predict(town, triples_of(best))["score"], atol=1e-9)


def extraction(size, seed):
    """Nearly every entity is new. Truth follows a confidence and a source, and nothing else."""
    rng = np.random.default_rng(seed)
    confidence, source = rng.random(size).round(3), rng.choice(["rules", "llm"], size)
    heads, tails = (rng.integers(3 * size, size=size).astype(str) for _ in range(2))
    label = confidence + 0.4 * (source == "rules") > 0.7
    names = {"head": np.char.add("h", heads), "relation": "r", "tail": np.char.add("t", tails)}
    return pd.DataFrame({**names, "label": label, "Confidence": confidence, "source": source})


@pytest.fixture(scope="module")
def with_columns(tmp_path_factory):
    folder, observed = tmp_path_factory.mktemp("columns") / "model", []
    batch = learning._batch

    def spy(featurizer, candidates, labels):
        observed.append((featurizer, candidates.triples))
        return batch(featurizer, candidates, labels)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learning, "_batch", spy)
        reed_jax.fit(extraction(300, 0), folder, use="confidence, source", **QUICK | {"epochs": 30})
    return folder, observed


def test_columns_judge_new_entities(with_columns, caplog):
    folder, new = with_columns[0], extraction(200, 1)
    assert evaluate(folder)["accuracy"] > 0.85
    assert np.mean(predict(folder, new)["verdict"] == new["label"]) > 0.9
    with pytest.raises(InputError, match="no column 'source'"):
        predict(folder, new.drop(columns="source"))
    predict(folder, new[["head", "relation", "tail"]])
    assert "judges without them" in caplog.text
    sure = reed_jax.explain(folder, new.sort_values("Confidence")[-1:])
    assert sure["reasons"][0][0]["text"].startswith("Its confidence is 0.9")
    elsewhere = new.assign(relation="never seen")
    assert np.mean(predict(folder, elsewhere)["verdict"] == new["label"]) > 0.9


def test_no_label_is_learned_from_a_model_that_trained_on_it(with_columns):
    """The embeddings know their training labels by heart, which would earn them all the weight."""
    folder, observed = with_columns
    assert sum(len(triples) for _, triples in observed) == 270
    assert not any(among(triples, x.graph.triples).any() for x, triples in observed)
    fitted = reed_jax.load_model(folder)
    train = fitted.dataset.train
    assert np.mean((fitted.model.scorer.margins(train.triples) > 0) == train.labels) > 0.9
    assert fitted.judge.summary()["parts"]["reed"]["auc"] < 0.65


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda x: x, {"use": "confidance"}, "Did you mean"),
        (lambda x: x, {"use": "label"}, "beside its triples and labels"),
        (lambda x: x[x.label].drop(columns="label"), {"use": "source"}, "has no columns"),
        (lambda x: x, {"names": {"a": "b"}}, "--text-model"),
        (lambda x: x, {"text_model": "m", "evidence": False}, "Drop"),
    ],
)
def test_refusals_come_before_training(change, options, words):
    with pytest.raises(InputError, match=words):
        reed_jax.fit(change(extraction(50, 0)), epochs=10**6, **options)


def test_embedded_names_judge_a_new_entity(monkeypatch, tmp_path):
    class Letters:
        def encode(self, texts, show_progress_bar):
            return [
                [word in text for word in ("land0", "land1", "land2", "land3")] for text in texts
            ]

    monkeypatch.setattr(naming, "_text_encoder", lambda name: Letters())
    rows = town_rows()
    names = {h: f"born in {t}" for h, r, t, true, _ in rows if r == "citizen" and true}
    reed_jax.fit(rows, tmp_path / "m", text_model="letters", names=names, **QUICK)
    asked = [(who, "citizen", land) for who in ("x", "y") for land in ("land2", "land3")]
    verdicts = predict(tmp_path / "m", asked, names={"x": "from land2", "y": "from land3"})
    assert verdicts["verdict"].tolist() == [True, False, False, True]


@pytest.mark.parametrize("rows", [[("a", "r", "b"), ("b", "r", "c"), ("c", "s", "d")]])
@pytest.mark.parametrize("valid_share", [0, 0.2])
def test_a_tiny_graph_gets_finite_scores(rows, valid_share):
    fitted = reed_jax.fit(rows, valid_share=valid_share, **QUICK)
    assert np.isfinite(predict(fitted, [*rows, ("a", "s", "new")])["score"]).all()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("athlete:yao_ming", "athlete:"),
        ("Gene::7157", "Gene::"),
        ("http://a.org/people/ann", "http://a.org/people/"),
        ("http://a.org/terms#Ann", "http://a.org/terms#"),
        ("Q42", "Q"),
        ('"Oslo"@en', "@en"),
        ('"7"^^<http://www.w3.org/2001/XMLSchema#int>', "^^<http://www.w3.org/2001/XMLSchema#int>"),
        ("1999-12-31", "date"),
        ("-1,200.5", "number"),
        ("Alien: Resurrection", "text"),
    ],
)
def test_the_kind_that_a_name_shows(name, kind):
    assert naming.kind_of(name) == kind
