"""Sorts stored runs by data set and setting, and finds the settings that can be compared.

A setting is a choice of every option but the seed, so the runs of one setting are repeats.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from experiments.store import Record, as_table
from reed_jax import Config

MODEL_OPTIONS = tuple(field.name for field in dataclasses.fields(Config) if field.name != "seed")
_CERTIFICATE_OPTIONS = ("certify", "prior", "delta", "holdout_share", "certify_seed")
OPTIONS = (*MODEL_OPTIONS, *_CERTIFICATE_OPTIONS, "split_seed", "test_on")
# Options whose defaults depend on another option, and so cannot stay fixed while that one varies.
_FOLLOWERS = {"decoder": ("learning_rate",), "encoder": ("aggregator", "phi", "inputs")}
SYMBOLS = {"layers": "L", "dim": "d", "norm": "s", "margin": "\N{GREEK SMALL LETTER GAMMA}"}
UNSET = "-"
UNDERFIT = 0.1  # the share of its training triples that a run may miss, and still have fit them
GAPS = ("generalization_error", "same_margin_gap")  # they are small if a run learned nothing
_MOST_NAMED = 5  # options in a setting's name, beyond which it would crowd out a figure
_SELF_EXPLANATORY = ("encoder", "decoder", "aggregator", "certify")


def did_not_fit(runs: pd.DataFrame) -> pd.Series:
    """The empirical loss ignores fitted thresholds, so such a model is judged by its verdicts."""
    errors = runs.reindex(columns=["empirical_loss", "training_error"]).astype(float)
    is_fitted = runs["thresholds"] == "fitted"
    misses = errors["training_error"].where(is_fitted, errors["empirical_loss"]) > UNDERFIT
    return misses & (runs["loss"] != "bound")  # training on the bound gives up some fit on purpose


def _with_guarantees(runs: pd.DataFrame) -> pd.DataFrame:
    """Adds the least of each run's bounds on its `unseen_error` that hold with all the others."""
    names = ["validation_unseen_bound", "measured_unseen_bound", "measured_is_guarantee"]
    held_out, measured, is_guarantee = (x for _, x in runs.reindex(columns=names).items())
    # The measured bound is for the validation and test triples together, without thresholds.
    applies = is_guarantee.eq(True) & (runs["patience"] == 0) & (runs["thresholds"] == "zero")
    least = np.fmin(held_out.astype(float), measured.astype(float).where(applies))
    has_share = runs.reindex(columns=["run_delta"])["run_delta"].notna()
    is_certified = runs.reindex(columns=["is_guarantee"])["is_guarantee"].eq(True)
    certified = runs.reindex(columns=["certified_unseen_error"])["certified_unseen_error"]
    return runs.assign(guarantee=least.where(has_share), certificate=certified.where(is_certified))


def as_text(value: Any) -> str:
    if pd.isna(value):
        return UNSET
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def data_labels(table: pd.DataFrame) -> pd.Series:
    """Each row's data set by name, and by fingerprint too where one name stands for several."""
    prints = table["data_fingerprint"]
    names = table["dataset"].groupby(prints).transform("min")  # a renamed file is the same data
    is_shared = prints.groupby(names).transform("nunique") > 1
    return names.where(~is_shared, names + " [" + prints.str[:8] + "]")


def _count(settings: pd.DataFrame, names: Sequence[str]) -> int:
    return len(settings[list(names)].drop_duplicates()) if names else 1


def describe(settings: pd.DataFrame) -> pd.Series:
    """A short name for each setting, from no more options than tell them apart.

    Where that takes many options, a name leaves out those that have their commonest value.
    """
    needed: list[str] = []
    for name in settings.columns[settings.nunique() > 1]:
        if _count(settings, [*needed, name]) > _count(settings, needed):
            needed.append(name)

    def word(name: str, value: str) -> str:
        if value == UNSET:
            return "not certified" if name == "certify" else f"no {name}"
        return value if name in _SELF_EXPLANATORY else f"{SYMBOLS.get(name, name)}={value}"

    def words(row: pd.Series) -> str:
        if len(needed) > _MOST_NAMED:
            unusual = [k for k in needed if k == "decoder" or row[k] != settings[k].mode()[0]]
            return ", ".join(word(k, row[k]) for k in unusual) or "the usual options"
        named = [k for k in needed if row[k] != UNSET] or needed
        return ", ".join(word(k, row[k]) for k in named)

    return pd.Series([words(row) for _, row in settings.iterrows()], settings.index)


def comparisons(settings: pd.DataFrame) -> dict[str, list[pd.Index]]:
    """For each factor, the groups of two or more settings that differ in it alone.

    A follower, such as the paper's learning rate for each decoder, may change with its factor if
    it changes with nothing else.
    """
    found = {}
    for factor in (name for name in MODEL_OPTIONS if settings[name].nunique() > 1):
        levels = settings[factor].nunique()
        following = [
            k for k in _FOLLOWERS.get(factor, ()) if _count(settings, [factor, k]) == levels
        ]
        rest = [name for name in settings if name not in (factor, *following)]
        groups = [group.index for _, group in settings.groupby(rest, sort=False) if len(group) > 1]
        if groups:
            found[factor] = groups
    return found


def by_split(settings: pd.DataFrame) -> list[pd.Index]:
    """The groups of settings that were trained on the same splits of the data."""
    return [group.index for _, group in settings.groupby(["certify", "split_seed"], sort=False)]


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """The runs on one data set."""

    label: str
    runs: pd.DataFrame  # the sweep's columns, with each run's "setting" number and its "curve"
    settings: pd.DataFrame  # by number, every option as text; only those with a finished run

    @functools.cached_property
    def finished(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "ok"]

    @functools.cached_property
    def models(self) -> "Study":
        """Each plainly trained model once: a seed's certificates share its split and that model."""
        runs = self.runs.sort_values("status", key=lambda status: status != "ok", kind="stable")
        is_plain = runs["certify"].isna()
        splits = {
            "certify": runs["certify"].where(is_plain, "certified (fresh splits)"),
            "split_seed": runs["split_seed"].mask(is_plain),  # the fingerprint fixes their split
        }
        runs = runs.assign(**dict.fromkeys(_CERTIFICATE_OPTIONS) | splits)
        return _study(self.label, runs.drop_duplicates([*OPTIONS, "seed"]))

    def values(self, column: str) -> pd.Series:
        """A figure of each finished run, by setting number; NaN if it is absent or infinite.

        A run that did not fit has no gaps. Without layers, the order term has no part that depends
        on the model, so there is none.
        """
        runs = self.finished.set_index("setting")
        values = runs.reindex(columns=[column])[column].astype(float)
        if column in GAPS:
            values = values.mask(did_not_fit(runs).to_numpy())
        if column == "log10_order_term":
            values = values.mask((runs["layers"] == 0).to_numpy())
        return values.where(np.isfinite(values))

    def means(self, column: str) -> pd.Series:
        return self.values(column).groupby(level=0).mean()

    @property
    def by_decoder(self) -> dict[str, pd.DataFrame]:
        return {str(name): settings for name, settings in self.settings.groupby("decoder")}


def _study(label: str, runs: pd.DataFrame) -> Study:
    runs = runs.sort_values([*OPTIONS, "seed"], na_position="first", ignore_index=True)
    texts = runs[list(OPTIONS)].map(as_text)
    numbers = texts.groupby(list(OPTIONS), sort=False).ngroup()
    settings = texts.set_index(numbers)[(runs["status"] == "ok").to_numpy()].drop_duplicates()
    return Study(label, runs.assign(setting=numbers), settings)


def studies(records: Sequence[Record]) -> list[Study]:
    """Splits runs by their data."""
    blank = {name: None for name in OPTIONS if name not in MODEL_OPTIONS}
    table = as_table([{"row": blank | r["row"] | {"curve": r.get("curve")}} for r in records])
    table = _with_guarantees(table)
    return [_study(str(label), runs) for label, runs in table.groupby(data_labels(table))]
