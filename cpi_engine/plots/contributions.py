"""One row's waterfall, and the contributions of all rows."""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.plots.canvas import COLOURS, GREY, Canvas, axes_on, caption, label, label_inches, name_ticks

UP, DOWN = COLOURS[3], COLOURS[0]
MAX_DOTS = 1000


def draw_waterfall(steps: pd.Series, base: float, canvas: Canvas, *, quantity: str, title: str) -> Any:
    """`steps` are by label. They lead from the `base` at the bottom to the prediction at the top."""
    labels = [label(name) for name in steps.index]
    ax = axes_on(canvas, (6.5 + label_inches(labels), max(1.3 + 0.32 * len(steps), 2.2)))
    at, ends = np.arange(len(steps)), base + steps.to_numpy()[::-1].cumsum()[::-1]
    ax.barh(at, steps, 0.7, ends - steps.to_numpy(), color=np.where(steps > 0, UP, DOWN))
    ax.vlines(ends[1:], at[:-1], at[1:], color=GREY, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.axvline(base, color=GREY, linewidth=0.8, linestyle=":")
    ax.axvline(ends[0], color="black", linewidth=0.8)
    name_ticks(ax, "y", labels)
    for row, step in enumerate(steps):
        ax.text(1.02, row, f"{step:+.3g}", transform=ax.get_yaxis_transform(), va="center")
    caption(ax, "x", quantity, f"{title}: from the average {base:.4g} (dotted) to {ends[0]:.4g}")
    return ax


def draw_all_rows(values: pd.DataFrame, canvas: Canvas, *, quantity: str) -> Any:
    """`values` are rows by groups. Of many rows, evenly spaced ones are drawn."""
    shown = values.to_numpy()[:: -(-len(values) // MAX_DOTS)]
    labels = [label(name) for name in values.columns]
    ax = axes_on(canvas, (6.5 + label_inches(labels), max(1.3 + 0.32 * len(labels), 2.2)))
    at = np.arange(len(labels)) + np.random.default_rng(0).uniform(-0.3, 0.3, shown.shape)
    ax.scatter(shown.ravel(), at.ravel(), s=8, alpha=0.5, linewidths=0, color=np.where(shown.ravel() > 0, UP, DOWN))
    ax.axvline(0, color=GREY, linewidth=0.8)
    name_ticks(ax, "y", labels)
    caption(ax, "x", quantity, f"A dot for each of {len(shown):,} rows")
    return ax
