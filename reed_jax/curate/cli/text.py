"""The verbs' results as a person reads them."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tqdm

from reed_jax.evaluation.reverses import reverses_note
from reed_jax.io.writing import RDF_SUFFIXES

Report = dict[str, Any]
Result = tuple[Report, str]  # for JSON, and as text
_METRICS = {
    "triples": "triples",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "f1": "F1",
    "auc": "AUC",
    "majority_accuracy": "majority",
    "relation_only_accuracy": "relation-only",
}


@contextlib.contextmanager
def progress_bar(
    doing: str = "Training", unit: str = "step"
) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr. It is drawn seldom in a log file, and not at all for a short run."""
    pause = 0.2 if sys.stderr.isatty() else 20
    bars: list[tqdm.tqdm] = []

    def show(step: int, steps: int) -> None:
        # The bar starts at the first report, so that compiling does not count in the time left.
        if not bars:
            timing = {"delay": pause, "mininterval": pause}
            bars.append(tqdm.tqdm(desc=doing, unit=unit, initial=step, leave=False, **timing))
        bars[0].total = steps
        bars[0].update(step - bars[0].n)

    try:
        yield show
    finally:
        for bar in bars:
            bar.close()


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isprintable() else repr(value)
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else f"{value:,}"


def table(rows: Sequence[Sequence[Any]]) -> str:
    """The first column to the left, the others to the right."""
    cells = [[_cell(value) for value in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([r[0].ljust(first), *map(str.rjust, r[1:], widths)]) for r in cells)


def _part_name(part: str) -> str:
    if part == "judge":
        return "the judge"
    names = part.replace("reed", "ReED").split("+")
    return " + ".join(names) if names[1:] else f"{names[0]} alone"


def _parts(parts: Report) -> str:
    keys = ("accuracy", "balanced_accuracy", "auc")
    rows = [(_part_name(part), *(metrics[key] for key in keys)) for part, metrics in parts.items()]
    return table([("", *(_METRICS[key] for key in keys)), *rows])


def _judging(judge: Report) -> str:
    opening = f"The judge learned from {judge['labels']:,} labelled triples"
    if not judge["parts"]:
        return f"{opening}, too few of one label to test it on."
    choice = f"It judges by: {_part_name(judge['chosen'])}."
    return f"{opening}. By cross-validation on those:\n\n{_parts(judge['parts'])}\n\n{choice}"


def fitting(report: Report) -> str:
    config = report["config"]
    encoder = f" with {config['layers']} {config['encoder']} layers" if config["layers"] else ""
    lines = [
        "{data}: {entities:,} entities and {relations:,} relations; a {split} split into {train:,} "
        "training, {valid:,} validation and {test:,} test triples.".format(**report),
        f"Trained {config['decoder']}{encoder} ({report['parameters']:,} parameters) for "
        f"{report['epochs']:,} epochs.",
    ]
    if report["validation"] is not None:
        lines.append(
            f"Kept epoch {report['kept_epoch']:,}, whose validation {config['monitor']} is "
            f"{report['validation']:.3f}."
        )
    if report["reversed_in_training"]:
        lines.append(reverses_note(report, report["validation_facts"], "validation"))
    if count := report["test_reversed_in_training"]:
        lines.append(f"{count:,} test facts have their reverse in training; see `reed evaluate`.")
    if report["judge"]:
        lines.append(_judging(report["judge"]))
    if report["validation_generated"]:
        lines.append(
            "The false triples behind these figures are made up: facts with one end swapped. They "
            "do not say how the model does on real mistakes."
        )
    return "\n".join([*lines, f"The model is in {report['out']}."])


def prediction(report: Report) -> str:
    counts = "{true:,} true, {false:,} false, {unknown:,} unknown".format(**report)
    if new := report["with_new_entity"]:
        counts += f"; {new:,} verdicts are on names that the model did not learn from"
    if report["out"].lower().endswith(tuple(RDF_SUFFIXES)):
        return f"Judged {report['rows']:,} rows: {counts}. The true ones are in {report['out']}."
    return f"Wrote {report['rows']:,} rows to {report['out']}: {counts}."


def evaluation(report: Report) -> str:
    named = [("all relations", report), *report["per_relation"].items()]
    rows = [(name, *(metrics[key] for key in _METRICS)) for name, metrics in named]
    opening = "Scored {description}: {positives:,} true and {negatives:,} false triples."
    parts = [
        "\n".join([opening.format(**report), *report["notes"]]),
        table([("", *_METRICS.values()), *rows]),
        "The last two columns are the accuracy of always giving the commoner training label, "
        "overall and per relation.",
    ]
    if report["parts"]:
        parts.append(_parts(report["parts"] | {"judge": report}))
    if report["positives"] and report["negatives"]:
        parts.append(
            "Read as log odds, the scores state chances that are off by {error:.3f} on average "
            "(calibration error), with a log loss of {log_loss:.3f}.".format(
                **report["calibration"]
            )
        )
    if "ranking" in report:
        parts.append(table(list(report["ranking"].items())))
    return "\n\n".join(parts)


def _triple(row: Report) -> str:
    names = (row.get(f"{role}_name", row[role]) for role in ("head", "relation", "tail"))
    return f"({', '.join(map(_cell, names))})"


def explanations(rows: Sequence[Report]) -> str:
    blocks = []
    for row in rows:
        score, note = row["score"], f" ({row['note']})" if row["note"] else ""
        verdict = "no verdict"
        if not math.isnan(score):
            verdict = f"{'true' if score > 0 else 'false'}, with score {score:+.1f}"
        lines = [f"{_triple(row)}: {verdict}{note}"]
        if isinstance(row["known"], bool):
            lines.append(f"  The model's data labels it {str(row['known']).lower()}.")
        lines += [f"  {x['side'].capitalize()}: {_cell(x['text'])}" for x in row["reasons"]]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def suspicions(report: Report, first: Sequence[Report]) -> str:
    lines = ["Wrote {facts:,} facts to {out}, the most doubtful first:".format(**report)]
    for row in first:
        lines.append(f"  {row['score']:+.1f}  {_triple(row)}")
        lines += [f"        {_cell(reason)}" for reason in row["reasons"].splitlines()[:1]]
    return "\n".join([*lines, "The order says what to check first. It is no guarantee."])
