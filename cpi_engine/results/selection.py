"""The result of `select`."""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.files import PathLike, replacing
from cpi_engine.pickles import public
from cpi_engine.plots.path import draw_path
from cpi_engine.results.display import Page, describe_quantity, wrap
from cpi_engine.results.explanation_text import performance, scored_rows
from cpi_engine.results.result_file import pickled_fields, result_json, versioned, with_nulls
from cpi_engine.text import printable

SELECTION_FORMAT = "cpi-selection", 1
REASONS = {
    "replaced": "the kept features predict the share r_squared of it, chiefly through its stand-ins.",
    "said little": "it added something of its own, but that fits within the tolerance.",
    "said nothing": "these rows show nothing that it added to the features that were still there.",
}


@public
class Selection:
    """The features that a model can do with, and what dropping the others costs.

    Attributes
    ----------
    kept, dropped
        The names of the columns.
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
    ) -> None:
        self.kept = kept
        self.dropped: list[str] = reasons.index.tolist()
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

    def save(self, path: PathLike) -> None:
        """Write it as JSON, which `load_result` reads back.

        Examples
        --------
        >>> selection.save("selection.json")
        """
        with replacing(path) as file:
            file.write(selection_json(self).encode())

    def __repr__(self) -> str:
        return selection_page(self).text()

    def _repr_html_(self) -> str:
        return selection_page(self).html()

    def __getstate__(self) -> dict[str, Any]:
        return versioned(SELECTION_FORMAT, _content(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        Selection.__init__(self, **pickled_fields(state, SELECTION_FORMAT, selection_fields))


def selection_page(selection: Selection, warnings: bool = True) -> Page:
    info, reasons = selection.info, selection.reasons
    heading = (
        f"{printable(info['model'])} on {scored_rows(info)}: {performance(info)}\n\n"
        + wrap(f"Keep {len(selection.kept)} of {len(selection.kept) + len(reasons)}: {', '.join(selection.kept)}.")
        + "\n"
        + wrap(_on_cost(selection))
    )
    shown = selection_table(selection).drop(index=selection.kept, columns="kept").rename_axis("dropped")
    notes = [f"{reason}: {meaning}" for reason, meaning in REASONS.items() if reason in set(reasons["reason"])]
    return Page(heading, {"": shown} if len(shown) else {}, [*notes, *info["notes"], *(info["warnings"] * warnings)])


def selection_table(selection: Selection) -> pd.DataFrame:
    """Give each column a line, the kept ones first."""
    reasons = selection.reasons
    table = reasons.assign(r_squared=reasons["r_squared"].round(2), stand_ins=reasons["stand_ins"].map(", ".join))
    table = table.reindex(pd.Index([*selection.kept, *selection.dropped], name="feature"))
    table.insert(0, "kept", table.index.isin(selection.kept))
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


def selection_json(selection: Selection) -> str:
    return result_json(versioned(SELECTION_FORMAT, _content(selection)))


def _content(selection: Selection) -> dict[str, Any]:
    return {
        "kept": selection.kept,
        **with_nulls(pd.Series({"cost": selection.cost, "cost_high": selection.cost_high})).to_dict(),
        "path": with_nulls(selection.path.reset_index()).to_dict("list"),
        "reasons": with_nulls(selection.reasons.reset_index()).to_dict("list"),
        "info": selection.info,
    }


def selection_fields(content: dict[str, Any]) -> dict[str, Any]:
    cost, cost_high = np.array([content["cost"], content["cost_high"]], float).tolist()
    return {
        "kept": list(map(str, content["kept"])),
        "cost": cost,
        "cost_high": cost_high,
        "path": pd.DataFrame(content["path"]).astype({"loss": float, "cost": float}).set_index("n_features"),
        "reasons": pd.DataFrame(content["reasons"]).astype({"r_squared": float}).set_index("feature"),
        "info": content["info"],
    }
