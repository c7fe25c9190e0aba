"""The result of `importance`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cpi_engine.errors import CPIError, warn
from cpi_engine.inference import RowError, holm, inference_table
from cpi_engine.plots.canvas import Canvas, shown_of
from cpi_engine.plots.several import draw_heat_map, draw_side_by_side
from cpi_engine.plots.single import draw_values
from cpi_engine.results.display import TOP, Page, describe_quantity, leading, require_kind
from cpi_engine.results.other_tools import shap_explanation
from cpi_engine.results.result import (
    Content,
    Result,
    by_label,
    restored_table,
    stored_table,
    with_nulls,
)
from cpi_engine.text import printable, unknown_choice

# The tables that are stored by feature, and what their rows are.
TABLES = {"per_tree": "tree", "per_output": "output", "per_row": None}
GRID_CAUTION = (
    "A grid leaves some dependence within its cells, so an interval above 0 does not show that a feature adds to the "
    'others. method="matched" (--method matched) leaves less, and cpi.explain tests whether it is needed.'
)
STATUS_MEANINGS = {
    "unused": "no scored tree splits on the feature.",
    "collapsed": "hardly any row could move, so the value says nothing.",
    "shrunk": "many rows could not move, so only about the share 'movable' of the value is left.",
    "determined": "the other features leave it almost no room to vary, as with a duplicated column.",
    "unconditioned": "in most trees nothing was held fixed, so the value is close to the marginal one.",
}
# The features that may be held fixed; and only the shares above 0, since wide data has too many pairs to hold them all.
Conditioning = tuple[list[str], dict[str, dict[str, float]]]
IMPORTANCE_KINDS = ("bar", "dot", "box", "rank", "conditioning")
INTERVALS = ("quantile", "sd", "confidence")


class Importance(Result, file_format="cpi-result", version=2):
    """How much each feature's loss rises when it is permuted.

    Attributes
    ----------
    values
        By feature, in the model's order.
    mc_error
        The standard error over trees. It says whether there were enough trees, and is no test.
    per_tree
        Scored trees by features. Its mean is `values`.
    per_output
        Targets by features. For one set of classes, the rise in loss among the rows of each class.
    per_row
        Rows by features, with ``per_row=True``: the mean rise in the row's loss over the trees that scored it,
        or NaN if none did. Otherwise None.
    diagnostics
        By feature: `used`, `movable`, `n_conditioned` and `status`; for `Matched` also `r_squared`. The status is
        ``collapsed`` or ``shrunk`` if `movable` is under 0.25 or 0.75; ``determined`` if rows can move, but the other
        features leave under 2% of its variance; and ``unconditioned`` if most trees held nothing fixed.
    conditioning
        The share of scored trees in which the row's feature was conditioned on the column's.
    info
        The settings, the number of trees scored and left out, notes and versions.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> result = cpi.importance(model, X, y, "matched", per_row=True)
    """

    def __init__(
        self,
        *,
        values: pd.Series,
        mc_error: pd.Series,
        per_tree: pd.DataFrame,
        per_output: pd.DataFrame,
        diagnostics: pd.DataFrame,
        conditioning: Conditioning,
        info: dict[str, Any],
        per_row: pd.DataFrame | None = None,
        row_error: RowError | None = None,
        p_needed: pd.Series | None = None,
    ) -> None:
        self.values, self.mc_error, self.per_tree, self.per_output = values, mc_error, per_tree, per_output
        self.per_row, self.diagnostics, self.info = per_row, diagnostics, info
        self._conditioning, self._row_error, self._p_needed = conditioning, row_error, p_needed

    def _conditioning_of(self, features: pd.Index) -> pd.DataFrame:
        columns = pd.Index(self._conditioning[0], name="given")
        shares = np.zeros((len(features), len(columns)))
        for row, name in zip(shares, features, strict=True):
            given = self._conditioning[1].get(name, {})
            row[columns.get_indexer(list(given))] = list(given.values())
        return pd.DataFrame(shares, features, columns)

    @cached_property
    def conditioning(self) -> pd.DataFrame:
        return self._conditioning_of(self.values.index)

    def inference(self, alpha: float = 0.05) -> pd.DataFrame:
        """Which values differ from zero? It needs ``per_row=True``.

        By feature: `ci_low` and `ci_high`, a two-sided interval at level 1 − `alpha`; `p_value`, one-sided
        for a value above 0; and `p_adjusted`, by Holm's method over the features in this result. Last comes the
        `importance` itself. All are NaN where the feature collapsed.

        The interval is for the trees' rise in loss under this method's exchanges. Under a conditional method, `p_value`
        is small only if that rise is above 0 and the feature also passes the test of need of `explain`, so that a noisy
        copy of a real signal does not.

        Examples
        --------
        >>> result.inference()["p_value"].idxmin()
        'bmi'
        """
        tests = inference_of(self, alpha)
        if "threshold" in self.info["settings"]:
            warn(GRID_CAUTION)
        for doubt in self.info.get("dependent_rows", ()):
            warn(doubt)
        return tests

    def to_frame(self) -> pd.DataFrame:
        """Importance, Monte Carlo error and diagnostics by feature, the most important first. With ``per_row=True``
        also `ci_low` and `ci_high`, the 95% interval.

        Examples
        --------
        >>> result.to_frame().index[0]
        'bmi'
        """
        table = pd.concat([self.values, self.mc_error, self.diagnostics], axis=1)
        if self._row_error is not None:
            table = table.join(inference_of(self)[["ci_low", "ci_high"]])
        return table.sort_values("importance", ascending=False, kind="stable")

    def plot(
        self,
        kind: str = "bar",
        *,
        ax: Any = None,
        top: int | None = TOP,
        sort: bool = True,
        horizontal: bool = True,
        interval: str | None = "quantile",
        quantiles: tuple[float, float] = (0.25, 0.75),
        against: "Importance | None" = None,
    ) -> Any:
        """Draw the result on `ax` or a new figure, and return the matplotlib Axes.

        Parameters
        ----------
        kind
            ``"bar"``, ``"dot"``, ``"box"``, ``"rank"``, or ``"conditioning"`` for a heat map of `conditioning`.
            `Matched` holds all features fixed, so for it that draws how much of each they predict.
        top, sort
            How many of the most important features to show, or None for all; and whether in that order.
        interval
            ``"quantile"`` for the `quantiles` of the trees' values, ``"sd"`` for their standard deviation,
            ``"confidence"`` for the interval of `inference`, or None.
        against
            Another result to draw beside this one, as dots: the marginal beside the conditional, say.

        Examples
        --------
        >>> ax = result.plot("dot", interval="confidence")
        """
        if against is not None:
            if kind not in ("bar", "dot") or not (sort and horizontal):
                raise CPIError(
                    "Two results are drawn as dots, sorted and horizontal. With against, set only ax and top."
                )
            ours, theirs = self.info["method"], against.info["method"]
            return plot_results({ours: self, f"{theirs} (other)" if ours == theirs else theirs: against}, ax, top)
        if interval == "confidence" and kind in ("bar", "dot"):
            self.inference()  # which warns of a grid
        shown = leading(self.values, top)
        shown = shown if sort else self.values.index.intersection(shown, sort=False)
        return _plot(self, kind, ax, shown, interval, quantiles, horizontal)

    def to_shap(self) -> Any:
        """The values as a `shap.Explanation`, for ``shap.plots.bar``. They are no Shapley values.

        Examples
        --------
        >>> result.to_shap().shape
        (10,)
        """
        return shap_explanation(self.values)

    def _content(self) -> Content:
        content = {
            "info": self.info,
            "values": by_label(self.values),
            "mc_error": by_label(self.mc_error),
            "diagnostics": by_label(self.diagnostics),
            "conditioning": dict(zip(("columns", "shares"), self._conditioning, strict=True)),
            **{name: stored_table(table) for name in TABLES if (table := getattr(self, name)) is not None},
        }
        if self._row_error is not None:
            errors, n_rows = self._row_error
            content["row_error"] = {"standard_error": with_nulls(errors).tolist(), "n_rows": n_rows}
        if self._p_needed is not None:
            content["p_needed"] = self._p_needed.tolist()
        return content

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        names = pd.Index(list(content["values"]), name="feature")
        diagnostics = pd.DataFrame([content["diagnostics"][name] for name in names], names)
        error = content.get("row_error")
        columns, shares = list(content["conditioning"]["columns"]), content["conditioning"]["shares"]
        known = set(columns)
        fits = all(name in known and 0 <= share <= 1 for given in shares.values() for name, share in given.items())
        if not (fits and len(known) == len(columns) and set(shares) <= set(names)):
            raise ValueError("its conditioning does not fit its features")
        return cls(
            row_error=error and (pd.Series(error["standard_error"], names, float), float(error["n_rows"])),
            p_needed=pd.Series(content["p_needed"], names, float) if "p_needed" in content else None,
            values=pd.Series(list(content["values"].values()), names, float, "importance"),
            mc_error=pd.Series([content["mc_error"][name] for name in names], names, float, "mc_error"),
            diagnostics=diagnostics.astype(dict.fromkeys(diagnostics.columns.drop("status"), float)),
            conditioning=(columns, shares),
            info=content["info"],
            **{name: restored_table(content[name], names, rows) for name, rows in TABLES.items() if name in content},
        )

    def _page(self) -> Page:
        return importance_page(self.to_frame(), self.info)

    def _main_table(self) -> pd.DataFrame:
        return self.to_frame()


def is_collapsed(result: Importance) -> pd.Series:
    return result.diagnostics["status"] == "collapsed"


def inference_of(result: Importance, alpha: float = 0.05) -> pd.DataFrame:
    """Return the table of `Importance.inference`, without its warnings."""
    if result._row_error is None:
        raise CPIError("Inference needs each row's contribution. Compute the importance with per_row=True.")
    errors, n_rows = result._row_error
    table = inference_table(result.values, (errors.mask(is_collapsed(result)), n_rows), alpha)
    if result._p_needed is not None:  # cells leave some dependence, which a rise alone cannot tell from need
        table["p_value"] = np.maximum(table["p_value"], result._p_needed)
        table["p_adjusted"] = holm(table["p_value"].to_numpy())
    return table.assign(importance=result.values.mask(is_collapsed(result)))


def describe_method(info: dict[str, Any]) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in info["settings"].items() if value is not None)
    return printable(f"{info['method']} ({settings})" if settings else info["method"])


def describe_loss(info: dict[str, Any]) -> str:
    rows = "out-of-bag" if info["rows"] == "oob" else "held-out"
    drawn = "exact" if info["n_repeats"] is None else f"n_repeats={info['n_repeats']}"
    return f"Rise in {describe_quantity(info)} on {rows} rows, {drawn}"


def _heading(info: dict[str, Any]) -> str:
    left_out = f" ({info['trees_left_out']} left out: no row to score)" if info["trees_left_out"] else ""
    why = ", since the grid was too fine" if info.get("grid_failed_for") else ""
    return (
        f"{'Noising' if 'rule' in info['settings'] else 'Permutation'} importance, method "
        f"{describe_method(info)}{why}\n{describe_loss(info)}, over {info['trees_scored']} trees{left_out}"
    )


def _footnotes(table: pd.DataFrame, info: dict[str, Any]) -> list[str]:
    present = set(table["status"])
    legend = [f"{status}: {meaning}" for status, meaning in STATUS_MEANINGS.items() if status in present]
    if "p_value" in table:
        legend.append(
            "p_value is one-sided, for a value above 0. Under a conditional method, a feature must also pass "
            "the test of need of cpi explain. p_adjusted is Holm's correction over the features."
        )
    return list(dict.fromkeys(legend + info["notes"] + info["warnings"]))


def importance_page(table: pd.DataFrame, info: dict[str, Any]) -> Page:
    return Page(_heading(info), {"": table}, _footnotes(table, info))


def rise_in(info: dict[str, Any]) -> str:
    return f"Rise in {describe_quantity(info)} per tree"


def _plot(
    result: Importance,
    kind: str,
    canvas: Canvas,
    shown: pd.Index,
    interval: str | None,
    quantiles: tuple[float, float],
    horizontal: bool,
) -> Any:
    require_kind(kind, IMPORTANCE_KINDS)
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

    values, per_tree, quantity = result.values, result.per_tree, f"{rise_in(result.info)} ({result.info['method']})"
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


def plot_results(results: Mapping[str, Importance], canvas: Canvas, top: int | None) -> Any:
    """Side by side, with confidence intervals where the results have them."""
    if len({rise_in(result.info) for result in results.values()}) > 1:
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
    quantity, title = rise_in(next(iter(results.values())).info), "\n".join(filter(None, notes))
    return draw_side_by_side(values.loc[shown], collapsed, canvas, quantity=quantity, title=title, margins=margins)


def _interval(
    result: Importance, values: pd.Series, per_tree: pd.DataFrame, interval: str | None, quantiles: Any, kind: str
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
