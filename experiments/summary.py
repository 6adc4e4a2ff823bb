"""The tables that a sweep prints."""

from collections.abc import Sequence

import pandas as pd

from experiments.grid import Job
from experiments.studies import OPTIONS, as_text, data_labels

_SETTINGS = ("dataset", *OPTIONS)
_ALWAYS = ("decoder", "aggregator", "norm")
# Each figure's heading and its number of decimals.
_FIGURES = {
    "empirical_loss": ("empirical", 4),
    "expected_loss": ("expected", 4),
    "generalization_error": ("generalization", 4),
    "same_margin_gap": ("same-margin gap", 4),
    "unseen_error": ("unseen error", 4),
    "test_mrr": ("test MRR", 3),
    "certified_unseen_error": ("certificate", 4),
    "certified_model_unseen_error": ("its true error", 4),
    "log10_order_term": ("order term", 1),
    "log10_margin_bound": ("explicit", 1),
    "log10_tight_bound": ("tightened", 1),
}
_NOTE = (
    "Errors are mean ± standard deviation over seeds. The last three columns are log10. The order "
    "term ranks designs\nand bounds nothing. The explicit and tightened bounds hold only for a "
    "message graph fixed before a uniform split."
)


def _settings(table: pd.DataFrame) -> list[str]:
    """The settings that tell the rows apart."""
    varying = [
        name for name in _SETTINGS if name in table and table[name].nunique(dropna=False) > 1
    ]
    return [name for name in _SETTINGS if name in varying or name in _ALWAYS]


def _spread(values: pd.Series, decimals: int) -> str:
    values = values.dropna()
    if values.empty:
        return "-"
    spread = f" ± {values.std():.{decimals}f}" if len(values) > 1 and decimals > 1 else ""
    return f"{values.mean():.{decimals}f}{spread}"


def by_setting(table: pd.DataFrame) -> pd.DataFrame:
    """A line for each setting, with its figures over the seeds that finished."""
    settings, lines = _settings(table), []
    for values, runs in table.groupby(settings, sort=False, dropna=False):
        counts = runs["status"].value_counts()
        line = dict(zip(settings, map(as_text, values), strict=True))
        line["runs"] = ", ".join(f"{n}" if s == "ok" else f"{n} {s}" for s, n in counts.items())
        figures = {h: _spread(runs[k], n) for k, (h, n) in _FIGURES.items() if k in runs}
        lines.append(line | figures)
    return pd.DataFrame(lines)


def majority_error(runs: pd.DataFrame) -> str:
    """The commoner label's unseen error: a range if the runs' splits differ, and "" if unknown."""
    ends = runs["majority_error"].astype(float).agg(["min", "max"]).dropna()
    return " to ".join(dict.fromkeys(f"{x:.4f}" for x in ends))


def results_table(table: pd.DataFrame) -> str:
    table = table.assign(dataset=data_labels(table))
    baselines = [
        f"Always giving the commoner label errs on {error} of the unseen triples of {name}."
        for name, runs in table.groupby("dataset")
        if (error := majority_error(runs))
    ]
    return "\n".join([by_setting(table).to_string(index=False), "", *baselines, _NOTE])


def plan_table(jobs: Sequence[Job], done: Sequence[bool]) -> str:
    """A line for each run, with its estimated time on two CPU cores and its memory."""
    table = pd.DataFrame([job.description for job in jobs])
    table["dataset"] = data_labels(table)
    table = table[[*_settings(table), "seed"]].assign(
        seconds=[round(job.cost.seconds) for job in jobs],
        memory_gb=[round(job.cost.memory_bytes / 1e9, 1) for job in jobs],
        state=["stored" if stored else "to run" for stored in done],
    )
    left = table[table["state"] == "to run"]
    total = (
        f"{len(left)} of {len(table)} runs are to run: about {left['seconds'].sum() / 60:.1f} "
        f"minutes on two CPU cores, each in at most {table['memory_gb'].max()} GB of memory. "
        "Each shape of model also takes a few seconds to compile."
    )
    return f"{table.to_string(index=False, na_rep='-')}\n\n{total}"
