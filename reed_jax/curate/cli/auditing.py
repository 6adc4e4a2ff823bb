"""Runs `reed audit`, `reed sample` and `reed certify`, and words their results."""

import shlex
from typing import Any

import reed_jax
from reed_jax.curate.cli.text import Report, Result, progress_bar
from reed_jax.options.data import ReadOptions
from reed_jax.options.declare import flag, given


def _as_flag(option: tuple[str, Any]) -> str:
    name, value = option
    if isinstance(value, bool):
        return flag(name if value else f"no_{name}")
    return f"{flag(name)}={value}"


def _sampling(report: Report, arguments: dict[str, Any]) -> str:
    """The record repeats the reading options for the candidates only."""
    command = ["reed", "certify", report["out"], "--candidates", arguments["candidates"]]
    if graph := arguments["graph"]:
        command += ["--graph", graph]
    if graph and (reading := given(arguments, ReadOptions)):
        command += [*map(_as_flag, reading.items()), "--options-for", "graph"]
    lines = ["Drew {n:,} of {candidates:,} candidates into {out}.".format(**report)]
    if known := report["known_left_out"]:
        lines.append(f"Left out {known:,} others that are in the graph.")
    lines += [
        "With 95% confidence, the labels will give the share of true candidates to within about "
        f"{100 * report['true_share_margin']:.1f} points either way, or "
        f"{100 * report['true_share_margin_at_90']:.1f} if nine in ten are true.",
        f"The draw is recorded in {report['draw']}; keep it beside the sheet.",
        "Put true, false or unsure in the label column. Then, for the accuracy by relation, run:",
        f"  {shlex.join(command)} --accuracy-only --out accuracy",
    ]
    if not arguments.get("even"):
        lines.append("Or, for an accepted set and a verdict on every candidate too:")
        lines.append(f"  {shlex.join(command)} --out certified")
    return "\n".join(lines)


def sample(**arguments: Any) -> Result:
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
    return report, _sampling(report, arguments)


def certify(**arguments: Any) -> Result:
    with progress_bar() as progress:
        audit = reed_jax.certify(progress=progress, **arguments)
    out = arguments["out"]
    closing = f"The results are in {out}."
    if audit.precisions is not None:
        closing += " For another precision, filter its precisions.csv."
    return audit.as_dict() | {"out": out}, f"{audit.explain()}\n\n{closing}"


def audit(**arguments: Any) -> Result:
    with progress_bar() as progress:
        status = reed_jax.Auditor(progress=progress, **arguments).step()
    out = arguments["out"]
    closing = f"accepted.csv and report.html in {out} are up to date."
    return status.as_dict() | {"out": out}, f"{closing}\n\n{status.explain()}"
