"""Which runs the flags, the presets and TOML files name."""

import dataclasses
import itertools

import numpy as np
import pytest

import reed_jax
from experiments import runner, sweep
from experiments.grid import PRESETS, Job, expand, read_grids


class _Planned(Exception):
    pass


@pytest.fixture
def planned(monkeypatch):
    """Runs the command up to its first run, and returns the configurations."""

    def stop(jobs, *_, **__):
        raise _Planned([job.config for job in jobs])

    def plan(*options):
        with pytest.raises(_Planned) as caught:
            sweep.main([str(each) for each in options])
        return caught.value.args[0]

    monkeypatch.setattr(runner, "run_jobs", stop)
    return plan


def _values(configs, *names):
    return sorted(tuple(getattr(config, name) for name in names) for config in configs)


def test_the_default_is_both_decoders_three_norms_and_three_seeds_as_in_the_paper(planned):
    configs = planned("--aggregator", "mean")
    grid = itertools.product(["sm", "td"], [10, 12.5, 15], [0, 10, 20])
    assert _values(configs, "decoder", "norm", "seed") == list(grid)
    assert set(_values(configs, "decoder", "learning_rate")) == {("td", 2e-4), ("sm", 5e-4)}
    assert set(_values(configs, "layers", "dim", "margin", "epochs")) == {(2, 48, 0.75, 2000)}
    assert [config.seed for config in configs] == [0] * 6 + [10] * 6 + [20] * 6


def test_the_paper_preset_varies_one_factor_at_a_time(planned):
    settings = [("mean", 12.5, 2), ("sum", 12.5, 2), ("mean", 10, 2), ("mean", 15, 2)]
    settings += [("mean", 12.5, 1), ("mean", 12.5, 3)]
    expected = [(d, *x, seed) for d in ("td", "sm") for x in settings for seed in range(0, 100, 10)]
    names = ("decoder", "aggregator", "norm", "layers", "seed")
    assert _values(planned("--preset", "paper"), *names) == sorted(expected)


def test_the_paper_preset_varies_only_d_on_the_text_features(graph, monkeypatch):
    data = reed_jax.load_dataset(graph)
    data = dataclasses.replace(data, entity_features=np.eye(8), relation_features=np.eye(5))
    monkeypatch.setattr(reed_jax, "known_name", lambda _: "fb15k237-text")
    configs = [job.config for job in expand(read_grids(PRESETS["paper"]), data, [None])]
    assert len(configs) == 60
    expected = {(d, "mean", 2, "features") for d in (64, 96, 128)}
    assert set(_values(configs, "dim", "aggregator", "layers", "inputs")) == expected


@pytest.mark.parametrize(("preset", "runs"), [("sharing", 24), ("normalization", 30)])
def test_every_run_of_a_preset_can_start(graph, capsys, tmp_path, preset, runs):
    options = ["--dataset", str(graph), "--preset", preset, "--out", str(tmp_path), "--dry-run"]
    assert sweep.main(options) == 0
    assert f"{runs} of {runs} runs are to run" in capsys.readouterr().out


def test_grids_add_up_without_repeats_and_flags_replace_their_values(graph, tmp_path, planned):
    path = tmp_path / "grid.toml"
    path.write_text(
        f"dataset = '{graph}'\nseeds = 7\nlearning-rate = 0.1\ndim = 8\nepochs = [1, 2]\n"
        "[[grid]]\nlayers = [1, 2]\n"
        "[[grid]]\nlayers = 2\ndim = [8, 16]\n"
        "[[grid]]\nneeds_features = true\ndim = 32\n"
    )
    names = ("layers", "dim", "epochs", "learning_rate", "seed")
    expected = [(*shape, 5, 0.1, 7) for shape in [(1, 8), (2, 8), (2, 16)]]
    assert _values(planned("--grid", path, "--epochs", 5), *names) == expected


def test_a_grid_takes_options_that_are_valid_only_together(graph, tmp_path, planned):
    (path := tmp_path / "grid.toml").write_text("rivals = [2, 4]\nloss = 'one-vs-all'\nseeds = 0")
    assert _values(planned("--dataset", graph, "--grid", path), "rivals") == [(2,), (4,)]


def test_named_methods_take_practical_defaults_unless_told_otherwise(graph, planned):
    options = ("--dataset", graph, "--decoder", "td", "distmult", "--seeds", 0)
    expected = [("distmult", "cross-entropy", 2)] + [("td", "hinge", 2)] * 3
    assert _values(planned(*options), "decoder", "loss", "layers") == expected
    assert {config.loss for config in planned(*options, "--defaults", "paper")} == {"hinge"}


def test_named_methods_share_one_recipe_unless_that_of_fit_is_asked_for(tmp_path, planned):
    (ring := tmp_path / "ring.tsv").write_text("".join(f"e{i}\tr\te{i + 1}\n" for i in range(300)))
    options = ("--dataset", ring, "--decoder", "complex", "hole", "--layers", 0, "--seeds", 0)
    first, second = planned(*options)
    assert first.replace(decoder="hole") == second
    assert (first.loss, first.negatives, first.optimizer) == ("cross-entropy", 4, "adam")
    as_fit = reed_jax.practical_config(reed_jax.load_dataset(ring), decoder="complex")
    assert planned(*options, "--defaults", "fit")[0] == as_fit != first


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dim = 4\nlayer = 1", "line 2: A grid has no key 'layer'. Did you mean 'layers'?"),
        ("seed = 1", "line 1: A grid has no key 'seed'. Did you mean 'seeds'?"),
        ("dim = 4\n[[grid]]\ndim = 5\n[[grid]]\ndim = [6, 0]", "line 5: --dim must be at least 1"),
        ("dim = []", "line 1: dim is an empty list"),
        ("decoder = [['td']]", "line 1: --decoder must be text"),
        ("seeds = true", "line 1: seeds takes whole numbers"),
        ("needs_features = 'no'", "line 1: needs_features takes true or false"),
        ("defaults = 'papers'", "Did you mean 'paper'?"),
        ("[grid]\ndim = 4", "double brackets"),
        ("dim = 4\ndecoder = td", "line 2"),
    ],
)
def test_a_wrong_grid_is_refused_with_its_file_and_line(tmp_path, capsys, text, words):
    (path := tmp_path / "grid.toml").write_text(text)
    assert sweep.main(["--grid", str(path), "--out", str(tmp_path / "out")]) == 2
    _loading, message = capsys.readouterr().err.splitlines()
    assert words in message
    assert str(path) in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dim = 4\n[[grid]]\nnot_on = 'fb15k237-txt'", "line 3: not_on skips only known data sets"),
        ("# dim = 4", "sets no option"),
        ("learning_rate = 0.1\nlearning-rate = 0.2", "line 2: learning_rate is set twice"),
        ("[[grid]]\nnot_on = 'fb15k237-text'", None),
    ],
)
def test_a_grid_that_has_no_effect_is_warned_about(tmp_path, caplog, text, words):
    (path := tmp_path / "grid.toml").write_text(text)
    assert len(read_grids(path)) == 1
    assert [words in message for message in caplog.messages] == ([True] if words else [])


@pytest.mark.parametrize(("split", "warned"), [("cover", True), ("uniform", False)])
def test_a_split_that_certify_replaces_is_warned_about(graph, planned, capsys, split, warned):
    planned("--dataset", graph, "--certify", "holdout", "--split", split)
    assert ("sets only its sizes" in capsys.readouterr().err) == warned


def test_every_option_is_part_of_the_key(graph):
    data = reed_jax.load_dataset(graph)
    needs = {"rivals": {"loss": "one-vs-all"}, "relation_start": {"decoder": "distmult"}}
    needs["bound_prior"] = {"encoder": "query-ramp", "loss": "bound"}
    keys = [Job(data, reed_jax.Config(**options)).key for options in needs.values()]
    for kind in (reed_jax.Config, reed_jax.CertifyOptions):
        for field in dataclasses.fields(kind):
            choices = [x for x in field.metadata["choices"] or () if x != field.default]
            value = choices[0] if choices else 7 if field.type is int else 0.37
            value = not field.default if field.type is bool else value
            options = {field.name: value, **needs.get(field.name, {})}
            both = {reed_jax.Config: reed_jax.Config(), kind: kind(**options)}
            keys.append(Job(data, *both.values()).key)
    keys += [Job(data, reed_jax.Config(), x).key for x in (None, reed_jax.CertifyOptions())]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("dim = " + "[" * 5000 + "]" * 5000, "20 levels"),
        ("dim = " + "{a = " * 5000 + "1" + "}" * 5000, "20 levels"),
        ("dim" + ".a" * 10**5 + " = 1", "20 levels"),
        ("".join(f"{k} = {list(range(1, 101))}\n" for k in ("dim", "epochs", "seeds")), "100,000"),
    ],
    ids=["lists", "tables", "keys", "runs"],
)
def test_a_grid_past_a_limit_is_refused(graph, tmp_path, capsys, text, limit):
    (tmp_path / "grid.toml").write_text(text)
    assert sweep.main(["--grid", str(tmp_path / "grid.toml"), "--dataset", str(graph)]) == 2
    assert f"limit of {limit}" in capsys.readouterr().err
