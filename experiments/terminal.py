"""The tables that a sweep prints. No line is longer than `WIDTH`."""

import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd

from experiments import summary
from experiments.grid import Job
from experiments.store import Record, as_table
from experiments.studies import OPTIONS, as_text, data_labels

WIDTH = 100
_WIDEST_NAMES = 40  # past this, settings are numbered, so that the figures have room
_GROUPS = (summary.ERRORS, summary.GAPS, summary.MEASURED, summary.CERTIFIED)
# What to know about a column, by its heading.
_NOTES = {
    "empirical": "Errors are mean ± standard deviation over seeds. Empirical is the share of "
    "training triples that miss the margin, expected is the error on all triples, and "
    "generalization is their difference.",
    "validation": "Choose settings by validation, which reads no test triple.",
    "order term": "Order term, explicit and tightened are log10. The order term ranks designs and "
    "bounds nothing. "
    "The other two hold only for a message graph fixed before a uniform split.",
    "measured bound": "The measured bound is on the expected error. It shows learning only "
    "below the memoriser's, which any model that fits its training triples meets.",
}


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


def _results(label: str, runs: pd.DataFrame, metric: str | None) -> tuple[list[str], list[str]]:
    """The paragraphs about one data set, and the headings of its figures."""
    lines = summary.by_setting(runs, metric)
    parts, names = _named_rows(label, lines[[name for name in lines if name in OPTIONS]])
    figures = lines.loc[:, "runs":]
    later = [
        [heading for heading, _ in group.values() if heading in figures] for group in _GROUPS[1:]
    ]
    first = figures.drop(columns=[heading for group in later for heading in group])
    for group in (first, *(figures[headings] for headings in later)):
        parts += _blocks(names, group)
    notes = [summary.underfit_notice(lines), summary.guarantee_notice(runs)]
    if error := summary.majority_error(runs):
        notes.append(f"Always giving the commoner label errs on {error} of the unseen triples.")
    if any(notes):
        parts.append("\n".join(_wrapped(note) for note in notes if note))
    return parts, list(figures)


def named_as_in_report(records: list[Record], stored: list[Record]) -> pd.DataFrame:
    """The table of `records`. Among all that are stored, an edited file's name needs its hash."""
    table, whole = as_table(records), as_table(stored)
    labels = dict(zip(whole["data_fingerprint"], data_labels(whole), strict=True))
    return table.assign(dataset=table["data_fingerprint"].map(labels))


def results_table(table: pd.DataFrame, metric: str | None = None) -> str:
    """For each data set, the errors, gaps and bounds of each setting."""
    parts, headings = [], []
    for label, runs in table.groupby(data_labels(table)):
        paragraphs, shown = _results(str(label), runs, metric)
        parts += paragraphs
        headings += shown
    notes = "\n".join(_wrapped(note) for heading, note in _NOTES.items() if heading in headings)
    return "\n\n".join([*parts, notes]).rstrip()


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
    left = table[table["state"] == "to run"]
    total = (
        f"{len(left)} of {len(table)} runs are to run: about {left['seconds'].sum() / 60:.1f} "
        f"minutes on two CPU cores, each in at most {table['memory_gb'].max()} GB of memory. "
        "Each shape of model also takes a few seconds to compile."
    )
    return "\n\n".join([*parts, _wrapped(total)])
