"""What was seen, by what was predicted."""

from typing import Any

import pandas as pd

from cpi_engine.plots.canvas import GREY, Canvas, axes_on, caption, label, legend, style
from cpi_engine.text import printable


def draw_calibration(table: pd.DataFrame, predicted: str, observed: str, ax: Canvas) -> Any:
    """Draw a `table` of `output`, `predicted`, `observed`, `low` and `high`."""
    is_several = table["output"].nunique() > 1
    ax = axes_on(ax, (4.2 + 1.6 * is_several, 3.4))
    entries = []
    for index, (output, bins) in enumerate(table.groupby("output", sort=False)):
        ax.vlines(bins["predicted"], bins["low"], bins["high"], color=style(index)["color"], linewidth=1)
        (points,) = ax.plot(bins["predicted"], bins["observed"], linestyle="", markersize=4, **style(index))
        entries.append((points, label(output)))
    ends = table["predicted"].min(), table["predicted"].max()
    ax.plot(ends, ends, color=GREY, linewidth=0.8, zorder=0)
    caption(ax, "x", predicted, "")
    ax.set_ylabel(printable(observed), parse_math=False)
    if is_several:
        legend(ax, entries)
    return ax
