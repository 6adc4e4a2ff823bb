"""Draws report.html, its figures and its tables from the runs stored in a sweep's folder."""

import os
import pathlib
import re
import sys
from collections.abc import Sequence

import matplotlib.style
import pandas as pd

import reed_jax
from experiments import drawing, figures, page
from experiments.correlations import correlations
from experiments.store import Store
from experiments.studies import Study, studies
from reed_jax.io import write_file
from reed_jax.options import Parser, run_command

_FIGURES = (
    *(figures.factors, figures.decoders, figures.bounds),
    *(figures.ladder, figures.breakdown, figures.curves),
)


def _slugs(found: Sequence[Study]) -> list[str]:
    """Distinct names that are safe in a path and in a link, whatever the data sets are called."""
    slugs = [re.sub("[^a-z0-9]+", "-", s.label.lower())[:60].strip("-") or "data" for s in found]
    return [x if slugs.count(x) == 1 else f"{x}_{place + 1}" for place, x in enumerate(slugs)]


def _section(study: Study, slug: str, folder: pathlib.Path) -> page.Section:
    pictures = {}
    with matplotlib.style.context(["default", drawing.STYLE]):
        for draw in _FIGURES:
            if figure := draw(study):
                pictures[draw.__name__] = drawing.save(figure, folder / f"{slug}-{draw.__name__}")
    return page.Section(study, slug, correlations(study), pictures)


def write_report(folder: str | os.PathLike[str]) -> pathlib.Path:
    """Reports on every run stored in `folder`, and returns the path of the page."""
    store = Store(folder)
    if not store.records():
        raise reed_jax.InputError(
            f"{store.folder} holds no runs. Name the --out folder of `python -m experiments.sweep`."
        )
    target, pictures = store.folder / "report.html", store.folder / "figures"
    store.check_derived()
    with store.lock("report"):  # whoever draws last has read the most runs
        found = studies(store.write_results())
        sections = [_section(*each, pictures) for each in zip(found, _slugs(found), strict=True)]
        tables = [section.correlations for section in sections]
        table = pd.concat([each for each in tables if len(each)] or tables)
        reed_jax.write_table(table, store.folder / "correlations.csv", overwrite=True)
        text = page.render(sections, sorted(store.damaged))
        write_file(target, text.encode(errors="replace"))
    return target


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="python -m experiments.report", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="The --out folder of a sweep.")
    parser.add_argument("--pack", action="store_true", help="Also move the runs into one file.")

    def command() -> int:
        args = parser.parse_args(argv)
        print(f"The report is {write_report(args.folder)}.")
        if args.pack:
            print(f"The runs are in {Store(args.folder).pack()}.")
        return 0

    return run_command(command)


if __name__ == "__main__":
    sys.exit(main())
