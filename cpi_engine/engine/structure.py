"""Importance read from the trees' splits, without moving any row."""

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Sample, Unit, unit_positions
from cpi_engine.schema import BinnedTree, Forest, Record, outputs_of
from cpi_engine.verify import in_bag_rows

MEASURES = ("mdi", "minimal_depth", "ipm", "split_count")


def structure_table(forest: Forest, sample: Sample, units: list[Unit]) -> pd.DataFrame:
    """Compute the `MEASURES` of each unit. On held-out rows, mdi is NaN and ipm is that of the rows given."""
    training = not sample.held_out
    # Slot 0 takes any feature that belongs to no unit.
    slot_of_feature = unit_positions(units, len(forest.features)) + 1
    sums = np.zeros((len(MEASURES), len(units) + 1))
    mdi, minimal_depth, ipm, split_count = sums
    trees = [tree for tree in forest.trees if len(tree.left) > 1]
    scored = [np.asarray(tree.in_bag) == 0 if training else np.ones(sample.n_rows, bool) for tree in trees]
    n_trees = sum(scored, np.zeros(sample.n_rows))
    for tree, is_scored in zip(trees, scored, strict=True):
        binned = BinnedTree(tree, sample.columns)
        splits, depth = binned.splits, binned.depth
        slots = slot_of_feature[tree.feature[splits]]
        split_count += np.bincount(slots, minlength=len(mdi))
        shallowest = np.full(len(mdi), depth.max())
        np.minimum.at(shallowest, slots, depth[splits])
        minimal_depth += shallowest
        per_split = np.bincount(binned.leaves[is_scored], 1 / n_trees[is_scored], len(depth)) / np.maximum(depth, 1)
        ipm += np.bincount(slots, binned.add_up(per_split)[splits], len(ipm))
        if training and not sample.is_survival:
            gains = _gains(binned, sample, forest.record)
            mdi += np.bincount(slots, gains / (gains.sum() or 1), len(mdi))
    divisors = [mdi.sum() or (np.nan if trees else 1), len(forest.trees), ipm.sum() or np.nan, len(forest.trees)]
    return pd.DataFrame(sums.T[1:] / divisors, pd.Index([unit.name for unit in units], name="feature"), MEASURES)


def _gains(binned: BinnedTree, sample: Sample, record: Record) -> Floats:
    """Compute each split's weighted decrease in impurity, from the weights and means of its children."""
    from scipy.special import rel_entr

    tree, splits = binned.tree, binned.splits
    if record.leaf_rule == "mean" and tree.weight is not None:
        # The record also knows the weights that we were not told.
        weight = tree.weight
        sums = tree.weight * tree.value.T
    else:
        rows, leaves, weights = in_bag_rows(binned, record.fit_weight)
        weight = np.bincount(leaves, weights, len(tree.left))
        outcomes = sample.outcome.by_output[np.ix_(np.array(outputs_of(tree)), rows)]
        sums = np.array([np.bincount(leaves, weights * outcome, len(tree.left)) for outcome in outcomes])
    weight = binned.add_up(weight)
    means = np.array([binned.add_up(by_node) for by_node in sums]) / np.where(weight > 0, weight, 1)

    def gain(children: Ints) -> Floats:
        child_means, parent_means = means[:, children], means[:, splits]
        distance = (
            rel_entr(child_means, parent_means) if record.impurity == "entropy" else (child_means - parent_means) ** 2
        )
        return weight[children] * distance.sum(axis=0)

    return gain(tree.left[splits]) + gain(tree.right[splits])
