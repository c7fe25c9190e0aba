"""A model that predicts survival curves or risk scores. The test is that of Cox's regression."""

from dataclasses import dataclass

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import priorities
from cpi_engine.outcomes.rates import Count
from cpi_engine.outcomes.response import Response, Scored, normal_scores


@dataclass(frozen=True, kw_only=True)
class Hazard(Count):
    """y says whether the event was seen, and `slot` is the rank of the row's time."""

    slot: Ints
    row_weight: Floats
    dispersion = 1.0  # an estimate would rest on the few rows that have outlived a high hazard

    def exposures(self, rates: Floats) -> Floats:
        """Return Breslow's cumulative baseline hazard at each row's time."""
        events = np.bincount(self.slot, self.row_weight * self.y)
        at_risk = np.bincount(self.slot, self.row_weight * rates)[::-1].cumsum()[::-1]
        return np.cumsum(events / np.where(at_risk > 0, at_risk, 1))[self.slot]


def survival_responses(scored: Scored) -> list[Response]:
    time, event = scored.sample.y
    target = scored.sample.targets[0]
    normal = normal_scores(priorities(target, scored.predictions))  # a score may be a hazard, its logarithm or a time
    slot = np.unique(time, return_inverse=True)[1]
    return [
        Hazard(
            y=event,
            slot=slot,
            row_weight=scored.sample.weight,
            predicted=lambda predictions: normal(priorities(target, predictions)),
        )
    ]
