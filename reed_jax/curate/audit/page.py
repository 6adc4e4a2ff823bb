"""The report of an audit in rounds: one HTML file that needs no other."""

import base64
import io

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from reed_jax.certificates.wording import confidence
from reed_jax.curate.audit.status import ASSUMPTIONS, SCOPE, AuditStatus, share
from reed_jax.version import __version__

_BLUE, _GREY = "#0072b2", "#666666"


def _chart(status: AuditStatus) -> str:
    """Certified triples against labels spent, as a PNG in base 64."""
    history, forecasts = status.progress.history, status.progress.forecasts
    labels, true, accepted = ([0, *column] for column in zip(*history, strict=True))
    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    name = f"certified at {share(status.precision)}"
    axes.plot(labels, accepted, "o-", color=_BLUE, label=name, clip_on=False, zorder=3)
    if forecasts:
        now = (labels[-1], *[accepted[-1]] * 3)
        budgets, low, middle, high = zip(now, *forecasts, strict=True)
        axes.plot(budgets, middle, "--", color=_BLUE, label="forecast, not a guarantee")
        axes.fill_between(budgets, low, high, color=_BLUE, alpha=0.12, linewidth=0)
    axes.plot(labels, true, ".-", color=_GREY, label="labelled true")
    axes.set(xlabel="labels spent", ylabel="triples", xlim=(0, None), ylim=(0, None))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=200)
    return base64.b64encode(picture.getvalue()).decode()


def render(status: AuditStatus, name: str) -> str:
    """`name` is that of the candidates' file."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("reed_jax.curate.audit"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number="{:,}".format, share=share)
    return environment.get_template("report.html").render(
        name=name,
        status=status,
        counts=status.counts,
        progress=status.progress,
        chart=_chart(status) if status.progress.history else None,
        confidence=confidence(status.delta),
        assumptions=ASSUMPTIONS,
        scope=SCOPE,
        version=__version__,
    )
