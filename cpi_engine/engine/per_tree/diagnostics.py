"""Why a value is what it is. A zero must explain itself."""

import numpy as np
import pandas as pd

from cpi_engine.arrays import Ints
from cpi_engine.data import copies, has_outside_copies, unit_positions
from cpi_engine.engine.per_tree.scoring import MethodScore, TreeScore
from cpi_engine.engine.study import Study
from cpi_engine.results import Conditioning
from cpi_engine.sampling import PreparedMethod
from cpi_engine.schema import Forest, split_counts

COLLAPSED_BELOW = 0.25
SHRUNK_BELOW = 0.75
DETERMINED_BELOW = 0.02


class Diagnosis:
    def __init__(self, forest: Forest, study: Study, method: PreparedMethod) -> None:
        self.study, self.method, self.sampler = study, method, method.sampler
        self.owner = unit_positions(study.all_units, len(forest.features))
        # One row for each tree and unit that it uses.
        self.seen = [np.empty((0, 4))]
        # How many trees held the column's unit fixed for the row's. Wide data has room only for the units in use.
        used = np.flatnonzero(split_counts(forest))
        self.moved = np.unique(study.unit_of_feature[used])
        self.held = np.unique(self.owner[used])
        self.counts = np.zeros((len(self.moved), len(self.held)), np.int32)
        self.held_slot = np.searchsorted(self.held, self.owner)
        self.has_groups = len(self.held) < len(used) or -1 in self.held

    def add(self, score: TreeScore, moved: MethodScore) -> None:
        n_given = np.zeros(len(score.units))
        if moved.given is not None:
            given, units = moved.given, self.held_slot[score.features]
            if self.has_groups:  # several columns count as one unit, and some may belong to none
                units, unit_of_column = np.unique(units, return_inverse=True)
                given = (given @ (unit_of_column[:, None] == np.arange(len(units)))) & (self.held[units] >= 0)
            self.counts[np.searchsorted(self.moved, score.units)[:, None], units] += given
            n_given = given.sum(axis=1)
        self.seen.append(np.array([score.units, moved.movable, moved.variance_left, n_given]).T)

    def frame(self, names: pd.Index, n_trees: int) -> pd.DataFrame:
        seen = pd.DataFrame(np.concatenate(self.seen), columns=["unit", "movable", "variance_left", "n_given"])
        by_unit = seen.assign(free=seen["n_given"] == 0).groupby(seen["unit"].astype(int))
        every = range(len(names))
        means = by_unit.mean().reindex(every)
        used = self._uses() / n_trees
        if self.sampler.given is not None:
            means["n_given"] = [len(self._always_given(unit)) if used[unit] else np.nan for unit in every]
            means["free"] = means["n_given"] == 0
        unexplained = 1 - np.array(self.sampler.diagnostics.get("r_squared", np.nan))
        determined = np.fmin(by_unit["variance_left"].median().reindex(every), unexplained) < DETERMINED_BELOW
        if self.sampler.given is None or any(map(len, self.sampler.given)):
            numbers = copies(self.study.sample)
            determined |= np.array([has_outside_copies(numbers, unit.features) for unit in self.study.units])
        status = {
            "unused": used == 0,
            "collapsed": means["movable"] < COLLAPSED_BELOW,
            "shrunk": means["movable"] < SHRUNK_BELOW,
            "determined": determined,
            **self.method.statuses(means["free"]),
        }
        columns = {"used": used, "movable": means["movable"], "n_conditioned": means["n_given"]}
        first_that_holds = np.select(list(status.values()), list(status), "ok").tolist()
        return pd.DataFrame(columns).assign(**self.sampler.diagnostics, status=first_that_holds).set_axis(names)

    def conditioning(self, n_trees: int) -> Conditioning:
        columns = np.array([unit.name for unit in self.study.all_units], object)
        shares = {}
        for unit, n_uses in enumerate(self._uses()):
            if not n_uses:
                continue
            if self.sampler.given is None:
                counts = self.counts[np.searchsorted(self.moved, unit)]
                given, counts = self.held[counts > 0], counts[counts > 0]
            else:
                given = self._always_given(unit)
                counts = np.full(len(given), n_uses)
            if len(given):
                shares[self.study.units[unit].name] = dict(
                    zip(columns[given], (counts / n_trees).tolist(), strict=True)
                )
        return columns.tolist(), shares

    def _uses(self) -> Ints:
        return np.bincount(np.concatenate(self.seen)[:, 0].astype(int), minlength=len(self.study.units))

    def _always_given(self, unit: int) -> Ints:
        assert self.sampler.given is not None
        given = np.unique(self.owner[self.sampler.given[unit]])
        return given[(given >= 0) & (given != self.owner[self.study.units[unit].features[0]])]
