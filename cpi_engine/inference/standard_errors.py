"""Standard errors over rows, clusters, blocks of time or trees, and the intervals and tests that follow."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from cpi_engine import tuning
from cpi_engine.arrays import Floats, Ints
from cpi_engine.inference.level import holm
from cpi_engine.keywords import require_level

# With fewer degrees of freedom, Student's quantiles overflow.
MIN_FREEDOM = 0.05
# The standard error by feature, and the effective number of rows behind it.
RowError = tuple[pd.Series, float]


def variance_over_rows(
    by_row: Iterable[Floats], weight: Floats, held_out: bool, groupings: Sequence[Ints] = ()
) -> tuple[Floats, float]:
    """Return the variance of each weighted mean, and the effective number of independent rows.

    Each of the `groupings` numbers sets of rows that may depend on one another. The sets then count in place of rows,
    and only then is Bessel's correction made. Two groupings are combined as by Cameron, Gelbach and Miller (2011).
    """
    counted = slice(None) if weight.min() > 0 else weight > 0
    share = weight[counted] / weight.sum()
    sets = [grouping[counted] for grouping in groupings]
    shares = [share, *(np.bincount(grouping, share) for grouping in sets)]
    n_independent = 1 / (max((part**2).sum() for part in shares) or 1)
    if len(sets) == 2:
        sets.append(np.unique(sets[0] * (sets[1].max() + 1) + sets[1], return_inverse=True)[1])

    def variance(rows: Floats) -> float:
        parts = share * (rows[counted] - (share * rows[counted]).sum())
        if not sets:
            return (parts**2).sum()
        squares = [(np.bincount(grouping, parts) ** 2).sum() for grouping in sets]
        both = squares[0] + squares[1] - squares[2] if len(sets) > 1 else 0
        return max(*squares[:2], both) * n_independent / max(n_independent - 1, 1e-9)

    return np.array(list(map(variance, by_row))) * (1 if held_out else tuning.SHARED_TRAINING), n_independent


def variance_over_trees(per_tree: Floats, groups: Ints) -> Floats:
    """Return the variance of the trees' mean, or NaN if one of the `groups` has a single tree.

    Trees for different outputs differ by design, so only the spread within each group is noise.
    """
    members = [per_tree[groups == group] for group in np.unique(groups)]
    spreads = [len(trees) * trees.var(axis=0, ddof=1) if len(trees) > 1 else trees[0] * np.nan for trees in members]
    return np.sum(spreads, axis=0) / len(groups) ** 2


def degrees_of_freedom(n_independent: float) -> float:
    """Return those of a mean. They fall below 1 where one row or cluster has nearly all the weight."""
    return max(n_independent - 1, MIN_FREEDOM)


def p_above_zero(estimate: Any, standard_error: Any, n_independent: float) -> Any:
    """Return the one-sided p-value of Student's test. It is 1 for an estimate of exactly 0 without an error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = stdtr(degrees_of_freedom(n_independent), -np.divide(estimate, standard_error))
    return np.where((estimate == 0) & (standard_error == 0), 1.0, p_value)


def inference_table(values: pd.Series, error: RowError, alpha: float) -> pd.DataFrame:
    """Return each value's two-sided interval, and its one-sided p-value before and after Holm's correction."""
    require_level(alpha)
    standard_error, n_independent = error
    margin = stdtrit(degrees_of_freedom(n_independent), 1 - alpha / 2) * standard_error
    p_value = p_above_zero(values, standard_error, n_independent)
    table = pd.DataFrame({"ci_low": values - margin, "ci_high": values + margin})
    return table.assign(p_value=p_value, p_adjusted=holm(p_value))
