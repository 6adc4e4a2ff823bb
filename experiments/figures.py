"""The figures of a study's errors. Each function returns None if there is nothing to show."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from experiments import metrics
from experiments.drawing import (
    COLOURS,
    has_legend,
    headed_panels,
    heading,
    look,
    panels,
)
from experiments.studies import SYMBOLS, UNSET, Study, as_text, comparisons, describe, did_not_fit
from reed_jax import Config


def _line_names(study: Study, factor: str, groups: list[pd.Index]) -> list[str]:
    return list(describe(study.settings.loc[[group[0] for group in groups]].drop(columns=factor)))


def _draw_factor(
    axes: Axes, study: Study, factor: str, groups: list[pd.Index], metric: str
) -> None:
    """A line for each group of settings that differ in `factor` alone."""
    runs = study.finished[study.finished["setting"].isin(np.concatenate(groups))]
    levels = [as_text(x) for x in runs[factor].drop_duplicates().sort_values(na_position="first")]
    is_numeric = pd.api.types.is_numeric_dtype(runs[factor])
    if not is_numeric and factor != "decoder":
        levels.sort(key=lambda level: level != getattr(Config, factor))  # the default comes first
    errors, is_few = study.values(metric), len(groups) <= len(COLOURS)
    names = _line_names(study, factor, groups)
    for index, (group, name) in enumerate(zip(groups, names, strict=True)):
        shift = 0.3 * (index - (len(groups) - 1) / 2) / len(groups)
        x = study.settings.loc[group, factor].map(levels.index).sort_values() + shift
        seeds, style = errors.loc[group], look(index if is_few else 0)
        summary = seeds.groupby(level=0).agg(["mean", "std"]).loc[x.index]
        axes.plot(x.loc[seeds.index], seeds, ".", color=style["color"], alpha=0.35, mew=0, ms=5)
        style |= {"linestyle": "-" if is_numeric else ":", "capsize": 2, "elinewidth": 0.8}
        style |= {} if is_few else {"alpha": 0.45, "lw": 0.7, "ms": 2.5, "capsize": 0}
        unfit = x.loc[x.index.intersection(runs["setting"][did_not_fit(runs)].unique())]
        if len(unfit):
            foot: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "color": style["color"],
            }
            axes.plot(unfit, [0.04] * len(unfit), "x", **foot)
        axes.errorbar(x, summary["mean"], summary["std"].fillna(0), label=name, **style)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len("".join(levels)) > 22 else {}
    axes.set_xticks(range(len(levels)), ["none" if x == UNSET else x for x in levels], **slant)
    axes.set_xlim(-0.4, len(levels) - 0.6)
    axes.set_xlabel(factor.replace("_", " ") + (f" {SYMBOLS[factor]}" if factor in SYMBOLS else ""))
    axes.locator_params("y", nbins=5)
    axes.grid(axis="y")


def factors(study: Study, metric: str = metrics.DEFAULT) -> Figure | None:
    study = study.models
    shown = [
        (decoder, factor, groups)
        for decoder, settings in study.by_decoder.items()
        for factor, groups in comparisons(settings).items()
    ]
    if not shown or study.values(metric).isna().all():
        return None
    per_decoder = len({factor for _, factor, _ in shown})
    lines = [_line_names(study, factor, groups) for _, factor, groups in shown]
    figure, axes = headed_panels(
        lines, per_decoder if 2 <= per_decoder <= 4 else 3, 1.9, sharey=True
    )
    for each, (decoder, factor, groups) in zip(axes, shown, strict=True):
        _draw_factor(each, study, factor, groups, metric)
        fixed = describe(study.by_decoder[decoder].drop(columns=factor))[groups[0][0]]
        heading(each, f"{decoder}: {fixed}" if fixed and len(groups) == 1 else decoder, len(groups))
    figure.supylabel(metrics.LABELS[metric], fontsize=8)
    return figure


def decoders(study: Study, metric: str = metrics.DEFAULT) -> Figure | None:
    study = study.models
    groups = comparisons(study.settings).get("decoder")
    if not groups or study.values(metric).isna().all():
        return None
    figure, (axes,) = panels(1, 1, 2.2)
    _draw_factor(axes, study, "decoder", groups, metric)
    axes.set_ylabel(metrics.LABELS[metric])
    if has_legend(len(groups)):
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _scale_losses(shared: list[Axes]) -> None:
    """Logarithmic if the losses span enough for it to have ticks."""
    ends = [end for each in shared for end in each.dataLim.intervaly]
    axes, low, high = shared[0], min(ends), max(ends)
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
    figure, axes = headed_panels([list(names) for names in series], 3, 2.2, sharey=True)
    for each, (decoder, own), names in zip(axes, by_decoder, series, strict=True):
        for index, (number, name) in enumerate(names.items()):
            lines = [np.array(points) for points in own.loc[own["setting"] == number, "curve"]]
            colour = look(index if len(names) <= len(COLOURS) else 0)["color"]
            each.add_collection(LineCollection(lines, color=colour, lw=0.7, label=name))
        each.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        each.set(xlabel="epoch")
        each.autoscale_view()
        each.grid(axis="y")
        heading(each, str(decoder), len(names))
    _scale_losses(axes)
    figure.supylabel("training loss", fontsize=8)
    return figure
