"""Calls each verb's function. Each returns its result for JSON, and as text."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tqdm

import reed_jax
from reed_jax.cli import text
from reed_jax.errors import InputError
from reed_jax.io.writing import delimited_text, records_of
from reed_jax.options.data import ReadOptions
from reed_jax.options.declare import given
from reed_jax.options.verbs import CompleteOptions, ExportOptions
from reed_jax.saving.exports import EXPORT

Result = tuple[dict[str, Any], str]


@contextlib.contextmanager
def _progress(doing: str = "Training", unit: str = "step") -> Iterator[Callable[[int, int], None]]:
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


def _inspect(**arguments: Any) -> Result:
    report = reed_jax.inspect(**arguments)
    return report, text.inspection(report)


def _fit(**arguments: Any) -> Result:
    with _progress() as progress:
        report = {"out": arguments["out"]} | reed_jax.fit(progress=progress, **arguments).summary()
    return report, text.fitting(report)


def _evaluate(**arguments: Any) -> Result:
    with _progress("Ranking", "rank") as progress:
        report = reed_jax.evaluate(progress=progress, **arguments)
    return report, text.evaluation(report)


def _predict(model: str, triples: str | None, out: str | None, **rest: Any) -> Result:
    completes = any(field.name in rest for field in dataclasses.fields(CompleteOptions))
    if triples is None and not completes:
        raise InputError("Give a file of TRIPLES, or --relation with --head or --tail.")
    about_new = {name: rest.pop(name) for name in ("entity_features", "names")}
    if completes and any(about_new.values()):
        raise InputError(
            "Completions are among known entities. Drop --entity-features and --names."
        )
    rest |= {} if completes else about_new
    frame = (reed_jax.complete if completes else reed_jax.predict)(model, triples, out, **rest)
    verdicts = frame["verdict"]
    counts = {"true": verdicts.sum(), "false": (~verdicts).sum(), "unknown": verdicts.isna().sum()}
    counts["with_new_entity"] = (verdicts.notna() & (frame["note"] != "")).sum()
    report = {"rows": len(frame), **{name: int(n) for name, n in counts.items()}, "out": out}
    if out is not None:
        return report, text.prediction(report)
    # What `--out` would write, since this too may end up in a spreadsheet.
    tsv = delimited_text(frame, "\t").removesuffix("\n")
    return report | {"completions" if completes else "predictions": frame}, tsv


def _explain(**arguments: Any) -> Result:
    frame, out = reed_jax.explain(**arguments), arguments["out"]
    report = {"rows": len(frame), "out": out}
    if out is not None:
        return report, f"Wrote {len(frame):,} rows with their reasons to {out}."
    return report | {"explanations": frame}, text.explanations(frame.to_dict("records"))


def _suspects(**arguments: Any) -> Result:
    with _progress() as progress:
        frame = reed_jax.suspects(progress=progress, **arguments)
    report = {"out": arguments["out"], "facts": len(frame)}
    return report | {"most_doubtful": frame[:5]}, text.suspicions(
        report, frame[:5].to_dict("records")
    )


def _sample(**arguments: Any) -> Result:
    draw = reed_jax.sample(**arguments).draw
    report = {
        "out": arguments["out"],
        "draw": str(draw.path),
        "n": len(draw.rows),
        "candidates": draw.pool_size,
        "known_left_out": draw.known_left_out,
        "seed": draw.seed,
        "true_share_margin": draw.margin(),
        "true_share_margin_at_90": draw.margin(0.9),
    }
    return report, text.sampling(
        report, arguments["candidates"], arguments["graph"], given(arguments, ReadOptions)
    )


def _certify(**arguments: Any) -> Result:
    with _progress() as progress:
        audit = reed_jax.certify(progress=progress, **arguments)
    out = arguments["out"]
    closing = f"The verdicts, the accepted set, this certificate and the model are in {out}."
    if audit.precisions is not None:
        closing += " For another precision, filter its precisions.csv; do not run this again."
    return audit.as_dict() | {"out": out}, f"{audit.explain()}\n\n{closing}"


def _audit(**arguments: Any) -> Result:
    with _progress() as progress:
        status = reed_jax.Auditor(progress=progress, **arguments).step()
    out = arguments["out"]
    closing = f"accepted.csv and report.html in {out} are up to date."
    return status.as_dict() | {"out": out}, f"{closing}\n\n{status.explain()}"


def _export(model: str, out: str | None, **rest: Any) -> Result:
    from reed_jax.verbs.export import rows_written

    out = str(Path(model, EXPORT)) if out is None else out
    tables, suffix = (
        reed_jax.export(model, out, **rest),
        ExportOptions(**given(rest, ExportOptions)).format,
    )
    rows = {name: rows_written(name, table, suffix) for name, table in tables.items()}
    listing = ", ".join(f"{name} ({count:,} rows)" for name, count in rows.items())
    return {"out": out, "rows": rows}, f"Wrote to {out}: {listing}."


_VERBS: dict[str, Callable[..., Result]] = {
    "inspect": _inspect,
    "fit": _fit,
    "evaluate": _evaluate,
    "predict": _predict,
    "explain": _explain,
    "suspects": _suspects,
    "audit": _audit,
    "sample": _sample,
    "certify": _certify,
    "export": _export,
}


def run(arguments: dict[str, Any]) -> None:
    verb, as_json = arguments.pop("verb"), arguments.pop("json")
    report, words = _VERBS[verb](**arguments)
    print(json.dumps(report, default=records_of) if as_json else words)
