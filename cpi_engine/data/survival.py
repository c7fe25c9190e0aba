"""The curves and weights that follow from censored times."""

from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.errors import DataMismatchError

MAX_TIMES = 1000
# Later, a few rows with huge weights would make up most of the integral.
LAST_QUANTILE = 0.9


def hazards(slots: Ints, events: Floats, weights: Floats, groups: Ints, shape: tuple[int, int]) -> Floats:
    """Groups by times: the events' share of those at risk. `slots` is each row's position among the times."""
    cells = groups * shape[1] + slots
    leaving, failing = (np.bincount(cells, each, np.prod(shape)).reshape(shape) for each in (weights, weights * events))
    at_risk = leaving[:, ::-1].cumsum(axis=1)[:, ::-1]
    return failing / np.where(at_risk > 0, at_risk, 1)


def kaplan_meier(hazard: Floats) -> Floats:
    return (1 - hazard).cumprod(axis=-1)


class Censoring(NamedTuple):
    """The weights of the integrated Brier score (Graf et al. 1999).

    At each of `times`, a row that is still at risk counts `at_risk`. One whose event has come counts `spans` times
    its own `event_weight`. `n_passed` is how many of the times a row outlived.
    """

    times: Floats
    spans: Floats
    at_risk: Floats
    n_passed: Ints
    event_weight: Floats


def censoring_weights(y: Floats) -> Censoring:
    (time, event), (distinct, slot) = y, np.unique(y[0], return_inverse=True)
    if len(distinct) < 3 or not event.any():
        raise DataMismatchError("The integrated Brier score needs an event and three distinct times. Pass more rows.")
    # At a tie events come first, so each time has one slot for them and a later one for censoring.
    slots, one_group = 2 * slot + (event == 0), np.zeros_like(slot)
    uncensored = kaplan_meier(hazards(slots, 1 - event, np.ones(len(time)), one_group, (1, 2 * len(distinct))))[0, 1::2]
    inverse = np.divide(1, uncensored, out=np.zeros(len(distinct)), where=uncensored > 0)
    n_times = np.searchsorted(distinct, np.quantile(time, LAST_QUANTILE), side="right").clip(2, len(distinct) - 1)
    chosen = np.linspace(0, n_times - 1, min(n_times, MAX_TIMES)).round().astype(int)
    times = distinct[chosen]
    spans = np.convolve(np.diff(times), [0.5, 0.5]) / np.ptp(times)  # the trapezoid rule
    return Censoring(times, spans, spans * inverse[chosen], np.searchsorted(times, time), event * inverse[slot])


def excess_events(y: Floats) -> Floats:
    """Return each row's event less the cumulative hazard at its time, which allows for censoring."""
    time, event = y
    distinct, slot = np.unique(time, return_inverse=True)
    return event - hazards(slot, event, np.ones(len(time)), np.zeros_like(slot), (1, len(distinct)))[0].cumsum()[slot]
