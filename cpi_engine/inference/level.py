"""Every split of `alpha`, so that all claims of need together hold it.

A p-value is divided by the share of the level that its test gets (Bonferroni). From the top: the units share `alpha`
by Holm's rule; each sets a part aside for its families; the rest goes to its two tests; and those share theirs among
the responses and the directions.
"""

from collections.abc import Sequence

import numpy as np

from cpi_engine import tuning
from cpi_engine.arrays import Floats


def holm(p_values: Floats) -> Floats:
    """Apply Holm's (1979) correction, which holds under any dependence. NaN is no test, and is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def family_share(r_squared: float) -> float:
    """Return what a unit sets aside for its families. The better the others predict it, the less it can pass alone."""
    return tuning.MAX_FAMILY_SHARE * float(np.nan_to_num(r_squared)) ** 2


def p_alone(p_need: float, set_aside: float) -> float:
    return float(np.minimum(p_need / (1 - set_aside) / (1 - tuning.WHOLE_SHARE), 1))


def p_of_all(p_need: float) -> float:
    """Test all units together, where nothing smaller was claimed."""
    return p_need / tuning.WHOLE_SHARE


def p_of_family(p_need: float, set_aside: Floats, n_open: int) -> float:
    """Test at the sum of what the members set aside. `n_open` units are not needed, and hold equal parts."""
    return p_need * max(n_open, 1) / max(set_aside.sum(), 1e-300) / (1 - tuning.WHOLE_SHARE)


def p_of_gain(p_value: float, n_responses: int) -> float:
    """Correct for the gain test's share, and for each class or target."""
    return p_value * n_responses / tuning.GAIN_SHARE


def p_of_direction(p_value: float, weight: float, weights: Sequence[float], n_responses: int) -> float:
    """Correct for the direct test's share, for all directions by their `weights`, and for each class or target."""
    return p_value * n_responses * sum(weights) / weight / (1 - tuning.GAIN_SHARE)
