"""The pinball loss, and telling it from other losses."""

import warnings
from dataclasses import dataclass

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.losses.loss import Loss, RowLosses


@dataclass(frozen=True)
class Pinball(Loss):
    """A y above the prediction costs the level times the gap, and one below it the rest. `levels` is by target."""

    levels: tuple[float, ...]
    name = "pinball"

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        y = sample.y[target].take(rows)
        return lambda rows, chosen: _pinball(y[rows] - predictions[chosen, 0], self.levels[target])

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        y, level = sample.y[target, rows], self.levels[target]
        order = np.argsort(y)
        quantile = y[order[min(int(np.searchsorted(share[order].cumsum(), level)), len(y) - 1)]]
        return float(share @ _pinball(y - quantile, level))


def _pinball(gaps: Floats, level: float) -> Floats:
    return gaps * (level - (gaps < 0))


def level_of(loss: Loss, sample: Sample) -> float | None:
    """Return the level of the quantile that a loss asks for, by trying it on a made-up `sample` of numbers.

    It is None unless the loss grows in step with the error, and faster on one side than on the other.
    """
    rows, errors = np.arange(sample.n_rows), np.array([0, -0.02, -0.01, 0.01, 0.02])
    try:
        with warnings.catch_warnings(action="ignore"):
            losses = loss.of_rows(sample, rows, (sample.y[0, :, None] + errors)[..., None]).mean(axis=0)
    except Exception:  # the real rows will give the error
        return None
    far_below, below, above, far_above = losses[1:] - losses[0]
    is_straight = np.allclose([far_below, far_above], [2 * below, 2 * above], rtol=1e-6, atol=0)
    if not (is_straight and min(below, above) > 0) or np.isclose(below, above, rtol=1e-6, atol=0):
        return None
    return round(float(below / (below + above)), 6)
