"""The tables that a sweep prints. No line is longer than `WIDTH`."""

import math
import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd

from experiments import findings, summary
from experiments.grid import Job
from experiments.store import Record, as_table
from experiments.studies import OPTIONS, as_text, data_labels, studies

WIDTH = 100
_SECONDS_A_RUN = 3  # to compile and to measure, beside its training
_WIDEST_NAMES = 40  # past this, settings are numbered, so that the figures have room


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def _text(table: pd.DataFrame) -> str:
    """Right-aligned columns, with two spaces between them."""
    columns = [[str(name), *map(str, table[name])] for name in table]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(line) for line in zip(*padded, strict=True))


def _width(table: pd.DataFrame) -> int:
    return len(_text(table).partition("\n")[0])


def _blocks(names: pd.DataFrame, figures: pd.DataFrame) -> Iterator[str]:
    """`figures` in as many tables as they need, each with `names` at its left."""
    block = names
    for column in figures:
        if _width(block.join(figures[column])) > WIDTH and block is not names:
            yield _text(block)
            block = names
        block = block.join(figures[column])
    if block is not names:
        yield _text(block)


def _named_rows(title: str, settings: pd.DataFrame) -> tuple[list[str], pd.DataFrame]:
    """A heading with what the rows share, and short names for the rows, with a key if need be."""
    shared = [name for name in settings if settings[name].nunique() == 1]
    words = ", ".join(f"{name} {settings[name].iloc[0]}" for name in shared)
    parts = [_wrapped(f"{title}: {words}" if words else title)]
    names = settings.drop(columns=shared)
    if _width(names) > _WIDEST_NAMES:
        numbers = pd.DataFrame({"#": range(1, len(names) + 1)}, names.index)
        return [*parts, *_blocks(numbers, names)], numbers
    return parts, names


def results_table(records: list[Record], stored: list[Record], metric: str | None = None) -> str:
    """For each data set, the table of `records` and what it shows. `stored` has every run."""
    folder = as_table(stored)
    # Among all that are stored, an edited file's name needs its hash.
    labels = dict(zip(folder["data_fingerprint"], data_labels(folder), strict=True))
    parts = []
    for study in studies(records):
        lines = summary.as_lines(study, metric)
        label = labels[study.runs["data_fingerprint"].iloc[0]]
        heading, names = _named_rows(label, lines[[name for name in lines if name in OPTIONS]])
        parts += [*heading, *_blocks(names, lines.loc[:, "runs":])]
        parts.append("\n".join(map(_wrapped, findings.sentences(study, lines, folder))))
    return "\n\n".join(filter(None, parts))


def plan_table(jobs: Sequence[Job], done: Sequence[bool]) -> str:
    """A line for each run, with its estimated time on two CPU cores and its memory."""
    table = pd.DataFrame([job.description for job in jobs]).assign(
        seconds=[round(job.cost.seconds) for job in jobs],
        memory_gb=[round(job.cost.memory_bytes / 1e9, 1) for job in jobs],
        state=["stored" if stored else "to run" for stored in done],
    )
    parts = []
    for label, runs in table.groupby(data_labels(table)):
        heading, names = _named_rows(str(label), runs[summary.telling_settings(runs)].map(as_text))
        parts += [*heading, *_blocks(names, runs[["seed", "seconds", "memory_gb", "state"]])]
    left = [job.cost.seconds for job, stored in zip(jobs, done, strict=True) if not stored]
    minutes = math.ceil((sum(left) + _SECONDS_A_RUN * len(left)) / 60)
    total = (
        f"{len(left)} of {len(table)} runs are to run: up to about {minutes} "
        f"minute{'s' * (minutes != 1)} on two CPU cores, "
        f"each in at most {table['memory_gb'].max()} GB of memory."
    )
    return "\n\n".join([*parts, _wrapped(total)])
