"""The result of `select`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from cpi_engine.plots.path import draw_path
from cpi_engine.results.display import Page, describe_quantity, wrap
from cpi_engine.results.explanation_text import performance, scored_rows
from cpi_engine.results.result import (
    Content,
    Result,
    by_label,
    with_nulls,
)
from cpi_engine.text import printable

REASONS = {
    "replaced": "the kept features predict the share r_squared of it, chiefly through its stand-ins.",
    "said little": "it added something of its own, but that fits within the tolerance.",
    "said nothing": "these rows show nothing that it added to the features that were still there.",
}


class Selection(Result, file_format="cpi-selection", version=2):
    """The features that a model can do with, and what dropping the others costs.

    Attributes
    ----------
    kept, dropped
        The columns under X's own labels, so that ``X[selection.kept]`` works. An array's are called x0, x1, ...
    cost, cost_high
        The share of the full model's advantage over the best constant that is lost on new rows, and its one-sided 95%
        bound. Below 0, the smaller model is better. They are NaN if the full model has no advantage.
    path
        By the number of features left: the `loss` and `cost`, what was `dropped` to get there, and the `stand_ins` that
        each of these then had. These rows chose the path, so it looks better than it is.
    reasons
        By dropped column: its `reason`, the `r_squared` that the kept columns reach for it, and its `stand_ins`.
    info
        What was scored, the tolerance, notes and warnings.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.make_friedman1(300, 6, random_state=0)
    >>> selection = cpi.select(linear_model.LinearRegression(), X[:, [0, 3, 5]], y)
    """

    def __init__(
        self,
        *,
        kept: list[str],
        cost: float,
        cost_high: float,
        path: pd.DataFrame,
        reasons: pd.DataFrame,
        info: dict[str, Any],
        labels: Mapping[str, Any],
    ) -> None:
        self._kept, self._labels = kept, labels
        self.kept = [labels.get(name, name) for name in kept]
        self.dropped = [labels.get(name, name) for name in reasons.index]
        self.cost = cost
        self.cost_high = cost_high
        self.path = path
        self.reasons = reasons
        self.info = info

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the loss by the number of features, with the tolerance and the choice, and return the Axes.

        Examples
        --------
        >>> ax = selection.plot()
        """
        info = self.info
        sign = -1 if info["is_negated_score"] else 1
        advantage = max((info["constant_loss"] or 0) - info["model_loss"], 0)
        limit = info["model_loss"] + info["tolerance"] * advantage
        return draw_path(sign * self.path["loss"], len(self.kept), sign * limit, ax, quantity=describe_quantity(info))

    def _content(self) -> Content:
        return {
            "kept": self._kept,
            "labels": self._labels,
            **by_label(pd.Series({"cost": self.cost, "cost_high": self.cost_high})),
            "path": with_nulls(self.path.reset_index()).to_dict("list"),
            "reasons": with_nulls(self.reasons.reset_index()).to_dict("list"),
            "info": self.info,
        }

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        cost, cost_high = np.array([content["cost"], content["cost_high"]], float).tolist()
        return cls(
            kept=list(map(str, content["kept"])),
            # JSON has lists for tuples, and format 1 has no labels.
            labels={
                name: tuple(own) if isinstance(own, list) else own for name, own in content.get("labels", {}).items()
            },
            cost=cost,
            cost_high=cost_high,
            path=pd.DataFrame(content["path"]).astype({"loss": float, "cost": float}).set_index("n_features"),
            reasons=pd.DataFrame(content["reasons"]).astype({"r_squared": float}).set_index("feature"),
            info=content["info"],
        )

    def _page(self) -> Page:
        info, reasons = self.info, self.reasons
        scored = f"{printable(info['model'])} on {scored_rows(info)}: {performance(info)}"
        choice = f"Keep {len(self.kept)} of {len(self.kept) + len(reasons)}: {', '.join(self._kept)}."
        shown = self._main_table().drop(index=self._kept, columns="kept").rename_axis("dropped")
        notes = [f"{reason}: {meaning}" for reason, meaning in REASONS.items() if reason in set(reasons["reason"])]
        return Page(
            f"{scored}\n\n{wrap(choice)}\n{wrap(_on_cost(self))}",
            {"": shown} if len(shown) else {},
            [*notes, *info["notes"], *info["warnings"]],
        )

    def _main_table(self) -> pd.DataFrame:
        """Give each column a line, the kept ones first."""
        reasons = self.reasons
        table = reasons.assign(r_squared=reasons["r_squared"].round(2), stand_ins=reasons["stand_ins"].map(", ".join))
        table = table.reindex(pd.Index([*self._kept, *reasons.index], name="feature"))
        table.insert(0, "kept", table.index.isin(self._kept))
        return table


def _on_cost(selection: Selection) -> str:
    tolerance = f"the tolerance of {100 * selection.info['tolerance']:g}%"
    if not selection.dropped:
        return f"No smaller set was found within {tolerance}."
    if np.isnan(selection.cost + selection.cost_high):
        return "The cost on new rows is not known."
    verdict = f"That bound is within {tolerance}."
    if selection.cost_high > selection.info["tolerance"]:
        verdict = f"That bound is not within {tolerance}, so these rows cannot show that the choice is safe."
    return (
        f"On new rows this costs {selection.cost:.1%} of the model's advantage over a constant, and at most "
        f"{selection.cost_high:.1%} with 95% confidence. {verdict}"
    )
