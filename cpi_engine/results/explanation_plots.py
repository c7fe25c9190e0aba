"""From an `Explanation` to the frames that the plots draw."""

from typing import Any

import pandas as pd

from cpi_engine.plots.canvas import Canvas, shown_of
from cpi_engine.plots.single import draw_verdicts
from cpi_engine.results.explanation_text import change_in_loss
from cpi_engine.results.plotting import leading, require_kind

EXPLANATION_KINDS = ("bar", "dot", "marginal")


def plot_explanation(table: pd.DataFrame, info: dict[str, Any], kind: str, canvas: Canvas, top: int | None) -> Any:
    require_kind(kind, EXPLANATION_KINDS)
    # A replaceable feature has a small importance, and must not be the first to be left out.
    kept = leading(table[["importance", "marginal"]].max(axis=1), top)
    shown = table.loc[leading(table["importance"][kept], None)]
    notes = [shown_of(len(shown), len(table)), f"Lines: {100 * (1 - info['alpha']):g}% intervals"]
    title = ". ".join(filter(None, notes))
    return draw_verdicts(shown, kind, canvas, quantity=f"{change_in_loss(info)}, given the other features", title=title)
