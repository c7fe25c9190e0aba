"""What carries a model: the frame of shares, its words and its picture."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cpi_engine.errors import CPIError
from cpi_engine.plots.canvas import Canvas
from cpi_engine.plots.single import draw_values
from cpi_engine.results.display import describe_quantity, leading
from cpi_engine.text import quoted

SHARE_COLUMNS = ["members", "share", "ci_low", "ci_high"]
SHARE_MEANING = "the part of the model's accuracy that rests on a feature, or on a group of related ones."
NOTHING_TO_SHARE = "The model is not shown to be better than a constant, so there is nothing to share."
# A leak is suspected where one group has this share, of a model that removes this much of the constant's loss.
LEAK_SHARE, LEAK_ACCURACY = 0.9, 0.8


def shares_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """Each row has a name, and then the `SHARE_COLUMNS`."""
    table = pd.DataFrame(rows, columns=["group", *SHARE_COLUMNS]).astype(dict.fromkeys(SHARE_COLUMNS[1:], float))
    return table.set_index("group")


def as_percent(share: float) -> str:
    return f"{round(share, 3) + 0.0:.1%}"


def shares_in_words(shares: pd.DataFrame, alpha: float) -> pd.DataFrame:
    low, high = (shares[column].map(as_percent) for column in ("ci_low", "ci_high"))
    intervals = [f"{one} to {other}" for one, other in zip(low, high, strict=True)]
    return pd.DataFrame({"share": shares["share"].map(as_percent), f"{100 * (1 - alpha):g}% interval": intervals})


def possible_leak(shares: pd.DataFrame, loss_removed: float | None) -> str | None:
    """Ask about a group that carries nearly all of a very accurate model."""
    if len(shares) < 2 or shares["share"].iloc[0] < LEAK_SHARE or (loss_removed or 0) < LEAK_ACCURACY:
        return None
    first = shares.iloc[0]
    return (
        f"{quoted(first.name)} carries {min(first['share'], 1):.0%} of a model that removes "
        f"{loss_removed:.0%} of a constant's loss. Is it known at the time of prediction? If it is recorded "
        "later, or computed from the outcome, it is a leak, and the model will do far worse in use."
    )


def plot_shares(shares: pd.DataFrame, info: dict[str, Any], canvas: Canvas, top: int | None) -> Any:
    if shares.empty:
        raise CPIError(NOTHING_TO_SHARE if "share_loss" in info else "This result is older than shares. Explain again.")
    shown = shares[: len(leading(shares["share"], top))]
    table = 100 * shown[SHARE_COLUMNS[1:]].set_axis(["value", "low", "high"], axis=1)
    title = f"Lines: {100 * (1 - info['alpha']):g}% intervals"
    if len(shown) < len(shares):
        title = f"The top {len(shown)} of {len(shares)}. {title}"
    quantity = f"Share of the fall in {describe_quantity({'loss': info['share_loss']})} (%)"
    return draw_values(table.assign(collapsed=False), "bar", canvas, horizontal=True, quantity=quantity, title=title)
