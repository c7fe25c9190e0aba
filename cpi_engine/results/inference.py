"""Intervals and one-sided tests from the rows' standard error."""

from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.errors import CPIError

GRID_CAUTION = (
    "A grid leaves some dependence within its cells, so a small p-value does not show that a feature adds to the "
    'others. For tests, use method="matched" (--method matched).'
)


# Rows that train one another's trees vary together more than their spread shows.
SHARED_TRAINING = 2.0
# The standard error by feature, and the effective number of rows behind it. A plain tuple, since results are pickled.
RowError = tuple[pd.Series, float]


def variance_over_rows(by_row: Iterable[Floats], weight: Floats, held_out: bool) -> tuple[Floats, float]:
    """The variance of each weighted mean, without Bessel's correction, and the effective number of rows."""
    counted = weight > 0
    share = weight[counted] / weight.sum()
    squares = [((share * (rows[counted] - (share * rows[counted]).sum())) ** 2).sum() for rows in by_row]
    return np.array(squares) * (1 if held_out else SHARED_TRAINING), 1 / ((share**2).sum() or 1)


def variance_over_trees(per_tree: Floats, groups: Ints) -> Floats:
    """Of the mean. Trees for different outputs differ by design, so only the spread within each of the `groups` is
    noise. NaN if one has a single tree."""
    members = [per_tree[groups == group] for group in np.unique(groups)]
    spreads = [len(each) * each.var(axis=0, ddof=1) if len(each) > 1 else each[0] * np.nan for each in members]
    return np.sum(spreads, axis=0) / len(groups) ** 2


def inference_table(values: pd.Series, error: RowError, collapsed: pd.Series, alpha: float) -> pd.DataFrame:
    from scipy.special import stdtr, stdtrit

    require_level(alpha)
    standard_error, freedom = error[0].mask(collapsed), max(error[1] - 1, 1)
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
