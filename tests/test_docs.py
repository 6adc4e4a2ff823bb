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
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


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


def test_the_readme_differentiates_a_bound():
    names = run("README.md")
    assert names["new_graph"].nodes.shape == (4, 8)
    layer, log_gap = names["layer"], jax.jit(names["log_gap"])
    low, high = (log_gap(optax.tree.scale(factor, layer)) for factor in (0.99, 1.01))
    slope = float(optax.tree.vdot(names["gradient"], layer))
    assert slope > 0.1 and slope == pytest.approx(float(high - low) / 0.02, rel=0.02)


@pytest.mark.slow
def test_the_guide_to_ramp_on_the_query():
    names = run("docs/query-ramp.md")
    assert names["row"]["unseen_error"] < names["row"]["measured_unseen_bound"] < 0.3
    assert names["margins"].shape == (8, names["data"].num_entities)


def test_the_guide_to_own_models(optimized):
    names = run("docs/own-models.md")
    certified, labels = names["certified"], names["data"].unseen.labels
    assert certified.certificate.is_guarantee
    assert (certified.verdicts != labels).mean() <= certified.certificate.bound < 0.2
    assert optax.tree.vdot(names["gradient"].params, names["weights"].params) > 0
    assert names["model"].history.losses[-1] < names["model"].history.losses[0] / 2
    assert len([line for line in examples("docs/own-models.md")[0].splitlines() if line]) < 30


def test_a_learner_of_ones_own():
    names = run("docs/reference.md")
    result, labels = names["result"], names["data"].unseen.labels
    assert (result.verdicts != labels).mean() <= result.certificate.bound < 0.6


def test_an_audit_from_python():
    (code,) = [code for code in examples("docs/audit.md") if "Auditor(" in code]
    exec(code, names := {})
    status, truth = names["status"], names["truth"]
    certified = status.triples.loc[status.triples["basis"] == "certified", "head"]
    assert sum(truth[head] for head in certified) >= 0.85 * len(certified)
    assert status.labels_used == 200


@pytest.mark.slow
def test_the_page_on_bounds(optimized):
    names = run("docs/bounds.md")
    certified, result, unseen = names["certified"], names["result"], names["data"].unseen
    assert certified.certificate.is_guarantee and result.is_guarantee
    assert (certified.verdicts != unseen.labels).mean() <= certified.certificate.bound < 0.08
    error = np.mean((result.drawn.margins(unseen.triples) > 0) != unseen.labels)
    assert error < result.best_draw.unseen < 0.49
    assert 0 < np.abs(names["gradient"].params["layer0/W_r"]).max() < np.inf


def test_the_first_example_on_your_graph(optimized):
    assert reed_jax.evaluate(run("docs/curating.md", 1)["model"])["accuracy"] > 0.6


def test_the_example_on_files(tmp_path):
    assert run("docs/files.md")["dataset"].num_entities == 135
    assert (tmp_path / "rows.xlsx").is_file()


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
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
