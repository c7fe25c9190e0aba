"""From the trees' scores to the forest's.

Most forests are one output group, and others have one per class or target. The value is the sum of the groups' means.
"""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import copies, has_outside_copies, unit_positions
from cpi_engine.engine.per_tree.scoring import MethodScore, TreeScore, TreeScorer
from cpi_engine.engine.study import Study
from cpi_engine.errors import InBagError
from cpi_engine.inference import variance_over_rows, variance_over_trees
from cpi_engine.results import Conditioning, Importance
from cpi_engine.sampling import PreparedMethod
from cpi_engine.schema import Forest, output_groups, split_counts

COLLAPSED_BELOW = 0.25
SHRUNK_BELOW = 0.75
DETERMINED_BELOW = 0.02


class RowTotals:
    """A row's contribution is its mean rise in loss over the trees that scored it, summed over the output groups."""

    def __init__(self, forest: Forest, scorer: TreeScorer, groups: Ints) -> None:
        self.sample = scorer.study.sample
        self.groups = groups
        self.n_trees = np.zeros((groups.max() + 1, self.sample.n_rows), np.int32)
        for tree, group in zip(forest.trees, groups, strict=True):
            rows = scorer.scored_rows(tree)
            self.n_trees[group, rows] += self.sample.weight[rows].any()
        self.means = np.zeros((len(scorer.study.units), self.sample.n_rows))
        self.means[:, ~self.n_trees.all(axis=0)] = np.nan

    def add(self, score: TreeScore, by_row: Floats) -> None:
        self.means[np.ix_(score.units, score.rows)] += by_row / self.n_trees[self.groups[score.index], score.rows]

    def standard_errors(self) -> tuple[Floats, float]:
        """Return each unit's standard error, and the effective number of rows.

        A row counts as much as it does in the forest's value.
        """
        weight = self.sample.weight * self.n_trees.sum(axis=0) * self.n_trees.all(axis=0)
        if np.count_nonzero(weight) < 2:
            return np.full(len(self.means), np.nan), 1.0
        variances, n_rows = variance_over_rows(self.means, weight, self.sample.held_out)
        return np.sqrt(variances / (1 - 1 / n_rows)), float(n_rows)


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


class Totals:
    def __init__(self, forest: Forest, scorer: TreeScorer, method: PreparedMethod) -> None:
        self.study, self.parts = scorer.study, scorer.parts
        self.diagnosis = Diagnosis(forest, self.study, method)
        self.groups = output_groups(forest)
        self.rows = RowTotals(forest, scorer, self.groups) if scorer.per_row else None
        self.scored = np.zeros(len(self.groups), bool)
        self.per_tree = np.zeros((len(self.groups), len(self.study.units)))
        self.part_sums = np.zeros((self.groups.max() + 1, len(self.study.units), len(self.parts)))
        self.part_trees = np.zeros((self.groups.max() + 1, 1, len(self.parts)))

    def add(self, score: TreeScore, moved: MethodScore | None) -> None:
        if not score.weight:
            return
        group = self.groups[score.index]
        present = score.part_weights > 0
        self.scored[score.index] = True
        self.part_trees[group] += present
        if moved is None:
            return
        self.per_tree[score.index, score.units] = (
            moved.parts.sum(axis=1) / score.weight / len(self.study.sample.targets)
        )
        self.part_sums[group, score.units] += moved.parts / np.where(present, score.part_weights, 1)
        self.diagnosis.add(score, moved)
        if self.rows:
            self.rows.add(score, moved.by_row)

    def result(self, info: dict[str, Any], row_labels: pd.Index | None, p_needed: pd.Series | None) -> Importance:
        groups = self.groups[self.scored]
        sizes = np.bincount(groups, minlength=len(self.part_sums))
        if not sizes.all():
            raise InBagError(
                "No tree is left to score one of the outputs: none has an out-of-bag row with a weight above 0 "
                "or, for the AUC and for scale=True, two with different outcomes. "
                'Pass rows that the model never saw, with rows="held_out" (--held-out).'
            )
        names = self.study.names
        trees = pd.Index(np.flatnonzero(self.scored), name="tree")
        # Scaled so that the plain mean over all trees is the sum of the groups' means.
        per_tree = self.per_tree[self.scored] * (len(groups) / sizes[groups])[:, None]
        per_part = (self.part_sums / np.maximum(self.part_trees, 1)).sum(axis=0)
        per_part[:, ~self.part_trees.any(axis=(0, 1))] = np.nan
        per_row = row_error = None
        if self.rows:
            errors, n_rows = self.rows.standard_errors()
            per_row = pd.DataFrame(self.rows.means.T, row_labels, names, copy=False)
            row_error = pd.Series(errors, names), n_rows
        return Importance(
            # Column by column, so that a value does not depend on which others were asked for.
            values=pd.Series([column.mean() for column in per_tree.T.copy()], names, name="importance"),
            mc_error=pd.Series(np.sqrt(variance_over_trees(per_tree, groups)), names, name="mc_error"),
            per_tree=pd.DataFrame(per_tree, trees, names),
            per_output=pd.DataFrame(per_part.T, pd.Index(self.parts, name="output"), names),
            per_row=per_row,
            row_error=row_error,
            p_needed=p_needed,
            diagnostics=self.diagnosis.frame(names, len(trees)),
            conditioning=self.diagnosis.conditioning(len(trees)),
            info={**info, "trees_scored": len(trees), "trees_left_out": int((~self.scored).sum())},
        )
