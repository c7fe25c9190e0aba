"""Importance from marginal to partial."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.errors import CollapsedGridWarning, CPIError, warn
from cpi_engine.measures.options import Options
from cpi_engine.measures.tree_loop import prepare_trees
from cpi_engine.models import forest_for, open_model
from cpi_engine.notes import raise_warnings
from cpi_engine.pickles import public
from cpi_engine.plots.several import draw_lines
from cpi_engine.results import (
    Importance,
    Page,
    describe_loss,
    format_cell,
    is_collapsed,
    leading,
    require_kind,
    rise_in,
)
from cpi_engine.sampling import COLLAPSE_ADVICE, GridMethod, Method, choose_method
from cpi_engine.text import listing

THRESHOLDS = (1, 0.99, 0.95, 0.9, 0.8)


@public
class Sweep:
    """The grid's importance at several thresholds.

    Attributes
    ----------
    values, ranks, movable
        Features by thresholds. Rank 1 is the most important.
    collapses_at
        By feature: the highest threshold at which its grid collapsed, or NaN.
    results
        The whole `Importance` for each threshold.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> sweep = cpi.threshold_sweep(model, X, y)
    """

    def __init__(self, results: dict[float, Importance]) -> None:
        def by_threshold(columns: Iterable[pd.Series]) -> pd.DataFrame:
            return pd.concat(columns, axis=1, keys=list(results), names=["threshold"])

        self.results, every = results, results.values()
        self.values = by_threshold(result.values for result in every)
        self.ranks = self.values.rank(ascending=False, method="min").astype(int)
        self.movable = by_threshold(result.diagnostics["movable"] for result in every)
        self._collapsed = by_threshold(is_collapsed(result) for result in every)
        self.collapses_at = self._collapsed.mul(list(results)).where(self._collapsed).max(axis=1).rename("collapses_at")
        self._first = next(iter(every))

    def plot(self, kind: str = "values", *, ax: Any = None, top: int | None = 10) -> Any:
        """Draw a line per feature through its ``"values"`` or ``"ranks"``, name the `top`, and return the Axes.

        Examples
        --------
        >>> ax = sweep.plot("ranks")
        """
        require_kind(kind, ("values", "ranks"))
        named = leading(self.values.max(axis=1), top)
        order, n_others = named.union(self.values.index, sort=False), len(self.values) - len(named)
        ax = draw_lines(
            self.values.loc[order] if kind == "values" else self.ranks.loc[named],
            self._collapsed.loc[order],
            ax,
            n_named=len(named),
            quantity=rise_in(self._first) if kind == "values" else "Rank",
            title=f"The top {len(named)} of {len(order)} features are named" if n_others else "",
        )
        if kind == "ranks":
            ax.invert_yaxis()
            ax.locator_params("y", integer=True)
        return ax

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def __getstate__(self) -> dict[str, Any]:
        return {"results": self.results}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Sweep.__init__(self, state["results"])

    def _page(self) -> Page:
        cells = self.values.map(format_cell) + " (" + self.ranks.astype(str) + ")"
        cells = cells.mask(self._collapsed, cells + "*").rename(columns="{:g}".format)
        info, notes = self._first.info, ["Ranks are in brackets. Threshold 1 gives the marginal importance."]
        if self._collapsed.any(axis=None):
            notes.append(
                f"* The grid collapsed: hardly any row could move, so the value says nothing. {COLLAPSE_ADVICE}"
            )
        heading = f"Permutation importance by threshold, method {info['method']}\n{describe_loss(info)}"
        return Page(heading, {"": cells.loc[leading(self._first.values, None)]}, notes + info["notes"])


def threshold_sweep(
    model: Any,
    X: Any,
    y: Any,
    thresholds: Iterable[float] = THRESHOLDS,
    *,
    method: str | Method = "grid",
    **options: Any,
) -> Sweep:
    """The grid's importance at several thresholds, in one pass over the trees.

    Threshold 1 conditions on nothing. Lower ones condition on more, so that a feature which only borrows from its
    correlates falls in rank. `method` can be a `Grid` with other settings, and `options` are those of `importance`.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.threshold_sweep(model, X, y, [1, 0.95]).values.shape
    (10, 2)
    """
    chosen, settings = choose_method(method), Options.from_keywords(options)
    if not isinstance(chosen, GridMethod):
        raise CPIError(f'The method {chosen.name!r} has no threshold to sweep. Use method="grid".')
    wanted = list(thresholds) if np.iterable(thresholds) else [thresholds]
    methods = {each: dataclasses.replace(chosen, threshold=each) for each in wanted}
    if not methods:
        raise CPIError("thresholds is empty. Give at least one number from 0 to 1.")
    source = open_model(model)
    loop = prepare_trees(source, forest_for(source, X, y, settings.held_out), X, y, settings)
    scored = loop.run(list(methods.values()))
    sweep = Sweep({float(threshold): result for threshold, (result, _) in zip(methods, scored, strict=True)})
    raise_warnings(note for _, warnings in scored for note in warnings if note.code != "collapsed_grid")
    if len(collapsed := sweep.collapses_at.dropna()):
        warn(
            CollapsedGridWarning(
                f"The grid collapsed for {listing(collapsed.index)}, first at threshold {collapsed.max():g}. From "
                f"there a value near 0 does not mean that the feature is unimportant. {COLLAPSE_ADVICE}"
            )
        )
    return sweep
