"""Survival curves from an estimator in scikit-survival's manner."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Outcome, Target, renumbered, tried_rows

N_TIMES, ROWS_TRIED = 100, 100
MAX_LOG = 600  # of a hazard ratio, so that it is neither 0 nor infinite


def curve_target(y: Any) -> Target:
    """Return a target whose times follow from y alone, and so are the same for the models of all folds."""
    time = Outcome([Target(times=(0,))], y).values[0]
    return Target(times=tuple(np.unique(np.quantile(time, np.linspace(0, 1, N_TIMES), method="lower"))))


def curves_at(estimator: Any, times: Floats, table: Any) -> Floats:
    """Read the estimator's step functions at these times."""
    curves = estimator.predict_survival_function(table)
    steps = np.searchsorted(curves[0].x, times, side="right")
    return np.array([np.append(1, curve.a * curve.y + curve.b)[steps] for curve in curves])


def quickest_curves(estimator: Any, times: Floats, table: Any) -> Callable[[Any], Floats]:
    """Return a function from rows to their curves.

    Step functions are slow to build. If the hazards of the table's rows are proportional, one curve gives all others.
    """
    rows = renumbered(tried_rows(table, ROWS_TRIED))
    with suppress(Exception), np.errstate(all="ignore"):  # the real rows will give the error
        curves, risks = curves_at(estimator, times, rows), np.asarray(estimator.predict(rows))
        middle = np.argsort(risks)[len(risks) // 2]
        proportional = partial(_proportional, estimator, curves[middle], risks[middle])
        if np.ptp(risks) > 0 and np.allclose(proportional(rows), curves, rtol=0, atol=1e-10):
            return proportional
    return partial(curves_at, estimator, times)


def _proportional(estimator: Any, curve: Floats, risk: float, table: Any) -> Floats:
    """Raise the curve to each row's hazard ratio. Logarithms are several times quicker than a power."""
    ratios = np.exp((np.asarray(estimator.predict(table)) - risk).clip(-MAX_LOG, MAX_LOG))
    with np.errstate(divide="ignore"):  # the curve may reach 0
        return np.exp(ratios[:, None] * np.log(curve))
