"""The figures of one study. Each function returns None if the runs have nothing to show in it."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from experiments.correlations import BOUNDS, ERRORS
from experiments.drawing import (
    COLOURS,
    has_legend,
    headed_panels,
    heading,
    look,
    panels,
    shared_legend,
)
from experiments.studies import SYMBOLS, UNSET, Study, as_text, comparisons, describe
from reed_jax import Config

MAX_ROWS = 40  # settings in the ladder and the breakdown
_GAPS = {"margin": "explicit bound", "tight": "tightened bound"}
_PARTS = (
    *("weight_norm", "noise_dimension", "graph", "weight_products"),
    *("margin", "confidence", "sampling"),
)
_RATES = {
    "certified_unseen_error": "certificate",
    "certified_model_unseen_error": "certified model's unseen error",
    "unseen_error": "unseen error",
    "expected_loss": "expected loss",
}


def _line_names(study: Study, factor: str, groups: list[pd.Index]) -> list[str]:
    return list(describe(study.settings.loc[[group[0] for group in groups]].drop(columns=factor)))


def _draw_factor(
    axes: Axes, study: Study, factor: str, groups: list[pd.Index], names: list[str]
) -> None:
    """A line for each group of settings that differ in `factor` alone."""
    runs = study.finished[study.finished["setting"].isin(np.concatenate(groups))]
    levels = [as_text(x) for x in runs[factor].drop_duplicates().sort_values(na_position="first")]
    is_numeric = pd.api.types.is_numeric_dtype(runs[factor])
    if not is_numeric and factor != "decoder":
        levels.sort(key=lambda level: level != getattr(Config, factor))  # the default comes first
    errors, is_few = study.values("generalization_error"), len(groups) <= len(COLOURS)
    for index, (group, name) in enumerate(zip(groups, names, strict=True)):
        shift = 0.3 * (index - (len(groups) - 1) / 2) / len(groups)
        x = study.settings.loc[group, factor].map(levels.index).sort_values() + shift
        seeds, style = errors.loc[group], look(index if is_few else 0)
        summary = seeds.groupby(level=0).agg(["mean", "std"]).loc[x.index]
        axes.plot(x.loc[seeds.index], seeds, ".", color=style["color"], alpha=0.35, mew=0, ms=5)
        style |= {"linestyle": "-" if is_numeric else ":", "capsize": 2, "elinewidth": 0.8}
        style |= {} if is_few else {"alpha": 0.45, "lw": 0.7, "ms": 2.5, "capsize": 0}
        axes.errorbar(x, summary["mean"], summary["std"].fillna(0), label=name, **style)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len("".join(levels)) > 22 else {}
    axes.set_xticks(range(len(levels)), ["none" if x == UNSET else x for x in levels], **slant)
    axes.set_xlim(-0.4, len(levels) - 0.6)
    axes.set_xlabel(factor.replace("_", " ") + (f" {SYMBOLS[factor]}" if factor in SYMBOLS else ""))
    axes.locator_params("y", nbins=5)
    axes.grid(axis="y")


def factors(study: Study) -> Figure | None:
    study = study.models
    shown = [
        (decoder, factor, groups)
        for decoder, settings in study.by_decoder.items()
        for factor, groups in comparisons(settings).items()
    ]
    if not shown:
        return None
    per_decoder = len({factor for _, factor, _ in shown})
    lines = [_line_names(study, factor, groups) for _, factor, groups in shown]
    figure, axes = headed_panels(lines, per_decoder if 2 <= per_decoder <= 4 else 3, 1.9)
    for each, (decoder, factor, groups), names in zip(axes, shown, lines, strict=True):
        _draw_factor(each, study, factor, groups, names)
        fixed = describe(study.by_decoder[decoder].drop(columns=factor))[groups[0][0]]
        heading(each, f"{decoder}: {fixed}" if fixed and len(groups) == 1 else decoder, len(groups))
    figure.supylabel("generalization error", fontsize=8)
    return figure


def decoders(study: Study) -> Figure | None:
    study = study.models
    if not (groups := comparisons(study.settings).get("decoder")):
        return None
    figure, (axes,) = panels(1, 1, 2.2)
    _draw_factor(axes, study, "decoder", groups, _line_names(study, "decoder", groups))
    axes.set_ylabel("generalization error")
    if has_legend(len(groups)):
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def bounds(study: Study) -> Figure | None:
    study = study.models
    shown = [name for name in BOUNDS if study.values(name).notna().any()]
    if not shown:
        return None
    figure, axes = panels(2 * len(shown), len(shown), 1.8, sharex="col", sharey="row")
    for each, (error, bound) in zip(axes, itertools.product(ERRORS, shown), strict=True):
        x, y = study.values(bound).round(3), study.values(error)
        mean_x, mean_y = study.means(bound).round(3), study.means(error)
        for index, (decoder, settings) in enumerate(study.by_decoder.items()):
            rows, style = settings.index, look(index)
            each.plot(x.loc[rows], y.loc[rows], ".", color=style["color"], alpha=0.35, mew=0, ms=5)
            each.plot(mean_x.loc[rows], mean_y.loc[rows], ls="", label=decoder, **style)
        each.set(xlabel=f"log₁₀ {BOUNDS[bound]}", ylabel=ERRORS[error])
        each.locator_params(nbins=4)
        each.label_outer()
        each.grid()
    shared_legend(figure, axes, 7)
    return figure


def _rows(study: Study) -> tuple[pd.Index, Figure, list[Axes]]:
    """Two panels with a named row for each setting; of very many, those with the lowest bound."""
    lowest = study.means("log10_tight_bound").sort_values(kind="stable").index[:MAX_ROWS]
    rows = lowest.sort_values()
    figure, axes = panels(2, 2, 0.8 + 0.18 * len(rows), sharey=True)
    axes[0].set_yticks(range(len(rows)), describe(study.settings).loc[rows])
    axes[0].set_ylim(len(rows) - 0.4, -0.6)
    axes[1].tick_params(left=False)
    return rows, figure, axes


def ladder(study: Study) -> Figure | None:
    if study.finished.empty:
        return None
    rows, figure, (logs, rates) = _rows(study)
    rungs = [(logs, f"log10_{name}_bound", label) for name, label in _GAPS.items()]
    rungs += [(rates, column, label) for column, label in _RATES.items()]
    for index, (axes, column, label) in enumerate(rungs):
        if (means := study.means(column).loc[rows]).notna().any():
            style = look(index)
            style["mfc"] = "none" if column == "unseen_error" else style["color"]
            axes.plot(means, range(len(rows)), ls="", label=label, clip_on=False, **style)
    logs.axvline(0, color="black", lw=0.6, ls="--", label="error rate 1")
    logs.set_xlabel("log₁₀ of the bound on the expected loss")
    rates.set(xlabel="error rate", xlim=(1.08 * rates.get_xlim()[1], 0))
    logs.invert_xaxis()
    for axes in (logs, rates):
        axes.locator_params("x", nbins=6)
        axes.grid()
    shared_legend(figure, [logs, rates], 4 if len(rates.lines) > 2 else 5)
    return figure


def breakdown(study: Study) -> Figure | None:
    if study.values("log10_tight_sampling").isna().all():
        return None
    rows, figure, axes = _rows(study)
    axes[1].sharex(axes[0])
    for each, (name, title) in zip(axes, _GAPS.items(), strict=True):
        y, above, below = np.arange(len(rows)), np.zeros(len(rows)), np.zeros(len(rows))
        for part, colour in zip(_PARTS, COLOURS, strict=False):
            size = study.means(f"log10_{name}_{part}").loc[rows].to_numpy()
            start = np.where(size < 0, below, above)
            each.barh(y, size, 0.7, start, color=colour, label=part.replace("_", " "))
            above, below = above + np.maximum(size, 0), below + np.minimum(size, 0)
        each.plot(above + below, y, "D", mfc="white", mec="black", mew=0.7, label="whole gap term")
        each.axvline(0, color="black", lw=0.6)
        each.set(title=title, xlabel="orders of magnitude")
        each.use_sticky_edges = False
        each.grid(axis="x")
    shared_legend(figure, axes, 4)
    return figure


def _scale_losses(axes: Axes) -> None:
    """Logarithmic if the losses span enough for it to have ticks."""
    low, high = axes.dataLim.intervaly
    if high > 30 * max(low, 1e-3):
        # Linear near zero, which a hinge loss reaches and a penalized one passes.
        axes.set_yscale("symlog", linthresh=1e-3, linscale=0.4)
        axes.yaxis.set_major_formatter("{x:.3g}")
    axes.autoscale_view()


def curves(study: Study) -> Figure | None:
    study = study.models
    has_curve = study.finished["curve"].map(lambda points: len(points or ()) > 1).astype(bool)
    if not has_curve.any():
        return None
    by_decoder = study.finished[has_curve].groupby("decoder")
    series = [describe(study.settings.loc[own["setting"].unique()]) for _, own in by_decoder]
    figure, axes = headed_panels([list(names) for names in series], 3, 2.2)
    for each, (decoder, own), names in zip(axes, by_decoder, series, strict=True):
        for index, (number, name) in enumerate(names.items()):
            lines = [np.array(points) for points in own.loc[own["setting"] == number, "curve"]]
            colour = look(index if len(names) <= len(COLOURS) else 0)["color"]
            each.add_collection(LineCollection(lines, color=colour, lw=0.7, label=name))
        _scale_losses(each)
        each.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        each.set(xlabel="epoch", ylabel="training loss")
        each.grid(axis="y")
        heading(each, str(decoder), len(names))
    return figure
