"""The result of `compare`."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd

from cpi_engine.inference import VERDICTS
from cpi_engine.pickles import public
from cpi_engine.plots.canvas import shown_of
from cpi_engine.plots.several import draw_side_by_side
from cpi_engine.results import (
    TOP,
    Explanation,
    Importance,
    Page,
    change_in_loss,
    describe_loss,
    describe_method,
    format_cell,
    is_collapsed,
    leading,
    require_kind,
    rise_in,
    scored_rows,
)

CAUSES = {
    "missing": "one of the two models was not given this feature.",
    "inputs": "the two models were given different features, and this one may stand in for those that one lacks.",
    "grid": "the grid makes the difference, and the matched method does not find it.",
    "forests": "the forests use the feature differently; compare their depth, leaf size and loss.",
    "models": "the models use the feature differently.",
}
NO_DISAGREEMENT = "No feature's share differs both beyond the noise and by enough to matter."


@public
@dataclass(kw_only=True, eq=False, repr=False)
class Comparison:
    """Several models' importance on the same rows.

    If all are bagged forests, it is that of `importance`, tree by tree. Otherwise it is that of `explain`.

    Attributes
    ----------
    verdicts, explanations
        Features by models, with None where a model has no verdict; and the whole `Explanation` of each.
    values, ranks, shares
        Features by models. Shares are the values clipped at 0 and scaled to sum 1. A model that lacks a feature has
        the value 0.
    losses
        By model: its `loss`, and the `difference` from the first model's on the same rows, with `ci_low`, `ci_high` and
        a two-sided `p_value`.
    sets
        ``{name: features}`` of those that stand in for each other.
    agreement
        Models by models, from 0 to 1: the sum of the smaller of each two shares. Here each of the `sets` is exchanged
        together and has one share, so that what its members say between them counts.
    disagreements
        One row per feature or set and pair of models whose shares differ both beyond the noise and by enough to matter.
    forests
        By model: trees, depth, leaf size, bag share, loss, and the share of rows that could move. For whole models:
        their kind and loss.
    notes
        What else a reader must know.
    results
        The whole `Importance` or `Explanation` behind the values, for each model.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> comparison = cpi.compare({"one": model, "same": model}, X, y)
    """

    verdicts: pd.DataFrame
    explanations: dict[str, Explanation]
    values: pd.DataFrame
    ranks: pd.DataFrame
    shares: pd.DataFrame
    losses: pd.DataFrame
    sets: dict[str, list[str]]
    agreement: pd.DataFrame
    disagreements: pd.DataFrame
    forests: pd.DataFrame
    notes: list[str]
    results: dict[str, Any]

    def plot(self, kind: str = "shares", *, ax: Any = None, top: int | None = TOP) -> Any:
        """Draw the models' ``"shares"`` or ``"values"`` side by side, and return the Axes.

        Examples
        --------
        >>> ax = comparison.plot("values")
        """
        require_kind(kind, ("shares", "values"))
        table = self.shares if kind == "shares" else self.values
        shown = leading(table.max(axis=1), top)
        measure = _measure_of(self)
        return draw_side_by_side(
            table.loc[shown],
            measure.collapsed.loc[shown],
            ax,
            quantity=measure.axis_labels[kind],
            title=shown_of(len(shown), len(table)),
            differing={member for name in self.disagreements["feature"] for member in self.sets.get(name, [name])},
        )

    def __repr__(self) -> str:
        return comparison_page(self, self.notes).text()

    def _repr_html_(self) -> str:
        return comparison_page(self, self.notes).html()

    def __setstate__(self, state: dict[str, Any]) -> None:
        public_parts = {name: part for name, part in state.items() if not name.startswith("_")}
        # Earlier releases lack these.
        vars(self).update(
            {"verdicts": pd.DataFrame(), "explanations": {}, "losses": pd.DataFrame(), "sets": {}} | public_parts
        )


class _Measure(NamedTuple):
    """Holds all that differs between values per tree and those of whole models."""

    heading: str
    values_title: str
    models_title: str
    axis_labels: dict[str, str]
    collapsed: pd.DataFrame


def _measure_of(comparison: Comparison) -> _Measure:
    values, first = comparison.values, next(iter(comparison.results.values()))
    info = first.info
    if not isinstance(first, Importance):
        heading = f" on {scored_rows(info)}\n{change_in_loss(info)}"
        labels = {"shares": "Share of importance", "values": change_in_loss(info)}
        return _Measure(
            heading, "Importance (rank)", "Models", labels, pd.DataFrame(False, values.index, values.columns)
        )
    heading = f", method {describe_method(info)}\n{describe_loss(info)}"
    method = info["method"]
    labels = {"shares": f"Share of importance per tree ({method})", "values": f"{rise_in(first)} ({method})"}
    collapsed = {
        name: is_collapsed(result).reindex(values.index, fill_value=False)
        for name, result in comparison.results.items()
    }
    return _Measure(heading, "Importance per tree (rank)", "Forests", labels, pd.DataFrame(collapsed))


def lacking(comparison: Comparison) -> pd.DataFrame:
    """Mark the features that each model was not given."""
    features = comparison.values.index
    by_model = {name: result.values.reindex(features).isna() for name, result in comparison.results.items()}
    return pd.DataFrame(by_model)


def pairs_of(comparison: Comparison) -> list[tuple[str, str, float]]:
    """List each pair of models with its agreement."""
    return [(a, b, comparison.agreement[a][b]) for a, b in combinations(comparison.results, 2)]


def comparison_page(comparison: Comparison, notes: list[str]) -> Page:
    measure, verdicts, disagreements = _measure_of(comparison), comparison.verdicts, comparison.disagreements
    cells = comparison.values.map(format_cell) + " (" + comparison.ranks.astype(str) + ")"
    order = leading(comparison.shares.mean(axis=1), None)
    tables = {
        "Losses, and their difference from the first": comparison.losses.dropna(how="all"),
        "Verdicts": verdicts.mask(verdicts.isna(), "-").reindex(order),
        measure.values_title: cells.mask(lacking(comparison), "-").loc[order],
        "Agreement, from 0 to 1": comparison.agreement.round(3),
        "Disagreements": disagreements.set_index("feature").round(3),
        measure.models_title: comparison.forests,
    }
    meanings = [f"{word}: {text}" for word, text in VERDICTS.items() if (verdicts == word).any(axis=None)]
    meanings += [
        f"Model {name!r}: at least one of these is needed: {', '.join(members)}."
        for name, result in comparison.explanations.items()
        for members in result.families["members"]
    ]
    meanings += [
        f"For the agreement, these count as one: {', '.join(members)}." for members in comparison.sets.values()
    ]
    causes = [f"{cause}: {text}" for cause, text in CAUSES.items() if cause in set(disagreements["cause"])]
    return Page(
        f"Comparison of {len(comparison.results)} models{measure.heading}",
        {title: table for title, table in tables.items() if not table.empty},
        [*meanings, *(causes or [NO_DISAGREEMENT]), *notes],
    )
