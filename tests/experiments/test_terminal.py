"""The printed tables, from made-up runs."""

import itertools
import re

import pytest

from experiments import terminal
from experiments.store import as_table
from tests.experiments.sweeps import record, unfinished

_EVERY_FIGURE = {
    **dict.fromkeys(["validation_error", "validation_mrr", "test_mrr", "memoriser_bound"], 0.2),
    **dict.fromkeys(["certified_unseen_error", "certified_model_unseen_error"], 0.3),
    "log10_measured_bound": -1,
    "measured_unseen_bound": 1,
}


def _printed(records, metric=None):
    return terminal.results_table(as_table(records), metric)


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
    assert re.search(r"measured bound +memoriser.*\n.* 0\.100 ± 0\.000 +0\.200", text)


@pytest.mark.parametrize(
    ("columns", "underfits"),
    [
        ({"empirical_loss": 0.3}, True),
        ({"empirical_loss": 0.05}, False),
        ({"empirical_loss": 0.5, "thresholds": "fitted", "training_error": 0.02}, False),
        ({"empirical_loss": 0.5, "thresholds": "fitted", "training_error": 0.2}, True),
    ],
)
def test_a_setting_that_underfits_is_marked(columns, underfits):
    text = _printed([record(norm=7, **columns), record(norm=8)])
    assert ("Models underfit in 1 of 2 settings" in text) == underfits
    assert re.findall(r"^ *(\d) .*1\*", text, re.MULTILINE) == (["7"] if underfits else [])


@pytest.mark.parametrize(("flags", "count"), [([True, None], 0), ([True, False, None], 1)])
def test_a_measured_bound_that_is_no_guarantee_is_flagged(flags, count):
    text = _printed([record(seed=i, measured_is_guarantee=x) for i, x in enumerate(flags)])
    assert text.count("In 1 of 2 runs the measured bound is no guarantee") == count
    assert text.count("no guarantee") == count
