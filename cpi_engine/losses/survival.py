"""The loss for survival curves."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample
from cpi_engine.losses.loss import Loss, RowLosses


class IntegratedBrier(Loss):
    name = "integrated_brier"

    def of_target(self, sample: Sample, target: int, rows: Ints, predictions: Floats) -> RowLosses:
        """Running sums over a curve's steps make a row's score a few look-ups. Its own time parts one step in two."""
        times, spans, at_risk, n_passed, event_weight = sample.censoring
        columns = np.searchsorted(np.array(sample.targets[0].times), times, side="right") - 1
        columns, first_times, step_of_time = np.unique(columns, return_index=True, return_inverse=True)
        known = ~np.isnan(predictions[:, 0])
        curves = (predictions if known.all() else predictions[known]).take(columns, axis=1)
        curves[:, columns < 0] = 1
        place = known.cumsum() - 1
        up_to = np.square(1 - curves)
        up_to *= np.add.reduceat(at_risk, first_times)
        np.cumsum(up_to, axis=1, out=up_to)
        onward = np.square(curves)
        onward *= np.add.reduceat(spans, first_times)
        np.cumsum(onward[:, ::-1], axis=1, out=onward[:, ::-1])

        # Both sums hold the whole of the row's own step, so the part on the other side of its time is taken off.
        n_passed, event_weight = n_passed[rows], event_weight[rows]
        step = step_of_time[np.minimum(n_passed, len(times) - 1)]
        borders = np.append(first_times, len(times))
        at_risk_before, spans_before = np.append(0, at_risk.cumsum()), np.append(0, spans.cumsum())
        at_risk_later = at_risk_before[borders[step + 1]] - at_risk_before[n_passed]
        spans_earlier = spans_before[n_passed] - spans_before[borders[step]]

        def losses(rows: Ints, chosen: Ints) -> Floats:
            cells = place[chosen] * len(columns) + step[rows]
            chance = curves.take(cells)
            before = up_to.take(cells) - at_risk_later[rows] * (1 - chance) ** 2
            return before + event_weight[rows] * (onward.take(cells) - spans_earlier[rows] * chance**2)

        return losses

    def _of_best_constant(self, sample: Sample, target: int, rows: Ints, share: Floats) -> float:
        """At each time the loss is a (1 − s)² + b s², whose least value is ab / (a + b)."""
        times, spans, at_risk, n_passed, event_weight = sample.censoring
        left, ended = (
            np.bincount(n_passed[rows], each, len(times) + 1) for each in (share, share * event_weight[rows])
        )
        a, b = at_risk * left[:0:-1].cumsum()[::-1], spans * ended[:-1].cumsum()
        return (a * b / np.where(a + b > 0, a + b, 1)).sum()
