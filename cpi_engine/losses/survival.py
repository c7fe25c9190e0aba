"""The loss for survival curves."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.losses.loss import Loss, RowLosses


class IntegratedBrier(Loss):
    name = "integrated_brier"

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        """Running sums over time make a row's score two look-ups."""
        times, spans, at_risk, n_passed, event_weight = sample.censoring
        steps = np.searchsorted(np.array(sample.targets[0].times), times, side="right") - 1
        known = ~np.isnan(predictions[:, 0])
        curves, place = np.where(steps < 0, 1.0, predictions[np.ix_(known, steps)]), known.cumsum() - 1
        before, after = np.zeros((2, len(curves), len(times) + 1))
        before[:, 1:] = (at_risk * (1 - curves) ** 2).cumsum(axis=1)
        after[:, -2::-1] = (spans * curves**2)[:, ::-1].cumsum(axis=1)
        n_passed, event_weight = n_passed[rows], event_weight[rows]

        def losses(rows: Ints, chosen: Ints) -> Floats:
            cells = place[chosen], n_passed[rows]
            return before[cells] + event_weight[rows] * after[cells]

        return losses

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        """At each time the loss is a (1 − s)² + b s², whose least value is ab / (a + b)."""
        times, spans, at_risk, n_passed, event_weight = sample.censoring
        left, ended = (
            np.bincount(n_passed[rows], each, len(times) + 1) for each in (share, share * event_weight[rows])
        )
        a, b = at_risk * left[:0:-1].cumsum()[::-1], spans * ended[:-1].cumsum()
        return (a * b / np.where(a + b > 0, a + b, 1)).sum()
