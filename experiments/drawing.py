"""The look of the report's figures, and their files."""

import io
import math
import pathlib
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from reed_jax.io import check_ours, write_file

WIDTH = 7.0  # inches: the text width of a two-column paper
# The palette of Okabe and Ito, which survives colour blindness. Markers survive grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444", "#8C6D31")
MARKERS = "os^DvP<X>"
# A figure of ours is Matplotlib's, at one of the two widths of `panels`: in pixels, and in points.
_SIGNATURES = {
    "png": rb"\x89PNG.{12}\0\0(\x05\x78|\x03\x48).{0,60}Matplotlib",
    "pdf": rb"%PDF.{0,2000}/MediaBox\s\[\s0\s0\s(504|302\.4)\s",
}
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # a fixed place spares a slow search for one
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.formatter.useoffset": False,
    "grid.color": "#E4E4E4",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,
    "text.usetex": False,
}


def look(index: int) -> dict[str, Any]:
    """The colour and marker of the series with this index."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def panels(count: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """`count` panels in rows of at most `columns`, each row `height` inches high."""
    columns = min(columns, count)
    rows, width = math.ceil(count / columns), WIDTH if columns > 1 else 0.6 * WIDTH
    figure = Figure(figsize=(width, rows * height + 0.4), dpi=200, layout="constrained")
    FigureCanvasAgg(figure)
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def has_legend(series: int) -> bool:
    """One series needs none, and the colours tell only so many apart."""
    return 1 < series <= len(COLOURS)


def headed_panels(
    series: Sequence[list[str]], columns: int, height: float, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A panel for each list of series' names, with room for its `heading`."""
    legends = [names for names in series if has_legend(len(names))] or [[]]
    letters = max((len(name) for names in legends for name in names), default=0)
    fitting = max(1, int(WIDTH / (1 + 0.048 * letters)))  # inches: for the margins, and a letter
    height += 0.11 * max(map(len, legends))
    return panels(len(series), min(columns, fitting), height, **options)


def heading(axes: Axes, title: str, series: int) -> None:
    """The title, with any legend. Above the panel, it covers no data."""
    if has_legend(series):
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
        axes.legend(title=title, fontsize=6, labelspacing=0.3, borderaxespad=0.1, **place)
    else:
        axes.set_title(title)


def legend_shape(names: Sequence[str]) -> tuple[int, float]:
    """How many columns of these names fit across a figure, and the inches of their further rows."""
    columns = max(1, int(WIDTH / (0.45 + 0.055 * max(map(len, names)))))
    return columns, 0.15 * (math.ceil(len(names) / columns) - 1)


def shared_legend(figure: Figure, axes: Sequence[Axes], columns: int) -> None:
    """One legend above the figure, with each label once."""
    found = {k: h for each in axes for h, k in zip(*each.get_legend_handles_labels(), strict=True)}
    if found:
        figure.legend(found.values(), found.keys(), loc="outside upper center", ncols=columns)


def save(figure: Figure, stem: pathlib.Path) -> bytes:
    """Writes STEM.png and STEM.pdf, and returns the PNG. The slow layout is solved only once."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    files = {}
    for suffix, metadata in (("png", None), ("pdf", {"CreationDate": None})):
        figure.savefig(content := io.BytesIO(), format=suffix, metadata=metadata)
        files[suffix] = content.getvalue()
    for suffix in files:
        check_ours(pathlib.Path(f"{stem}.{suffix}"), _SIGNATURES[suffix])
    for suffix in files:
        write_file(pathlib.Path(f"{stem}.{suffix}"), files[suffix])
    return files["png"]
