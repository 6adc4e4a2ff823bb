"""The sweep's rows, and what it does with bad input and bad runs."""

import itertools
import json
import pathlib
import re

import jax
import numpy as np
import pandas as pd
import pytest

import reed_jax
from experiments import sweep
from tests.experiments.sweeps import arguments, run, write_graph

DOCS = pathlib.Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def certified(graph, tmp_path_factory):
    out = tmp_path_factory.mktemp("certified")
    return out, run(graph, out, "--certify", "holdout", "--seeds", 0, 1, "--split-seed", 3)


def test_a_row_holds_the_errors_of_the_model_that_its_options_name(graph, tmp_path, capsys):
    table = run(graph, tmp_path, "--seeds", 1, 2, "--norm", 2, 3)
    assert table[["norm", "seed"]].values.tolist() == [[2, 1], [2, 2], [3, 1], [3, 2]]
    data, row = reed_jax.load_dataset(graph), table.iloc[3]
    options = {"layers": 0, "dim": 4, "epochs": 30, "learning_rate": 0.05}
    model = reed_jax.train(data, reed_jax.Config(decoder="sm", norm=3, seed=2, **options))
    signed, m = model.margins(data.full.triples) * (2 * data.full.labels - 1), data.train.size
    expected = {
        "empirical_loss": np.mean(signed[:m] <= 0.5),
        "expected_loss": np.mean(signed <= 0),
        "generalization_error": np.mean(signed <= 0) - np.mean(signed[:m] <= 0.5),
        "same_margin_gap": np.mean(signed <= 0) - np.mean(signed[:m] <= 0),
        "unseen_error": np.mean(signed[m:] <= 0),
        "m": 98,
        "N": 128,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert (row["jax_version"], row["device"]) == (jax.__version__, jax.devices()[0].device_kind)
    curve = json.loads((tmp_path / "runs" / f"{row['key']}.json").read_text())["curve"]
    np.testing.assert_allclose(curve, list(enumerate(model.history.losses, 1)), atol=1e-6)
    errors = table["unseen_error"].to_numpy()[2:]
    assert f"{errors.mean():.3f} ± {errors.std(ddof=1):.3f}" in capsys.readouterr().out


@pytest.mark.parametrize("bound", ["margin", "tight"])
def test_a_bound_is_the_empirical_loss_plus_the_product_of_its_factors(certified, bound):
    table = certified[1]
    factors = table.filter(regex=f"^log10_{bound}_(?!bound)")
    assert factors.shape[1] == 7
    total = table["empirical_loss"] + 10 ** factors.sum(axis=1)
    np.testing.assert_allclose(10 ** table[f"log10_{bound}_bound"], total)


def test_the_manual_names_every_column_and_every_flag_of_the_sweep(certified, capsys):
    pages = [DOCS / "sweeps.md", DOCS / "reference.md"]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    named = set(re.findall(r"`(?:--)?([\w-]+)", manual))
    named = {name.replace("-", "_") for name in named}
    columns = {re.sub("^log10_(margin|tight)_(?!bound)", "", name) for name in certified[1]}
    assert columns - named - set(reed_jax.Config().as_dict()) == set()
    with pytest.raises(SystemExit):
        sweep.main(["--help"])
    own = capsys.readouterr().out.split("\noptions:")[1].split("\nmodel and training:")[0]
    assert {x.replace("-", "_") for x in re.findall(r"^  --([\w-]+)", own, re.M)} <= named


def test_certify_draws_a_fresh_uniform_split_for_each_seed(graph, certified):
    out, table = certified
    source, seen = reed_jax.load_dataset(graph, split_seed=3), set()
    for row in table.itertuples():
        data = reed_jax.resplit(source, 4 * 2**31 + row.seed)
        config = reed_jax.Config(**{k: getattr(row, k) for k in ("decoder", "layers", "dim")})
        config = config.replace(norm=2, epochs=30, learning_rate=0.05, seed=row.seed)
        result = reed_jax.certify_split(
            data, config, reed_jax.CertifyOptions(delta=0.05 / 2 / 2 / 3)
        )
        assert row.certified_unseen_error == pytest.approx(result.certificate.bound)
        error = np.mean((result.margins > 0) != data.unseen.labels)
        assert row.certified_model_unseen_error == pytest.approx(error)
        assert (row.split, row.is_guarantee, row.m) == ("uniform", True, source.train.size)
        stored = json.loads((out / "runs" / f"{row.key}.json").read_text())
        assert stored["certificate"]["bound"] == result.certificate.bound
        seen.add(data.train.triples.tobytes())
    assert len(seen - {source.train.triples.tobytes()}) == 2


def test_the_bound_penalty_lowers_the_tightened_bound(graph, tmp_path):
    table = run(graph, tmp_path, "--bound-penalty", 0, 0.1, "--norm", 6, "--epochs", 200)
    bounds = table.set_index("bound_penalty")["log10_tight_bound"]
    assert bounds[0.1] < bounds[0] - 0.05


def test_the_step_is_compiled_once_for_each_decoder_and_depth(graph, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(
        reed_jax, "measure", lambda *_, **__: {}
    )  # it has its own, slow, compilation
    monkeypatch.setattr("experiments.store.Store.write_results", lambda store: store.records())
    grid = tmp_path / "grid.toml"
    varied = ["seeds = [0, 1]", "norm = 3", "margin = 0.2", "learning_rate = 0.1", "epochs = 3"]
    varied += ["aggregator = ['sum', 'symmetric']"]
    grid.write_text(
        "decoder = ['td', 'sm']\nlayers = 1\ndim = 3\nepochs = 2\nseeds = 0\n"
        + "".join(f"[[grid]]\n{line}\n" for line in varied)
    )
    options = ["--dataset", graph, "--grid", grid, "--out", tmp_path, "--workers", 2, "--no-report"]
    with caplog.at_level("DEBUG", "jax._src.dispatch"):
        assert sweep.main([str(each) for each in options]) == 0
    assert len(list(tmp_path.glob("runs/*.json"))) == 2 * 8
    assert len(re.findall("Finished XLA compilation of .*run_steps", caplog.text)) == 2


def test_stacked_runs_equal_lone_ones_even_beside_one_that_diverges(graph, tmp_path, trained):
    options, figures = ("--norm", 2, 3, 1e30), ["key", "status", "log10_tight_bound"]
    stacked = run(graph, tmp_path / "stacked", *options, "--stack", 3)
    assert not trained
    alone = run(graph, tmp_path / "alone", *options)
    pd.testing.assert_frame_equal(stacked[figures], alone[figures], atol=1e-3)


def test_a_diverged_run_has_no_figures_and_is_not_tried_again(graph, tmp_path, trained, capsys):
    for _ in range(2):
        table = run(graph, tmp_path, "--norm", 1e30, 2)
    assert table["status"].tolist() == ["ok", "diverged"]
    assert table.filter(regex="_loss$|_error$|^log10").iloc[1].isna().all()
    assert "diverged by epoch" in table["error"][1]
    assert "1 diverged" in capsys.readouterr().out
    assert len(trained) == 2


@pytest.mark.parametrize("step", ["train", "measure"])
def test_a_failed_run_is_recorded_spares_the_rest_and_is_tried_again(
    graph, tmp_path, monkeypatch, step
):
    real, failures = getattr(reed_jax, step), [RuntimeError("=device lost")]

    def fails_once(*args, **options):
        if failures:
            raise failures.pop()
        return real(*args, **options)

    monkeypatch.setattr(reed_jax, step, fails_once)
    table = run(graph, tmp_path, "--seeds", 0, 1, status=1)
    assert table["status"].tolist() == ["failed", "ok"]
    assert table["error"][0] == "'=device lost"
    assert run(graph, tmp_path, "--seeds", 0, 1)["status"].tolist() == ["ok", "ok"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--aggregator meen", "Did you mean 'mean'"),
        ("--agregator mean", "unrecognized arguments: --agregator"),
        ("--layers -1", "--layers must be at least 0, but is -1"),
        ("--dim 2.5", "--dim: invalid int value: '2.5'"),
        ("--norm nan", "--norm must be a finite number"),
        ("--seeds -1", "must be at least 0"),
        ("--workers 0", "--workers: must be a whole number of at least 1"),
        ("--preset poster", "invalid choice: 'poster'"),
        ("--preset paper --grid a.toml", "not allowed with"),
        ("--grid absent.toml", "Cannot read the grid absent.toml"),
        ("--dataset absent.csv", "absent.csv"),
        ("--certify-seed 1", "--certify-seed needs --certify"),
        ("--certify holdout --delta 1", "--delta must be above 0 and below 1"),
        ("--inputs features", "The data has no entity features"),
        ("--sharing none block --blocks 3", "--blocks"),
    ],
)
def test_a_wrong_option_gets_one_message_and_nothing_starts(
    graph, tmp_path, capsys, options, words
):
    assert sweep.main(arguments(graph, tmp_path / "out", *options.split())) == 2
    lines = capsys.readouterr().err.splitlines()
    progress = ("Loading JAX and the data ...", f"{graph}: used 'head' as head")
    (message,) = (line for line in lines if not line.startswith(progress))
    assert words in message
    assert not (tmp_path / "out").exists()


def test_a_triple_in_two_splits_is_refused_with_its_line(graph, tmp_path, capsys):
    leaky = tmp_path / "leaky.csv"
    leaky.write_text(graph.read_text() + "e0,r0,e0,1,train\n")
    assert sweep.main(arguments(leaky, tmp_path / "out")) == 2
    assert re.search(r"leaky\.csv.*\b130\b", capsys.readouterr().err)


def test_one_run_too_large_stops_the_sweep_before_any_starts(
    graph, tmp_path, monkeypatch, capsys, trained
):
    monkeypatch.setenv("REED_MEMORY_GB", "2")
    assert sweep.main(arguments(graph, tmp_path / "out", "--dim", 4, 20000)) == 2
    message = capsys.readouterr().err
    assert re.search(r"needs about [\d.]+ GB.* 2\.0 GB is available.*smaller --dim", message)
    assert sweep.main(arguments(graph, tmp_path / "out", "--seeds", *range(5), "--stack", 5)) == 2
    assert "Lower --workers or --stack" in capsys.readouterr().err
    assert not trained
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name", ["results.csv", "summary.csv", "summary.tex", "correlations.csv", "report.html"]
)
@pytest.mark.parametrize("has_runs", [False, True])
def test_a_file_that_is_not_a_sweeps_is_not_replaced(graph, tmp_path, capsys, name, has_runs):
    if has_runs:
        (tmp_path / "runs").mkdir()
    (tmp_path / name).write_text("mine")
    assert sweep.main(arguments(graph, tmp_path)) == 2
    assert "would be replaced" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


def test_a_file_is_no_folder_for_results(graph, capsys):
    assert sweep.main(arguments(graph, graph)) == 2
    assert "Choose another --out" in capsys.readouterr().err


def test_a_dry_run_lists_what_is_stored_and_what_is_left(graph, tmp_path, capsys, trained):
    assert sweep.main(arguments(graph, tmp_path / "out", "--dry-run")) == 0
    assert not (tmp_path / "out").exists()
    run(graph, tmp_path)
    capsys.readouterr()
    assert sweep.main(arguments(graph, tmp_path, "--dry-run", "--seeds", 0, 1, "--epochs", 30)) == 0
    _, table, total = capsys.readouterr().out.split("\n\n")
    heading, first, second = table.splitlines()
    assert heading.split()[-4:] == ["seed", "seconds", "memory_gb", "state"]
    assert (first.split()[-1], second.split()[-1]) == ("stored", "run")
    assert total.startswith("1 of 2 runs are to run")
    assert len(trained) == len(pd.read_csv(tmp_path / "results.csv")) == 1


def test_validation_columns_read_no_test_triple(graph, tmp_path):
    options = ("--epochs", 8, "--monitor", "mrr", "--keep-models")
    first = run(graph, tmp_path / "first", *options)
    flipped = run(write_graph(tmp_path / "flipped.csv", flipped=1), tmp_path / "flipped", *options)
    assert first["test_accuracy"][0] != flipped["test_accuracy"][0]
    pd.testing.assert_frame_equal(*(x.filter(like="validation_") for x in (first, flipped)))

    fitted = reed_jax.load_model(tmp_path / "first" / "models" / first["key"][0])
    model, data = fitted.model, fitted.dataset
    for column, part in [("validation_error", data.valid), ("training_error", data.train)]:
        wrong = (model.margins(part.triples) > 0) != part.labels
        assert 0 < wrong.mean() == pytest.approx(first[column][0])
    known, ranks = {*map(tuple, data.train.positives), *map(tuple, data.valid.positives)}, []
    for fact, end in itertools.product(data.valid.positives, (0, 2)):
        every = np.where(np.arange(3) == end, np.arange(8)[:, None], fact)
        margins = model.margins(every)
        is_rival = [tuple(triple) not in known for triple in every]
        ranks.append(1 + np.sum(is_rival & (margins > margins[fact[end]])))
    assert first["validation_mrr"][0] == pytest.approx(np.mean(1 / np.array(ranks)))


def test_a_run_is_trained_again_only_for_a_model_that_it_lacks(graph, tmp_path, trained, capsys):
    for options in [(), ("--keep-models",), ("--keep-models",), ()]:
        run(graph, tmp_path, *options)
    assert len(trained) == 2
    assert re.findall(r"Reused (\d) of 1", capsys.readouterr().out) == ["0", "0", "1", "1"]


def test_a_failure_to_keep_a_model_costs_no_stored_result(graph, tmp_path):
    before = run(graph, tmp_path)
    (tmp_path / "models").write_text("mine")
    pd.testing.assert_frame_equal(run(graph, tmp_path, "--keep-models", status=1), before)
