"""The result of `explain`."""

from typing import Any

import pandas as pd

from cpi_engine.files import PathLike, replacing
from cpi_engine.pickles import public
from cpi_engine.results.display import Page
from cpi_engine.results.explanation_file import COLUMNS, explanation_json
from cpi_engine.results.explanation_plots import plot_explanation
from cpi_engine.results.explanation_text import explanation_page
from cpi_engine.results.plotting import TOP


@public
class Explanation:
    """What a model's prediction needs, and how sure that is. It holds neither the model nor X.

    Attributes
    ----------
    values
        By feature, in the model's order: the rise in loss when the feature is exchanged, given the others.
    per_row
        Rows by features: the rise in each row's own loss, or NaN for a row that was not scored. None for a scorer or
        metric, which has no value for a single row, and with ``per_row=False``.
    groups
        ``{name: members}``.
    info
        What was scored and how; `model_loss` and the best constant's `constant_loss`; notes, warnings and versions.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> result = cpi.explain(linear_model.LinearRegression(), X, y, cv=5)
    """

    def __init__(
        self, *, table: pd.DataFrame, per_row: pd.DataFrame | None, groups: dict[str, list[str]], info: dict[str, Any]
    ) -> None:
        self._table, self.per_row, self.groups, self.info = table[COLUMNS], per_row, groups, info
        self.values = table["importance"].copy()

    def to_frame(self) -> pd.DataFrame:
        """By feature, the most important first.

        importance, ci_low, ci_high
            As in `values`, with a two-sided interval at level 1 − alpha.
        marginal
            The rise in loss when the feature is exchanged freely: plain permutation importance.
        gain, p_value, p_adjusted
            How much the feature improves on the best prediction without it, in squared error and after a safety
            margin; its one-sided test; and Holm's correction over the features in this result.
        influence
            Under free exchange: the mean absolute change of a number, or the share of decisions that change.
        verdict
            ``"needed"``, ``"replaceable"``, ``"used"`` or ``"unused"``.

        Examples
        --------
        >>> result.to_frame().loc["bmi", "verdict"]
        'needed'
        """
        return self._table.sort_values("importance", ascending=False, kind="stable")

    def plot(self, kind: str = "bar", *, ax: Any = None, top: int | None = TOP) -> Any:
        """Draw on `ax` or a new figure, and return the matplotlib Axes.

        Parameters
        ----------
        kind
            ``"bar"`` or ``"dot"`` for the importance with its interval, coloured by the verdict. ``"marginal"`` adds
            the marginal importance beside it.
        top
            How many of the most important features to show, or None for all.

        Examples
        --------
        >>> ax = result.plot()
        """
        return plot_explanation(self._table, self.info, kind, ax, top)

    def save(self, path: PathLike) -> None:
        """Write the whole result as JSON, which `load_result` reads back.

        Examples
        --------
        >>> result.save("explanation.json")
        """
        with replacing(path) as file:
            file.write(self._json().encode())

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def _page(self, warnings: bool = True) -> Page:
        return explanation_page(self.to_frame(), self.info, warnings)

    def _json(self) -> str:
        return explanation_json(self._table, self.per_row, self.groups, self.info)
