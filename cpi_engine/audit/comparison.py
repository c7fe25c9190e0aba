"""Do several models rely on the same features?"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from cpi_engine.audit.facts import facts, model_facts
from cpi_engine.audit.model_set import Explained, ModelSet
from cpi_engine.audit.options import AuditOptions
from cpi_engine.audit.shares import Shares
from cpi_engine.errors import CPIError, warn
from cpi_engine.pickles import public
from cpi_engine.plots.canvas import shown_of
from cpi_engine.plots.several import draw_side_by_side
from cpi_engine.results import (
    TOP,
    VERDICTS,
    Explanation,
    Importance,
    Page,
    change_in_loss,
    describe_loss,
    describe_method,
    format_cell,
    leading,
    require_kind,
    rise_in,
    scored_rows,
)
from cpi_engine.sampling import GridMethod, Matched, Method, choose_method
from cpi_engine.text import listing

CAUSES = {
    "missing": "one of the two models was not given this feature.",
    "inputs": "the two models were given different features, and this one may stand in for those that one lacks.",
    "grid": "the grid makes the difference, and the matched method does not find it.",
    "forests": "the forests use the feature differently; compare their depth, leaf size and loss.",
    "models": "the models use the feature differently.",
}
NO_DISAGREEMENT = "No feature's share differs both beyond the noise and by enough to matter."
GRID_EFFECT = 0.05


@public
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
    agreement
        Models by models, from 0 to 1: the sum of the smaller of each feature's two shares.
    disagreements
        One row per feature and pair of models whose shares differ both beyond the noise and by enough to matter.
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

    # For pickles from before there were verdicts.
    verdicts = pd.DataFrame()

    def __init__(
        self,
        model_set: ModelSet,
        explained: Explained,
        results: dict[str, Importance] | None,
        matched: dict[str, Importance] | None,
    ) -> None:
        """`results` are given if all are forests; and `matched` for a grid, to tell its effect from the forests'
        own."""
        self.explanations = explained.results
        if results is None:
            sample, structure = next(iter(explained.rows.values()))
            shares = Shares(model_set, explained.results, sample, structure.groupings)
            known = [model_facts(each.info) for each in explained.results.values()]
        else:
            sample = next(iter(model_set.loops.values())).study.sample
            shares = Shares(model_set, results, sample)
            known = [
                facts(loop) | {"movable": results[name].diagnostics["movable"].mean()}
                for name, loop in model_set.loops.items()
            ]
        self.results: dict[str, Any] = dict(shares.results)
        self.values, self.shares = shares.values, shares.shares
        self.ranks = self.values.rank(ascending=False, method="min").astype(int)
        self.agreement, self.disagreements = shares.agreement(), shares.disagreements()
        self.forests = pd.DataFrame(known, pd.Index(self.results, name="model"))
        words = pd.DataFrame({name: each._table["verdict"] for name, each in self.explanations.items()}, dtype=object)
        words = words.reindex(index=self.values.index, columns=self.values.columns).astype(object)
        self.verdicts = words.where(words.notna(), None)
        self._lacks, self._first = shares.lacks, next(iter(self.results.values()))

        # What the comparison itself found, as against the single results.
        own_loss = self.forests.iloc[:, self.forests.columns.get_loc("constant_loss") - 1]
        self._findings = [
            f"{name!r} predicts no better than a constant, so its importances mean little. Is it a model of this y?"
            for name in self.forests.index[(own_loss >= self.forests["constant_loss"]) & (results is not None)]
        ]
        if matched is not None:
            self._findings += self._blame_grid(Shares(model_set, matched, sample))
        self._cautions = [*self._cautions_on(model_set), *map(UserWarning, self._findings)]
        self._remarks = [*self._remarks_on(model_set), *explained.refusals.values()]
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
        collapsed = pd.DataFrame(False, shown, table.columns)
        quantity = (
            "Share of importance"
            if kind == "shares"
            else change_in_loss(self._first.info)
            if self._is_whole
            else rise_in(self._first)
        )
        if not self._is_whole:
            collapsed = pd.DataFrame(
                {name: each._collapsed.reindex(shown, fill_value=False) for name, each in self.results.items()}
            )
            quantity += f"{' per tree' if kind == 'shares' else ''} ({self._first.info['method']})"
        return draw_side_by_side(
            table.loc[shown],
            collapsed,
            ax,
            quantity=quantity,
            title=shown_of(len(shown), len(table)),
            differing=set(self.disagreements["feature"]),
        )

    def __repr__(self) -> str:
        return self._page(self.notes).text()

    def _repr_html_(self) -> str:
        return self._page(self.notes).html()

    @property
    def _is_whole(self) -> bool:
        return isinstance(self._first, Explanation)

    def _needed_by_some(self) -> Iterator[tuple[str, list[str], dict[str, str]]]:
        """Each feature that only some models need: those models, and what the others' verdict is."""
        words = self.verdicts.mask(self._lacks, "not given")
        for feature, own in words.loc[leading(self.shares.max(axis=1), None)].iterrows():
            needing, others = own.index[own == "needed"].tolist(), own[own != "needed"].dropna().to_dict()
            if needing and others:
                yield feature, needing, others

    def _cautions_on(self, model_set: ModelSet) -> Iterator[Warning]:
        for name, result in self.results.items():
            found = map(
                UserWarning, result.info["warnings"] if self._is_whole else result.info.get("dependent_rows", ())
            )
            for warning in [*(() if self._is_whole else result._warnings), *found]:
                yield type(warning)(f"Model {name!r}: {warning}") if model_set.several else warning

    def _pairs(self) -> list[tuple[str, str, float]]:
        return [(a, b, self.agreement[a][b]) for a, b in combinations(self.results, 2)]

    def _page(self, notes: list[str]) -> Page:
        cells = (self.values.map(format_cell) + " (" + self.ranks.astype(str) + ")").mask(self._lacks, "-")
        order = leading(self.shares.mean(axis=1), None)
        tables = {
            "Verdicts": self.verdicts.mask(self.verdicts.isna(), "-").reindex(order),
            "Importance (rank)" if self._is_whole else "Importance per tree (rank)": cells.loc[order],
            "Agreement, from 0 to 1": self.agreement.round(3),
            "Disagreements": self.disagreements.set_index("feature").round(3),
            "Models" if self._is_whole else "Forests": self.forests,
        }
        legend = [f"{cause}: {text}" for cause, text in CAUSES.items() if cause in set(self.disagreements["cause"])]
        if self.verdicts.empty:
            del tables["Verdicts"]
        if self.disagreements.empty:
            del tables["Disagreements"]
            legend = [NO_DISAGREEMENT]
        info = self._first.info
        how = (
            f" on {scored_rows(info)}\n{change_in_loss(info)}"
            if self._is_whole
            else f", method {describe_method(info)}\n{describe_loss(info)}"
        )
        meanings = [f"{word}: {text}" for word, text in VERDICTS.items() if (self.verdicts == word).any(axis=None)]
        return Page(f"Comparison of {len(self.results)} models{how}", tables, meanings + legend + notes)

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
    """Explain several models with the same rows and loss, and find where they rely on different things.

    `models` maps names to anything that `explain` takes, and `options` are its keywords. X holds the columns of all
    the models. If all are bagged forests, and there is no `cv`, `clusters` or `order`, their values are those of
    `importance` with `method`, and its keywords apply too. Classes are scored by Brier unless `loss` says otherwise.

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
    chosen, model_set = choose_method(method), ModelSet(models, X, y, AuditOptions.from_keywords(options))
    methods = [chosen, Matched()] if isinstance(chosen, GridMethod) else [chosen]
    results, matched, *_ = *(model_set.run(methods) if model_set.are_all_forests else []), None, None
    comparison = Comparison(model_set, model_set.explain(), results, matched)
    for caution in comparison._cautions:
        warn(caution)
    return comparison
