"""The measured bound in a sweep."""

import pandas as pd
import pytest

from experiments.studies import describe
from tests.experiments.sweeps import run, write_graph


def test_only_a_uniform_split_gives_a_guarantee_and_the_bound_can_be_left_out(tmp_path):
    graph = write_graph(tmp_path / "tiny.csv")
    given = run(graph, tmp_path / "given").iloc[0]
    uniform = run(graph, tmp_path / "uniform", "--split", "uniform").iloc[0]
    without = run(graph, tmp_path / "without", "--no-measured-bound").iloc[0]

    assert (given["measured_is_guarantee"], uniform["measured_is_guarantee"]) == (False, True)
    assert given["memoriser_bound"] == pytest.approx(30 / 128)
    assert uniform["unseen_error"] <= uniform["measured_unseen_bound"]
    assert "log10_measured_bound" not in without.dropna()
    assert without[["key", "expected_loss"]].equals(given[["key", "expected_loss"]])


def test_settings_that_vary_in_many_options_are_named_by_what_is_unusual():
    usual = {"decoder": "sm", "layers": "2", "dim": "48", "norm": "9", "bases": "4", "rho": "elu"}
    changes = [{}, {"decoder": "td"}, {"layers": "1"}, {"dim": "8"}, {"norm": "3"}]
    changes += [{"bases": "2"}, {"rho": "-"}]
    names = describe(pd.DataFrame([usual | change for change in changes])).tolist()
    assert names == ["sm", "td", "sm, L=1", "sm, d=8", "sm, s=3", "sm, bases=2", "sm, no rho"]
