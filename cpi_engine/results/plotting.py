"""From results to the frames that the plots draw."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.errors import CPIError
from cpi_engine.plots.canvas import Canvas, shown_of
from cpi_engine.plots.several import draw_heat_map, draw_side_by_side
from cpi_engine.plots.single import draw_values
from cpi_engine.results.display import describe_quantity
from cpi_engine.results.importance_tables import ImportanceTables, inference_of, is_collapsed
from cpi_engine.text import unknown_choice

KINDS = ("bar", "dot", "box", "rank", "conditioning")
INTERVALS = ("quantile", "sd", "confidence")
TOP = 30


def leading(values: pd.Series, top: int | None) -> pd.Index:
    """The features with the largest values, in that order."""
    if top is not None and not (isinstance(top, Integral) and top >= 1):
        raise CPIError(f"top must be None for all features, or a whole number from 1, not {top!r}.")
    return values.sort_values(ascending=False, kind="stable").index[:top]


def require_kind(kind: str, kinds: tuple[str, ...] = KINDS) -> None:
    if kind not in kinds:
        raise unknown_choice("kind of plot", kind, kinds)


def rise_in(result: ImportanceTables) -> str:
    return f"Rise in {describe_quantity(result.info)} per tree"


def plot_result(
    result: ImportanceTables,
    kind: str,
    canvas: Canvas,
    shown: pd.Index,
    interval: str | None,
    quantiles: tuple[float, float],
    horizontal: bool,
) -> Any:
    require_kind(kind)
    collapsed = is_collapsed(result)
    n_hidden = collapsed.drop(shown).sum()
    notes = [shown_of(len(shown), len(collapsed))]
    if n_hidden:
        notes[0] += f"; {n_hidden} of the rest collapsed"
    if kind == "conditioning" and "r_squared" in result.diagnostics:
        table = pd.DataFrame(
            {"value": result.diagnostics["r_squared"], "low": np.nan, "high": np.nan, "collapsed": collapsed}
        )
        quantity = "Share of its variance that the features held fixed predict"
        return draw_values(table.loc[shown], "bar", canvas, horizontal=horizontal, quantity=quantity, title=notes[0])
    if kind == "conditioning":
        shares = result._conditioning_of(shown)
        held = shown.intersection(shares.columns, sort=False).union(leading(shares.sum(), len(shown)), sort=False)
        held = held if shares.shape[1] > TOP else held.union(shares.columns, sort=False)
        return draw_heat_map(shares[held], collapsed, canvas, quantity="Share of trees", title=notes[0])

    values, per_tree, quantity = result.values, result.per_tree, f"{rise_in(result)} ({result.info['method']})"
    if kind == "rank":
        values, per_tree = values.rank(ascending=False), per_tree.rank(axis=1, ascending=False)
        quantity = f"Rank, 1 for the most important ({result.info['method']})"
    if kind == "box":
        interval, quantiles = "quantile", (0.05, 0.95)
        notes.append("Boxes: the trees' quartiles. Dots: means")
    low, high, meaning = _interval(result, values, per_tree, interval, quantiles, kind)
    table = per_tree.quantile([0.25, 0.5, 0.75]).T.set_axis(["q1", "median", "q3"], axis=1)
    table = table.assign(value=values, low=low, high=high, collapsed=collapsed).loc[shown]
    if interval == "confidence":
        table["doubtful"] = ~(inference_of(result)["p_adjusted"] < 0.05)
        meaning += ". Grey: not above 0 after Holm's correction"
    title = "\n".join(filter(None, [*notes, meaning]))
    return draw_values(table, kind, canvas, horizontal=horizontal, quantity=quantity, title=title, zero=kind != "rank")


def plot_results(results: Mapping[str, ImportanceTables], canvas: Canvas, top: int | None) -> Any:
    """Side by side, with confidence intervals where the results have them."""
    if len({rise_in(result) for result in results.values()}) > 1:
        raise CPIError("These results use different losses, so they cannot share an axis. Compute both with one loss.")
    values = pd.DataFrame({name: result.values for name, result in results.items()})
    shown = leading(values.max(axis=1), top)
    collapsed = pd.DataFrame(
        {name: is_collapsed(each).reindex(shown, fill_value=False) for name, each in results.items()}
    )
    margins, notes = None, [shown_of(len(shown), len(values))]
    if all(result.per_row is not None for result in results.values()):
        highs = pd.DataFrame({name: inference_of(result)["ci_high"] for name, result in results.items()})
        margins = (highs - values).loc[shown]
        notes.append("Lines: 95% confidence intervals")
    quantity, title = rise_in(next(iter(results.values()))), "\n".join(filter(None, notes))
    return draw_side_by_side(values.loc[shown], collapsed, canvas, quantity=quantity, title=title, margins=margins)


def _interval(
    result: ImportanceTables, values: pd.Series, per_tree: pd.DataFrame, interval: str | None, quantiles: Any, kind: str
) -> tuple[Any, Any, str]:
    if interval is None:
        return np.nan, np.nan, ""
    if interval not in INTERVALS:
        raise unknown_choice("interval", interval, INTERVALS)
    if interval == "sd":
        return values - per_tree.std(), values + per_tree.std(), "Lines: one standard deviation over trees"
    if interval == "confidence":
        if kind == "rank":
            raise CPIError('Ranks have no confidence interval. Use interval="quantile".')
        tests = inference_of(result)
        return tests["ci_low"], tests["ci_high"], "Lines: 95% confidence intervals"
    if np.shape(quantiles) != (2,) or not 0 <= quantiles[0] <= quantiles[1] <= 1:
        raise CPIError(f"quantiles must be two rising numbers from 0 to 1, such as (0.25, 0.75), not {quantiles!r}.")
    low, high = quantiles
    return per_tree.quantile(low), per_tree.quantile(high), f"Lines: the trees' {low:.0%} to {high:.0%} quantiles"
