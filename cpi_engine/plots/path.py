"""The loss as features are dropped."""

from typing import Any

import pandas as pd

from cpi_engine.plots.canvas import COLOURS, GREY, Canvas, axes_on, caption
from cpi_engine.text import printable

MAX_ON_EVEN_AXIS = 25


def draw_path(losses: pd.Series, n_kept: int, limit: float, canvas: Canvas, *, quantity: str) -> Any:
    """Draw `losses`, which are by the number of features, and the `limit` that the tolerance sets."""
    ax = axes_on(canvas, (6.5, 4))
    ax.plot(losses.index, losses, "o-", color=COLOURS[0], markersize=4)
    ax.axhline(limit, color=GREY, linestyle="--", linewidth=1, label="The tolerance")
    ax.plot(n_kept, losses[n_kept], "o", color=COLOURS[3], markersize=11, fillstyle="none", label=f"Kept: {n_kept}")
    if (most := losses.index.max()) > MAX_ON_EVEN_AXIS:  # the few features are where the loss changes
        ticks = [tick for power in range(7) for step in (1, 2, 5) if (tick := step * 10**power) <= most]
        ax.set_xscale("log")
        ax.set_xticks(ticks, map(str, ticks))
        ax.minorticks_off()
    else:
        ax.locator_params("x", integer=True)
    ax.set_ylabel(printable(quantity), parse_math=False)
    ax.legend(frameon=False)
    caption(ax, "x", "Features", "These rows chose the path, so new rows will show more loss")
    return ax
