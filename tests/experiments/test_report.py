"""The page and its figures, from made-up runs."""

import base64
import html.parser
import itertools

import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from experiments import bound_figures, drawing, figures, report, terminal
from experiments.correlations import correlations
from experiments.studies import studies
from tests.experiments.sweeps import folder_of, record, unfinished

HOSTILE = '=1+1 $\\bad{$ </h2><script>alert("x")</script> {{ 7*7 }} ../../名'


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def _grid(**columns):
    """The error is s / 100 + seed / 1000, and the tightened bound's log10 is s."""
    grid = itertools.product(["sm", "td"], [10, 2], [0, 2, 4])
    rows = [
        {"decoder": decoder, "norm": s, "seed": seed, "log10_tight_bound": s}
        | dict.fromkeys(["generalization_error", "unseen_error"], s / 100 + seed / 1000)
        for decoder, s, seed in grid
    ]
    return [record(**row, **columns) for row in rows]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    lost = unfinished("failed", HOSTILE, dataset=HOSTILE, norm=3)
    folder = folder_of([*_grid(dataset=HOSTILE), lost], tmp_path_factory.mktemp("report"))
    assert report.main([str(folder)]) == 0
    return folder, Page(folder / "report.html")


@pytest.fixture
def undrawn(monkeypatch):
    """Builds the figures, and spares the time of saving them."""
    names = []
    monkeypatch.setattr(drawing, "save", lambda _, stem: names.append(stem.name) or b"")
    return names


def test_the_page_holds_every_figure_and_needs_no_other_file(drawn):
    folder, page = drawn
    images = [link for link in page.links if not link.startswith("#")]
    embedded = {base64.b64decode(x.removeprefix("data:image/png;base64,")) for x in images}
    pngs = list(folder.glob("figures/*.png"))
    assert embedded == {path.read_bytes() for path in pngs}
    names = {path.stem.rsplit("-")[-1] for path in pngs}
    assert names == {"guarantees", "factors", "decoders", "bounds", "ladder", "breakdown", "curves"}
    for pdf in (path.with_suffix(".pdf").read_bytes() for path in pngs):
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf


def test_a_users_text_stays_text(drawn):
    folder, page = drawn
    assert page.texts.count(HOSTILE) == 3  # the contents, the heading, and the failure
    assert "script" not in page.tags
    assert set(pd.read_csv(folder / "correlations.csv")["dataset"]) == {f"'{HOSTILE}"}
    assert all(path.name.isascii() for path in folder.rglob("*"))


def test_the_page_gives_means_correlations_and_failures(drawn):
    texts = drawn[1].texts
    assert texts.count("0.102 ±\N{NO-BREAK SPACE}0.002") == 2
    assert texts.count("+1.00 [+1.00, +1.00]") == 4  # two decoders, overall and by s
    assert {"1 (1 failed)", "tied"} <= set(texts)


def test_a_factor_is_drawn_in_numeric_order_with_its_mean_and_deviation():
    for axes in figures.factors(studies(_grid())[0]).axes:
        ((means, _, (bars,)),) = axes.containers
        assert [label.get_text() for label in axes.get_xticklabels()] == ["2", "10"]
        np.testing.assert_allclose(means.get_xydata(), [[0, 0.022], [1, 0.102]])
        np.testing.assert_allclose(
            np.array(bars.get_segments())[..., 1], [[0.02, 0.024], [0.1, 0.104]]
        )


@pytest.mark.parametrize("draw", [figures.factors, figures.curves])
def test_a_legend_names_every_series_and_covers_no_data(draw):
    grid = itertools.product([None, 1.0], [2, 3])
    figure = draw(studies([record(entity_floor=c, norm=s) for c, s in grid])[0])
    figure.draw_without_rendering()
    for axes in figure.axes:
        legend = axes.get_legend()
        assert len(legend.texts) == (2 if draw is figures.factors else 4)
        assert legend.get_window_extent().y0 >= axes.get_window_extent().y1


def test_long_legends_fit_side_by_side():
    values = {"normalization": ["rescale", "clip"], "learning_rate": [2e-4, 5e-4]}
    values |= {"entity_floor": [None, 1.0], "aggregator": ["mean", "relation-mean"]}
    runs = [
        record(**dict(zip(values, x, strict=True))) for x in itertools.product(*values.values())
    ]
    with matplotlib.style.context(["default", drawing.STYLE]):
        figure = figures.factors(studies(runs)[0])
        figure.draw_without_rendering()
    boxes = [axes.get_legend().get_window_extent() for axes in figure.axes]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize("losses", [(0.9, 0.6), (0.9, 0.0), (4e6, 2e6), (0.5, -0.2), (0.0, 0.0)])
def test_a_training_curve_has_numbers_on_its_axes(losses):
    (axes,) = figures.curves(studies([record() | {"curve": [*enumerate(losses, 1)]}])[0]).axes
    low, high = axes.get_ylim()
    assert low <= min(losses) <= max(losses) <= high
    assert sum(low <= tick <= high for tick in axes.get_yticks()) >= 2
    assert all(tick == int(tick) for tick in axes.get_xticks())


def test_the_ladder_has_a_certificate_only_where_a_run_does():
    runs = [record(norm=1), record(norm=2, certified_unseen_error=0.3, log10_tight_bound=4)]
    axes = bound_figures.ladder(studies(runs)[0]).axes
    rungs = {line.get_label(): line.get_xdata() for each in axes for line in each.lines}
    assert [label.get_text() for label in axes[0].get_yticklabels()] == ["s=1", "s=2"]
    np.testing.assert_array_equal(rungs["certificate"], [np.nan, 0.3])
    assert rungs["tightened bound"][1] == 4
    assert "certified model's unseen error" not in rungs


def test_the_ladder_shows_the_measured_bound_beside_a_memorisers():
    measured = {"log10_measured_bound": -1, "memoriser_bound": 0.2}
    runs = [record(norm=s, measured_unseen_bound=x, **measured) for s, x in [(1, 0.5), (2, 1)]]
    unseen, everything, _ = bound_figures.ladder(studies(runs)[0]).axes
    rungs = {line.get_label(): line.get_xdata()[0] for line in everything.lines}
    assert rungs == {"expected loss": 0, "bound of a memoriser": 0.2, "measured bound": 0.1}
    np.testing.assert_array_equal(unseen.lines[-1].get_xdata(), [0.5, np.nan])


@pytest.mark.parametrize("draw", report._FIGURES)
def test_values_grow_from_left_to_right(draw):
    assert not any(axes.xaxis_inverted() for axes in draw(studies(_grid())[0]).axes)


def test_effects_are_drawn_on_one_scale():
    errors = {(1, 2): 0.01, (2, 2): 0.011, (1, 3): 0.5}
    runs = [record(layers=n, norm=s, generalization_error=x) for (n, s), x in errors.items()]
    depth, norm = figures.factors(studies(runs)[0]).axes
    assert depth.get_ylim() == norm.get_ylim()
    assert depth.get_ylim()[1] > 0.5


@pytest.mark.parametrize("norms", [2, 12])
def test_every_point_among_the_bounds_can_be_looked_up(norms):
    grid = itertools.product(["sm", "td"], range(1, norms + 1))
    runs = [record(decoder=d, norm=s, generalization_error=s + (d == "td") / 2) for d, s in grid]
    figure = bound_figures.bounds(studies(runs)[0])
    marks = {x.get_label(): x for x in figure.axes[0].lines if not x.get_label().startswith("_")}
    assert [text.get_text() for text in figure.legends[0].texts] == list(marks)
    assert len({(x.get_color(), x.get_marker()) for x in marks.values()}) == len(runs)
    assert marks["td, s=2"].get_ydata() == [2.5]


def test_figures_show_another_metric_under_names_of_their_own(tmp_path, undrawn, capsys):
    runs = [record(norm=s, validation_error=s / 10) for s in (1, 2)]
    (axes,) = figures.factors(studies(runs)[0], "validation_error").axes
    np.testing.assert_allclose(axes.containers[0][0].get_ydata().astype(float), [0.1, 0.2])
    folder = str(folder_of(runs, tmp_path))
    assert report.main([folder, "--metric", "validation_error"]) == 0
    assert {"tiny-csv-factors-validation_error", "tiny-csv-ladder"} <= set(undrawn)
    assert "Each factor's effect on validation error" in Page(tmp_path / "report.html").texts
    for metric, words in [("test_mrr", "--monitor mrr"), ("test_acc", "mean 'test_accuracy'")]:
        assert report.main([folder, "--metric", metric]) == 2
        assert words in capsys.readouterr().err


def test_the_breakdown_adds_up_to_each_gap_term():
    row, axes = record()["row"], bound_figures.breakdown(studies([record()])[0]).axes
    for each, name in zip(axes, ["margin", "tight"], strict=True):
        gap = np.log10(10 ** row[f"log10_{name}_bound"] - row["empirical_loss"])
        assert sum(bar.get_width() for bar in each.patches) == pytest.approx(gap)
        assert each.lines[0].get_xdata() == pytest.approx([gap])


_NO_BOUNDS = {name: None for name in record()["row"] if name.startswith("log10")}


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([record()], "guarantees bounds ladder breakdown curves"),
        (
            [record(seed=0), record(seed=1) | {"curve": []}],
            "guarantees bounds ladder breakdown curves",
        ),
        (
            [record(seed=0), record(seed=1) | {"curve": None}],
            "guarantees bounds ladder breakdown curves",
        ),
        ([unfinished("diverged", "Not finite.", seed=seed) for seed in (0, 1)], ""),
        (
            [record(norm=s, **_NO_BOUNDS) | {"curve": []} for s in (1, 2)],
            "guarantees factors ladder",
        ),
        (
            [record(entity_floor=c, log10_order_term=-np.inf) for c in (None, 1.0)],
            "guarantees factors bounds ladder breakdown curves",
        ),
    ],
    ids=[
        "one run",
        "only seeds vary",
        "null curve",
        "only diverged",
        "no bounds",
        "unset and infinite",
    ],
)
def test_only_what_the_runs_can_show_is_drawn(tmp_path, undrawn, records, expected):
    page = Page(report.write_report(folder_of(records, tmp_path)))
    assert [name.rsplit("-")[-1] for name in undrawn] == expected.split()
    assert not {"nan", "None", "inf"} & set(" ".join(page.texts).split())
    assert "tau" in pd.read_csv(tmp_path / "correlations.csv")


def test_data_sets_are_told_apart_by_their_contents(tmp_path, undrawn, monkeypatch):
    monkeypatch.setattr(report, "_FIGURES", [figures.curves])
    data = [("a", "1" * 16), ("a", "2" * 16), ("名", "3" * 16), ("前", "4" * 16), ("b", "1" * 16)]
    records = [record(dataset=name, data_fingerprint=x) for name, x in data]
    page = Page(report.write_report(folder_of(records, tmp_path)))
    assert {"a [11111111]", "a [22222222]", "名", "前"} <= set(page.texts)
    assert page.tags.count("h2") == len(set(undrawn)) == 4


def test_a_run_that_did_not_fit_is_marked_and_in_no_gap_or_correlation():
    fitting = [record(norm=s, generalization_error=s / 100, log10_tight_bound=s) for s in (1, 2, 3)]
    unfit = record(norm=4, empirical_loss=0.7, generalization_error=-0.41, log10_tight_bound=4)
    (study,) = studies([*fitting, unfit])
    taus = correlations(study).query(
        "bound == 'log10_tight_bound' and error == 'generalization_error'"
    )
    assert set(taus["tau"]) == {1} and set(taus["settings"]) == {3}
    (axes,) = figures.factors(study).axes
    assert axes.get_ylim()[0] > 0
    assert [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "x"] == [3]


def test_copied_runs_count_once_and_damaged_ones_are_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(report, "_FIGURES", [])
    runs = folder_of([record(seed=seed) for seed in range(3)], tmp_path) / "runs"
    (runs / "0 (1).json").write_text((runs / "0.json").read_text().replace('"ok"', '"failed"'))
    (runs / "1.json").rename(runs / "Copy of 1.json")
    (runs / "2.json").write_text("{")
    text = "".join(Page(report.write_report(tmp_path)).texts)
    table = pd.read_csv(tmp_path / "results.csv")
    assert table[["seed", "status"]].to_numpy().tolist() == [[0, "ok"], [1, "ok"]]
    assert "2 finished" in text
    assert "left out: 2.json." in text
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    ("errors", "words"), [([0.25, 0.25], "0.250"), ([0.5, 0.25, 0.3], "0.250 to 0.500")]
)
def test_the_commoner_labels_error_is_that_of_real_runs(tmp_path, monkeypatch, errors, words):
    monkeypatch.setattr(report, "_FIGURES", [])
    records = [record(seed=i, majority_error=x) for i, x in enumerate(errors)]
    page = "".join(Page(report.write_report(folder_of(records, tmp_path))).texts)
    for text in (page, terminal.results_table(records, records)):
        assert f"errs on {words} of the unseen triples" in " ".join(text.split())


@pytest.mark.parametrize("name", ["results.csv", "report.html", "*/*.png", "*/*.pdf"])
def test_a_report_replaces_its_own_files_and_no_others(tmp_path, monkeypatch, capsys, name):
    monkeypatch.setattr(report, "_FIGURES", report._FIGURES[-1:])
    folder = folder_of([record()], tmp_path)
    assert report.main([str(folder)]) == report.main([str(folder)]) == 0
    (path,) = folder.glob(name)
    if "*" in name:
        Figure().savefig(path)
    else:
        path.write_text("dataset,mine")
    mine = path.read_bytes()
    assert report.main([str(folder)]) == 2
    assert "would be replaced" in capsys.readouterr().err
    assert path.read_bytes() == mine


def test_a_folder_without_runs_is_refused_and_left_alone(tmp_path, capsys):
    assert report.main([str(tmp_path / "absent")]) == 2
    assert "holds no runs" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
