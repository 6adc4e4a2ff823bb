"""A sweep's one table, with a row for each setting: as text, as CSV and as LaTeX."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from experiments import metrics
from experiments.store import Store
from experiments.studies import OPTIONS, Study, as_text, did_not_fit

_ALWAYS = ("decoder", "aggregator", "norm")
_SAYS_NOTHING = 0.5  # a bound on an error, from which on a coin does as well


class Column(NamedTuple):
    heading: str
    decimals: int = 3
    is_bound: bool = False  # it is rounded up, and has no deviation


_COLUMNS = {
    "validation_mrr": Column("validation MRR"),
    "test_mrr": Column("test MRR"),
    "new_graph_mrr": Column("new graph MRR"),
    "test_hits_at_1": Column("test Hits@1"),
    "test_hits_at_10": Column("test Hits@10"),
    "training_error": Column("training error"),
    "validation_error": Column("validation error"),
    "unseen_error": Column("unseen error"),
    "guarantee": Column("guarantee", is_bound=True),
    "measured_unseen_bound": Column("measured bound", is_bound=True),
    "validation_unseen_bound": Column("hold-out bound", is_bound=True),
    "log10_order_term": Column("log10 order term", 1),
    "certificate": Column("certificate", is_bound=True),
    "certified_model_unseen_error": Column("its true error"),
}
_RANKS = ("validation_mrr", "test_mrr", "new_graph_mrr", "test_hits_at_1", "test_hits_at_10")
_PARTS = ("measured_unseen_bound", "validation_unseen_bound")  # of a guarantee


def telling_settings(table: pd.DataFrame) -> list[str]:
    """The options that tell the rows apart, and the few that a reader always looks for."""
    varying = [name for name in OPTIONS if name in table and table[name].nunique(dropna=False) > 1]
    always = ("aggregator",) if table["encoder"].eq("query-ramp").all() else _ALWAYS
    return [name for name in OPTIONS if name in varying or name in always]


def _columns(study: Study, metric: str | None) -> dict[str, Column]:
    names = [name for name in _COLUMNS if study.values(name).notna().any()]
    # Where the measured bound is what was trained, it is shown beside its rival.
    runs = study.finished.reindex(columns=["loss", "measured_is_guarantee"])
    if not (runs["loss"].eq("bound").all() and runs["measured_is_guarantee"].eq(True).all()):
        names = [name for name in names if name not in _PARTS]
    if "test_mrr" in names:
        names = [x for x in names if x in _RANKS or x == "unseen_error" or _COLUMNS[x].is_bound]
    elif study.values("guarantee").notna().all():  # it is the validation error, and a margin
        names = [name for name in names if name != "validation_error"]
    columns = {name: _COLUMNS[name] for name in names}
    if metric and study.values(metric).notna().any():
        columns[metric] = _COLUMNS.get(metric, Column(metrics.LABELS[metric], 4))
    return columns


def _runs(runs: pd.DataFrame) -> str:
    statuses = runs["status"].mask(did_not_fit(runs), "did not fit").value_counts()
    others = [f"{count} {status}" for status, count in statuses.items() if status != "ok"]
    return f"{len(runs)} ({', '.join(others)})" if others else str(len(runs))


def figures(study: Study, metric: str | None = None) -> pd.DataFrame:
    """A row for each setting: its options, its runs, and each column's mean and deviation.

    A bound is the highest of the runs', so that it holds for each. It needs every run's.
    """
    options, groups = telling_settings(study.runs), study.runs.groupby("setting")
    table = groups[options].first(skipna=False).map(as_text)
    table["runs"] = pd.Series({number: _runs(runs) for number, runs in groups})
    for name, column in _columns(study, metric).items():
        values = study.values(name).groupby(level=0)
        means = values.max() if column.is_bound else values.mean()
        if column.is_bound:
            means = means.where((values.count() == values.size()) & (means < _SAYS_NOTHING))
        if means.notna().any():
            table[name] = means
            if not column.is_bound and name != "log10_order_term":
                table[f"{name}_deviation"] = values.std()
    return table


def _cell(mean: float, deviation: float, column: Column) -> str:
    if math.isnan(mean):
        return "-"
    if column.is_bound:
        mean = math.ceil(round(mean * 10**column.decimals, 6)) / 10**column.decimals
    text = f"{mean:.{column.decimals}f}"
    return text if math.isnan(deviation) else f"{text} ± {deviation:.{column.decimals}f}"


def as_lines(study: Study, metric: str | None = None) -> pd.DataFrame:
    """`figures` as text, under the columns' headings."""
    table = figures(study, metric)
    lines = table.loc[:, :"runs"].copy()
    for name, column in _columns(study, metric).items():
        if name in table:
            both = table.reindex(columns=[name, f"{name}_deviation"]).astype(float)
            lines[column.heading] = [_cell(mean, sd, column) for mean, sd in both.to_numpy()]
    return lines


def _latex(study: Study, metric: str | None) -> str:
    lines = as_lines(study, metric)
    style = lines.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
    table = style.to_latex(column_format="r" * lines.shape[1], hrules=True)
    return f"% {study.label!a}\n" + table.replace("±", r"$\pm$")


def write_summaries(store: Store, found: Sequence[Study], metric: str | None = None) -> None:
    """Writes summary.csv and summary.tex, for every data set in the folder."""
    tables = {study.label: figures(study, metric) for study in found}
    table = pd.concat(tables, names=["dataset"]).reset_index(level=0)
    store.write_derived("summary.csv", table)
    parts = ["% ReED sweep summary. It needs the booktabs package.\n"]
    parts += [_latex(study, metric) for study in found]
    store.write_derived("summary.tex", "\n".join(parts))
