"""Draws report.html, its figures and its tables from the runs stored in a sweep's folder."""

import os
import pathlib
import re
import sys
from collections.abc import Callable, Sequence

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

import reed_jax
from experiments import bound_figures, drawing, figures, metrics, page, summary
from experiments.correlations import correlations
from experiments.store import Store
from experiments.studies import Study, studies
from reed_jax.options import Parser, run_command

_OF_A_METRIC = (figures.factors, figures.decoders, bound_figures.bounds)
_FIGURES: Sequence[Callable[..., Figure | None]] = (
    bound_figures.guarantees,
    *_OF_A_METRIC,
    *(bound_figures.ladder, bound_figures.breakdown, figures.curves),
)


def _slugs(found: Sequence[Study]) -> list[str]:
    """Distinct names that are safe in a path and in a link, whatever the data sets are called."""
    slugs = [re.sub("[^a-z0-9]+", "-", s.label.lower())[:60].strip("-") or "data" for s in found]
    return [x if slugs.count(x) == 1 else f"{x}_{place + 1}" for place, x in enumerate(slugs)]


def _section(study: Study, slug: str, folder: pathlib.Path, metric: str) -> page.Section:
    pictures = {}
    with matplotlib.style.context(["default", drawing.STYLE]):
        for draw in _FIGURES:
            shows_another = draw in _OF_A_METRIC and metric != metrics.DEFAULT
            if figure := draw(study, metric) if shows_another else draw(study):
                stem = f"{slug}-{draw.__name__}" + (f"-{metric}" if shows_another else "")
                pictures[draw.__name__] = page.Picture(stem, drawing.save(figure, folder / stem))
    return page.Section(study, slug, correlations(study), pictures)


def _check_metric(metric: str, found: Sequence[Study]) -> None:
    metrics.check_name(metric)
    if metric != metrics.DEFAULT and all(study.values(metric).isna().all() for study in found):
        raise reed_jax.InputError(
            f"No run has a value of {metric}. Ranks need --monitor mrr, and certificates "
            "--certify. A run that did not fit has no gaps, and one from an earlier release may "
            "lack the column."
        )


def write_report(folder: str | os.PathLike[str], metric: str | None = None) -> pathlib.Path:
    """Reports on every run stored in `folder`, and returns the path of the page.

    `metric` is the column that the figures show in place of the generalization error.
    """
    shown, metric = metric, metric or metrics.DEFAULT
    store = Store(folder)
    if not store.records():
        raise reed_jax.InputError(
            f"{store.folder} holds no runs. Name the --out folder of `python -m experiments.sweep`."
        )
    target, pictures = store.folder / "report.html", store.folder / "figures"
    store.check_derived()
    with store.lock("report"):  # whoever draws last has read the most runs
        found = studies(store.write_results())
        _check_metric(metric, found)
        summary.write_summaries(store, found, shown)
        sections = [
            _section(*each, pictures, metric) for each in zip(found, _slugs(found), strict=True)
        ]
        tables = [section.correlations for section in sections]
        table = pd.concat([each for each in tables if len(each)] or tables)
        store.write_derived("correlations.csv", table)
        store.write_derived(target.name, page.render(sections, sorted(store.damaged), shown))
    return target


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="python -m experiments.report", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="The --out folder of a sweep.")
    text = f"What the figures show. One of: {', '.join(metrics.LABELS)}."
    parser.add_argument("--metric", metavar="COLUMN", help=f"{text} Default: {metrics.DEFAULT}.")
    parser.add_argument("--pack", action="store_true", help="Also move the runs into one file.")

    def command() -> int:
        args = parser.parse_args(argv)
        print(f"The report is {write_report(args.folder, args.metric)}.")
        if args.pack:
            print(f"The runs are in {Store(args.folder).pack()}.")
        return 0

    return run_command(command)


if __name__ == "__main__":
    sys.exit(main())
