"""Each setting's figures over its seeds, for the terminal and for the report's page."""

import pandas as pd

from experiments import metrics
from experiments.studies import OPTIONS, as_text

UNDERFIT = 0.1  # the share of training triples that a setting may miss without a notice
_ALWAYS = ("decoder", "aggregator", "norm")
# The figures, in groups that are read together: each column's heading, and its decimals.
ERRORS = {
    "empirical_loss": ("empirical", 4),
    "expected_loss": ("expected", 4),
    "validation_error": ("validation", 4),
    "unseen_error": ("unseen error", 4),
    "validation_mrr": ("validation MRR", 3),
    "test_mrr": ("test MRR", 3),
}
GAPS = {
    "generalization_error": ("generalization", 4),
    "same_margin_gap": ("same-margin gap", 4),
    "log10_order_term": ("order term", 1),
    "log10_margin_bound": ("explicit", 1),
    "log10_tight_bound": ("tightened", 1),
}
MEASURED = {
    "measured_bound": ("measured bound", 3),
    "memoriser_bound": ("memoriser", 3),
    "measured_unseen_bound": ("on unseen", 3),
}
CERTIFIED = {
    "certified_unseen_error": ("certificate", 4),
    "certified_model_unseen_error": ("its true error", 4),
}
FIGURES = ERRORS | GAPS | MEASURED | CERTIFIED
_WITHOUT_SPREAD = ("log10_order_term", "log10_margin_bound", "log10_tight_bound", "memoriser_bound")


def telling_settings(table: pd.DataFrame) -> list[str]:
    """The options that tell the rows apart, and the few that a reader always looks for."""
    varying = [name for name in OPTIONS if name in table and table[name].nunique(dropna=False) > 1]
    return [name for name in OPTIONS if name in varying or name in _ALWAYS]


def _spread(runs: pd.DataFrame, column: str, decimals: int) -> str:
    values = runs[column].astype(float).dropna()
    if values.empty:
        return "-"
    if len(values) == 1 or column in _WITHOUT_SPREAD:
        return f"{values.mean():.{decimals}f}"
    return f"{values.mean():.{decimals}f} ± {values.std():.{decimals}f}"


def _underfits(runs: pd.DataFrame) -> bool:
    """The empirical loss ignores fitted thresholds, so such a model is judged by its verdicts."""
    column = "training_error" if (runs["thresholds"] == "fitted").all() else "empirical_loss"
    return column in runs and runs[column].astype(float).mean() > UNDERFIT


def by_setting(table: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
    """A line of text for each setting of one data set, with a star in "runs" if it underfits."""
    if "log10_measured_bound" in table:
        table = table.assign(measured_bound=10 ** table["log10_measured_bound"].astype(float))
    figures = FIGURES | (
        {metric: (metrics.LABELS[metric], 4)} if metric and metric not in FIGURES else {}
    )
    figures = {k: v for k, v in figures.items() if k in table and table[k].notna().any()}
    settings, lines = telling_settings(table), []
    for values, runs in table.groupby(settings, sort=False, dropna=False):
        counts = runs["status"].value_counts()
        line = dict(zip(settings, map(as_text, values), strict=True))
        line["runs"] = ", ".join(f"{n}" if s == "ok" else f"{n} {s}" for s, n in counts.items())
        line["runs"] += "*" if _underfits(runs) else ""
        lines.append(line | {heading: _spread(runs, k, n) for k, (heading, n) in figures.items()})
    return pd.DataFrame(lines)


def underfit_notice(lines: pd.DataFrame) -> str:
    """What the stars in the result of `by_setting` mean; "" if there is none."""
    count = lines["runs"].str.endswith("*").sum()
    if not count:
        return ""
    return (
        f"* Models underfit in {count} of {len(lines)} settings: they miss the margin, or their "
        f"fitted thresholds, on more than {UNDERFIT:.0%} of their own training triples. That "
        "lowers their generalization error, and makes it no sign of a better model. Try more "
        "--epochs, or a larger --learning-rate, --dim or --norm."
    )


def guarantee_notice(runs: pd.DataFrame) -> str:
    """Says so if some of the measured bounds rest on an assumption that is not met."""
    flags = runs.reindex(columns=["measured_is_guarantee"]).dropna().astype(bool)
    count = int((~flags).to_numpy().sum())
    if not count:
        return ""
    return (
        f"In {count} of {len(flags)} runs the measured bound is no guarantee, since the split is "
        "not a uniform draw, or the message graph has every training fact. Give --split uniform, "
        "and a --graph-share below 1."
    )


def majority_error(runs: pd.DataFrame) -> str:
    """The commoner label's unseen error: a range if the runs' splits differ, and "" if unknown."""
    ends = runs["majority_error"].astype(float).agg(["min", "max"]).dropna()
    return " to ".join(dict.fromkeys(f"{x:.4f}" for x in ends))
