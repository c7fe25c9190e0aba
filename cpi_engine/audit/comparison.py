"""Do several forests rely on the same features?"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from cpi_engine.audit.facts import facts, loss_column
from cpi_engine.audit.model_set import ModelSet
from cpi_engine.audit.shares import Shares
from cpi_engine.errors import CPIError, warn
from cpi_engine.measures.options import Options
from cpi_engine.pickles import public
from cpi_engine.plots.canvas import shown_of
from cpi_engine.plots.several import draw_side_by_side
from cpi_engine.results import (
    TOP,
    Importance,
    Page,
    describe_loss,
    describe_method,
    format_cell,
    leading,
    require_kind,
    rise_in,
)
from cpi_engine.sampling import GridMethod, Matched, Method, choose_method
from cpi_engine.text import listing

CAUSES = {
    "missing": "one of the two models was not given this feature.",
    "inputs": "the two models were given different features, and this one may stand in for those that one lacks.",
    "grid": "the grid makes the difference, and the matched method does not find it.",
    "forests": "the forests use the feature differently; compare their depth, leaf size and loss.",
}
NO_DISAGREEMENT = "No feature's share differs both beyond the noise and by enough to matter."
GRID_EFFECT = 0.05


@public
class Comparison:
    """Several models' importance on the same rows.

    Attributes
    ----------
    values, ranks, shares
        Features by models. Shares are the values clipped at 0 and scaled to sum 1. A model that lacks a feature has
        the value 0.
    agreement
        Models by models, from 0 to 1: the sum of the smaller of each feature's two shares.
    disagreements
        One row per feature and pair of models whose shares differ both beyond the noise and by enough to matter.
    forests
        By model: trees, depth, leaf size, bag share, loss, and the share of rows that could move.
    notes
        What else a reader must know.
    results
        The whole `Importance` for each model.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> comparison = cpi.compare({"one": model, "same": model}, X, y)
    """

    def __init__(
        self, model_set: ModelSet, results: dict[str, Importance], matched: dict[str, Importance] | None
    ) -> None:
        """`matched` is given for a grid, to tell the grid's effect from the forests' own differences."""
        shares, study = Shares(model_set, results), next(iter(model_set.loops.values())).study
        self.results, self.values, self.shares = shares.results, shares.values, shares.shares
        self.ranks = self.values.rank(ascending=False, method="min").astype(int)
        self.agreement, self.disagreements = shares.agreement(), shares.disagreements()
        self.forests = pd.DataFrame(
            [facts(loop) for loop in model_set.loops.values()], pd.Index(model_set.loops, name="model")
        ).assign(movable=[result.diagnostics["movable"].mean() for result in self.results.values()])
        self._lacks, self._first = shares.lacks, next(iter(self.results.values()))

        self._cautions = [
            type(warning)(f"Model {name!r}: {warning}") if model_set.several else warning
            for name, result in results.items()
            for warning in result._warnings
        ]
        # What the comparison itself found, as against the single results.
        self._findings = [
            f"{name!r} predicts no better than a constant, so its importances mean little. Is it a model of this y?"
            for name in self.forests.index[self.forests[loss_column(study)] >= self.forests["constant_loss"]]
        ]
        if matched is not None:
            self._findings += self._blame_grid(Shares(model_set, matched))
        self._cautions += map(UserWarning, self._findings)
        self._remarks = list(self._remarks_on(model_set))
        self.notes = [*self._remarks, *map(str, self._cautions)]

    def plot(self, kind: str = "shares", *, ax: Any = None, top: int | None = TOP) -> Any:
        """Draw the models' ``"shares"`` or ``"values"`` side by side, and return the Axes.

        Examples
        --------
        >>> ax = comparison.plot("values")
        """
        require_kind(kind, ("shares", "values"))
        table = self.shares if kind == "shares" else self.values
        shown = leading(table.max(axis=1), top)
        collapsed = {name: each._collapsed.reindex(shown, fill_value=False) for name, each in self.results.items()}
        quantity = "Share of importance" if kind == "shares" else rise_in(self._first)
        return draw_side_by_side(
            table.loc[shown],
            pd.DataFrame(collapsed),
            ax,
            quantity=f"{quantity} ({self._first.info['method']})",
            title=shown_of(len(shown), len(table)),
            differing=set(self.disagreements["feature"]),
        )

    def __repr__(self) -> str:
        return self._page(self.notes).text()

    def _repr_html_(self) -> str:
        return self._page(self.notes).html()

    def _pairs(self) -> list[tuple[str, str, float]]:
        return [(a, b, self.agreement[a][b]) for a, b in combinations(self.results, 2)]

    def _page(self, notes: list[str]) -> Page:
        cells = (self.values.map(format_cell) + " (" + self.ranks.astype(str) + ")").mask(self._lacks, "-")
        tables = {
            "Importance (rank)": cells.loc[leading(self.shares.mean(axis=1), None)],
            "Agreement, from 0 to 1": self.agreement.round(3),
            "Disagreements": self.disagreements.set_index("feature").round(3),
            "Forests": self.forests,
        }
        legend = [f"{cause}: {text}" for cause, text in CAUSES.items() if cause in set(self.disagreements["cause"])]
        if self.disagreements.empty:
            del tables["Disagreements"]
            legend = [NO_DISAGREEMENT]
        info = self._first.info
        heading = f"Comparison of {len(self.results)} models, method {describe_method(info)}\n{describe_loss(info)}"
        return Page(heading, tables, legend + notes)

    def _blame_grid(self, matched: Shares) -> Iterator[str]:
        key, found, agreement = ["feature", "model_a", "model_b"], self.disagreements, matched.agreement()
        confirmed = pd.MultiIndex.from_frame(found[key]).isin(list(matched.disagreements()[key].itertuples(False)))
        found.loc[~confirmed & (found["cause"] != "missing"), "cause"] = "grid"
        for a, b, ours in self._pairs():
            theirs, (one, other) = agreement[a][b], self.forests.loc[[a, b]].itertuples()
            if theirs - (ours if ours == ours else 0) >= GRID_EFFECT:
                yield (
                    f"The grid itself sets {a!r} and {b!r} apart: they agree {ours:.2f} under it, but {theirs:.2f} "
                    f'under method="matched". A grid follows the trees, whose depth is {one.depth:.0f} and '
                    f"{other.depth:.0f}, so that {one.movable:.0%} and {other.movable:.0%} of the rows can move."
                )

    def _remarks_on(self, model_set: ModelSet) -> Iterator[str]:
        for name, audited in model_set.models.items():
            notes, lacking = [*audited.notes, *self.results[name].info["notes"]], self.values.index[self._lacks[name]]
            if len(lacking):
                notes.append(f"It was not given {listing(lacking)}, which counts as importance 0.")
            if self.shares[name].isna().all():
                notes.append("No value is above 0, so it has no shares to compare.")
            yield from (f"Model {name!r}: {note}" if model_set.several else note for note in notes)


def compare(models: Mapping[str, Any], X: Any, y: Any, method: str | Method = "matched", **options: Any) -> Comparison:
    """Compute several models' importance with the same rows, loss and method, and find where they differ.

    `models` maps names to anything that `importance` takes, and `options` are its keywords. X holds the columns of all
    the models. Classes are scored by Brier unless `loss` says otherwise.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.compare({"one": model, "same": model}, X, y).disagreements.empty
    True
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise CPIError('Pass two or more models by name, as in {"sklearn": one, "xgboost": other}.')
    chosen, model_set = choose_method(method), ModelSet(models, X, y, Options.from_keywords(options))
    results, *matched = model_set.run([chosen, Matched()] if isinstance(chosen, GridMethod) else [chosen])
    comparison = Comparison(model_set, results, matched[0] if matched else None)
    for caution in comparison._cautions:
        warn(caution)
    return comparison
