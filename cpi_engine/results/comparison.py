"""The result of `compare`."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cpi_engine.inference import VERDICTS
from cpi_engine.plots.canvas import in_percent, shown_of
from cpi_engine.plots.several import draw_side_by_side
from cpi_engine.results.display import MAX_LISTED, TOP, Page, format_cell, leading, require_kind
from cpi_engine.results.explanation import Explanation
from cpi_engine.results.explanation_text import change_in_loss, scored_rows
from cpi_engine.results.importance import describe_loss, describe_method, is_collapsed, rise_in
from cpi_engine.results.result import Content, Result, by_label, from_labels, restored_result, with_nulls
from cpi_engine.text import listing

CAUSES = {
    "missing": "one of the two models was not given this feature.",
    "inputs": "the two models were given different features, and this one may stand in for those that one lacks.",
    "grid": "the grid makes the difference, and the matched method does not find it.",
    "forests": "the forests use the feature differently; compare their depth, leaf size and loss.",
    "models": "the models use the feature differently.",
}
DISAGREEMENT_COLUMNS = ["feature", "model_a", "model_b", "share_a", "share_b", "difference", "noise", "cause"]
NO_DISAGREEMENT = "No feature's share differs both beyond the noise and by enough to matter."


class Comparison(Result, file_format="cpi-comparison", version=2):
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
        ``{name: features}``: near copies, with an R² of 0.9; groups whose members the others predict that well; and
        groups that the same models lack. Two models may use different members of one, and still agree.
    agreement
        Models by models, from 0 to 1: the sum of the smaller of each two shares. Here each of the `sets` is exchanged
        together and has one share, so that what its members say between them counts.
    disagreements
        One row per feature or set and pair of models whose shares differ by 0.05, or by 0.01 where one lacks it, and by
        more than the `noise`, which holds false alarms to 1% over all of them.
    forests
        By model: trees, depth, leaf size, bag share, loss, and the share of rows that could move. For whole models:
        their kind and loss.
    notes
        What else a reader must know.
    results
        The whole `Importance` or `Explanation` behind the values, for each model. A file of format 1 has none, and no
        `explanations`.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> comparison = cpi.compare({"one": model, "same": model}, X, y)
    """

    def __init__(
        self,
        *,
        values: pd.DataFrame,
        agreement: pd.DataFrame,
        disagreements: pd.DataFrame,
        forests: pd.DataFrame,
        notes: list[str],
        results: dict[str, Any],
        verdicts: pd.DataFrame | None = None,
        explanations: Mapping[str, Explanation] = {},
        losses: pd.DataFrame | None = None,
        sets: Mapping[str, list[str]] = {},
        infos: Mapping[str, dict[str, Any]] = {},
    ) -> None:
        self.values, self.shares = values, shares_of(values)
        self.ranks = values.rank(ascending=False, method="min").astype(int)
        self.agreement, self.disagreements, self.sets = agreement, disagreements, dict(sets)
        self.verdicts = pd.DataFrame() if verdicts is None else verdicts
        self.losses = pd.DataFrame() if losses is None else losses
        self.forests, self.notes, self.results, self.explanations = forests, notes, results, dict(explanations)
        self._infos = dict(infos) or {name: result.info for name, result in results.items()}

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
        ax = draw_side_by_side(
            table.loc[shown],
            measure.collapsed.loc[shown],
            ax,
            quantity=measure.axis_labels[kind],
            title=shown_of(len(shown), len(table)),
            differing={member for name in self.disagreements["feature"] for member in self.sets.get(name, [name])},
        )
        return in_percent(ax) if kind == "shares" else ax

    def _content(self) -> Content:
        tables = "values", "verdicts", "ranks", "losses", "agreement", "forests"
        return {name: by_label(getattr(self, name)) for name in tables} | {
            "sets": self.sets,
            "notes": self.notes,
            "disagreements": with_nulls(self.disagreements).to_dict("records"),
            "info": self._infos,
            "explanations": self.explanations,
            # Those of whole models are the explanations.
            "results": {name: each for name, each in self.results.items() if each is not self.explanations.get(name)},
        }

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        """Format 1 has no explanations or results. Its first files also lack the verdicts, losses and sets."""
        explanations, per_tree = (
            {name: restored_result(stored) for name, stored in content.get(part, {}).items()}
            for part in ("explanations", "results")
        )
        verdicts = from_labels(content.get("verdicts", {}), "feature", object).rename_axis(columns="model")
        forests = from_labels(content["forests"], "model", object)
        disagreements = pd.DataFrame(content["disagreements"], columns=DISAGREEMENT_COLUMNS)
        return cls(
            values=from_labels(content["values"], "feature").rename_axis(columns="model"),
            agreement=from_labels(content["agreement"], "model"),
            disagreements=disagreements,
            forests=forests.mask(forests.isna(), np.nan).infer_objects(),
            notes=list(content["notes"]),
            results=per_tree or explanations,
            verdicts=verdicts,
            explanations=explanations,
            losses=from_labels(content.get("losses", {}), "model"),
            sets=content.get("sets", {}),
            infos={name: content["info"][name] for name in content["forests"]},
        )

    def _page(self) -> Page:
        measure, verdicts, disagreements = _measure_of(self), self.verdicts, self.disagreements
        cells = self.values.map(format_cell) + " (" + self.ranks.astype(str) + ")"
        order = leading(self.shares.mean(axis=1), None)
        tables = {
            "Losses, and their difference from the first": self.losses.dropna(how="all"),
            "Verdicts": verdicts.mask(verdicts.isna(), "-").reindex(order),
            measure.values_title: cells.mask(lacking(self), "-").loc[order],
            "Agreement, from 0 to 1": self.agreement.round(3),
            "Disagreements": disagreements.set_index("feature").round(3),
            measure.models_title: self.forests,
        }
        meanings = [f"{word}: {text}" for word, text in VERDICTS.items() if (verdicts == word).any(axis=None)]
        meanings += [
            f"Model {name!r}: at least one of these is needed: {listing(members, MAX_LISTED, str)}."
            for name, result in self.explanations.items()
            for members in result.families["members"]
        ]
        meanings += [f"For the agreement, these count as one: {', '.join(members)}." for members in self.sets.values()]
        causes = [f"{cause}: {text}" for cause, text in CAUSES.items() if cause in set(disagreements["cause"])]
        return Page(
            f"Comparison of {len(self._infos)} models{measure.heading}",
            {title: table for title, table in tables.items() if not table.empty},
            [*meanings, *(causes or [NO_DISAGREEMENT]), *self.notes],
        )

    def _main_table(self) -> pd.DataFrame:
        return self.values


def loss_increases(comparison: Comparison) -> pd.DataFrame:
    """Return each model's `difference` with its interval, and the first model's `advantage` over the best constant.

    All are shares of what the first loses beyond a perfect model, so a score such as R² counts as 1 − R².
    """
    losses = comparison.losses
    first = comparison.explanations.get(losses.index[0])
    info, own = first.info if first else {}, losses["loss"].iloc[0]
    advantage = float("inf") if info.get("constant_loss") is None else info["constant_loss"] - own
    table = losses[["difference", "ci_low", "ci_high"]].assign(advantage=advantage)
    return table / max(abs(own - info.get("perfect_loss", 0)), 1e-300)


def shares_of(values: pd.DataFrame) -> pd.DataFrame:
    """Clip each model's values at 0, and scale them to sum 1."""
    totals = values.clip(lower=0).sum()
    return values.clip(lower=0) / totals.where(totals > 0)


class _Measure(NamedTuple):
    """Holds all that differs between values per tree and those of whole models."""

    heading: str
    values_title: str
    models_title: str
    axis_labels: dict[str, str]
    collapsed: pd.DataFrame


def _measure_of(comparison: Comparison) -> _Measure:
    values = comparison.values
    info = comparison._infos[values.columns[0]]
    collapsed = pd.DataFrame(False, values.index, values.columns)
    if "method" not in info:
        heading = f" on {scored_rows(info)}\n{change_in_loss(info)}"
        labels = {"shares": "Share of importance", "values": change_in_loss(info)}
        return _Measure(heading, "Importance (rank)", "Models", labels, collapsed)
    heading = f", method {describe_method(info)}\n{describe_loss(info)}"
    method = info["method"]
    labels = {"shares": f"Share of importance per tree ({method})", "values": f"{rise_in(info)} ({method})"}
    for name, result in comparison.results.items():
        collapsed[name] = is_collapsed(result).reindex(values.index, fill_value=False)
    return _Measure(heading, "Importance per tree (rank)", "Forests", labels, collapsed)


def lacking(comparison: Comparison) -> pd.DataFrame:
    """Mark the features that each model was not given."""
    values = comparison.values
    lacks = pd.DataFrame(False, values.index, values.columns)
    for name, result in comparison.results.items():
        lacks[name] = result.values.reindex(values.index).isna()
    return lacks


def pairs_of(comparison: Comparison) -> list[tuple[str, str, float]]:
    """List each pair of models with its agreement."""
    return [(a, b, comparison.agreement[a][b]) for a, b in combinations(comparison.values, 2)]
