"""Shares of importance: how far two models' overlap, and which differ."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cpi_engine.arrays import Floats, Ints
from cpi_engine.audit.model_set import ModelSet
from cpi_engine.data import Sample
from cpi_engine.inference import variance_over_rows, variance_over_trees
from cpi_engine.results import Explanation, Importance
from cpi_engine.schema import output_groups

# The least gap between two shares that matters; and the least share of a feature that one model lacks.
LEAST_GAP, LEAST_MISSING_SHARE = 0.05, 0.01
FALSE_ALARMS = 0.01
Results = Mapping[str, Importance] | Mapping[str, Explanation]
COLUMNS = ["feature", "model_a", "model_b", "share_a", "share_b", "difference", "noise", "cause"]


class Shares:
    """Holds tables of features by models. A model that lacks a feature does not need it, so its value there is 0.

    The `sample` may have only the `counted` ones of the results' rows.
    """

    def __init__(
        self,
        model_set: ModelSet,
        results: Results,
        sample: Sample,
        groupings: Sequence[Ints] = (),
        counted: Ints | None = None,
    ) -> None:
        self.counted = slice(None) if counted is None else counted
        self.results, self.loops, self.sample, self.groupings = results, model_set.loops, sample, groupings
        names = model_set.features if model_set.several else results[next(iter(results))].values.index
        index = pd.Index(names, name="feature")
        self.cause = "forests" if isinstance(next(iter(results.values())), Importance) else "models"
        known = pd.DataFrame({name: result.values.reindex(index) for name, result in results.items()})
        self.lacks, self.values = known.isna(), known.fillna(0.0).rename_axis(columns="model")
        self.totals = self.values.clip(lower=0).sum()
        self.shares = self.values.clip(lower=0) / self.totals.where(self.totals > 0)

    def agreement(self) -> pd.DataFrame:
        """NaN for a model in which nothing has a value above 0."""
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
            differs = (gap.abs() > noise) & (gap.abs() >= np.where(missing, LEAST_MISSING_SHARE, LEAST_GAP))
            for name in gap.index[differs]:
                cause = "missing" if missing[name] else "inputs" if missing.any() else self.cause
                found.append((name, a, b, self.shares[a][name], self.shares[b][name], gap[name], noise[name], cause))
        found.sort(key=lambda row: (row[-1] != "missing", -abs(row[COLUMNS.index("difference")])))
        return pd.DataFrame(found, columns=COLUMNS)

    def _standard_error(self, a: str, b: str) -> pd.Series:
        """Of the gap between two models' shares. Both score the same rows, so these are paired; trees are not."""
        one, other = self.results[a].per_row, self.results[b].per_row
        if one is None or other is None:  # a metric has only its intervals, and those are not paired
            return np.sqrt(self._variance_from_interval(a) + self._variance_from_interval(b))
        gaps = (self._influence(a, one) - self._influence(b, other))[self.counted]
        weight = np.where(np.isnan(gaps).any(axis=1), 0, self.sample.weight)
        from_rows = (
            variance_over_rows(gaps.T, weight, self.sample.held_out, self.groupings)[0] if weight.any() else np.nan
        )
        return pd.Series(
            np.sqrt(from_rows + self._variance_from_trees(a) + self._variance_from_trees(b)), self.values.index
        )

    def _variance_from_interval(self, model: str) -> pd.Series:
        table = self.results[model].to_frame().reindex(self.values.index, fill_value=0)
        errors = (table["ci_high"] - table["importance"]) / -ndtri(self.results[model].info["alpha"] / 2)
        return (errors / self.totals[model]) ** 2

    def _variance_from_trees(self, model: str) -> Floats | float:
        result = self.results[model]
        if not isinstance(result, Importance):
            return 0.0
        groups = output_groups(self.loops[model].forest)[result.per_tree.index]
        return np.nan_to_num(variance_over_trees(self._influence(model, result.per_tree), groups))

    def _influence(self, model: str, parts: pd.DataFrame) -> Floats:
        """What each row or tree adds to the shares, to first order."""
        added = parts.reindex(columns=self.values.index, fill_value=0.0).to_numpy()
        to_total = added[:, self.values[model] > 0].sum(axis=1, keepdims=True)
        return (added - to_total * self.shares[model].to_numpy()) / self.totals[model]
