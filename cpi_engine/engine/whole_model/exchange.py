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
from cpi_engine.kernels.lanes import add_shares, split_rises, summarize_lanes
from cpi_engine.sampling import ConditionalDonors, Neighbourhoods

# Of the predictions' spread. A smaller change is rounding.
LEAST_MOVE = 1e-7


class Changes(NamedTuple):
    """What is kept of one unit, by case. The loss rises by `rise` given the other features, and the squared error by
    `squared_marginal` without them.

    `halves` is cases by two by tested outputs: the mean prediction over each half of the conditional donors.
    `lanes` is cases by lanes by outputs, and `donors` cases by conditional lanes. Both are empty unless the loss
    needs all rows at once.
    """

    rise: Floats
    squared_marginal: Floats
    halves: Floats
    lanes: Floats
    donors: Ints


class Summands(NamedTuple):
    """What is needed only as a sum over cases. The loss rises by `marginal` without the other features, and the
    squared error by `squared_rise` given them.

    `donors` and `excess` are cases by lanes: each donor, and how far the rise that it causes lies above the mean.
    """

    marginal: Floats
    squared_rise: Floats
    influence: Floats
    moved: Bools
    donors: Ints
    excess: Floats


class Sums:
    """The `Summands` of all cases, weighted. The excess is summed `by_row` of the donor and `by_lane`."""

    def __init__(self, n_rows: int, n_donors: int) -> None:
        self.by_row, self.by_lane = np.zeros(n_rows), np.zeros(n_donors)
        self.marginal, self.squared_rise, self.influence, self.moved = 0.0, 0.0, 0.0, False

    def add(self, summands: Summands, weight: Floats) -> None:
        self.marginal += float(weight @ summands.marginal)
        self.squared_rise += float(weight @ summands.squared_rise)
        self.influence += float(weight @ summands.influence)
        self.moved |= bool(summands.moved.any())
        add_shares(self.by_row, self.by_lane, summands.donors, summands.excess, weight)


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

    def changes(self, cases: Cases) -> list[tuple[Changes, Summands]]:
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
                tables.append(source)
            for feature, moved in shifted.items():
                own[feature] = len(tables)
                tables.append(moved)
            by_unit.append(own)
            sources.append(source)
        both = np.empty((len(tables), len(rows), 2, free.shape[1]), np.uint32)
        np.stack(tables, out=both[:, :, 0])
        both[:, :, 1] = free
        return Donors(both.reshape(len(tables), len(rows), -1), by_unit), sources

    def _changes(self, cases: Cases, replaced: Floats, sources: Ints) -> tuple[Changes, Summands]:
        sample, loss = self.study.sample, self.study.loss
        outputs = tested_outputs(sample.targets)
        y = sample.outcome.by_output[outputs[:, None], cases.rows] if len(outputs) else np.empty((0, len(cases.rows)))
        classes = np.array([target.n_outputs for target in sample.targets if target.classes], np.int64)
        squared, influence, moved, halves = summarize_lanes(
            cases.predictions, np.ascontiguousarray(replaced), outputs, y, classes, LEAST_MOVE * self.spread
        )
        after = loss.of_rows(sample, cases.rows, replaced) if loss.is_mean else np.zeros(replaced.shape[:2])
        rise, marginal, excess = split_rises(after, cases.losses, moved & loss.is_mean)
        squared /= len(sample.targets)
        kept = slice(0 if loss.is_mean else None)
        changes = Changes(rise, squared[1], halves, replaced[:, kept].copy(), sources[:, kept])
        return changes, Summands(marginal, squared[0], influence, moved, sources, excess)


def tested_outputs(targets: Sequence[Target]) -> Ints:
    """Those whose squared errors add up to the loss of the gain test. Of two classes, the second says it all."""
    starts = np.cumsum([0, *(target.n_outputs for target in targets)])
    found = [range(start + (end - start == 2), end) for start, end in pairwise(starts.tolist())]
    return np.array([] if targets[0].times else [output for own in found for output in own], np.int64)
