"""Intervals and one-sided tests from the rows' standard error."""

from collections.abc import Iterable, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.errors import CPIError

GRID_CAUTION = (
    "A grid leaves some dependence within its cells, so a small p-value does not show that a feature adds to the "
    'others. method="matched" (--method matched) leaves less, and cpi.explain tests whether it is needed.'
)


# Rows that train one another's trees vary together more than their spread shows.
SHARED_TRAINING = 2.0
# The standard error by feature, and the effective number of rows behind it. A plain tuple, since results are pickled.
RowError = tuple[pd.Series, float]


def variance_over_rows(
    by_row: Iterable[Floats], weight: Floats, held_out: bool, groupings: Sequence[Ints] = ()
) -> tuple[Floats, float]:
    """The variance of each weighted mean, and the effective number of independent rows.

    Each of the `groupings` numbers sets of rows that may depend on one another. The sets then count in place of rows,
    and only then is Bessel's correction made. Two groupings are combined as by Cameron, Gelbach and Miller (2011).
    """
    counted = weight > 0
    share, sets = weight[counted] / weight.sum(), [each[counted] for each in groupings]
    n_independent = 1 / (max([(each**2).sum() for each in [share, *(np.bincount(own, share) for own in sets)]]) or 1)
    if len(sets) == 2:
        sets.append(np.unique(sets[0] * (sets[1].max() + 1) + sets[1], return_inverse=True)[1])

    def variance(rows: Floats) -> float:
        parts = share * (rows[counted] - (share * rows[counted]).sum())
        if not sets:
            return (parts**2).sum()
        squares = [(np.bincount(each, parts) ** 2).sum() for each in sets]
        both = squares[0] + squares[1] - squares[2] if len(sets) > 1 else 0
        return max(*squares[:2], both) * n_independent / max(n_independent - 1, 1e-9)

    return np.array(list(map(variance, by_row))) * (1 if held_out else SHARED_TRAINING), n_independent


def variance_over_trees(per_tree: Floats, groups: Ints) -> Floats:
    """Of the mean. Trees for different outputs differ by design, so only the spread within each of the `groups` is
    noise. NaN if one has a single tree."""
    members = [per_tree[groups == group] for group in np.unique(groups)]
    spreads = [len(each) * each.var(axis=0, ddof=1) if len(each) > 1 else each[0] * np.nan for each in members]
    return np.sum(spreads, axis=0) / len(groups) ** 2


def inference_table(values: pd.Series, error: RowError, alpha: float) -> pd.DataFrame:
    from scipy.special import stdtr, stdtrit

    require_level(alpha)
    standard_error, freedom = error[0], max(error[1] - 1, 1)
    margin = stdtrit(freedom, 1 - alpha / 2) * standard_error
    p_value = stdtr(freedom, -values / standard_error).mask((values == 0) & (standard_error == 0), 1.0)
    columns = {"ci_low": values - margin, "ci_high": values + margin, "p_value": p_value}
    return pd.DataFrame(columns).assign(p_adjusted=holm(p_value.to_numpy()))


def require_level(alpha: object) -> None:
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise CPIError(f"alpha must be a number between 0 and 1, such as 0.05, not {alpha!r}.")


def holm(p_values: Floats) -> Floats:
    """Holm's (1979) correction, which holds under any dependence. NaN is no test, and is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
