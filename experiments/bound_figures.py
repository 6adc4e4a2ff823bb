"""The figures of a study's bounds. Each function returns None if there is nothing to show."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments import metrics, summary
from experiments.correlations import BOUNDS
from experiments.drawing import COLOURS, MARKERS, legend_shape, look, panels, shared_legend
from experiments.studies import Study, describe

MAX_ROWS = 40  # settings that a figure names
_GAPS = {"margin": "explicit bound", "tight": "tightened bound"}
_PARTS = (
    *("weight_norm", "noise_dimension", "graph", "weight_products"),
    *("margin", "confidence", "sampling"),
)
# The ladder's panels, each with its columns and their names. A true error is drawn hollow.
_RUNGS = {
    "error on unseen triples": {
        "unseen_error": "unseen error",
        "certified_model_unseen_error": "certified model's unseen error",
        "certified_unseen_error": "certificate",
        "validation_unseen_bound": "hold-out bound",
        "measured_unseen_bound": "measured bound on unseen error",
    },
    "error on all triples": {
        "expected_loss": "expected loss",
        "memoriser_bound": "bound of a memoriser",
        "measured_bound": "measured bound",
    },
    "log₁₀ of a bound on that error": {
        "log10_tight_bound": "tightened bound",
        "log10_margin_bound": "explicit bound",
    },
}
_TRUE_ERRORS = ("unseen_error", "certified_model_unseen_error", "expected_loss")


def _series(study: Study) -> list[tuple[str, pd.Index, dict[str, Any]]]:
    """A name and a look for each setting; of very many, for each decoder."""
    settings = study.settings
    if len(settings) > MAX_ROWS:
        return [(k, own.index, look(i)) for i, (k, own) in enumerate(study.by_decoder.items())]
    # As far as they last, shapes stand for decoders and colours for what else differs.
    shapes = pd.factorize(settings["decoder"])[0]
    colours = pd.factorize(
        pd.concat([describe(own) for own in study.by_decoder.values()]).loc[settings.index]
    )[0]
    if shapes.max() >= len(MARKERS) or colours.max() >= len(COLOURS) or not colours.max():
        shapes = colours = np.arange(len(settings))
    return [
        (name, pd.Index([number]), look(colour) | {"marker": look(shape)["marker"]})
        for (number, name), shape, colour in zip(
            describe(settings).items(), shapes, colours, strict=True
        )
    ]


def bounds(study: Study, metric: str = metrics.DEFAULT) -> Figure | None:
    study = study.models
    shown = [name for name in BOUNDS if study.values(name).notna().any()]
    errors = [
        x for x in dict.fromkeys([metric, "same_margin_gap"]) if study.values(x).notna().any()
    ]
    if not shown or not errors:
        return None
    series = _series(study)
    columns, room = legend_shape([name for name, _, _ in series])
    figure, axes = panels(
        len(errors) * len(shown), len(shown), 1.8 + room / len(errors), sharex="col", sharey="row"
    )
    for each, (error, bound) in zip(axes, itertools.product(errors, shown), strict=True):
        x, y = study.values(bound).round(3), study.values(error)
        mean_x, mean_y = study.means(bound).round(3), study.means(error)
        for name, rows, style in series:
            each.plot(x.loc[rows], y.loc[rows], ".", color=style["color"], alpha=0.3, mew=0, ms=3)
            edge: dict[str, Any] = {"mec": "white", "mew": 0.4, "ms": 4.5, "zorder": 3}
            each.plot(mean_x.loc[rows], mean_y.loc[rows], ls="", label=name, **style, **edge)
        each.set(xlabel=f"log₁₀ {BOUNDS[bound]}", ylabel=metrics.LABELS[error])
        each.locator_params(nbins=3 if len(shown) > 4 else 4, axis="x")
        each.locator_params(nbins=4, axis="y")
        each.label_outer()
        each.grid()
    shared_legend(figure, axes, columns)
    return figure


def _rows(study: Study, count: int) -> tuple[pd.Index, Figure, list[Axes]]:
    """Panels with a named row for each setting; of very many, those with the lowest bound."""
    lowest = study.means("log10_tight_bound").sort_values(kind="stable").index[:MAX_ROWS]
    rows = lowest.sort_values()
    figure, axes = panels(count, count, 0.9 + 0.18 * len(rows), sharey=True)
    axes[0].set_yticks(range(len(rows)), describe(study.settings).loc[rows])
    axes[0].set_ylim(len(rows) - 0.4, -0.6)
    for each in axes[1:]:
        each.tick_params(left=False)
    return rows, figure, axes


def guarantees(study: Study) -> Figure | None:
    errors, bounds = study.values("unseen_error"), summary.figures(study).get("guarantee")
    if errors.isna().all():
        return None
    rows, figure, (axes,) = _rows(study, 1)
    places = pd.Series(range(len(rows)), rows)
    errors = errors.loc[rows]
    axes.plot(errors, places[errors.index], "o", alpha=0.6, mew=0, label="unseen error of a run")
    if bounds is not None:
        axes.plot(bounds.loc[rows], places, "|", ms=9, mew=2, label="guarantee")
    axes.set(xlabel="error on unseen triples", xlim=(0, max(0.01, 1.08 * axes.dataLim.x1)))
    axes.grid()
    shared_legend(figure, [axes], 2)
    return figure


def _rung(study: Study, column: str) -> pd.Series:
    """Each setting's mean. A bound of 1 on the unseen error says nothing, and is left out."""
    if column == "measured_bound":
        return (10 ** study.values("log10_measured_bound")).groupby(level=0).mean()
    means = study.means(column)
    return means.where(means < 1) if column == "measured_unseen_bound" else means


def ladder(study: Study) -> Figure | None:
    if study.finished.empty:
        return None
    rows, figure, axes = _rows(study, len(_RUNGS))
    looks = map(look, itertools.count())
    for each, (title, rungs) in zip(axes, _RUNGS.items(), strict=True):
        for (column, label), style in zip(rungs.items(), looks, strict=False):
            if (means := _rung(study, column).loc[rows]).notna().any():
                style |= {"mfc": "none", "ms": 5.5, "mew": 0.8} if column in _TRUE_ERRORS else {}
                each.plot(means, range(len(rows)), ls="", label=label, clip_on=False, **style)
        low, high = each.dataLim.intervalx if each.lines else (0, 1)
        each.set(xlabel=title, xlim=(min(0, 1.08 * low), max(0.01, 1.08 * high)))
        each.locator_params("x", nbins=5)
        each.grid()
    shared_legend(figure, axes, 4)
    return figure


def breakdown(study: Study) -> Figure | None:
    if study.values("log10_tight_sampling").isna().all():
        return None
    rows, figure, axes = _rows(study, 2)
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
