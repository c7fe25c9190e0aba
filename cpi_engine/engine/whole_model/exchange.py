"""What exchanging some units does to one block of cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cpi_engine.arrays import Bools, Floats, Ints
from cpi_engine.data import Target, Unit
from cpi_engine.engine.study import Study
from cpi_engine.engine.whole_model.predictor import Donors, Predictor
from cpi_engine.kernels.lanes import summarize_lanes
from cpi_engine.sampling import ConditionalDonors, Neighbourhoods

# Of the predictions' spread. A smaller change is rounding.
LEAST_MOVE = 1e-7


class Changes(NamedTuple):
    """One unit's, by case. The loss rises by `rise` given the other features and by `marginal` without them, and the
    squared error by `squared_rise` and `squared_marginal`.

    `halves` is cases by two by tested outputs: the mean prediction over each half of the conditional donors.
    `lanes` is cases by lanes by outputs, and `donors` cases by conditional lanes. Both are empty unless the loss
    needs all rows at once.
    """

    rise: Floats
    marginal: Floats
    squared_rise: Floats
    squared_marginal: Floats
    influence: Floats
    moved: Bools
    halves: Floats
    lanes: Floats
    donors: Ints


class Shares(NamedTuple):
    """Cases by lanes: each donor, and how far the rise that it causes lies above the case's mean."""

    donors: Ints
    excess: Floats


class DonorSums:
    """The `Shares` of all cases, weighted and summed `by_row` of the donor and `by_lane`."""

    def __init__(self, n_rows: int, n_donors: int) -> None:
        self.by_row, self.by_lane = np.zeros(n_rows), np.zeros(n_donors)

    def add(self, shares: Shares, weight: Floats) -> None:
        np.add.at(self.by_row, shares.donors.ravel(), (shares.excess * (weight / len(self.by_lane))[:, None]).ravel())
        self.by_lane += weight @ shares.excess


class Cases(NamedTuple):
    fold: int
    rows: Ints
    predictions: Floats
    losses: Floats


@dataclass(frozen=True)
class Exchange:
    """Each case gets the conditional donors in its first half of the lanes, and the `free` ones in the second."""

    study: Study
    predictors: Sequence[Predictor]
    units: Sequence[Unit]
    conditional: Sequence[ConditionalDonors]
    free: Neighbourhoods
    spread: Floats

    def changes(self, cases: Cases) -> list[tuple[Changes, Shares]]:
        donors, sources = self._donors(cases.rows)
        replaced = self.predictors[cases.fold].predict_replaced(cases.rows, donors)
        return [self._changes(cases, *pair) for pair in zip(replaced, sources, strict=True)]

    def _donors(self, rows: Ints) -> tuple[Donors, list[Ints]]:
        free = self.free.donors(rows, self.conditional[0].n_donors)
        tables: list[Ints] = []
        by_unit, sources = [], []
        for unit, conditional in zip(self.units, self.conditional, strict=True):
            source, shifted = conditional.donors(rows)
            own = dict.fromkeys(unit.features, len(tables))
            if len(shifted) < len(unit.features):
                tables.append(np.hstack([source, free]))
            for feature, moved in shifted.items():
                own[feature] = len(tables)
                tables.append(np.hstack([moved, free]))
            by_unit.append(own)
            sources.append(source)
        return Donors(np.array(tables), by_unit), sources

    def _changes(self, cases: Cases, replaced: Floats, sources: Ints) -> tuple[Changes, Shares]:
        sample, loss = self.study.sample, self.study.loss
        outputs = tested_outputs(sample.targets)
        y = sample.outcome.by_output[outputs[:, None], cases.rows] if len(outputs) else np.empty((0, len(cases.rows)))
        classes = np.array([target.n_outputs for target in sample.targets if target.classes], np.int64)
        squared, influence, moved, halves = summarize_lanes(
            cases.predictions, np.ascontiguousarray(replaced), outputs, y, classes, LEAST_MOVE * self.spread
        )
        rises, kept = np.zeros(replaced.shape[:2]), slice(0 if loss.is_mean else None)
        if loss.is_mean:
            rises = (loss.of_rows(sample, cases.rows, replaced) - cases.losses[:, None]) * moved[:, None]
        rise, marginal, shares = split_rises(rises, sources)
        squared /= len(sample.targets)
        lanes, donors = replaced[:, kept], sources[:, kept]
        return Changes(rise, marginal, squared[0], squared[1], influence, moved, halves, lanes, donors), shares


def split_rises(rises: Floats, donors: Ints) -> tuple[Floats, Floats, Shares]:
    """From cases by lanes to the conditional and the marginal mean by case, and the donors' shares in the first."""
    conditional, free = np.hsplit(rises, 2)
    rise = conditional.mean(axis=1)
    return rise, free.mean(axis=1), Shares(donors, conditional - rise[:, None])


def tested_outputs(targets: Sequence[Target]) -> Ints:
    """Those whose squared errors add up to the loss of the gain test. Of two classes, the second says it all."""
    starts = np.cumsum([0, *(target.n_outputs for target in targets)])
    found = [range(start + (end - start == 2), end) for start, end in pairwise(starts.tolist())]
    return np.array([] if targets[0].times else [output for own in found for output in own], np.int64)
