"""The printed tables, from made-up runs."""

import itertools
import re

import pandas as pd
import pytest

from experiments import summary, terminal
from experiments.store import Store
from experiments.studies import studies
from tests.experiments.sweeps import record, unfinished

_NEW = {"sweep_delta": 0.05, "run_delta": 0.001, "training_error": 0.0, "validation_error": 0.2}
_EVERY_FIGURE = {
    **_NEW,
    **dict.fromkeys(["certified_unseen_error", "certified_model_unseen_error"], 0.3),
    "validation_unseen_bound": 0.25,
    "is_guarantee": True,
}


def _printed(records, metric=None):
    return terminal.results_table(records, records, metric)


def _words(records):
    return " ".join(_printed(records).split())


@pytest.mark.parametrize("num_varied", [0, 2, 9])
def test_no_line_is_wider_than_100_and_no_figure_is_lost(num_varied):
    values = {"decoder": "distmult", "aggregator": "relation-mean", "encoder": "compgcn-corr"}
    values |= {"normalization": "clip", "learning_rate": 1 / 3, "contrast_weight": 2.5}
    values |= {"loss": "cross-entropy", "weight_decay": 0.001, "products": "tensorfloat32"}
    settings = [{}, *({k: v} for k, v in itertools.islice(values.items(), num_varied))]
    name = {"dataset": "a long name " * 20}
    runs = [
        record(**name, **setting, **_EVERY_FIGURE, seed=seed, test_accuracy=0.5 + place / 100)
        for place, setting in enumerate(settings)
        for seed in (0, 1)
    ]
    text = _printed([*runs, unfinished("diverged", "", seed=2, **name)], "test_accuracy")
    assert max(map(len, text.splitlines())) <= 100
    assert all(f"{0.5 + place / 100:.4f} ± 0.0000" in text for place in range(len(settings)))
    assert all(f"{value:.12}" in text for setting in settings for value in setting.values())


def _default_sweep(error=lambda s, seed: s / 200 + seed / 10_000, **columns):
    grid = itertools.product(["td", "sm"], [10, 12.5, 15], [0, 1, 2])
    return [
        record(
            **_NEW,
            **columns,
            decoder=decoder,
            norm=s,
            seed=seed,
            layers=2,
            log10_order_term=s,
            unseen_error=error(s, seed),
            validation_unseen_bound=0.0801,
        )
        for decoder, s, seed in grid
    ]


def test_the_default_sweep_is_one_short_table_with_its_bounds_rounded_up():
    title, table, notes = _printed(_default_sweep()).split("\n\n")
    heading, first, *others = (re.split(r"\s{2,}", line.strip()) for line in table.splitlines())
    assert heading[3:] == ["training error", "unseen error", "guarantee", "log10 order term"]
    assert first == ["sm", "10", "3", "0.000 ± 0.000", "0.050 ± 0.000", "0.081", "10.0"]
    assert (title, len(others)) == ("tiny.csv: aggregator mean", 5)
    assert len(notes.splitlines()) <= 4 and "With 95% confidence" in notes


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (lambda s, seed: s / 200 + seed / 10_000, "rose with it in 6 of 6 pairs of settings."),
        (lambda s, seed: 1 / s + seed / 10_000, "in 0 of 6 pairs of settings, and fell in 6."),
        (lambda s, seed: s / 2000 + seed / 100, "and stayed within the seeds' noise in 6."),
    ],
    ids=["rises", "falls", "noise"],
)
def test_the_finding_is_computed(error, words):
    assert words in _words(_default_sweep(error))


@pytest.mark.parametrize(
    ("columns", "shown"),
    [
        ({"validation_unseen_bound": 0.3}, "0.300"),
        ({"validation_unseen_bound": 0.6}, None),
        ({"measured_unseen_bound": 1.0, "measured_is_guarantee": True}, None),
        ({"measured_unseen_bound": 0.2, "measured_is_guarantee": True}, "0.200"),
        ({"measured_unseen_bound": 0.2, "measured_is_guarantee": False}, None),
        ({"measured_unseen_bound": 0.2, "measured_is_guarantee": True, "patience": 3}, None),
        ({"certified_unseen_error": 0.2, "is_guarantee": False}, None),
    ],
)
def test_only_a_guarantee_that_says_something_is_printed(columns, shown):
    heading, row = _printed([record(**_NEW, **columns, layers=0)]).split("\n\n")[1].splitlines()
    assert ("guarantee" in heading) == bool(shown) and "certificate" not in heading
    assert "order term" not in heading and (shown is None or row.endswith(shown))


def test_the_confidence_is_what_remains_after_runs_that_each_took_all_of_delta():
    old = {"certified_unseen_error": 0.2, "is_guarantee": True, "delta": 0.05, "certify": "holdout"}
    assert "With 80% confidence" in _words([record(**old, seed=seed) for seed in range(4)])


def test_ranks_are_the_columns_where_they_were_asked_for():
    ranks = dict.fromkeys(["validation_mrr", "test_mrr", "test_hits_at_1", "test_hits_at_10"], 0.4)
    assert "runs validation MRR test MRR test Hits@1 test Hits@10 unseen error 1 " in _words(
        [record(**_NEW, **ranks)]
    )


@pytest.mark.parametrize(
    ("columns", "underfits"),
    [
        ({"empirical_loss": 0.3}, True),
        ({"empirical_loss": 0.05}, False),
        ({"empirical_loss": 0.5, "thresholds": "fitted", "training_error": 0.02}, False),
        ({"empirical_loss": 0.5, "thresholds": "fitted", "training_error": 0.2}, True),
    ],
)
def test_a_run_that_did_not_fit_is_marked(columns, underfits):
    text = _words([record(norm=7, **columns), record(norm=8)])
    assert text.count("1 (1 did not fit)") == text.count("Try more --epochs") == underfits


def test_the_summary_files_hold_the_table(tmp_path):
    runs = _default_sweep(dataset="50%_of\nit", encoder="a_b")
    runs[0]["row"]["encoder"] = "c&d"
    summary.write_summaries(Store(tmp_path), studies(runs))
    table = pd.read_csv(tmp_path / "summary.csv").query("decoder == 'sm'")
    assert table["unseen_error"].tolist() == pytest.approx([0.0501, 0.0626, 0.0751])
    assert table["unseen_error_deviation"].tolist() == pytest.approx([1e-4] * 3)
    latex = (tmp_path / "summary.tex").read_text()
    assert r"a\_b & sm & mean & 10 & 3 & 0.000 $\pm$ 0.000 & 0.050 $\pm$ 0.000 & 0.081" in latex
    assert r"c\&d" in latex and "\nit" not in latex
