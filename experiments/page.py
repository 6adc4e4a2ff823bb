"""The report's page: one HTML file that needs no other."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from experiments import findings, metrics, summary
from experiments.bound_figures import MAX_ROWS
from experiments.correlations import BOUNDS, ERRORS
from experiments.studies import OPTIONS, Study, as_text, describe

_ORIGINS = ("device", "reed_jax_version", "jax_version", "optax_version", "python_version")


class Picture(NamedTuple):
    stem: str  # the name of its files in figures/, without the suffix
    png: bytes


class Section(NamedTuple):
    """What the page shows of one data set."""

    study: Study
    slug: str  # names it in links
    correlations: pd.DataFrame
    pictures: Mapping[str, Picture]  # by the figure's name


def _tau(row: pd.Series) -> str:
    if pd.isna(row["tau"]):
        return "tied"
    interval = "" if pd.isna(row["low"]) else f" [{row['low']:+.2f}, {row['high']:+.2f}]"
    return f"{row['tau']:+.2f}{interval}"


def _correlation_table(rows: pd.DataFrame) -> pd.DataFrame:
    lines = [
        {"decoder": decoder, "factor": factor, "pairs": same["pairs"].max()}
        | dict.fromkeys(BOUNDS.values(), "-")
        | {BOUNDS[row["bound"]]: _tau(row) for _, row in same.iterrows()}
        for (decoder, factor), same in rows.groupby(["decoder", "factor"], sort=False)
    ]
    return pd.DataFrame(lines)


def _unfinished(study: Study) -> pd.DataFrame:
    runs = study.runs.assign(setting=describe(study.runs[list(OPTIONS)].map(as_text)))
    columns = ["setting", "seed", "status", "error", "key"]
    return runs[runs["status"] != "ok"].reindex(columns=columns)


def _distinct(runs: pd.DataFrame, names: Sequence[str]) -> dict[str, str]:
    return {name: ", ".join(runs[name].map(as_text).unique()) for name in names}


def _context(section: Section, metric: str | None, folder: pd.DataFrame) -> dict[str, Any]:
    runs, by_error = section.study.runs, section.correlations.groupby("error", sort=False)
    fixed = [name for name in OPTIONS if runs[name].nunique(dropna=False) == 1]
    lines = summary.as_lines(section.study, metric)
    return {
        "label": section.study.label,
        "slug": section.slug,
        "counts": runs["status"].value_counts().to_dict(),
        "data": _distinct(runs, ["m", "N", "split", "data_fingerprint"]),
        "summary": lines.replace("± ", "±\N{NO-BREAK SPACE}", regex=True),
        "findings": findings.sentences(section.study, lines, folder),
        "own_code": "code" in runs and runs["code"].notna().any(),
        "is_cut": len(section.study.settings) > MAX_ROWS,
        "pictures": {
            k: (stem, base64.b64encode(png).decode()) for k, (stem, png) in section.pictures.items()
        },
        "correlations": {ERRORS[str(k)]: _correlation_table(rows) for k, rows in by_error},
        "unfinished": _unfinished(section.study),
        "details": _distinct(runs, [*(k for k in fixed if runs[k].notna().all()), *_ORIGINS]),
    }


def render(
    sections: Sequence[Section], damaged: Sequence[str] = (), metric: str | None = None
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("experiments"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("report.html")
    folder = pd.concat([section.study.runs for section in sections])
    contexts = [_context(section, metric, folder) for section in sections]
    return template.render(
        sections=contexts,
        damaged=damaged,
        max_rows=MAX_ROWS,
        metric=metrics.LABELS[metric or metrics.DEFAULT],
    )
