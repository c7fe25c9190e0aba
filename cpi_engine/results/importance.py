"""The result of `importance`."""

from functools import cached_property
from typing import Any

import pandas as pd

from cpi_engine.errors import CPIError, warn
from cpi_engine.files import PathLike, replacing
from cpi_engine.pickles import public
from cpi_engine.results.display import as_html, as_text
from cpi_engine.results.importance_file import IMPORTANCE_FORMAT, importance_content, importance_fields, importance_json
from cpi_engine.results.importance_tables import ImportanceTables, inference_of
from cpi_engine.results.other_tools import as_shap
from cpi_engine.results.plotting import TOP, leading, plot_result, plot_results
from cpi_engine.results.result_file import pickled_fields

GRID_CAUTION = (
    "A grid leaves some dependence within its cells, so an interval above 0 does not show that a feature adds to the "
    'others. method="matched" (--method matched) leaves less, and cpi.explain tests whether it is needed.'
)


@public
class Importance(ImportanceTables):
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
        By feature: `used`, `movable`, `n_conditioned` and `status`; for `Matched` also `r_squared`.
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
        return plot_result(self, kind, ax, shown, interval, quantiles, horizontal)

    def to_shap(self) -> Any:
        """The values as a `shap.Explanation`, for ``shap.plots.bar``. They are no Shapley values.

        Examples
        --------
        >>> result.to_shap().shape
        (10,)
        """
        return as_shap(self.values)

    def save(self, path: PathLike) -> None:
        """Write the whole result as JSON, which `load_result` reads back.

        Examples
        --------
        >>> result.save("result.json")
        """
        with replacing(path) as file:
            file.write(importance_json(self).encode())

    def __repr__(self) -> str:
        return as_text(self.to_frame(), self.info)

    def _repr_html_(self) -> str:
        return as_html(self.to_frame(), self.info)

    def __getstate__(self) -> dict[str, Any]:
        return importance_content(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = "values", "mc_error", "per_tree", "per_output", "diagnostics", "conditioning", "info", "per_row"
        fields = pickled_fields(state, IMPORTANCE_FORMAT, importance_fields, *names, "row_error", "p_needed")
        ImportanceTables.__init__(self, **fields)
