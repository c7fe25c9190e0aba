"""One value for each feature: bars, dots and boxes."""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.plots.canvas import (
    COLOURS,
    GREY,
    VERDICT_COLOURS,
    Canvas,
    axes_on,
    caption,
    label,
    label_inches,
    marked_label,
    name_ticks,
)


def draw_values(
    table: pd.DataFrame, kind: str, canvas: Canvas, *, horizontal: bool, quantity: str, title: str, zero: bool = True
) -> Any:
    """`table` is by feature: `value`, `low`, `high`, `collapsed`; and for boxes `q1`, `median` and `q3`. Those that are
    `doubtful`, if it says so, are grey."""
    labels = [marked_label(name, "collapsed", collapsed) for name, collapsed in table["collapsed"].items()]
    along, across = 1.3 + 0.27 * len(table), label_inches(labels)
    ax = axes_on(canvas, (5.5 + across, max(along, 2.2)) if horizontal else (max(along, 4.5), 3.8 + across))
    at, edges = (
        np.arange(len(table)),
        np.where(table.get("doubtful", np.zeros(len(table), bool)), VERDICT_COLOURS["used"], COLOURS[0]),
    )
    colours = np.where(table["collapsed"], "white", edges)

    def points(values: pd.Series, **looks: Any) -> None:
        ax.scatter(*((values, at) if horizontal else (at, values)), zorder=3, **looks)

    bars, lines = (ax.barh, ax.hlines) if horizontal else (ax.bar, ax.vlines)
    if kind == "bar":
        bars(at, table["value"], 0.7, color=colours, edgecolor=edges)
    elif kind == "box":
        bars(at, table["q3"] - table["q1"], 0.6, table["q1"], color="#CFE6F5", edgecolor=COLOURS[0], zorder=2.5)
        points(table["median"], marker="|" if horizontal else "_", s=130, color="black")
    if kind != "bar":
        points(table["value"], facecolors=colours, edgecolors=edges)
    lines(at, table["low"], table["high"], color="black", linewidth=1)
    ax.use_sticky_edges = False
    if zero:
        (ax.axvline if horizontal else ax.axhline)(0, color=GREY, linewidth=0.8)
    else:
        ax.locator_params("x" if horizontal else "y", integer=True)
    name_ticks(ax, "y" if horizontal else "x", labels)
    caption(ax, "x" if horizontal else "y", quantity, title)
    return ax


def draw_verdicts(table: pd.DataFrame, kind: str, canvas: Canvas, *, quantity: str, title: str) -> Any:
    """`table` has the columns of an `Explanation`. The verdict shows in the colour, and in words beside the bar."""
    labels, words = [label(name) for name in table.index], table["verdict"].where(table["verdict"].notna(), "")
    ax = axes_on(canvas, (6.5 + label_inches(labels), max(1.3 + 0.27 * len(table), 2.2)))
    at, colours = np.arange(len(table)), [VERDICT_COLOURS.get(word, GREY) for word in words]
    if kind == "dot":
        ax.scatter(table["importance"], at, color=colours, zorder=3)
    else:
        ax.barh(at, table["importance"], 0.7, color=colours)
    ax.hlines(at, table["ci_low"], table["ci_high"], color="black", linewidth=1)
    if kind == "marginal":
        ax.plot(table["marginal"], at, "D", color="black", markerfacecolor="white", markersize=5)
        title += ". Diamonds: exchanged freely"
    ax.use_sticky_edges = False
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_ticks(ax, "y", labels)
    size = ax.get_yticklabels()[0].get_fontsize()
    for row, word in enumerate(words):
        weight = "bold" if word == "needed" else "normal"
        ax.text(1.02, row, word, transform=ax.get_yaxis_transform(), va="center", fontsize=size, fontweight=weight)
    caption(ax, "x", quantity, title)
    return ax
