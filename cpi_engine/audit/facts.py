"""The facts about a forest that explain why its importance differs from another's."""

from typing import Any

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.measures.losses.constant import constant_loss
from cpi_engine.measures.losses.scorers import scorers
from cpi_engine.measures.scoring import Job
from cpi_engine.measures.study import Study
from cpi_engine.schema.binned import BinnedTree
from cpi_engine.schema.tree import Tree, outputs_of


def facts(study: Study) -> dict[str, Any]:
    """Means over trees; and the loss of their mean prediction, beside that of the best constant."""
    forest, job, sample = study.forest, study.job, study.job.sample
    sums, depths = np.zeros((sample.n_rows, forest.n_outputs)), []
    counts = np.zeros_like(sums)
    for tree in forest.trees:
        binned = BinnedTree(tree, sample.columns)
        rows = job.scored_rows(tree)
        cells = np.ix_(rows, np.array(outputs_of(tree)))
        sums[cells] += tree.value[binned.leaves[rows]]
        counts[cells] += 1
        depths.append(int(binned.depth.max()))
    rows = np.flatnonzero(counts.all(axis=1))
    return {
        "adapter": forest.adapter or "-",
        "trees": len(forest.trees),
        "depth": np.mean(depths),
        "leaf_size": np.mean([_rows_grown_on(tree) / tree.is_leaf.sum() for tree in forest.trees]),
        "bag_share": np.mean([np.nan if tree.in_bag is None else np.mean(tree.in_bag > 0) for tree in forest.trees]),
        loss_column(job): _loss(job, rows, sums[rows] / counts[rows]),
        "constant_loss": constant_loss(job.loss, sample, rows) if sample.weight[rows].any() else np.nan,
    }


def loss_column(job: Job) -> str:
    return "held_out_loss" if job.options.held_out else "oob_loss"


def _rows_grown_on(tree: Tree) -> float:
    if tree.in_bag is not None:
        return float(np.count_nonzero(tree.in_bag))
    return np.nan if tree.row_count is None else tree.row_count[tree.is_leaf].sum()


def _loss(job: Job, rows: Ints, predictions: Floats) -> float:
    """Each row's prediction stands in for a leaf of its own."""
    weight, own = job.sample.weight[rows], np.arange(len(rows), dtype=np.uint32)
    if not weight.any():
        return np.nan
    outputs = tuple(range(predictions.shape[1]))
    each = scorers(job.loss, job.sample, rows, outputs, predictions, np.ones(len(rows), bool))
    return float(np.mean([np.average(scorer.losses(own, own), weights=weight) for scorer in each]))
