"""The report's charts, as SVG that takes the page's text colour and so reads in light and dark."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from rankgate.metrics.measures import Metric
from rankgate.stats.verdict import Goal, Inference
from rankgate.words import printable

Series = Mapping[str, Sequence[Sequence[Any]]]

_INK = "#010203"
"""A stand-in, which becomes the page's text colour in the SVG."""
_COLOURS = ["#3b82f6", "#e8791a", "#16a37a", "#c05bd6", "#d9a400", "#e0526c", "#7b8794"]
_STYLE = {
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), _INK
    ),
    "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in _COLOURS]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "grid.alpha": 0.12,
    "legend.frameon": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "text.parse_math": False,
}


def differences(comparisons: Sequence[Inference]) -> Markup:
    """Return a chart with a row for each comparison: its difference, both its intervals and its margin."""
    with _chart(0.9 + 0.5 * len(comparisons)) as (axes, svg):
        names = []
        for row, comparison in enumerate(comparisons):
            safe_interval = [comparison.safe_low, comparison.safe_high]
            usual_interval = [comparison.low, comparison.high]
            margin = comparison.margin if comparison.goal is Goal.BETTER else -comparison.margin
            axes.plot(safe_interval, [row, row], color=_COLOURS[0], linewidth=1)
            axes.plot(usual_interval, [row, row], color=_COLOURS[0], linewidth=5, solid_capstyle="butt")
            axes.plot(comparison.delta, row, "o", color=_INK, markersize=5)
            axes.plot([margin, margin], [row - 0.4, row + 0.4], color=_COLOURS[1], linewidth=1.5)
            names.append(f"{_label(comparison.challenger)}\nover {_label(comparison.incumbent)}")
        axes.axvline(0, color=_INK, linewidth=0.8)
        axes.set_yticks(range(len(comparisons)), names)
        metric = Metric.parse(comparisons[0].metric)
        axes.set(xlabel=f"difference in {metric}", ylim=(len(comparisons) - 0.5, -0.5))
    return svg[0]


def scatter(series: Series, xlabel: str, ylabel: str, floor: float | None) -> Markup:
    with _chart(2.8) as (axes, svg):
        if floor is not None:
            axes.axhline(floor, color=_INK, linestyle=":", linewidth=1, label="no reranker")
        _draw(axes, series, "o")
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.margins(0.15)
        across = []
        for points in series.values():
            across += [point[0] for point in points]
        axes.set_xlim(0, 1.15 * max(across) or 1)
    return svg[0]


def lines(
    series: Series, xlabel: str, ylabel: str, *, diagonal: bool = False, ticks: Sequence[str] = ()
) -> Markup:
    with _chart(2.8) as (axes, svg):
        if diagonal:
            axes.plot([0, 1], [0, 1], ":", color=_INK, linewidth=1)
        _draw(axes, series, ".-")
        axes.set(xlabel=xlabel, ylabel=ylabel)
        if ticks:
            step = 1 + len(ticks) // 6
            axes.set_xticks(range(0, len(ticks), step), ticks[::step])
    return svg[0]


def _draw(axes: Any, series: Series, style: str) -> None:
    for name, points in series.items():
        axes.plot(
            [point[0] for point in points], [point[1] for point in points], style, label=f" {_label(name)}"
        )
    axes.figure.legend(loc="outside upper left", ncols=3 if max(map(len, series)) < 16 else 2)


def _label(name: str) -> str:
    """Long names often differ only at their ends, so the middle goes."""
    return printable(name if len(name) <= 28 else f"{name[:12]}\u2026{name[-15:]}")


@contextmanager
def _chart(height: float) -> Iterator[tuple[Any, list[Markup]]]:
    """Yield the axes to draw on, and a list that holds the SVG once the block has ended."""
    svg: list[Markup] = []
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About glyphs that its font lacks; the browser draws the text.
        figure = Figure(figsize=(5.2, height), layout="constrained")
        file = io.StringIO()
        yield figure.subplots(), svg
        figure.savefig(file, format="svg", transparent=True)
    text = re.sub(r"(?s)^.*?(?=<svg)|<metadata>.*?</metadata>|<style.*?</style>", "", file.getvalue())
    svg.append(Markup(text.replace(_INK, "currentColor")))
