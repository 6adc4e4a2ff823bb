"""Which settings are compared, and Kendall's tau against SciPy's and by enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from experiments.correlations import BOUNDS, ERRORS, correlations, kendall
from experiments.studies import comparisons, describe, studies
from tests.experiments.sweeps import record, unfinished


def _study(rows):
    (study,) = studies([record(**row) for row in rows])
    return study


def _compared(rows):
    settings = _study(rows).settings
    names = describe(settings)
    return {k: [sorted(names[g]) for g in groups] for k, groups in comparisons(settings).items()}


def test_only_settings_that_differ_in_one_factor_are_compared():
    rows = [{"layers": n, "norm": s} for n, s in [(1, 5), (2, 5), (2, 6), (3, 7)]]
    assert _compared(rows) == {
        "layers": [["L=1, s=5", "L=2, s=5"]],
        "norm": [["L=2, s=5", "L=2, s=6"]],
    }


def test_options_that_change_together_are_not_factors():
    assert _compared([{"layers": 1, "dim": 8}, {"layers": 2, "dim": 16}]) == {}


def test_the_learning_rate_may_follow_the_decoder_unless_it_varies_by_itself():
    rows = [{"decoder": "td", "learning_rate": 0.1}, {"decoder": "sm", "learning_rate": 0.2}]
    assert _compared(rows) == {"decoder": [["sm", "td"]]}
    assert _compared([*rows, {"decoder": "td", "learning_rate": 0.2}]) == {
        "decoder": [["sm, learning_rate=0.2", "td, learning_rate=0.2"]],
        "learning_rate": [["td, learning_rate=0.1", "td, learning_rate=0.2"]],
    }


def test_a_run_that_lacks_a_newer_option_had_its_default():
    old = record(seed=1)
    del old["row"]["dropout"]
    assert studies([record(), old])[0].runs["setting"].tolist() == [0, 0]


def test_overall_tau_is_scipys_between_the_means_of_each_decoders_settings():
    rng, grid = np.random.default_rng(0), itertools.product(["td", "sm"], [1, 2, 3], [4, 5, 6])
    rows = [
        {"decoder": decoder, "layers": layers, "norm": norm, "seed": seed}
        | {name: rng.integers(3) for name in (*BOUNDS, *ERRORS)}  # so that many means tie
        for decoder, layers, norm in grid
        for seed in range(2)
    ]
    (study,) = studies([*(record(**row) for row in rows), unfinished("diverged", "", norm=9)])
    means = pd.DataFrame(rows).groupby(["decoder", "layers", "norm"]).mean()
    overall = correlations(study).query("factor == 'overall'")
    assert len(overall) == 2 * len(BOUNDS) * len(ERRORS)
    for row in overall.itertuples():
        own = means.loc[row.decoder]
        assert row.tau == pytest.approx(stats.kendalltau(own[row.bound], own[row.error]).statistic)
        assert (row.settings, row.pairs, row.fewest_seeds) == (9, 36, 2)


def test_a_factors_tau_ignores_the_other_factors():
    """The bound rises with both. The error rises with L, and falls a little with s."""
    rows = [
        {"layers": n, "norm": s, "log10_tight_bound": 10 * n + s, "same_margin_gap": 10 * n - s}
        for n, s in itertools.product([1, 2], [1, 2, 3])
    ]
    table = correlations(_study(rows)).set_index(["bound", "error", "factor"]).sort_index()
    found = table.loc["log10_tight_bound", "same_margin_gap"]
    assert found["tau"].to_dict() == pytest.approx({"layers": 1, "norm": -1, "overall": 3 / 15})
    assert found["pairs"].to_dict() == {"layers": 3, "norm": 6, "overall": 15}
    assert table[["low", "high"]].isna().all(axis=None), "one seed gives no interval"


def test_bounds_that_differ_by_rounding_tie():
    repeats = {i: np.array([[7 + 1e-7 * i, i]] * 3) for i in range(3)}
    result = kendall(repeats, [range(3)])
    assert np.isnan(result["tau"])
    assert "low" not in result


def test_the_interval_is_that_of_every_resample_of_seeds_within_settings():
    errors = [[0.0, 1.3, 2.9], [1.0, 1.7, 2.4], [2.6, 4.1, 5.9]]
    means = [np.mean(list(itertools.product(seeds, repeat=2)), axis=1) for seeds in errors]
    taus = [stats.kendalltau(range(3), drawn).statistic for drawn in itertools.product(*means)]
    repeats = {i: np.column_stack([[i] * 3, seeds]) for i, seeds in enumerate(errors)}
    result = kendall(repeats, [range(3)])
    expected = np.quantile(taus, [0.025, 0.975], method="inverted_cdf")
    assert (result["low"], result["high"]) == pytest.approx(expected)
    assert min(taus) < result["low"] < result["high"]


@pytest.mark.parametrize("seeds", [2, 3])
def test_an_interval_needs_three_seeds_and_holds_its_tau(seeds):
    rng = np.random.default_rng(0)
    for _ in range(40):
        result = kendall({i: rng.normal(size=(seeds, 2)) for i in range(12)}, [range(12)])
        assert (
            result["low"] <= result["tau"] <= result["high"] if seeds > 2 else "low" not in result
        )


def test_a_model_counts_once_however_many_certificates_it_has():
    """The error rises with the bound on the data's own split, and falls on the fresh ones."""
    kinds = [
        {},
        {"certify": "holdout"},
        {"certify": "pac-bayes"},
        {"certify": "best", "delta": 0.1},
    ]
    rows = [
        {"norm": s, "log10_tight_bound": s, "same_margin_gap": -s if kind else s, **kind}
        for kind, s in itertools.product(kinds, [2, 3])
    ]
    table = correlations(_study(rows)).set_index(["bound", "error"]).sort_index()
    found = table.loc["log10_tight_bound", "same_margin_gap"]
    expected = [["overall", 0, 4, 2], ["norm", 0, 4, 2]]
    assert found[["factor", "tau", "settings", "pairs"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(("certify", "compared"), [(None, True), ("holdout", False)])
def test_on_one_data_set_the_split_seed_matters_only_to_certified_runs(certify, compared):
    rows = [{"norm": s, "split_seed": s, "certify": certify} for s in (2, 3)]
    assert correlations(_study(rows)).empty != compared


def test_the_interval_covers_the_true_tau_and_narrows_with_seeds():
    rng, truth = np.random.default_rng(0), np.array([0, 2, 1, 3, 5, 4])
    true_tau, widths = stats.kendalltau(range(6), truth).statistic, {}
    for seeds in (3, 30):
        results = pd.DataFrame(
            kendall(
                {i: np.c_[[i] * seeds, rng.normal(x, 1, seeds)] for i, x in enumerate(truth)},
                [range(6)],
            )
            for _ in range(60)
        )
        covered = (results["low"] <= true_tau + 1e-9) & (true_tau - 1e-9 <= results["high"])
        assert covered.mean() >= 0.85
        widths[seeds] = (results["high"] - results["low"]).mean()
    assert widths[30] < widths[3] / 3
