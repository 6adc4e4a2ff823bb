"""The manual's examples run, its links lead somewhere, and it lists the whole API."""

import pathlib
import re

import jax
import numpy as np
import optax
import pytest

import reed_jax
from reed_jax import bounds, certificates, options

ROOT = pathlib.Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def run(page, count=None):
    names = {}
    assert examples(page)
    for code in examples(page)[:count]:
        exec(compile(code, page, "exec"), names)
    return names


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme_certifies_a_model(capsys, optimized):
    names = run("README.md")
    assert names["graph"].nodes.shape == (4, 8)
    result, labels = names["result"], names["data"].unseen.labels
    assert (result.verdicts != labels).mean() < 0.06
    assert result.certificate.is_guarantee
    assert result.certificate.beats_majority
    assert "With 95% confidence" in capsys.readouterr().out


@pytest.mark.slow
def test_the_guide_to_ramp_on_the_query():
    names = run("docs/query-ramp.md")
    assert names["row"]["unseen_error"] < names["row"]["measured_unseen_bound"] < 0.3
    assert names["margins"].shape == (8, names["data"].num_entities)


def test_the_guide_to_own_models(tmp_path):
    names = run("docs/own-models.md")
    assert names["accuracy"] > 0.9

    # With equal queries of zero, attention is the mean.
    arguments = (names["graph"], names["relations"])
    flat = {**names["with_query"], "query": np.zeros((4, 8))}
    attended, _ = jax.jit(names["attention_layer"])(flat, *arguments)
    np.testing.assert_allclose(attended.nodes, names["new_graph"].nodes, atol=1e-5)
    assert np.abs(names["gradient"]["query"]).max() > 0

    # The last product is the sharpness times a unit vector only if that is an eigenvector.
    np.testing.assert_allclose(optax.tree.norm(names["direction"]), abs(names["sharpness"]), 0.01)

    assert names["losses"][-1] < 0.1 <= names["losses"][-2]
    assert len(names["model"].history.losses) == names["steps"][-1] < 200
    assert (tmp_path / "bound.png").stat().st_size > 0
    assert reed_jax.evaluate(tmp_path / "own-model")["accuracy"] > 0.8


def test_a_learner_of_ones_own():
    names = run("docs/api.md")
    result, labels = names["result"], names["data"].unseen.labels
    assert (result.verdicts != labels).mean() <= result.certificate.bound < 0.6


def test_an_audit_from_python():
    (code,) = [code for code in examples("docs/audit.md") if "Auditor(" in code]
    exec(code, names := {})
    status, truth = names["status"], names["truth"]
    certified = status.triples.loc[status.triples["basis"] == "certified", "head"]
    assert sum(truth[head] for head in certified) >= 0.85 * len(certified)
    assert status.labels_used == 200


def test_the_page_on_bounds():
    terms = run("docs/bounds.md")["terms"]
    assert terms["log10_tight_bound"] < terms["log10_margin_bound"]


def test_the_first_example_on_your_graph(optimized):
    assert reed_jax.evaluate(run("docs/your-graph.md", 1)["model"])["accuracy"] > 0.6


def test_the_examples_on_files_and_saved_models(tmp_path):
    assert run("docs/files.md")["dataset"].num_entities == 135
    assert run("docs/saved-models.md")["fitted"].dataset.name == "umls"
    assert {"rows.xlsx", "umls-model"} <= {path.name for path in tmp_path.iterdir()}


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    public = [*reed_jax.__all__, *bounds.__all__, *certificates.__all__, *options.__all__]
    assert [name for name in public if f"`{name}`" not in text] == []
    stub = {}
    exec("__all__" + (ROOT / "reed_jax/__init__.pyi").read_text().split("__all__")[1], stub)
    assert sorted(stub["__all__"]) == sorted(reed_jax.__all__)


def test_the_site_and_the_readme_lead_to_every_page():
    navigation, readme = ((ROOT / x).read_text("utf-8") for x in ("mkdocs.yml", "README.md"))
    names = [page.name for page in ROOT.glob("docs/*.md")]
    assert [x for x in names if f": {x}" not in navigation or f"(docs/{x}" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
