"""From the trees' scores to the forest's.

Most forests are one output group, and others have one per class or target. The value is the sum of the groups' means.
"""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.engine.per_tree.by_row import RowTotals
from cpi_engine.engine.per_tree.diagnostics import Diagnosis
from cpi_engine.engine.per_tree.scoring import MethodScore, TreeScore, TreeScorer
from cpi_engine.errors import InBagError
from cpi_engine.inference import variance_over_trees
from cpi_engine.results import Importance
from cpi_engine.sampling import PreparedMethod
from cpi_engine.schema import Forest, output_groups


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
