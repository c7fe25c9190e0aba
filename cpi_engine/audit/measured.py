"""A model's importances with all that their noise needs, whichever loop measured them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cpi_engine.arrays import Ints
from cpi_engine.data import Unit
from cpi_engine.engine import Problem, perturb
from cpi_engine.inference import Baseline, importance_error
from cpi_engine.results import Explanation, Importance
from cpi_engine.schema import Forest, output_groups
from cpi_engine.score_models import ScoreModels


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
