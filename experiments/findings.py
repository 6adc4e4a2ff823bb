"""What a study's runs show, in a few computed sentences."""

import collections
import itertools
import math

import numpy as np
import pandas as pd

from experiments.studies import UNDERFIT, Study, comparisons, did_not_fit

_NUMBERS = {"norm": "the norm", "layers": "depth", "dim": "width"}  # the order term rises with them
_SAME_TERM = 1e-3  # order terms whose log10 differ by less predict nothing
_STANDARD_ERRORS = 2  # by which two means must differ, for the seeds not to explain it


def _agreement(study: Study, groups: list[pd.Index]) -> collections.Counter[int]:
    """Counts the pairs whose errors differ as their order terms do (1), or the other way (-1).

    0 is for those that the seeds do not tell apart.
    """
    fits = ~did_not_fit(study.finished).to_numpy()
    errors = study.values("unseen_error")[fits].groupby(level=0).agg(["mean", "sem"]).dropna()
    terms = study.values("log10_order_term")[fits].groupby(level=0).mean().dropna()
    counts: collections.Counter[int] = collections.Counter()
    for group in groups:
        known = group.intersection(errors.index).intersection(terms.index)
        for a, b in itertools.combinations(known, 2):
            if abs(terms[a] - terms[b]) > _SAME_TERM:
                rise = (errors["mean"][a] - errors["mean"][b]) * np.sign(terms[a] - terms[b])
                noise = _STANDARD_ERRORS * math.hypot(errors["sem"][a], errors["sem"][b])
                counts[int(np.sign(rise)) if abs(rise) > noise else 0] += 1
    return counts


def _clause(factor: str, counts: collections.Counter[int]) -> str:
    words = [f"rose with it in {counts[1]} of {counts.total()} pairs of settings"]
    words += [f"fell in {counts[-1]}"] * bool(counts[-1])
    words += [f"stayed within the seeds' noise in {counts[0]}"] * bool(counts[0])
    listing = ", ".join(words[:-1]) + ", and " * (len(words) > 1) + words[-1]
    name = _NUMBERS.get(factor, f"--{factor.replace('_', '-')}")
    return f"Where {name} raises the order term, the unseen error {listing}."


def predictions(study: Study) -> list[str]:
    """For each option that varies: whether the error moved as the paper's order term did."""
    study = study.models
    counts: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for settings in study.by_decoder.values():  # the decoders' terms omit different constants
        for factor, groups in comparisons(settings).items():
            counts[factor] += _agreement(study, groups)
    return [_clause(factor, each) for factor, each in counts.items() if each]


def _confidence(runs: pd.DataFrame) -> str:
    """That all these runs' guarantees hold.

    It is below what was asked if runs were copied from other folders, or certified by an earlier
    release, which gave each the whole of delta.
    """
    deltas = runs.reindex(columns=["sweep_delta", "run_delta", "delta"]).astype(float)
    spent = deltas["run_delta"].fillna(deltas["delta"]).sum()
    risk = np.fmax(deltas["sweep_delta"].max(), spent)
    return f"{max(0, math.floor(round(1000 * (1 - risk), 6))) / 10:g}%"


def _guarantees(study: Study, lines: pd.DataFrame, folder: pd.DataFrame) -> str:
    runs = study.finished
    older = runs.reindex(columns=["run_delta"])["run_delta"].isna()
    words = []
    claims = {
        "guarantee": "no run's unseen error is above its guarantee",
        "certificate": "no certified model's true error is above its certificate",
    }
    if made := " and ".join(claim for column, claim in claims.items() if column in lines):
        words.append(f"With {_confidence(folder)} confidence, {made}, so you may pick any.")
        if folder.reindex(columns=["run_delta"])["run_delta"].nunique() > 1:
            words.append("Confirm settings that earlier results led you to on a new --split-seed.")
    if older.any():
        words.append(
            f"{older.sum()} of the runs are from an earlier release, and lack the hold-out "
            "guarantee. Another --out trains them again."
        )
    missing = runs[~older.to_numpy() & study.values("guarantee").isna().to_numpy()]
    reads_data = missing.reindex(columns=["reads_outside_data"])["reads_outside_data"].eq(True)
    if reads_data.any():
        words.append("A method that reads its own arrays has no guarantee. Make them features.")
    missing = missing[~reads_data]
    if len(missing):
        stops = (missing["patience"] > 0) | (missing["thresholds"] == "fitted")
        words.append(
            "Runs that use their validation triples need --certify holdout for a guarantee."
            if stops.all()
            else "A guarantee needs --split uniform, with validation triples."
        )
    return " ".join(words)


def _majority(study: Study) -> str:
    ends = study.values("majority_error").agg(["min", "max"]).dropna()
    error = " to ".join(dict.fromkeys(f"{x:.3f}" for x in ends))
    return error and f"Always giving the commoner label errs on {error} of the unseen triples."


def _unfit(study: Study) -> str:
    if not did_not_fit(study.runs).any():
        return ""
    return (
        f"A run that did not fit misses the margin, or its thresholds, on over {UNDERFIT:.0%} of "
        "its training triples, and is left out of gaps and comparisons. Try more --epochs, or a "
        "larger --learning-rate, --dim or --norm."
    )


def sentences(study: Study, lines: pd.DataFrame, folder: pd.DataFrame) -> list[str]:
    """The paragraphs under the table `lines`. `folder` has every stored run."""
    reading = f"{_guarantees(study, lines, folder)} {_majority(study)}".strip()
    return [text for text in (" ".join(predictions(study)), reading, _unfit(study)) if text]
