"""Calls each verb's function. Each returns its result for JSON, and as text."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import reed_jax
from reed_jax.curate.cli import auditing, inspecting, text
from reed_jax.curate.cli.text import Result, progress_bar
from reed_jax.errors import InputError
from reed_jax.io.writing import delimited_text, records_of
from reed_jax.options.declare import given
from reed_jax.options.verbs import CompleteOptions, ExportOptions
from reed_jax.saving.exports import EXPORT


def _inspect(**arguments: Any) -> Result:
    report = reed_jax.inspect(**arguments)
    return report, inspecting.inspection(report)


def _fit(**arguments: Any) -> Result:
    with progress_bar() as progress:
        report = {"out": arguments["out"]} | reed_jax.fit(progress=progress, **arguments).summary()
    return report, text.fitting(report)


def _evaluate(**arguments: Any) -> Result:
    with progress_bar("Ranking", "rank") as progress:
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
    with progress_bar() as progress:
        frame = reed_jax.suspects(progress=progress, **arguments)
    report = {"out": arguments["out"], "facts": len(frame)}
    return report | {"most_doubtful": frame[:5]}, text.suspicions(
        report, frame[:5].to_dict("records")
    )


def _export(model: str, out: str | None, **rest: Any) -> Result:
    from reed_jax.curate.verbs.export import rows_written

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
    "audit": auditing.audit,
    "sample": auditing.sample,
    "certify": auditing.certify,
    "export": _export,
}


def run(arguments: dict[str, Any]) -> None:
    verb, as_json = arguments.pop("verb"), arguments.pop("json")
    report, words = _VERBS[verb](**arguments)
    print(json.dumps(report, default=records_of) if as_json else words)
