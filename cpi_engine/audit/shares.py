"""Shares of importance, with their noise: how far two models' overlap, and which differ."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, Unit
from cpi_engine.engine import Problem, perturb
from cpi_engine.inference import Baseline, importance_error, variance_over_rows, variance_over_trees
from cpi_engine.results import DISAGREEMENT_COLUMNS, Explanation, Importance, shares_of
from cpi_engine.schema import Forest, output_groups
from cpi_engine.score_models import ScoreModels

# The least gap between two shares that matters; and the least share of a feature that one model lacks.
MIN_GAP, MIN_MISSING_SHARE = 0.05, 0.01
FALSE_ALARMS = 0.01


class Measured(NamedTuple):
    """Holds the `values`, and their parts `per_row`, or else their `errors`.

    A forest's single trees also give parts `per_tree`, in `tree_groups` that predict the same outputs.
    """

    values: pd.Series
    per_row: pd.DataFrame | None
    errors: pd.Series | None = None
    per_tree: pd.DataFrame | None = None
    tree_groups: Ints | None = None

    def with_sets(self, sets: "Measured | None", members: Sequence[str]) -> "Measured":
        """Put the values of some sets in the place of all their `members`."""

        def joined(name: str) -> pd.Series | pd.DataFrame | None:
            if (own := getattr(self, name)) is None:
                return None
            others = own.drop(members, axis=own.ndim - 1, errors="ignore")
            return (
                others
                if sets is None
                else pd.concat(
                    [others, getattr(sets, name).set_axis(own.index) if own.ndim == 2 else getattr(sets, name)],
                    axis=own.ndim - 1,
                )
            )

        return self._replace(**{name: joined(name) for name in ("values", "per_row", "errors", "per_tree")})


def of_trees(result: Importance, forest: Forest) -> Measured:
    groups = output_groups(forest)[result.per_tree.index]
    return Measured(result.values, result.per_row, per_tree=result.per_tree, tree_groups=groups)


def of_explanation(result: Explanation, counted: Ints | None) -> Measured:
    """Keep only the `counted` rows, if some have weight 0."""
    if result.per_row is not None:
        return Measured(result.values, result.per_row if counted is None else result.per_row.iloc[counted])
    table = result.to_frame()
    return Measured(result.values, None, (table["ci_high"] - table["importance"]) / -ndtri(result.info["alpha"] / 2))


def of_units(problem: Problem, baseline: Baseline, models: ScoreModels, units: Sequence[Unit]) -> Measured:
    """Exchange further units of a model that has been explained."""
    names = [unit.name for unit in units]
    by_row, errors = pd.DataFrame(0.0, range(baseline.sample.n_rows), names), pd.Series(0.0, names)
    for batch in perturb(problem, baseline, models, units):
        for evidence in batch:
            by_row[evidence.unit.name] = evidence.rise
            errors[evidence.unit.name] = importance_error(baseline, evidence) if evidence.moves else 0.0
    values = by_row.apply(lambda rise: baseline.mean(rise.to_numpy()))
    by_row[baseline.n_predictions == 0] = np.nan
    return Measured(values, by_row) if baseline.loss.has_row_values else Measured(values, None, errors)


class Shares:
    """Holds tables of features by models. A model that lacks a feature does not need it, so its value there is 0."""

    def __init__(
        self, names: Sequence[str], measured: Mapping[str, Measured], sample: Sample, groupings: Sequence[Ints] = ()
    ) -> None:
        self.measured, self.sample, self.groupings = measured, sample, groupings
        index = pd.Index(names, name="feature")
        self.cause = "models" if next(iter(measured.values())).per_tree is None else "forests"
        known = pd.DataFrame({name: each.values.reindex(index) for name, each in measured.items()})
        self.lacks, self.values = known.isna(), known.fillna(0.0).rename_axis(columns="model")
        self.totals = self.values.clip(lower=0).sum()
        self.shares = shares_of(self.values)

    def agreement(self) -> pd.DataFrame:
        """Return models by models, with NaN for a model in which nothing has a value above 0."""
        shares = self.shares.to_numpy().T
        overlap = np.minimum(shares[:, None], shares).sum(axis=2).round(12)
        return pd.DataFrame(overlap, self.shares.columns, self.shares.columns.rename(None))

    def disagreements(self) -> pd.DataFrame:
        pairs = list(combinations(self.totals.index[self.totals > 0], 2))
        # Bonferroni's correction, over all features and pairs.
        z = -ndtri(FALSE_ALARMS / 2 / max(len(pairs), 1) / len(self.values))
        found: list[tuple[Any, ...]] = []
        for a, b in pairs:
            gap, noise = self.shares[a] - self.shares[b], z * self._standard_error(a, b)
            missing = self.lacks[a] != self.lacks[b]
            differs = (gap.abs() > noise) & (gap.abs() >= np.where(missing, MIN_MISSING_SHARE, MIN_GAP))
            for name in gap.index[differs]:
                cause = "missing" if missing[name] else "inputs" if missing.any() else self.cause
                found.append((name, a, b, self.shares[a][name], self.shares[b][name], gap[name], noise[name], cause))
        return ordered(pd.DataFrame(found, columns=DISAGREEMENT_COLUMNS))

    def _standard_error(self, a: str, b: str) -> pd.Series:
        """Return that of the gap between two models' shares. Rows are paired, since both score the same; trees not."""
        one, other = self.measured[a].per_row, self.measured[b].per_row
        if one is None or other is None:  # a metric has only its intervals, and those are not paired
            return np.sqrt(self._variance_from_errors(a) + self._variance_from_errors(b))
        gaps = self._influence(a, one) - self._influence(b, other)
        weight = np.where(np.isnan(gaps).any(axis=1), 0, self.sample.weight)
        from_rows = (
            variance_over_rows(gaps.T, weight, self.sample.held_out, self.groupings)[0] if weight.any() else np.nan
        )
        return pd.Series(
            np.sqrt(from_rows + self._variance_from_trees(a) + self._variance_from_trees(b)), self.values.index
        )

    def _variance_from_errors(self, model: str) -> pd.Series:
        errors = self.measured[model].errors
        assert errors is not None
        return (errors.reindex(self.values.index, fill_value=0) / self.totals[model]) ** 2

    def _variance_from_trees(self, model: str) -> Floats | float:
        per_tree, groups = self.measured[model].per_tree, self.measured[model].tree_groups
        if per_tree is None or groups is None:
            return 0.0
        return np.nan_to_num(variance_over_trees(self._influence(model, per_tree), groups))

    def _influence(self, model: str, parts: pd.DataFrame) -> Floats:
        """Return what each row or tree adds to the shares, to first order."""
        added = parts.reindex(columns=self.values.index, fill_value=0.0).to_numpy()
        to_total = added[:, self.values[model] > 0].sum(axis=1, keepdims=True)
        return (added - to_total * self.shares[model].to_numpy()) / self.totals[model]


def ordered(disagreements: pd.DataFrame) -> pd.DataFrame:
    """Put the features that a model lacks first, and then the largest gaps."""
    keys = -disagreements["difference"].abs().to_numpy(float), (disagreements["cause"] != "missing").to_numpy()
    return disagreements.iloc[np.lexsort(keys)].reset_index(drop=True)


def disagreements_of(alone: Shares, together: Shares, sets: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """List those of single features, and those of the `sets` of stand-ins in which no member has one.

    Where all features have copies, their own shares are shares of nearly nothing. Such gaps do not count.
    """
    single, joint = alone.disagreements(), together.disagreements()
    own_part = (alone.totals / together.totals).fillna(1)
    matters = [
        row.cause == "missing"
        or abs(row.share_a * own_part[row.model_a] - row.share_b * own_part[row.model_b]) >= MIN_MISSING_SHARE / 2
        for row in single.itertuples()
    ]
    single = single[np.array(matters, bool)]
    named = set(single[["feature", "model_a", "model_b"]].itertuples(index=False, name=None))
    is_news = [
        row.feature in sets and not any((member, row.model_a, row.model_b) in named for member in sets[row.feature])
        for row in joint.itertuples()
    ]
    parts = [part for part in (single, joint[np.array(is_news, bool)]) if len(part)]
    return ordered(pd.concat(parts)) if parts else single
