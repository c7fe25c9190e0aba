"""Several values for each feature: side by side, as lines, or as a heat map."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.plots.canvas import (
    COLOURS,
    GREY,
    Canvas,
    axes_on,
    caption,
    hollow_entry,
    label,
    label_inches,
    legend,
    marked_label,
    name_ticks,
    style,
)

MAX_NAMED_COLUMNS = 60


def draw_side_by_side(
    values: pd.DataFrame,
    collapsed: pd.DataFrame,
    canvas: Canvas,
    *,
    quantity: str,
    title: str,
    margins: pd.DataFrame | None = None,
    differing: Collection[str] = (),
) -> Any:
    """All frames are features by series. `margins` are half the intervals' widths."""
    labels, series = [marked_label(name, "differs", name in differing) for name in values.index], values.columns
    width = 5.8 + label_inches(labels) + label_inches(map(label, series))
    ax = axes_on(canvas, (width, max(2.4, 1.3 + len(values) * max(0.3, 0.11 * len(series)))))
    entries = []
    for index, name in enumerate(series):
        at, looks = np.arange(len(values)) + 0.8 * ((index + 0.5) / len(series) - 0.5), style(index)
        if margins is not None:
            ax.hlines(at, values[name] - margins[name], values[name] + margins[name], color=looks["color"])
        entries.append((_points(ax, values[name], at, collapsed[name], looks), label(name)))
    for row in range(0, len(values), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#F2F2F2", linewidth=0, zorder=0)
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_ticks(ax, "y", labels)
    caption(ax, "x", quantity, title)
    legend(ax, [*entries, hollow_entry(ax)] if collapsed.any(axis=None) else entries)
    return ax


def draw_lines(
    values: pd.DataFrame, collapsed: pd.DataFrame, canvas: Canvas, *, n_named: int, quantity: str, title: str
) -> Any:
    """A line for each row, across the columns. The first `n_named` get a colour and a name."""
    labels, at = [label(name) for name in values.index[:n_named]], np.arange(values.shape[1])
    ax = axes_on(canvas, (6.5 + label_inches(labels), max(4, 1 + 0.22 * len(labels))))
    ax.plot(at, values.iloc[n_named:].to_numpy().T, color="#CCCCCC", linewidth=0.6)
    entries = []
    for index, name in enumerate(labels):
        ax.plot(at, values.iloc[index], color=style(index)["color"])
        entries.append((_points(ax, at, values.iloc[index], collapsed.iloc[index], style(index)), name))
    ax.set_xticks(at, [f"{column:g}" for column in values.columns])
    ax.set_xlabel(values.columns.name)
    caption(ax, "y", quantity, title)
    legend(ax, [*entries, hollow_entry(ax)] if collapsed[:n_named].any(axis=None) else entries)
    return ax


def draw_heat_map(shares: pd.DataFrame, collapsed: pd.Series, canvas: Canvas, *, quantity: str, title: str) -> Any:
    rows = [marked_label(name, "collapsed", collapsed[name]) for name in shares.index]
    columns = [label(name) for name in shares.columns]
    width, height = 2.4 + label_inches(rows) + 0.27 * len(columns), 1.2 + label_inches(columns) + 0.27 * len(rows)
    ax = axes_on(canvas, (max(width, 5), max(height, 3.6)))
    cells = ax.imshow(shares.to_numpy(), cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    ax.figure.colorbar(cells, ax=ax, label=quantity)
    name_ticks(ax, "y", rows)
    name_ticks(ax, "x", columns)
    caption(ax, "x", "Held fixed", title)
    ax.set_ylabel("Permuted")
    return ax


def _points(ax: Any, x: Any, y: Any, hollow: Any, looks: dict[str, str]) -> Any:
    x, y, hollow = np.asarray(x), np.asarray(y), np.asarray(hollow, bool)
    ax.plot(x[hollow], y[hollow], linestyle="", markerfacecolor="white", markersize=5.5, **looks)
    return ax.plot(x[~hollow], y[~hollow], linestyle="", markersize=5.5, **looks)[0]


def draw_dependence(pairs: pd.DataFrame, groups: Mapping[str, Sequence[str]], canvas: Canvas) -> Any:
    """Related columns lie together. Where they are too many to name, only the largest groups are."""
    from matplotlib.patches import Rectangle

    blocks = [(pairs.index.get_indexer(own).min(), len(own), name) for name, own in groups.items()]
    is_named = len(pairs) <= MAX_NAMED_COLUMNS
    named = sorted(blocks, key=lambda block: -block[1])[: MAX_NAMED_COLUMNS // 2]
    labels = [label(name) for name in (pairs.index if is_named else [name for *_, name in named])]
    side, margin = min(1.6 + 0.2 * len(pairs), 7.5), label_inches(labels)
    ax = axes_on(canvas, (side + margin + 1.6, side + margin * is_named + 0.7))
    cells = ax.imshow(pairs.to_numpy(), cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(cells, ax=ax, label="R² of one column from the other", shrink=0.7)
    for start, size, _ in blocks:
        ax.add_patch(
            Rectangle((start - 0.5,) * 2, size, size, fill=False, color=COLOURS[3], linewidth=1.5 if is_named else 0.7)
        )
    if is_named:
        name_ticks(ax, "y", labels)
        name_ticks(ax, "x", labels)
    else:
        centres: list[tuple[float, str]] = []
        for (start, size, _), text in zip(named, labels, strict=True):
            if all(abs(start + size / 2 - centre) > len(pairs) / 50 for centre, _ in centres):
                centres.append((start + (size - 1) / 2, text))
        ax.set_yticks([centre for centre, _ in centres], [text for _, text in centres], parse_math=False, fontsize=8)
        ax.set_xticks([])
    caption(ax, "x", "" if is_named else f"The same {len(pairs)} columns", "Frames: groups" if groups else "No groups")
    return ax
