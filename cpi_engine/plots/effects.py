"""Which way one feature moves the prediction, above how many rows have each value."""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats
from cpi_engine.plots.canvas import GREY, Canvas, axes_on, caption, label, legend, style
from cpi_engine.text import printable

# A number with no more values than this is drawn with a bar for each.
MAX_POINT_MASSES = 8
# All values but the two ends must take this share of the axis, or the points are spaced evenly.
MIN_SHARE_OF_AXIS = 0.4
ROOM_FOR_MISSING, INCHES_FOR_MISSING = 0.2, 0.85


def draw_effects(
    table: pd.DataFrame,
    name: str,
    is_curve: bool,
    canvas: Canvas,
    *,
    quantity: str,
    size: tuple[float, float],
    by: str | None = None,
) -> Any:
    """Draw a `table` of `value`, `effect` and `rows`, and `output` if there are several. A missing value comes last.

    The outputs may be the levels of the feature `by`.
    """
    curves = list(table.groupby("output", sort=False)) if "output" in table else [(None, table)]
    first = curves[0][1]
    known, values = first["value"].notna().to_numpy(), first["value"].tolist()
    ax = axes_on(canvas, size)
    is_by_rank = is_curve and _is_squashed(np.array(values, float)[known])
    at = np.array(values, float) if is_curve and not is_by_rank else np.arange(len(values), dtype=float)
    if is_curve:
        at[~known] = at[known].max() + ROOM_FOR_MISSING * (np.ptp(at[known]) or 1)
    entries = []
    for index, (output, own) in enumerate(curves):
        effect, looks = own["effect"].to_numpy(), style(index)
        if is_curve:
            ax.plot(at[known], effect[known], color=looks["color"])
        dots = ax.plot(at, effect, linestyle="", markersize=3 if is_curve else 6, **looks)[0]
        entries.append((dots, label(output)))
    ax.axhline(0, color=GREY, linewidth=0.8)
    _draw_density(ax, at, first["rows"].to_numpy(float), known, is_curve)
    if not is_curve:
        shown = slice(None, None, -(-len(at) // 30))
        texts = [label(value) if is_known else "missing" for value, is_known in zip(values, known, strict=True)]
        ax.set_xticks(
            at[shown],
            texts[shown],
            parse_math=False,
            fontsize=8,
            rotation=90 if sum(map(len, texts)) > 5 * size[0] else 0,
        )
    elif is_by_rank or not known.all():
        _set_ticks(ax, at, np.array(values, float), is_by_rank, size[0])
    caption(ax, "x", f"{label(name)}, spaced by rank" if is_by_rank else label(name), f"By {label(by)}" if by else "")
    ax.set_ylabel(printable(quantity), parse_math=False)
    if len(curves) > 1:
        legend(ax, entries)
    return ax


def _is_squashed(values: Floats) -> bool:
    """Tell whether a few far values would push all others into a corner."""
    return len(values) > 3 and bool(np.ptp(values[1:-1]) < MIN_SHARE_OF_AXIS * np.ptp(values))


def _set_ticks(ax: Any, at: Floats, values: Floats, is_by_rank: bool, inches: float) -> None:
    """Label the axis, and keep the last number clear of the word for a missing value."""
    known = ~np.isnan(values)
    low, high = at[known].min(), at[known].max()
    if is_by_rank:
        places = np.unique(np.linspace(0, known.sum() - 1, round(inches) + 1).round().astype(int))
        ticks = {at[place]: values[place] for place in places}
    else:
        ticks = {tick: tick for tick in ax.get_xticks() if low <= tick <= high}
    texts = {tick: f"{float(f'{value:.3g}') if is_by_rank else value:g}" for tick, value in ticks.items()}
    if not known.all():
        clear = (at[-1] - low) * INCHES_FOR_MISSING / inches
        texts = {tick: text for tick, text in texts.items() if at[-1] - tick >= clear} | {at[-1]: "missing"}
    ax.set_xticks(list(texts), list(texts.values()))


def _draw_density(ax: Any, at: Floats, rows: Floats, known: Bools, is_curve: bool) -> None:
    """Grey bars along the bottom, in a strip that the effects keep clear of."""
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.25 * (high - low), high)
    widths, lefts = np.full(len(at), 0.7), at - 0.35
    if is_curve:
        gaps = np.diff(at[known])
        widths[:], rows = 0.05 * (np.ptp(at[known]) or 1), rows.copy()
        lefts = at - widths / 2
        if known.sum() > MAX_POINT_MASSES:
            # The rows of an edge lie between it and the one before.
            rows[1] += rows[0]
            rows[0], widths[1 : known.sum()], lefts[1 : known.sum()] = 0, gaps, at[known][:-1]
    density = rows / widths
    heights = 0.17 * (density / (np.quantile(density[density > 0], 0.9) if density.any() else 1)).clip(max=1.1)
    ax.bar(lefts, heights, widths, align="edge", color="#CCCCCC", linewidth=0, transform=ax.get_xaxis_transform())
