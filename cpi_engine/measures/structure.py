"""Importance read from the trees' splits, without moving any row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats, Ints
from cpi_engine.conditioning.method import Unit
from cpi_engine.data.checks import TrainingCheck, require_out_of_bag_rows
from cpi_engine.data.leaves import in_bag_rows
from cpi_engine.data.sample import Sample, make_sample
from cpi_engine.errors import warn
from cpi_engine.measures.options import Options
from cpi_engine.measures.study import forest_of
from cpi_engine.measures.units import Names, arrange_units, input_units, unit_positions
from cpi_engine.schema.binned import BinnedTree
from cpi_engine.schema.forest import Forest
from cpi_engine.schema.record import Record
from cpi_engine.schema.tree import outputs_of

MEASURES = ("mdi", "minimal_depth", "ipm", "split_count")


def structure_importance(
    model: Any, X: Any, y: Any, *, features: Names | None = None, groups: Mapping[str, Names] | None = None
) -> pd.DataFrame:
    """Four measures of how the trees use each feature. X and y are the training data; the rest is as for `importance`.

    mdi
        Its share of each tree's decrease in impurity on the in-bag rows, averaged over trees. NaN for survival.
    minimal_depth
        The depth of its shallowest split, or the tree's depth if it has none, averaged over trees. The root has depth
        0, so lower is more important.
    ipm
        Its share of the splits on a row's path, averaged over the row's out-of-bag trees and then over rows.
    split_count
        Its splits per tree.
    """
    forest = forest_of(model, X, y, Options())
    if forest.trees[0].in_bag is None:
        require_out_of_bag_rows(forest)
    sample = make_sample(forest, X, y, training=True)
    TrainingCheck(forest, sample).run()
    units, messages = input_units(forest, X, sample)
    units, wanted = arrange_units(units, groups, features)
    table = structure_table(forest, sample, units)
    messages += ["No tree that splits has an out-of-bag row, so ipm is NaN."] * bool(table["ipm"].isna().all())
    for message in messages:
        warn(message)
    return table.loc[[unit.name for unit in wanted]]


def most_important_first(measure: pd.Series) -> pd.Series:
    return measure.sort_values(ascending=measure.name == "minimal_depth", kind="stable")


def structure_table(forest: Forest, sample: Sample, units: list[Unit], training: bool = True) -> pd.DataFrame:
    """Without the `training` data, mdi is NaN and ipm is that of the rows given."""
    # Slot 0 takes any feature that belongs to no unit.
    slot_of_feature, sums = unit_positions(units, len(forest.features)) + 1, np.zeros((len(MEASURES), len(units) + 1))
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
    """Each split's weighted decrease in impurity, which follows from the weights and means of its children."""
    from scipy.special import rel_entr

    tree, splits = binned.tree, binned.splits
    if (
        record.leaf_rule == "mean" and tree.weight is not None
    ):  # the record also knows the weights that we were not told
        weight, sums = tree.weight, tree.weight * tree.value.T
    else:
        rows, leaves, weights = in_bag_rows(binned, record.fit_weight)
        weight = np.bincount(leaves, weights, len(tree.left))
        outcomes = sample.outcomes[np.ix_(np.array(outputs_of(tree)), rows)]
        sums = np.array([np.bincount(leaves, weights * outcome, len(tree.left)) for outcome in outcomes])
    weight = binned.add_up(weight)
    means = np.array([binned.add_up(each) for each in sums]) / np.where(weight > 0, weight, 1)

    def gain(children: Ints) -> Floats:
        own, parents = means[:, children], means[:, splits]
        distance = rel_entr(own, parents) if record.impurity == "entropy" else (own - parents) ** 2
        return weight[children] * distance.sum(axis=0)

    return gain(tree.left[splits]) + gain(tree.right[splits])
