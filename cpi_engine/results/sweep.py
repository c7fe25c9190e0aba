"""The result of `threshold_sweep`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.plots.several import draw_lines
from cpi_engine.results.display import Page, format_cell, leading, require_kind
from cpi_engine.results.importance import Importance, describe_loss, is_collapsed, rise_in
from cpi_engine.results.result import (
    Content,
    Result,
    by_label,
    from_labels,
    restored_result,
)
from cpi_engine.sampling import COLLAPSE_ADVICE


class Sweep(Result, file_format="cpi-sweep", version=2):
    """The grid's importance at several thresholds.

    Attributes
    ----------
    values, ranks, movable
        Features by thresholds. Rank 1 is the most important.
    collapses_at
        By feature: the highest threshold at which its grid collapsed, or NaN.
    results
        The whole `Importance` for each threshold. A file of format 1 has none.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> sweep = cpi.threshold_sweep(model, X, y)
    """

    def __init__(
        self,
        *,
        values: pd.DataFrame,
        movable: pd.DataFrame,
        collapsed: pd.DataFrame,
        infos: dict[float, dict[str, Any]],
        results: dict[float, Importance],
    ) -> None:
        self.values, self.movable, self.results = values, movable, results
        self.ranks = values.rank(ascending=False, method="min").astype(int)
        self.collapses_at = collapsed.mul(list(infos)).where(collapsed).max(axis=1).rename("collapses_at")
        self._collapsed, self._infos, self._first_info = collapsed, infos, infos[values.columns[0]]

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
            quantity=rise_in(self._first_info) if kind == "values" else "Rank",
            title=f"The top {len(named)} of {len(order)} features are named" if n_others else "",
        )
        if kind == "ranks":
            ax.invert_yaxis()
            ax.locator_params("y", integer=True)
        return ax

    def _content(self) -> Content:
        tables = {name: by_label(getattr(self, name)) for name in ("values", "ranks", "movable", "collapses_at")}
        return tables | {"info": self._infos, "results": self.results}

    @classmethod
    def _from_content(cls, content: Content) -> "Sweep":
        if results := content.get("results"):
            return sweep_of({float(threshold): restored_result(stored) for threshold, stored in results.items()})
        values, movable = (
            from_labels(content[name], "feature").rename(columns=float).rename_axis(columns="threshold")
            for name in ("values", "movable")
        )
        # A grid that collapsed at one threshold is finer still at the lower ones.
        highest = np.array([content["collapses_at"][name] for name in values.index], float)
        collapsed = pd.DataFrame(values.columns.to_numpy() <= highest[:, None], values.index, values.columns)
        infos = {float(threshold): info for threshold, info in content["info"].items()}
        return cls(values=values, movable=movable, collapsed=collapsed, infos=infos, results={})

    @classmethod
    def _from_attributes(cls, state: Content) -> "Sweep":
        return sweep_of(state["results"])

    def _main_table(self) -> pd.DataFrame:
        return self.values

    def _page(self) -> Page:
        cells = self.values.map(format_cell) + " (" + self.ranks.astype(str) + ")"
        cells = cells.mask(self._collapsed, cells + "*").rename(columns="{:g}".format)
        info, notes = self._first_info, ["Ranks are in brackets. Threshold 1 gives the marginal importance."]
        if self._collapsed.any(axis=None):
            notes.append(
                f"* The grid collapsed: hardly any row could move, so the value says nothing. {COLLAPSE_ADVICE}"
            )
        heading = f"Permutation importance by threshold, method {info['method']}\n{describe_loss(info)}"
        return Page(heading, {"": cells.loc[leading(self.values.iloc[:, 0], None)]}, notes + info["notes"])


def sweep_of(results: dict[float, Importance]) -> Sweep:
    def by_threshold(columns: Iterable[pd.Series]) -> pd.DataFrame:
        return pd.concat(columns, axis=1, keys=list(results), names=["threshold"])

    return Sweep(
        values=by_threshold(result.values for result in results.values()),
        movable=by_threshold(result.diagnostics["movable"] for result in results.values()),
        collapsed=by_threshold(is_collapsed(result) for result in results.values()),
        infos={threshold: result.info for threshold, result in results.items()},
        results=results,
    )
